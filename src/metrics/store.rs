//! Everything that has been counted. Requests write to it and scrapes read it.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::catalog::code_value;
use super::counter::{AtomicCounter, LabelledCounter};
use super::registry::SetRegistry;
use super::settings::{MetricsSettings, UnknownHistogram, layouts};
use crate::diagnose::hang::HangMonitor;
use crate::exchange::Ledger;
use crate::record::Slo;

/// Their series exist from the start, so that a share of failures reads 0 and not "no data".
const LIKELY_FAILURES: [u16; 6] = [424, 429, 500, 502, 503, 504];

#[derive(Debug)]
pub(super) struct MetricStore {
    pub slo: Option<Slo>,
    pub created: SystemTime,
    /// Whether the `gen_ai.server.*` histograms are kept.
    pub keeps_gen_ai: AtomicBool,
    pub registry: Mutex<SetRegistry>,
    /// Requests that are not inference, by status.
    pub passthrough: LabelledCounter,
    /// Those of them that are scrapes or health checks.
    pub monitoring: LabelledCounter,
    pub overload_refusals: AtomicCounter,
    /// These two keep their own figures, which are only read here.
    pub ledger: Arc<Ledger>,
    pub hangs: HangMonitor,
}

impl MetricStore {
    pub fn new(settings: &MetricsSettings, ledger: Arc<Ledger>, hangs: HangMonitor) -> Result<Self, UnknownHistogram> {
        Ok(Self {
            slo: settings.slo,
            created: SystemTime::now(),
            keeps_gen_ai: AtomicBool::new(false),
            registry: Mutex::new(SetRegistry::new(settings, layouts(settings)?)),
            passthrough: LabelledCounter::new(LIKELY_FAILURES.map(|status| vec![code_value(Some(status))])),
            monitoring: LabelledCounter::new([]),
            overload_refusals: AtomicCounter::new(),
            ledger,
            hangs,
        })
    }
}
