//! Writes a snapshot as OpenMetrics or as Prometheus text.
//!
//! prometheus-client formats a series' labels and each edge anew for every bucket, and can't be
//! given exemplars. `docs/performance.md` has what that cost.

use std::fmt::{self, Write};
use std::time::UNIX_EPOCH;

use super::histogram::{Exemplar, HistogramSample};
use super::snapshot::{Family, LabelSet, Sample};
use crate::support::threads::let_others_run;

/// About 100 µs of work.
const SAMPLES_A_PIECE: usize = 16;

/// Each piece is written when it is asked for, since the whole text can be many times the size of the snapshot.
pub(super) fn encode(families: Vec<Family>, open_metrics: bool) -> impl Iterator<Item = String> + Send {
    let pieces = families.into_iter().flat_map(move |family| {
        let writer = Writer::new(family, open_metrics);
        let starts = (0..writer.family.samples.len()).step_by(SAMPLES_A_PIECE);
        std::iter::once(writer.description()).chain(starts.map(move |start| writer.piece(start)))
    });
    pieces.chain(open_metrics.then(|| "# EOF\n".into()))
}

struct Writer {
    family: Family,
    open_metrics: bool,
    kind: &'static str,
    total: &'static str,
    /// The end of each bucket's labels.
    edges: Vec<String>,
}

impl Writer {
    fn new(family: Family, open_metrics: bool) -> Self {
        let (kind, total, edges) = match family.samples.first() {
            Some((_, Sample::Count(_) | Sample::Total(_))) => ("counter", "_total", Vec::new()),
            Some((_, Sample::Histogram(first))) => {
                ("histogram", "", first.classic.iter().map(|&(edge, _)| le_label(edge)).collect())
            }
            _ => ("gauge", "", Vec::new()),
        };
        Self { family, open_metrics, kind, total, edges }
    }

    fn description(&self) -> String {
        let Self { family: Family { name, help, .. }, kind, .. } = self;
        // OpenMetrics leaves the suffix out of a counter's own name.
        let suffix = if self.open_metrics { "" } else { self.total };
        format!("# HELP {name}{suffix} {help}\n# TYPE {name}{suffix} {kind}\n")
    }

    fn piece(&self, start: usize) -> String {
        let Self { family: Family { name, samples, .. }, total, .. } = self;
        let mut text = String::new();
        let_others_run();
        for (labels, sample) in samples.iter().skip(start).take(SAMPLES_A_PIECE) {
            let labels = braces(labels);
            // Writing to memory has no way to fail.
            let _ = match sample {
                Sample::Count(count) => writeln!(text, "{name}{total}{labels} {count}"),
                Sample::Total(value) | Sample::Gauge(value) => writeln!(text, "{name}{total}{labels} {value}"),
                Sample::Histogram(histogram) => {
                    histogram_lines(&mut text, name, &labels, &self.edges, histogram, self.open_metrics)
                }
            };
        }
        text
    }
}

fn histogram_lines(
    text: &mut String,
    name: &str,
    labels: &str,
    edges: &[String],
    histogram: &HistogramSample,
    with_exemplars: bool,
) -> fmt::Result {
    // Every histogram has labels, to which `le` is added.
    let start = format!("{name}_bucket{},", labels.trim_end_matches('}'));
    let (mut total, mut total_text) = (0, String::from("0"));
    for (bucket, (edge, &(_, count))) in edges.iter().zip(&histogram.classic).enumerate() {
        if count > 0 {
            total += count;
            total_text = total.to_string();
        }
        text.extend([&start, edge, &total_text].map(String::as_str));
        if let Some(Exemplar { trace_id, value, at }) = histogram.exemplars.get(&bucket).filter(|_| with_exemplars) {
            let at = at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
            write!(text, " # {{trace_id=\"{trace_id}\"}} {value} {at:.3}")?;
        }
        text.push('\n');
    }
    writeln!(text, "{name}_sum{labels} {}\n{name}_count{labels} {}", histogram.sum, histogram.count)
}

/// Whole edges end in `.0`, as vLLM's do, because older Prometheus compares `le` as text.
fn le_label(edge: f64) -> String {
    if edge.is_finite() { format!("le=\"{edge:?}\"}} ") } else { "le=\"+Inf\"} ".into() }
}

fn braces(labels: &LabelSet) -> String {
    let mut text = String::new();
    for (name, value) in labels {
        text.extend([if text.is_empty() { "{" } else { "," }, name, "=\""]);
        for character in value.chars() {
            match character {
                '\\' | '"' => text.extend(['\\', character]),
                '\n' => text.push_str("\\n"),
                _ => text.push(character),
            }
        }
        text.push('"');
    }
    if !text.is_empty() {
        text.push('}');
    }
    text
}
