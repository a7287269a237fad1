//! Writes a family as OpenMetrics or as Prometheus text.
//!
//! prometheus-client's encoders would change what we have released. Its OpenMetrics encoder takes exemplars only from
//! its own histogram, which has no native buckets. Its Prometheus encoder writes `le="1"` where we and vLLM write
//! `le="1.0"`, and to Prometheus 2 those are different series.
//!
//! OpenMetrics' `_created` lines are left out, as an ordinary Prometheus would store each as a series.

use std::fmt::{self, Write};
use std::time::UNIX_EPOCH;

use super::format::ScrapeFormat;
use crate::metrics::{Exemplar, Family, HistogramSnapshot, LabelSet, SeriesValue};

/// A family with no series has no pieces.
pub(super) fn pieces(mut family: Family, format: ScrapeFormat) -> impl Iterator<Item = Vec<u8>> {
    let mut writer = TextWriter::with_header(&family, format);
    std::iter::from_fn(move || {
        for (labels, value) in family.next_batch()? {
            // Writing to a `String` has no way to fail.
            let _ = writer.write_series(&labels, &value);
        }
        Some(std::mem::take(&mut writer.text).into_bytes())
    })
}

struct TextWriter {
    full_name: String,
    is_open_metrics: bool,
    /// The `le` label of each bucket. All series of a family have the same, so they are formatted once.
    le_labels: Vec<String>,
    text: String,
}

impl TextWriter {
    fn with_header(family: &Family, format: ScrapeFormat) -> Self {
        let is_open_metrics = format == ScrapeFormat::OpenMetrics;
        let full_name = family.full_name();
        // OpenMetrics leaves `_total` out of a counter's own name, and has it only on its series.
        let name = if is_open_metrics { &family.name } else { &full_name };
        let kind: &str = family.kind.into();
        let text = format!("# HELP {name} {}\n# TYPE {name} {kind}\n", family.help);
        Self { full_name, is_open_metrics, le_labels: Vec::new(), text }
    }

    fn write_series(&mut self, labels: &LabelSet, value: &SeriesValue) -> fmt::Result {
        let labels = join_labels(labels);
        match value {
            SeriesValue::Gauge(value) | SeriesValue::Counter { value, .. } => self.write_number(&labels, *value),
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
