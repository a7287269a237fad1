//! What the flags say about metrics.

use std::str::FromStr;

use crate::record::Slo;

#[derive(Clone, Debug)]
pub struct MetricsSettings {
    pub max_models: usize,
    pub slo: Option<Slo>,
    pub buckets: Vec<Buckets>,
}

/// `METRIC=S,S,...`.
#[derive(Clone, Debug, PartialEq)]
pub struct Buckets {
    pub metric: String,
    pub edges: Vec<f64>,
}

impl FromStr for Buckets {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXAMPLE: &str = "write it like ttft_seconds=0.1,0.5,1,5";
        let (metric, edges) = text.split_once('=').ok_or(EXAMPLE)?;
        let edge = |text: &str| {
            let edge = text.trim().parse().ok().filter(|edge: &f64| edge.is_finite() && *edge >= 0.0);
            edge.ok_or_else(|| format!("{text:?} is not a plain number of zero or more; {EXAMPLE}"))
        };
        let edges = edges.split(',').map(edge).collect::<Result<Vec<f64>, String>>()?;
        if !edges.is_sorted_by(|a, b| a < b) {
            return Err(format!("each edge must be larger than the one before; {EXAMPLE}"));
        }
        Ok(Self { metric: metric.trim().into(), edges })
    }
}
