//! Writes a family as OpenMetrics or as Prometheus text.
//!
//! prometheus-client's encoder is not used, because it can't be given exemplars or be paused, and it
//! formats a series' labels and each edge anew for every bucket.
//!
//! OpenMetrics' `_created` lines are left out, as an ordinary Prometheus would store each as a series.

use std::fmt::{self, Write};
use std::time::UNIX_EPOCH;

use super::format::ScrapeFormat;
use crate::metrics::{Exemplar, HistogramSnapshot};
use crate::metrics::{Family, LabelSet, SeriesValue};

pub(super) const OPEN_METRICS_END: &str = "# EOF\n";

pub(super) struct TextWriter {
    family: Family,
    full_name: String,
    is_open_metrics: bool,
    has_header: bool,
    /// The `le` label of each bucket. All series of a family have the same, so they are formatted once.
    le_labels: Vec<String>,
    text: String,
}

impl TextWriter {
    pub fn new(family: Family, format: ScrapeFormat) -> Self {
        Self {
            full_name: family.full_name(),
            family,
            is_open_metrics: format == ScrapeFormat::OpenMetrics,
            has_header: false,
            le_labels: Vec::new(),
            text: String::new(),
        }
    }

    pub fn write(&mut self, labels: &LabelSet, value: &SeriesValue) {
        // Writing to a `String` has no way to fail.
        let _ = self.write_series(labels, value);
    }

    /// What has been written since the last call, if anything.
    pub fn take_piece(&mut self) -> Option<Vec<u8>> {
        if self.text.is_empty() { None } else { Some(std::mem::take(&mut self.text).into_bytes()) }
    }

    fn write_series(&mut self, labels: &LabelSet, value: &SeriesValue) -> fmt::Result {
        if !self.has_header {
            self.has_header = true;
            // OpenMetrics leaves `_total` out of a counter's own name, and has it only on its series.
            let name = if self.is_open_metrics { &self.family.name } else { &self.full_name };
            let kind: &str = self.family.kind.into();
            writeln!(self.text, "# HELP {name} {}\n# TYPE {name} {kind}", self.family.help)?;
        }
        let labels = join_labels(labels);
        match value {
            SeriesValue::Number(value) | SeriesValue::Counter { value, .. } => self.write_number(&labels, *value),
            SeriesValue::Histogram(histogram) => self.write_histogram(&labels, histogram),
        }
    }

    fn write_number(&mut self, labels: &str, value: f64) -> fmt::Result {
        let name = &self.full_name;
        if labels.is_empty() {
            writeln!(self.text, "{name} {value}")
        } else {
            writeln!(self.text, "{name}{{{labels}}} {value}")
        }
    }

    fn write_histogram(&mut self, labels: &str, histogram: &HistogramSnapshot) -> fmt::Result {
        if self.le_labels.is_empty() {
            self.le_labels = histogram.classic.iter().map(|bucket| le_label(bucket.upper_bound)).collect();
        }
        let name = &self.full_name;
        let separator = if labels.is_empty() { "" } else { "," };
        let line_start = format!("{name}_bucket{{{labels}{separator}");
        for (le_label, bucket) in self.le_labels.iter().zip(&histogram.classic) {
            self.text.push_str(&line_start);
            self.text.push_str(le_label);
            write!(self.text, "}} {}", bucket.cumulative_count)?;
            if self.is_open_metrics
                && let Some(Exemplar { trace_id, value, at }) = &bucket.exemplar
            {
                let at = at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
                write!(self.text, " # {{trace_id=\"{trace_id}\"}} {value} {at:.3}")?;
            }
            self.text.push('\n');
        }
        writeln!(self.text, "{name}_sum{{{labels}}} {}", histogram.sum)?;
        writeln!(self.text, "{name}_count{{{labels}}} {}", histogram.count)
    }
}

/// Prometheus 2 compares `le` as text, and vLLM writes a whole edge with `.0`. So we do too, with `{:?}`.
fn le_label(edge: f64) -> String {
    if edge.is_finite() { format!("le=\"{edge:?}\"") } else { "le=\"+Inf\"".into() }
}

/// `name="value",...`, with the values escaped.
fn join_labels(labels: &LabelSet) -> String {
    let mut text = String::new();
    for (name, value) in labels {
        if !text.is_empty() {
            text.push(',');
        }
        text.push_str(name);
        text.push_str("=\"");
        for character in value.chars() {
            match character {
                '\\' => text.push_str("\\\\"),
                '"' => text.push_str("\\\""),
                '\n' => text.push_str("\\n"),
                _ => text.push(character),
            }
        }
        text.push('"');
    }
    text
}
