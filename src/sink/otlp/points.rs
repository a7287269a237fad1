//! The series of a scrape as OTLP's data points. They keep their names and labels, so the same queries work.

use std::time::SystemTime;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1 as proto;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use proto::metric::Data;

use super::attributes::{Attributes, scope, unix_nanos};
use super::delta::Deltas;
use super::protocol::{FULL_PAYLOAD_BYTES, OtlpPayload};
use super::settings::{Aggregation, PointSettings, Temporality};
use crate::metrics::{
    Family, HistogramSnapshot, LabelSet, MetricKind, NATIVE_SCHEMA, ScrapeStep, SeriesValue, ZERO_THRESHOLD,
};

pub(super) struct PointEncoder {
    resource: Resource,
    aggregation: Aggregation,
    /// `None` for cumulative temporality.
    deltas: Option<Deltas>,
    started: SystemTime,
    last_export: SystemTime,
}

impl PointEncoder {
    pub fn new(settings: &PointSettings, resource: Resource, now: SystemTime) -> Self {
        let deltas = (settings.temporality == Temporality::Delta).then(Deltas::default);
        Self { resource, aggregation: settings.aggregation, deltas, started: now, last_export: now }
    }

    /// One export, in as many payloads as it needs.
    pub fn payloads(&mut self, steps: impl Iterator<Item = ScrapeStep>, now: SystemTime) -> Vec<OtlpPayload> {
        let mut payloads = Vec::new();
        let mut pending = PendingPoints::default();
        let mut family = None;
        for step in steps {
            match (step, &family) {
                (ScrapeStep::Family(next), _) => family = Some(next),
                (ScrapeStep::Series(labels, value), Some(family)) => {
                    if let Some(value) = self.in_temporality(family, &labels, value) {
                        pending.push(family, self.point(&labels, value, now));
                    }
                }
                _ => {}
            }
            if pending.bytes >= FULL_PAYLOAD_BYTES {
                payloads.extend(std::mem::take(&mut pending).into_payload(&self.resource));
            }
        }
        payloads.extend(pending.into_payload(&self.resource));
        if let Some(deltas) = &mut self.deltas {
            deltas.end_export();
        }
        self.last_export = now;
        payloads
    }

    fn in_temporality(&mut self, family: &Family, labels: &LabelSet, value: SeriesValue) -> Option<SeriesValue> {
        let total = match value {
            SeriesValue::Number(_) if family.kind == MetricKind::Gauge => return Some(value),
            SeriesValue::Number(value) => SeriesValue::Counter { value, created: self.started },
            total => total,
        };
        match &mut self.deltas {
            Some(deltas) => deltas.since(self.last_export, (family.name.clone(), labels.clone()), total),
            None => Some(total),
        }
    }

    /// A metric's data, with this one point.
    fn point(&self, labels: &LabelSet, value: SeriesValue, now: SystemTime) -> Data {
        let mut attributes = Attributes::default();
        for (name, value) in labels {
            attributes.text(name, Some(value));
        }
        let attributes = attributes.0;
        let time_unix_nano = unix_nanos(now);
        // A series can be born while the export is being read.
        let start = |created: SystemTime| unix_nanos(created.min(now));
        let aggregation_temporality = match self.deltas {
            Some(_) => proto::AggregationTemporality::Delta.into(),
            None => proto::AggregationTemporality::Cumulative.into(),
        };
        match value {
            SeriesValue::Number(value) => {
                let point = proto::NumberDataPoint { attributes, time_unix_nano, ..number(value) };
                Data::Gauge(proto::Gauge { data_points: vec![point] })
            }
            SeriesValue::Counter { value, created } => {
                let start_time_unix_nano = start(created);
                let point =
                    proto::NumberDataPoint { attributes, start_time_unix_nano, time_unix_nano, ..number(value) };
                Data::Sum(proto::Sum { data_points: vec![point], aggregation_temporality, is_monotonic: true })
            }
            SeriesValue::Histogram(snapshot) if self.aggregation == Aggregation::Explicit => {
                let point = proto::HistogramDataPoint {
                    attributes,
                    start_time_unix_nano: start(snapshot.created),
                    time_unix_nano,
                    exemplars: exemplars(&snapshot, self.last_export),
                    ..explicit(&snapshot)
                };
                Data::Histogram(proto::Histogram { data_points: vec![point], aggregation_temporality })
            }
            SeriesValue::Histogram(snapshot) => {
                let data_points = vec![proto::ExponentialHistogramDataPoint {
                    attributes,
                    start_time_unix_nano: start(snapshot.created),
                    time_unix_nano,
                    exemplars: exemplars(&snapshot, self.last_export),
                    ..exponential(&snapshot)
                }];
                Data::ExponentialHistogram(proto::ExponentialHistogram { data_points, aggregation_temporality })
            }
        }
    }
}

