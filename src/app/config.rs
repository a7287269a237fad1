//! The proxy's settings as plain data, checked once.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::observe::Route;
use crate::record::Slo;
use crate::support::secret::Secret;
use crate::support::url::BaseUrl;
use crate::tokens::TokenizerSetting;

#[derive(Clone, Debug)]
pub struct Config {
    pub upstream: BaseUrl,
    pub upstream_ca: Option<PathBuf>,
    pub upstream_http2: bool,
    /// Whether the upstream sees the client's `Host`, not its own.
    pub keep_host: bool,
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub threads: usize,
    pub max_connections: usize,
    pub routes: Vec<Route>,
    pub accept_missing_done: bool,
    pub request_timeout: Option<Duration>,
    pub idle_timeout: Duration,
    pub drain_delay: Duration,
    pub drain_timeout: Duration,
    pub tokenizers: Vec<TokenizerSetting>,
    pub tokenizer_key: Option<Secret>,
    pub request_log: Option<PathBuf>,
    pub metrics: MetricsConfig,
}

#[derive(Clone, Debug)]
pub struct MetricsConfig {
    pub max_models: usize,
    pub stall_after: Duration,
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
