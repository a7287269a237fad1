//! Everything that has been counted. Requests write to it and scrapes read it.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use super::catalog::code_value;
use super::counter::{AtomicCounter, LabelledCounter};
use super::layouts::{UnknownHistogram, layouts};
use super::readers::LastPasses;
use super::registry::SetRegistry;
use super::settings::MetricsSettings;
use crate::record::Slo;

/// Their series exist from the start, so that `rate` sees the first burst.
const LIKELY_FAILURES: [u16; 6] = [424, 429, 500, 502, 503, 504];

#[derive(Debug)]
pub(super) struct MetricStore {
    pub slo: Option<Slo>,
    pub created: SystemTime,
    /// Whether OTLP reads the store too.
    pub is_exported: AtomicBool,
    pub last_passes: Mutex<LastPasses>,
    pub registry: Mutex<SetRegistry>,
    /// Requests that are not inference, by status.
    pub passthrough: LabelledCounter,
    /// Those of them that are scrapes or health checks.
    pub monitoring: LabelledCounter,
    pub overload_refusals: AtomicCounter,
}

impl MetricStore {
    pub fn new(settings: &MetricsSettings) -> Result<Self, UnknownHistogram> {
        Ok(Self {
            slo: settings.slo,
            created: SystemTime::now(),
            is_exported: AtomicBool::new(false),
            last_passes: Mutex::default(),
            registry: Mutex::new(SetRegistry::new(settings, layouts(settings)?)),
            passthrough: LabelledCounter::new(LIKELY_FAILURES.map(|status| vec![code_value(Some(status))])),
            monitoring: LabelledCounter::new([]),
            overload_refusals: AtomicCounter::new(),
        })
    }
}
