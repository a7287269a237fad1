//! Writes a family as protobuf, the only format that has native histograms, and created timestamps at no cost.
//!
//! A family is one message with its length in front, and the format allows each family only once. So
//! its bytes are held back until its last series is written. They can still be made a series at a
//! time, because protobuf reads messages that are joined end to end as one message with all their fields.

use std::collections::VecDeque;

use prometheus_client::encoding::prometheus_protobuf::prometheus_data_model as proto;
use prost::Message;

use crate::metrics::{
    Exemplar, Family, HistogramSnapshot, MetricKind, NATIVE_SCHEMA, Series, SeriesValue, ZERO_THRESHOLD,
};

/// An empty piece for each batch that is read, then the header, and then the batches. A family with no series has none.
pub(super) fn pieces(mut family: Family) -> impl Iterator<Item = Vec<u8>> {
    let mut batches = VecDeque::new();
    let mut has_sent_header = false;
    std::iter::from_fn(move || {
        if has_sent_header {
            return batches.pop_front();
        }
        if let Some(batch) = family.next_batch() {
            let metric = batch.into_iter().map(metric).collect();
            batches.push_back(proto::MetricFamily { metric, ..Default::default() }.encode_to_vec());
            return Some(Vec::new());
        }
        has_sent_header = true;
        if batches.is_empty() { None } else { Some(header(&family, batches.iter().map(Vec::len).sum())) }
    })
}

/// The length of the whole message, and all its fields but the series.
fn header(family: &Family, series_bytes: usize) -> Vec<u8> {
    let kind = match family.kind {
        MetricKind::Counter => proto::MetricType::Counter,
        MetricKind::Gauge => proto::MetricType::Gauge,
        MetricKind::Histogram => proto::MetricType::Histogram,
    };
    let fields = proto::MetricFamily {
        name: family.full_name(),
        help: family.help.into(),
        r#type: kind.into(),
        ..Default::default()
    };
    let mut bytes = Vec::new();
    // A `Vec` grows as needed, so there is no lack of space to fail on.
    let _ = prost::encode_length_delimiter(fields.encoded_len() + series_bytes, &mut bytes);
    bytes.extend(fields.encode_to_vec());
    bytes
}

fn metric((labels, value): Series) -> proto::Metric {
    let label = labels.into_iter().map(|(name, value)| label_pair(name, value)).collect();
    let mut metric = proto::Metric { label, ..Default::default() };
    match value {
        SeriesValue::Gauge(value) => metric.gauge = Some(proto::Gauge { value }),
        SeriesValue::Counter { value, created } => {
            metric.counter = Some(proto::Counter { value, start_timestamp: Some(created.into()), exemplar: None });
        }
        SeriesValue::Histogram(snapshot) => metric.histogram = Some(histogram(snapshot)),
    }
    metric
}

fn label_pair(name: &str, value: impl Into<String>) -> proto::LabelPair {
    proto::LabelPair { name: name.into(), value: value.into() }
}

fn histogram(snapshot: HistogramSnapshot) -> proto::Histogram {
    let buckets = snapshot.classic.into_iter().map(|bucket| proto::Bucket {
        upper_bound: bucket.upper_bound,
        cumulative_count: bucket.cumulative_count,
        exemplar: bucket.exemplar.map(exemplar),
        ..Default::default()
    });
    let (positive_span, positive_delta) = spans_and_deltas(&snapshot.native);
    proto::Histogram {
        sample_count: snapshot.count,
        sample_sum: snapshot.sum,
        start_timestamp: Some(snapshot.created.into()),
        bucket: buckets.collect(),
        schema: NATIVE_SCHEMA,
        zero_threshold: ZERO_THRESHOLD,
        zero_count: snapshot.zero_count,
        positive_span,
        positive_delta,
        ..Default::default()
    }
}

fn exemplar(exemplar: Exemplar) -> proto::Exemplar {
    proto::Exemplar {
        label: vec![label_pair("trace_id", &*exemplar.trace_id)],
        value: exemplar.value,
        timestamp: Some(exemplar.at.into()),
    }
}

/// Native buckets are sent as spans of consecutive indexes. A span's offset is from the end of the
/// span before it, and a bucket's count is given as the difference from the bucket before it.
fn spans_and_deltas(buckets: &[(i32, u64)]) -> (Vec<proto::BucketSpan>, Vec<i64>) {
    let mut spans: Vec<proto::BucketSpan> = Vec::new();
    let mut deltas = Vec::with_capacity(buckets.len());
    let mut next_index = 0;
    let mut previous_count = 0;
    for &(index, count) in buckets {
        match spans.last_mut() {
            Some(span) if index == next_index => span.length += 1,
            _ => spans.push(proto::BucketSpan { offset: index - next_index, length: 1 }),
        }
        deltas.push(count as i64 - previous_count);
        next_index = index + 1;
        previous_count = count as i64;
    }
    (spans, deltas)
}
