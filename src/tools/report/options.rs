//! What a report is asked for.

use std::path::PathBuf;
use std::time::Duration;

use super::baseline::GateRule;
use super::selection::{GroupKey, TimeRange};
use crate::record::Slo;

#[derive(Debug)]
pub struct ReportOptions {
    /// With none, stdin is read.
    pub logs: Vec<PathBuf>,
    /// With any, the two runs are set side by side.
    pub baseline: Vec<PathBuf>,
    /// With none, there is no gate.
    pub fail_on: Vec<GateRule>,
    /// The baseline is read whole.
    pub range: TimeRange,
    pub by: GroupKey,
    pub analysis: Analysis,
    pub output: ReportOutput,
}

/// The settings that the figures depend on.
#[derive(Clone, Copy, Debug)]
pub struct Analysis {
    pub slo: Option<Slo>,
    /// The share of requests that must be good for a load to meet the SLO.
    pub slo_target: f64,
    /// Each of these three is a tenth of the log's time unless given.
    pub window: Option<Duration>,
    pub warm_up: Option<Duration>,
    pub cool_down: Option<Duration>,
}

#[derive(Debug)]
pub struct ReportOutput {
    /// Whether stdout gets JSON instead of tables.
    pub json: bool,
    pub html: Option<PathBuf>,
}
