//! The sink itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::catalog::code_value;
use super::collect;
use super::exposition::ScrapeSteps;
use super::layouts::UnknownHistogram;
use super::meter::RequestMeter;
use super::readers::MetricsReader;
use super::settings::MetricsSettings;
use super::store::MetricStore;
use crate::diagnose::engine::EngineMonitor;
use crate::exchange::{Finished, Ledger, OpenRequest, Passthrough, Sink, Unmeasured, Watcher};
use crate::record::Cause;

/// Where inference servers answer scrapes and health checks. A router may ask many times a second.
const MONITORING_PATHS: [&str; 8] =
    ["/metrics", "/health", "/healthz", "/health_generate", "/ready", "/readyz", "/v2/health/live", "/v2/health/ready"];

#[derive(Debug)]
pub struct Metrics {
    store: Arc<MetricStore>,
    ledger: Arc<Ledger>,
    engine: EngineMonitor,
}

impl Metrics {
    pub fn new(
        settings: &MetricsSettings,
        ledger: Arc<Ledger>,
        engine: EngineMonitor,
    ) -> Result<Self, UnknownHistogram> {
        Ok(Self { store: Arc::new(MetricStore::new(settings)?), ledger, engine })
    }

    /// Reads nothing until the first piece is asked for. Silences are measured up to `now`.
    pub fn scrape(&self, now: Instant) -> ScrapeSteps {
        collect::steps(self.store.clone(), self.ledger.clone(), self.engine.clone(), MetricsReader::Scraper, now)
    }

    /// From now on the `gen_ai.server.*` histograms are kept, and no series expires before an export has read it.
    pub fn begin_exporting(&self) {
        self.store.is_exported.store(true, Relaxed);
    }

    /// What a scrape has, and the `gen_ai.server.*` histograms.
    pub fn export(&self, now: Instant) -> ScrapeSteps {
        collect::steps(self.store.clone(), self.ledger.clone(), self.engine.clone(), MetricsReader::Exporter, now)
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use prometheus_client::encoding::prometheus_protobuf::prometheus_data_model::MetricFamily;
    use prost::Message;

    use super::super::catalog::EndedRequest;
    use super::super::key::RequestValues;
    use super::super::registry::Acceptance;
    use super::super::settings::{Buckets, MetricsDetail};
    use super::*;
    use crate::observe::Api;
    use crate::record::Record;
    use crate::sink::prometheus::{Scrape, ScrapeFormat};
    use crate::support::sync::lock;

    const MODELS: usize = 40;

    fn metrics(buckets: Vec<Buckets>) -> Metrics {
        let settings = MetricsSettings {
            max_models: MODELS,
            labels: Vec::new(),
            max_label_values: 0,
            detail: MetricsDetail::Full,
            slo: None,
            buckets,
        };
        Metrics::new(&settings, Ledger::new(Duration::from_secs(30)), EngineMonitor::new(Duration::MAX)).unwrap()
    }

    /// Ends one request for each model, with an E2EL.
    fn add_requests(metrics: &Metrics) {
        let line = r#"{"v": 1, "started_at": "2026-01-01T00:00:00Z", "api": "chat", "stream": true, "status": 200,
            "outcome": "completed", "e2el_ms": 5, "duration_ms": 5, "client_wait_ms": 0, "concurrency": 1}"#;
        let record: Record = serde_json::from_str(line).unwrap();
        for number in 0..MODELS {
            let model = format!("model-{number}");
            let values = RequestValues { model: Some(&model), api: Api::Chat, labels: &record.labels };
            for lease in lock(&metrics.store.registry).lease(values, Acceptance::Accepted) {
                lease.set.add(&EndedRequest { record: &record, slo_result: None, credited_tokens: 0 });
            }
        }
    }

    fn sum_of(text: &str, name: &str) -> u64 {
        let lines = text.lines().filter(|line| line.starts_with(name));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    #[test]
    fn pieces_stay_small_and_join_into_whole_families_even_if_one_series_is_large() {
        let metrics = metrics(vec![Buckets { metric: "e2el".into(), edges: (1..2000).map(f64::from).collect() }]);
        add_requests(&metrics);
        let body = |format| {
            let pieces: Vec<_> = Scrape::new(format, metrics.scrape(Instant::now())).collect();
            assert!(pieces.iter().all(|piece| piece.len() <= 16 << 10));
            pieces.concat()
        };

        let text = String::from_utf8(body(ScrapeFormat::Text)).unwrap();
        assert_eq!(text.matches("streamgauge_e2el_seconds_bucket{").count(), MODELS * 2000);
        assert_eq!(text.matches("# TYPE streamgauge_e2el_seconds ").count(), 1);

        let protobuf = body(ScrapeFormat::Protobuf);
        let mut rest = &protobuf[..];
        let mut families = Vec::new();
        while !rest.is_empty() {
            families.push(MetricFamily::decode_length_delimited(&mut rest).unwrap());
        }
        let text_names: Vec<_> =
            text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
        assert_eq!(families.iter().map(|family| &family.name).collect::<Vec<_>>(), text_names);
        let e2el = families.iter().find(|family| family.name == "streamgauge_e2el_seconds").unwrap();
        assert_eq!(e2el.metric.len(), MODELS);
    }

    #[test]
    fn a_scrape_that_counts_a_request_has_its_samples_though_more_end_between_its_pieces() {
        let metrics = metrics(Vec::new());
        add_requests(&metrics);
        let mut body = Vec::new();
        for piece in Scrape::new(ScrapeFormat::Text, metrics.scrape(Instant::now())) {
            body.extend(piece);
            add_requests(&metrics);
        }
        let text = String::from_utf8(body).unwrap();
        let requests = sum_of(&text, "streamgauge_requests_total");
        assert!(requests > MODELS as u64, "each series is read only when its piece is asked for");
        assert!(sum_of(&text, "streamgauge_e2el_seconds_count") >= requests);
        assert!(sum_of(&text, "streamgauge_token_counts_total") >= requests);
    }
}
