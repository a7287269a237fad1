//! The store as the rest of the program sees it: a sink that can be read.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::catalog::code_value;
use super::collect;
use super::family::Families;
use super::meter::RequestMeter;
use super::settings::{MetricsSettings, UnknownHistogram};
use super::store::MetricStore;
use crate::diagnose::hang::HangMonitor;
use crate::exchange::{Finished, Ledger, OpenRequest, Passthrough, Sink, Unmeasured, Watcher};
use crate::record::Cause;

/// Where inference servers answer scrapes and health checks. A router may ask many times a second.
const MONITORING_PATHS: [&str; 9] = [
    "/metrics",
    "/health",
    "/healthz",
    "/health_generate",
    "/ready",
    "/readyz",
    "/v2/health/live",
    "/v2/health/ready",
    "/grpc.health.v1.Health/Check",
];

#[derive(Debug)]
pub struct Metrics {
    store: Arc<MetricStore>,
}

impl Metrics {
    pub fn new(settings: &MetricsSettings, ledger: Arc<Ledger>, hangs: HangMonitor) -> Result<Self, UnknownHistogram> {
        Ok(Self { store: Arc::new(MetricStore::new(settings, ledger, hangs)?) })
    }

    /// Every metric, for a scrape or an export. Silences and idle times are measured up to `now`.
    pub fn read(&self, now: Instant) -> Families {
        collect::families(self.store.clone(), now)
    }

    /// From now on, the `gen_ai.server.*` histograms are kept too.
    pub fn keep_gen_ai(&self) {
        self.store.keeps_gen_ai.store(true, Relaxed);
    }

    pub fn read_gen_ai(&self) -> Families {
        collect::gen_ai_families(&self.store)
    }
}

impl Sink for Metrics {
    fn watch(&self, request: &Arc<OpenRequest>) -> Option<Box<dyn Watcher>> {
        Some(Box::new(RequestMeter::new(self.store.clone(), request.clone())))
    }

    /// `passthrough_requests_total` has every request that we refuse ourselves, even one that has a record too.
    fn finished(&self, finished: &Finished<'_>) {
        if finished.record.cause == Some(Cause::Overloaded) {
            self.store.passthrough.add(&[code_value(finished.record.status)], 1);
            self.store.overload_refusals.add(1);
        }
    }

    fn passthrough(&self, passthrough: &Passthrough<'_>) {
        let code = [code_value(passthrough.status)];
        self.store.passthrough.add(&code, 1);
        if passthrough.line.is_some_and(|line| MONITORING_PATHS.contains(&line.path())) {
            self.store.monitoring.add(&code, 1);
        }
        if passthrough.why == Unmeasured::Refused && passthrough.status == Some(503) {
            self.store.overload_refusals.add(1);
        }
    }
}
