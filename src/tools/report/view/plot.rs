//! Line plots as inline SVG. `report.css` gives them their colours.

use std::ops::Range;

use super::axis::Axis;
use crate::support::text::{markup, number};

const WIDTH: f64 = 440.0;
const HEIGHT: f64 = 280.0;
const LEFT: f64 = 56.0;
const RIGHT: f64 = WIDTH - 40.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = HEIGHT - 44.0;
/// The width and height within which two labels would touch.
const LABEL_ROOM: (f64, f64) = (28.0, 15.0);

/// One with a label gets a dot too.
pub struct PlotPoint {
    pub x: f64,
    pub y: f64,
    pub label: Option<String>,
}

pub struct PlotLine {
    pub name: &'static str,
    /// The points of each are joined.
    pub pieces: Vec<Vec<PlotPoint>>,
}

#[derive(Default)]
pub struct Plot {
    pub title: &'static str,
    pub x_label: &'static str,
    pub x_axis: Axis,
    pub lines: Vec<PlotLine>,
    /// Stretches of the x axis to shade, and what the shade means.
    pub shaded: Vec<Range<f64>>,
    pub shade_label: &'static str,
    /// Where the x axis skips a time with no records.
    pub breaks: Vec<f64>,
}

impl Plot {
    /// Empty if there is no line to draw.
    pub fn html(&self) -> String {
        let pieces = || self.lines.iter().flat_map(|line| &line.pieces);
        if pieces().all(|piece| piece.len() < 2) {
            return String::new();
        }
        let y_axis = Axis::of_numbers(pieces().flatten().map(|point| point.y));
        let svg = self.background(&y_axis) + &self.foreground(&y_axis);
        let title = markup(self.title);
        format!(
            "<figure><figcaption><b>{title}</b><br>{}</figcaption>\
             <svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" aria-label=\"{title}\">{svg}</svg></figure>\n",
            self.legend()
        )
    }

    fn x(&self, value: f64) -> f64 {
        self.x_axis.pixel(value, LEFT, RIGHT)
    }

    fn background(&self, y_axis: &Axis) -> String {
        let mut svg = String::new();
        for range in &self.shaded {
            let left = self.x(range.start);
            let width = (self.x(range.end) - left).max(2.0);
            svg += &format!(r#"<rect x="{left:.1}" y="{TOP}" width="{width:.1}" height="{}"/>"#, BOTTOM - TOP);
        }
        for (value, label) in &y_axis.ticks {
            let y = y_axis.pixel(*value, BOTTOM, TOP);
            svg += &format!(r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{y:.1}" y2="{y:.1}"/>"#);
            svg += &format!(r#"<text class="y" x="{}" y="{y:.1}">{label}</text>"#, LEFT - 6.0);
        }
        for (value, label) in &self.x_axis.ticks {
            let x = self.x(*value);
            svg += &format!(r#"<line x1="{x:.1}" x2="{x:.1}" y1="{BOTTOM}" y2="{}"/>"#, BOTTOM + 5.0);
            svg += &format!(r#"<text x="{x:.1}" y="{}">{label}</text>"#, BOTTOM + 19.0);
        }
        for x in self.breaks.iter().map(|&value| self.x(value)) {
            svg += &format!(r#"<line class="break" x1="{x:.1}" x2="{x:.1}" y1="{TOP}" y2="{BOTTOM}"/>"#);
        }
        svg + &format!(r#"<text x="{}" y="{}">{}</text>"#, (LEFT + RIGHT) / 2.0, HEIGHT - 6.0, markup(self.x_label))
    }

    fn foreground(&self, y_axis: &Axis) -> String {
        let place = |point: &PlotPoint| (self.x(point.x), y_axis.pixel(point.y, BOTTOM, TOP));
        let mut svg = String::new();
        let mut labels = String::new();
        let mut labelled: Vec<(f64, f64)> = Vec::new();
        // The later lines lie higher, so their labels are the least likely to be crossed, and get the room first.
        for (index, line) in self.lines.iter().enumerate().rev() {
            svg += &format!(r#"<g class="line{index}">"#);
            for piece in &line.pieces {
                let path: String = piece.iter().map(place).map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
                svg += &format!(r#"<polyline points="{path}"/>"#);
            }
            for point in line.pieces.iter().flatten() {
                let Some(label) = point.label.as_deref().map(markup) else { continue };
                let (x, y) = place(point);
                let tip = format!("{label}: {} at {}", number(point.y), number(point.x));
                svg += &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3"><title>{tip}</title></circle>"#);
                if labelled.iter().all(|at| (at.0 - x).abs() > LABEL_ROOM.0 || (at.1 - y).abs() > LABEL_ROOM.1) {
                    labelled.push((x, y));
                    labels += &format!(r#"<text class="point" x="{x:.1}" y="{:.1}">{label}</text>"#, y - 8.0);
                }
            }
            svg += "</g>";
        }
        svg + &labels
    }

    fn legend(&self) -> String {
        let mut legend = String::new();
        for (index, line) in self.lines.iter().enumerate() {
            legend += &format!(r#" <span class="line{index}">{}</span>"#, markup(line.name));
        }
        if !self.shaded.is_empty() {
            legend += &format!(r#" <span class="shade">{}</span>"#, markup(self.shade_label));
        }
        if !self.breaks.is_empty() {
            legend += r#" <span class="break">no records</span>"#;
        }
        legend
    }
}
