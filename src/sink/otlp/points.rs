//! The metric store as OTLP's data points. They keep their names and labels, so the same queries work.
//!
//! `rate` misses the counts that a series first appears with. Unlike a scrape, an export can date its points, so a new
//! cumulative series begins with an extra point: 0, at the time when the series was created.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1 as proto;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use proto::metric::Data;

use super::attributes::{Attributes, resource, scope, unix_nanos};
use super::delta::Deltas;
use super::protocol::{FULL_PAYLOAD_BYTES, OtlpPayload};
use super::settings::{Aggregation, PointSettings, Temporality};
use crate::metrics::{Family, HistogramSnapshot, LabelSet, NATIVE_SCHEMA, Series, SeriesValue, ZERO_THRESHOLD};

/// Prometheus keeps times in milliseconds, and refuses two values of one series at the same time.
const BETWEEN_POINTS: Duration = Duration::from_millis(1);

pub(super) struct PointEncoder {
    resource: Resource,
    replica_labels: LabelSet,
    aggregation: Aggregation,
    /// `None` for cumulative temporality.
    deltas: Option<Deltas>,
    last_export: SystemTime,
    /// When the youngest series of all earlier exports was created. Any younger one is new.
    youngest_exported: Option<SystemTime>,
}

impl PointEncoder {
    pub fn new(settings: &PointSettings, resource_attributes: &BTreeMap<String, String>, now: SystemTime) -> Self {
        Self {
            resource: resource(resource_attributes),
            replica_labels: replica_labels(resource_attributes),
            aggregation: settings.aggregation,
            deltas: (settings.temporality == Temporality::Delta).then(Deltas::default),
            last_export: now,
            youngest_exported: None,
        }
    }

    /// One export, in as many payloads as it needs.
    pub fn payloads(&mut self, families: impl Iterator<Item = Family>, now: SystemTime) -> Vec<OtlpPayload> {
        let mut payloads = Vec::new();
        let mut pending = PendingPoints::default();
        let mut youngest = self.youngest_exported;
        for mut family in families {
            while let Some((labels, value)) = family.series.next() {
                youngest = youngest.max(value.created());
                for point in self.points(&family, (labels, value), now) {
                    pending.push(&family, point);
                }
                if pending.bytes >= FULL_PAYLOAD_BYTES {
                    payloads.extend(std::mem::take(&mut pending).into_payload(&self.resource));
                }
            }
        }
        payloads.extend(pending.into_payload(&self.resource));
        if let Some(deltas) = &mut self.deltas {
            deltas.end_export();
        }
        self.last_export = now;
        self.youngest_exported = youngest;
        payloads
    }

    /// The points that this export has of one series, oldest first.
    fn points(&mut self, family: &Family, (labels, value): Series, now: SystemTime) -> Vec<Data> {
        match (value.created(), &mut self.deltas) {
            (Some(_), Some(deltas)) => {
                let added = deltas.since(self.last_export, (family.name.clone(), labels.clone()), value);
                Vec::from_iter(added.map(|added| self.point(&labels, added, now)))
            }
            (Some(created), None) if Some(created) > self.youngest_exported => {
                let zero = self.point(&labels, value.at_zero(), created.min(now - BETWEEN_POINTS));
                vec![zero, self.point(&labels, value, now)]
            }
            _ => vec![self.point(&labels, value, now)],
        }
    }

    /// A metric's data, with this one point.
    fn point(&self, labels: &LabelSet, value: SeriesValue, now: SystemTime) -> Data {
        let mut attributes = Attributes::default();
        for (name, value) in labels.iter().chain(&self.replica_labels) {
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
            SeriesValue::Gauge(value) => {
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

/// The labels that a scrape in Kubernetes would add, and that rules tell replicas apart by. They go on each point, since
/// Prometheus drops a resource's attributes by default.
fn replica_labels(resource: &BTreeMap<String, String>) -> LabelSet {
    let namespace = resource.get("service.namespace");
    let pod = resource.get("k8s.pod.name").or(resource.get("service.instance.id"));
    let labels = [("namespace", namespace), ("pod", pod)].into_iter();
    labels.filter_map(|(name, value)| Some((name, value?.clone().into()))).collect()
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
