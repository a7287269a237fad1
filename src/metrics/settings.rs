//! What the flags say about metrics.

use std::str::FromStr;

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
