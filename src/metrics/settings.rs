//! What the flags say about metrics, and so which histograms are kept, with which classic edges.

use std::str::FromStr;
use std::sync::Arc;

use super::catalog::HISTOGRAMS;
use super::histogram::BucketLayout;
use crate::record::Slo;

#[derive(Clone, Debug)]
pub struct MetricsSettings {
    pub max_models: usize,
    /// The names of `--label`, in the order of the flags.
    pub labels: Vec<String>,
    pub max_label_values: usize,
    pub detail: MetricsDetail,
    pub slo: Option<Slo>,
    pub buckets: Vec<Buckets>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum MetricsDetail {
    Full,
    Compact,
}

/// `METRIC=S,S,...`.
#[derive(Clone, Debug, PartialEq)]
pub struct Buckets {
    pub metric: String,
    pub edges: Vec<f64>,
}

const EXAMPLE: &str = "write it like ttft_seconds=0.1,0.5,1,5";

#[derive(Debug, thiserror::Error)]
pub enum BucketsError {
    #[error("{EXAMPLE}")]
    Syntax,
    #[error("{0:?} is not a plain number of zero or more; {EXAMPLE}")]
    Edge(String),
    #[error("each edge must be larger than the one before; {EXAMPLE}")]
    Order,
}

impl FromStr for Buckets {
    type Err = BucketsError;

    fn from_str(text: &str) -> Result<Self, BucketsError> {
        let (metric, edges) = text.split_once('=').ok_or(BucketsError::Syntax)?;
        let edges = edges.split(',').map(parse_edge).collect::<Result<Vec<f64>, _>>()?;
        if !edges.is_sorted_by(|a, b| a < b) {
            return Err(BucketsError::Order);
        }
        Ok(Self { metric: metric.trim().into(), edges })
    }
}

fn parse_edge(text: &str) -> Result<f64, BucketsError> {
    match text.trim().parse::<f64>() {
        Ok(edge) if edge.is_finite() && edge >= 0.0 => Ok(edge),
        _ => Err(BucketsError::Edge(text.into())),
    }
}

/// One for each entry of `HISTOGRAMS`, or `None` if it is left out.
pub(super) type BucketLayouts = [Option<Arc<BucketLayout>>; HISTOGRAMS.len()];

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a histogram; use one of {names}", names = histogram_names())]
pub struct UnknownHistogram(String);

fn histogram_names() -> String {
    HISTOGRAMS.iter().map(|spec| spec.name).collect::<Vec<_>>().join(", ")
}

/// A histogram that `--buckets` names has those edges, even one that would have been left out.
pub(super) fn layouts(settings: &MetricsSettings) -> Result<BucketLayouts, UnknownHistogram> {
    let mut edges: [_; HISTOGRAMS.len()] = std::array::from_fn(|index| match settings.detail {
        MetricsDetail::Full => Some(HISTOGRAMS[index].edges),
        MetricsDetail::Compact => HISTOGRAMS[index].compact_edges,
    });
    for buckets in &settings.buckets {
        edges[histogram_named(&buckets.metric)?] = Some(&buckets.edges);
    }
    Ok(edges.map(|edges| Some(Arc::new(BucketLayout::new(edges?)))))
}

/// Its index in `HISTOGRAMS`. The prefix and `_seconds` may be left out.
fn histogram_named(name: &str) -> Result<usize, UnknownHistogram> {
    let short = name.strip_prefix("streamgauge_").unwrap_or(name);
    let index =
        HISTOGRAMS.iter().position(|spec| spec.name == short || spec.name.strip_suffix("_seconds") == Some(short));
    index.ok_or_else(|| UnknownHistogram(name.into()))
}
