//! PlotLine plots as inline SVG. `report.css` gives them their colours.

use std::ops::Range;

use crate::tools::show::{markup, number};

const WIDTH: f64 = 460.0;
const HEIGHT: f64 = 280.0;
const LEFT: f64 = 56.0;
const RIGHT: f64 = WIDTH - 20.0;
const TOP: f64 = 16.0;
const BOTTOM: f64 = HEIGHT - 44.0;
/// More points than this are drawn without dots.
const MAX_DOTS: usize = 64;

pub struct PlotLine {
    pub name: &'static str,
    pub points: Vec<(f64, f64)>,
}

#[derive(Default)]
pub struct Plot {
    pub title: &'static str,
    pub x_label: &'static str,
    pub lines: Vec<PlotLine>,
    /// Stretches of the x axis to shade, and what the shade means.
    pub shaded: Vec<Range<f64>>,
    pub shade_label: &'static str,
}

/// From zero to a round number, in round steps.
struct Axis {
    step: f64,
    steps: u32,
}

impl Axis {
    fn new(values: impl Iterator<Item = f64>) -> Self {
        let max = values.fold(1e-3, f64::max);
        let magnitude = 10f64.powf((max / 5.0).log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|factor| max / (factor * magnitude) <= 6.0).unwrap_or(10.0);
        Self { step: step * magnitude, steps: (max / (step * magnitude)).ceil() as u32 }
    }

    fn pixel(&self, value: f64, start: f64, end: f64) -> f64 {
        start + (end - start) * value / (self.step * f64::from(self.steps))
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10()).ceil().max(0.0) as usize;
        (0..=self.steps).map(|tick| f64::from(tick) * self.step).map(move |at| (at, format!("{at:.decimals$}")))
    }
}

impl Plot {
    /// Empty if there is no line to draw.
    pub fn html(&self) -> String {
        if self.lines.iter().all(|line| line.points.len() < 2) {
            return String::new();
        }
        let points = || self.lines.iter().flat_map(|line| &line.points);
        let x_axis = Axis::new(points().map(|point| point.0).chain(self.shaded.iter().map(|range| range.end)));
        let y_axis = Axis::new(points().map(|point| point.1));
        let x = |value| x_axis.pixel(value, LEFT, RIGHT);
        let y = |value| y_axis.pixel(value, BOTTOM, TOP);

        let mut svg = String::new();
        let mut legend = String::new();
        for range in &self.shaded {
            let left = x(range.start);
            let width = (x(range.end) - left).max(2.0);
            let height = BOTTOM - TOP;
            svg += &format!(r#"<rect x="{left:.1}" y="{TOP}" width="{width:.1}" height="{height}"/>"#);
        }
        for (value, label) in y_axis.ticks() {
            let left = LEFT - 6.0;
            let y = y(value);
            svg += &format!(r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{y:.1}" y2="{y:.1}"/>"#);
            svg += &format!(r#"<text class="y" x="{left}" y="{y:.1}">{label}</text>"#);
        }
        for (value, label) in x_axis.ticks() {
            svg += &format!(r#"<text x="{:.1}" y="{}">{label}</text>"#, x(value), BOTTOM + 18.0);
        }
        svg += &format!(r#"<text x="{}" y="{}">{}</text>"#, (LEFT + RIGHT) / 2.0, HEIGHT - 6.0, markup(self.x_label));
        for (index, line) in self.lines.iter().enumerate() {
            let path: String =
                line.points.iter().map(|point| format!("{:.1},{:.1} ", x(point.0), y(point.1))).collect();
            svg += &format!(r#"<g class="line{index}"><polyline points="{path}"/>"#);
            let dots = if line.points.len() <= MAX_DOTS { &line.points[..] } else { &[] };
            for &(at, value) in dots {
                let tip = format!("{} at {}", number(value), number(at));
                let x = x(at);
                let y = y(value);
                svg += &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3"><title>{tip}</title></circle>"#);
            }
            svg += "</g>";
            legend += &format!(r#" <span class="line{index}">{}</span>"#, markup(line.name));
        }
        if !self.shaded.is_empty() {
            legend += &format!(r#" <span class="shade">{}</span>"#, markup(self.shade_label));
        }
        let title = markup(self.title);
        format!(
            "<figure><figcaption><b>{title}</b><br>{legend}</figcaption>\
             <svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" aria-label=\"{title}\">{svg}</svg></figure>\n"
        )
    }
}