#[derive(Default)]
struct PendingPoints {
    metrics: Vec<proto::Metric>,
    points: u64,
    bytes: usize,
}

impl PendingPoints {
    fn push(&mut self, family: &Family, point: Data) {
        self.points += 1;
        self.bytes += point.encoded_len();
        let name = family.full_name();
        let same_metric = self.metrics.last_mut().filter(|metric| metric.name == name);
        match (same_metric.and_then(|metric| metric.data.as_mut()), point) {
            (Some(Data::Gauge(all)), Data::Gauge(one)) => all.data_points.extend(one.data_points),
            (Some(Data::Sum(all)), Data::Sum(one)) => all.data_points.extend(one.data_points),
            (Some(Data::Histogram(all)), Data::Histogram(one)) => all.data_points.extend(one.data_points),
            (Some(Data::ExponentialHistogram(all)), Data::ExponentialHistogram(one)) => {
                all.data_points.extend(one.data_points);
            }
            (_, point) => self.metrics.push(proto::Metric {
                name,
                description: family.help.into(),
                unit: unit(&family.name).into(),
                data: Some(point),
                ..Default::default()
            }),
        }
    }

    fn into_payload(self, resource: &Resource) -> Option<OtlpPayload> {
        if self.points == 0 {
            return None;
        }
        let scope_metrics =
            vec![proto::ScopeMetrics { scope: Some(scope()), metrics: self.metrics, ..Default::default() }];
        let metrics = proto::ResourceMetrics { resource: Some(resource.clone()), scope_metrics, ..Default::default() };
        let message = ExportMetricsServiceRequest { resource_metrics: vec![metrics] }.encode_to_vec();
        Some(OtlpPayload { message, items: self.points })
    }
}

fn unit(name: &str) -> &'static str {
    if name.ends_with("_seconds") || name.starts_with("gen_ai.") {
        "s"
    } else if name.ends_with("_bytes") {
        "By"
    } else {
        ""
    }
}

fn number(value: f64) -> proto::NumberDataPoint {
    proto::NumberDataPoint { value: Some(proto::number_data_point::Value::AsDouble(value)), ..Default::default() }
}

fn explicit(snapshot: &HistogramSnapshot) -> proto::HistogramDataPoint {
    let mut point = proto::HistogramDataPoint { count: snapshot.count, sum: Some(snapshot.sum), ..Default::default() };
    let mut below = 0;
    for bucket in &snapshot.classic {
        point.bucket_counts.push(bucket.cumulative_count - below);
        point.explicit_bounds.push(bucket.upper_bound);
        below = bucket.cumulative_count;
    }
    // The last bound, infinity, is implied.
    point.explicit_bounds.pop();
    point
}

fn exponential(snapshot: &HistogramSnapshot) -> proto::ExponentialHistogramDataPoint {
    let positive = snapshot.native.first().map(|&(first, _)| {
        let mut bucket_counts = Vec::new();
        for &(index, count) in &snapshot.native {
            bucket_counts.resize((index - first) as usize, 0);
            bucket_counts.push(count);
        }
        // Prometheus numbers a bucket by its upper bound, and OTLP by its lower.
        proto::exponential_histogram_data_point::Buckets { offset: first - 1, bucket_counts }
    });
    proto::ExponentialHistogramDataPoint {
        count: snapshot.count,
        sum: Some(snapshot.sum),
        scale: NATIVE_SCHEMA,
        zero_count: snapshot.zero_count,
        zero_threshold: ZERO_THRESHOLD,
        positive,
        ..Default::default()
    }
}

/// Oldest first, as Prometheus drops one that is out of order.
fn exemplars(snapshot: &HistogramSnapshot, since: SystemTime) -> Vec<proto::Exemplar> {
    let kept = snapshot.classic.iter().filter_map(|bucket| bucket.exemplar.as_ref());
    let new = kept.filter(|exemplar| exemplar.at > since).filter_map(|exemplar| {
        Some(proto::Exemplar {
            time_unix_nano: unix_nanos(exemplar.at),
            trace_id: u128::from_str_radix(&exemplar.trace_id, 16).ok()?.to_be_bytes().into(),
            value: Some(proto::exemplar::Value::AsDouble(exemplar.value)),
            ..Default::default()
        })
    });
    let mut exemplars: Vec<_> = new.collect();
    exemplars.sort_by_key(|exemplar| exemplar.time_unix_nano);
    exemplars
}
