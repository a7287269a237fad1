//! Line plots as inline SVG. `report.css` gives them their colours.

use std::ops::Range;

use crate::record::Period;
use crate::support::text::{Clock, html_safe, number};

const WIDTH: f64 = 440.0;
const HEIGHT: f64 = 230.0;
const LEFT: f64 = 56.0;
const RIGHT: f64 = WIDTH - 40.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = HEIGHT - 44.0;
const BADGE_RADIUS: f64 = 9.0;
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

/// A finding's stretch of the x axis.
pub struct Mark {
    /// Its place in the list of findings.
    pub number: usize,
    pub range: Range<f64>,
    pub text: String,
}

#[derive(Default)]
pub struct Plot {
    pub title: String,
    pub x_label: &'static str,
    pub x_axis: Axis,
    pub lines: Vec<PlotLine>,
    /// Stretches of the x axis to shade, and what the shade means.
    pub shaded: Vec<Range<f64>>,
    pub shade_label: &'static str,
    /// Where the x axis skips a time with no records.
    pub breaks: Vec<f64>,
    pub marks: Vec<Mark>,
    /// The y axis goes at least this high.
    pub least_top: f64,
}

impl Plot {
    pub fn has_a_line(&self) -> bool {
        self.lines.iter().any(|line| line.pieces.iter().flatten().count() > 1)
    }

    /// Empty if there is no line to draw.
    pub fn html(&self) -> String {
        if !self.has_a_line() {
            return String::new();
        }
        let pieces = || self.lines.iter().flat_map(|line| &line.pieces);
        let y_axis = Axis::of_numbers(pieces().flatten().map(|point| point.y).chain([self.least_top]));
        let svg = self.marks() + &self.background(&y_axis) + &self.foreground(&y_axis);
        let title = html_safe(&self.title);
        format!(
            "<figure><figcaption><b>{title}</b><br>{}</figcaption>\
             <svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" aria-label=\"{title}\">{svg}</svg></figure>\n",
            self.legend()
        )
    }

    fn x(&self, value: f64) -> f64 {
        self.x_axis.pixel(value, LEFT, RIGHT)
    }

    fn marks(&self) -> String {
        let mut svg = String::new();
        let mut taken: Vec<f64> = Vec::new();
        for Mark { number, range, text } in &self.marks {
            let left = self.x(range.start);
            let width = (self.x(range.end) - left).max(2.0);
            let mut x = left + width / 2.0;
            while taken.iter().any(|other| (other - x).abs() < 2.0 * BADGE_RADIUS) {
                x += BADGE_RADIUS;
            }
            taken.push(x);
            let (y, height, text) = (TOP - BADGE_RADIUS - 2.0, BOTTOM - TOP, html_safe(text));
            svg += &format!(r#"<g class="mark"><title>{text}</title>"#);
            svg += &format!(r#"<rect x="{left:.1}" y="{TOP}" width="{width:.1}" height="{height}"/>"#);
            svg += &format!(r#"<circle cx="{x:.1}" cy="{y}" r="{BADGE_RADIUS}"/>"#);
            svg += &format!(r#"<text x="{x:.1}" y="{y}">{number}</text></g>"#);
        }
        svg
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
        svg + &format!(r#"<text x="{}" y="{}">{}</text>"#, (LEFT + RIGHT) / 2.0, HEIGHT - 6.0, html_safe(self.x_label))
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
                if let [point] = &piece[..] {
                    let (x, y) = place(point);
                    svg += &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="2"/>"#);
                }
            }
            for point in line.pieces.iter().flatten() {
                let Some(label) = point.label.as_deref().map(html_safe) else { continue };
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
            legend += &format!(r#" <span class="line{index}">{}</span>"#, html_safe(line.name));
        }
        if !self.shaded.is_empty() {
            legend += &format!(r#" <span class="shade">{}</span>"#, html_safe(self.shade_label));
        }
        if !self.marks.is_empty() {
            legend += r#" <span class="mark">finding</span>"#;
        }
        if !self.breaks.is_empty() {
            legend += r#" <span class="break">no records</span>"#;
        }
        legend
    }
}

/// Round steps of a clock, in seconds.
const CLOCK_STEPS: [u64; 17] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
const DAY_SECONDS: u64 = 86_400;
/// The share of an axis that a clock time's label needs.
const CLOCK_LABEL: f64 = 0.22;

/// The range of a plot's axis, which starts at zero, and its ticks.
#[derive(Default)]
pub struct Axis {
    pub end: f64,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Up to a round number, in round steps.
    pub fn of_numbers(values: impl Iterator<Item = f64>) -> Self {
        Self::in_steps(values.fold(1e-3, f64::max), 0.0)
    }

    pub fn of_counts(values: impl Iterator<Item = f64>) -> Self {
        Self::in_steps(values.fold(1.0, f64::max), 1.0)
    }

    fn in_steps(max: f64, least_step: f64) -> Self {
        let magnitude = 10f64.powf((max / 5.0).log10().floor());
        let factor = [1.0, 2.0, 5.0].into_iter().find(|factor| max / (factor * magnitude) <= 6.0).unwrap_or(10.0);
        let step = (factor * magnitude).max(least_step);
        let steps = (max / step).ceil() as u32;
        let decimals = (-step.log10()).ceil().max(0.0) as usize;
        let ticks = (0..=steps).map(|tick| f64::from(tick) * step).map(|at| (at, format!("{at:.decimals$}")));
        Self { end: step * f64::from(steps), ticks: ticks.collect() }
    }

    /// The periods' seconds, laid end to end, with the times that a clock showed.
    pub fn of_time(periods: &[Period], clock: Clock) -> Self {
        let end: f64 = periods.iter().map(|period| period.length().as_secs_f64()).sum();
        let room = CLOCK_LABEL * end;
        let whole_days = (room as u64).div_ceil(DAY_SECONDS) * DAY_SECONDS;
        let step = CLOCK_STEPS.into_iter().find(|&step| step as f64 >= room).unwrap_or(whole_days) * 1_000_000;
        let mut ticks: Vec<(f64, String)> = Vec::new();
        let mut before = 0.0;
        for period in periods {
            // After a break, the first thing to know is when the records go on.
            let first = if periods.len() > 1 { period.start } else { period.start.next_multiple_of(step) };
            for moment in (first..=period.end).step_by(step as usize) {
                let at = before + (moment - period.start) as f64 / 1e6;
                let is_before_a_break =
                    periods.len() > 1 && moment > first && (period.end - moment) as f64 / 1e6 < room;
                if !is_before_a_break && ticks.last().is_none_or(|(last, _)| at - last >= room) {
                    ticks.push((at, clock.tick(moment, step < 60_000_000)));
                }
            }
            before += period.length().as_secs_f64();
        }
        Self { end, ticks }
    }

    fn pixel(&self, value: f64, start: f64, end: f64) -> f64 {
        start + (end - start) * value / self.end
    }
}
