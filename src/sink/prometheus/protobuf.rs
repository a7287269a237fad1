//! Writes a snapshot as protobuf, the only format that has native histograms.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::prometheus_protobuf::{self, prometheus_data_model as model};
use prometheus_client::encoding::{
    DescriptorEncoder, MetricEncoder, NativeHistogram, NativeHistogramBuckets, NoLabelSet,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use prost::Message;

use super::histogram::{Exemplar, NATIVE_SCHEMA, ZERO_THRESHOLD};
use super::snapshot::{Family, Sample};
use crate::support::threads::let_others_run;

#[derive(Debug)]
struct Collected(Family);

pub(super) fn encode(family: Family) -> Result<Vec<u8>, fmt::Error> {
    let collected = Arc::new(Collected(family));
    let mut registry = Registry::default();
    registry.register_collector(Box::new(collected.clone()));
    Ok(collected.add_exemplars(prometheus_protobuf::encode(&registry)?))
}

// prometheus-client's exemplar type can't be built from outside, so exemplars are added to its
// output, in which the classic buckets stand in the snapshot's order.
impl Collected {
    fn exemplar_of_each_bucket(&self) -> impl Iterator<Item = Option<&Exemplar>> {
        let histograms = self.0.samples.iter().filter_map(|(_, sample)| match sample {
            Sample::Histogram(histogram) => Some(histogram),
            _ => None,
        });
        histograms.flat_map(|histogram| (0..histogram.classic.len()).map(|bucket| histogram.exemplars.get(&bucket)))
    }

    fn add_exemplars(&self, mut families: Vec<model::MetricFamily>) -> Vec<u8> {
        let histograms =
            families.iter_mut().flat_map(|family| &mut family.metric).filter_map(|metric| metric.histogram.as_mut());
        for (bucket, exemplar) in
            histograms.flat_map(|histogram| &mut histogram.bucket).zip(self.exemplar_of_each_bucket())
        {
            bucket.exemplar = exemplar.map(|exemplar| model::Exemplar {
                label: vec![model::LabelPair { name: "trace_id".into(), value: exemplar.trace_id.clone() }],
                value: exemplar.value,
                timestamp: Some(exemplar.at.into()),
            });
        }
        families.iter().map(Message::encode_length_delimited_to_vec).collect::<Vec<_>>().concat()
    }
}

impl Collector for Collected {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let family = &self.0;
        let metric_type = match family.samples.first() {
            Some((_, Sample::Count(_) | Sample::Total(_))) => MetricType::Counter,
            Some((_, Sample::Histogram(_))) => MetricType::Histogram,
            _ => MetricType::Gauge,
        };
        let mut encoder = encoder.encode_descriptor(&family.name, family.help, None, metric_type)?;
        for (labels, sample) in &family.samples {
            let_others_run();
            encode_sample(sample, &mut encoder.encode_family(labels)?)?;
        }
        Ok(())
    }
}

fn encode_sample(sample: &Sample, encoder: &mut MetricEncoder<'_>) -> fmt::Result {
    match sample {
        Sample::Count(count) => encoder.encode_counter::<NoLabelSet, _, f64>(count, None),
        Sample::Total(total) => encoder.encode_counter::<NoLabelSet, _, f64>(total, None),
        Sample::Gauge(value) => encoder.encode_gauge(value),
        Sample::Histogram(histogram) => {
            let native = NativeHistogram {
                schema: NATIVE_SCHEMA,
                zero_threshold: ZERO_THRESHOLD,
                zero_count: histogram.zero_count,
                negative: NativeHistogramBuckets { spans: &[], deltas: &[] },
                positive: NativeHistogramBuckets { spans: &histogram.spans, deltas: &histogram.deltas },
                created: None,
            };
            encoder.encode_histogram_with_native::<NoLabelSet>(
                histogram.sum,
                histogram.count,
                &histogram.classic,
                None,
                native,
            )
        }
    }
}
