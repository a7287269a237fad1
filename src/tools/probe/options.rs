//! What a probe is asked to do. `streamgauge probe --help` describes each setting.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::observe::Api;
use crate::tools::report::{Analysis, ReportOutput, TimeRange};
use crate::tools::sim::Scenario;

pub struct ProbeOptions {
    /// Either this or `scenario` is given.
    pub url: Option<String>,
    pub scenario: Option<Scenario>,
    pub api: Option<Api>,
    pub exact_url: bool,
    pub model: Option<String>,
    pub prompt: String,
    /// Replaces `prompt`.
    pub prompt_file: Option<PathBuf>,
    pub max_tokens: u32,
    pub stream: bool,
    pub extra_body: Map<String, Value>,
    /// Each is `NAME: VALUE`.
    pub headers: Vec<String>,
    pub api_key_variable: Option<String>,
    pub ca: Option<PathBuf>,
    pub timeout: Option<Duration>,
    pub accept_missing_done: bool,
    /// The numbers of users to sweep. With none, and no `arrivals`, one request is sent.
    pub levels: Vec<u64>,
    pub rounds: u64,
    pub arrivals: Option<Arrivals>,
    pub limits: LoadLimits,
    pub request_log: Option<PathBuf>,
    pub analysis: Analysis,
    pub output: ReportOutput,
}

/// Where an open loop's arrivals come from.
pub enum Arrivals {
    Replay { logs: Vec<PathBuf>, range: TimeRange, speed: f64 },
    Poisson { rate: f64, seed: u64 },
}

/// The bounds of an open loop.
#[derive(Clone, Copy)]
pub struct LoadLimits {
    pub requests: Option<usize>,
    pub duration: Option<Duration>,
    pub max_open: usize,
}

impl ProbeOptions {
    pub(super) fn replayed_logs(&self) -> &[PathBuf] {
        match &self.arrivals {
            Some(Arrivals::Replay { logs, .. }) => logs,
            _ => &[],
        }
    }
}
