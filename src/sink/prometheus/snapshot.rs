//! Copies every metric out as plain data, so that no lock is held while a scrape is written.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::catalog::Quantity;
use super::histogram::HistogramSample;
use super::labels::SeriesKey;
use super::series::{Series, TOKEN_SOURCES};
use super::{Metrics, process};
use crate::exchange::Phase;
use crate::observe::Loss;
use crate::record::SloResult;
use crate::support::sync::lock;
use crate::support::threads::let_others_run;
use strum::IntoEnumIterator;

pub(super) type LabelSet = Vec<(&'static str, Cow<'static, str>)>;
type AllSeries = BTreeMap<SeriesKey, Arc<Series>>;

#[derive(Debug)]
pub(super) enum Sample {
    Count(u64),
    Total(f64),
    Gauge(f64),
    Histogram(HistogramSample),
}

#[derive(Debug)]
pub(super) struct Family {
    /// Without `_total`.
    pub name: String,
    pub help: &'static str,
    pub samples: Vec<(LabelSet, Sample)>,
}

fn family(name: &str, help: &'static str, samples: impl IntoIterator<Item = (LabelSet, Sample)>) -> Family {
    Family { name: format!("streamgauge_{name}"), help, samples: samples.into_iter().collect() }
}

fn labels(key: &SeriesKey, more: impl IntoIterator<Item = (&'static str, Cow<'static, str>)>) -> LabelSet {
    [("model", key.0.to_string().into()), ("api", key.1.name().into())].into_iter().chain(more).collect()
}

fn stream_label(stream: bool) -> (&'static str, Cow<'static, str>) {
    ("stream", if stream { "true" } else { "false" }.into())
}

fn code_label(status: Option<u16>) -> (&'static str, Cow<'static, str>) {
    ("code", status.map_or("none".into(), |status| status.to_string().into()))
}

fn count(counter: &AtomicU64) -> Sample {
    Sample::Count(counter.load(Relaxed))
}

pub(super) fn take(metrics: &Metrics, now: Instant) -> Vec<Family> {
    let all = lock(&metrics.labels).series.clone();
    // Requests are read first and written last, so each one counted has its samples here too.
    let mut families = vec![requests(&all)];
    families.extend(Quantity::ALL.map(|quantity| histograms(&all, quantity)));
    families.extend(tokens(&all));
    if metrics.slo.is_some() {
        families.push(slo(&all));
    }
    families.extend(gauges(metrics, &all, now));
    families.extend(proxy_wide(metrics));
    families.extend(process::families());
    families.retain(|family| !family.samples.is_empty());
    families
}

fn requests(all: &AllSeries) -> Family {
    let samples = all.iter().flat_map(|(key, series)| {
        lock(&series.requests).clone().into_iter().map(|((stream, outcome, status), requests)| {
            (
                labels(key, [stream_label(stream), ("outcome", outcome.name().into()), code_label(status)]),
                Sample::Count(requests),
            )
        })
    });
    family("requests", "Inference requests that have ended", samples)
}

fn histograms(all: &AllSeries, quantity: Quantity) -> Family {
    let samples = all.iter().flat_map(|(key, series)| {
        [false, true].into_iter().filter_map(move |stream| {
            let sample = Sample::Histogram(series.histogram(quantity, stream)?.sample());
            let_others_run();
            Some((labels(key, quantity.has_stream_label().then(|| stream_label(stream))), sample))
        })
    });
    family(quantity.name(), quantity.help(), samples)
}

fn tokens(all: &AllSeries) -> [Family; 3] {
    let total = |counter: fn(&Series) -> &AtomicU64| {
        all.iter().map(move |(key, series)| (labels(key, []), count(counter(series))))
    };
    let sources = all.iter().flat_map(|(key, series)| {
        let counters = series.token_counts.iter().zip(TOKEN_SOURCES);
        counters.map(|(counter, (_, source))| (labels(key, [("source", source.into())]), count(counter)))
    });
    [
        family(
            "output_tokens",
            "Output tokens, whose rate is the system's throughput",
            total(|series| &series.output_tokens),
        ),
        family("input_tokens", "Input tokens, as the server reports them", total(|series| &series.input_tokens)),
        family("token_counts", "Requests, by where their count of output tokens came from", sources),
    ]
}

fn slo(all: &AllSeries) -> Family {
    let samples = all.iter().flat_map(|(key, series)| {
        SloResult::ALL
            .map(|result| (labels(key, [("result", result.name().into())]), count(&series.slo[result as usize])))
    });
    family("slo_requests", "Requests, by whether they met every latency limit", samples)
}

fn gauges(metrics: &Metrics, all: &AllSeries, now: Instant) -> [Family; 3] {
    #[derive(Clone, Copy, Default)]
    struct Open {
        requests: f64,
        stalled: f64,
        longest_silence: f64,
    }

    let mut groups: BTreeMap<SeriesKey, [Open; 2]> = all.keys().map(|key| (key.clone(), Default::default())).collect();
    for request in metrics.ledger.open_requests(now) {
        let key = lock(&metrics.labels).key(request.model.as_deref(), request.api);
        if !groups.contains_key(&key) {
            // From now on these gauges fall back to 0 instead of vanishing.
            lock(&metrics.labels).series(key.clone());
        }
        let open = &mut groups.entry(key).or_default()[request.phase as usize];
        open.requests += 1.0;
        open.stalled += f64::from(request.stalled);
        open.longest_silence = open.longest_silence.max(request.silence.as_secs_f64());
    }
    let gauge = |value: fn(Open) -> f64| {
        groups.iter().flat_map(move |(key, open)| {
            Phase::iter().map(move |phase| {
                (labels(key, [("phase", <&str>::from(phase).into())]), Sample::Gauge(value(open[phase as usize])))
            })
        })
    };
    [
        family("requests_in_flight", "Inference requests that are open", gauge(|open| open.requests)),
        family(
            "requests_stalled",
            "Open requests with no output for longer than --stall-after",
            gauge(|open| open.stalled),
        ),
        family(
            "longest_silence_seconds",
            "The longest that any open request has now gone without output",
            gauge(|open| open.longest_silence),
        ),
    ]
}

fn proxy_wide(metrics: &Metrics) -> [Family; 3] {
    let passthrough = lock(&metrics.passthrough).clone();
    let passthrough =
        passthrough.into_iter().map(|(status, requests)| (vec![code_label(status)], Sample::Count(requests)));
    let dropped =
        Loss::iter().map(|loss| (vec![("reason", loss.name().into())], Sample::Count(metrics.ledger.losses(loss))));
    let build = (vec![("version", env!("CARGO_PKG_VERSION").into())], Sample::Gauge(1.0));
    [
        family("passthrough_requests", "Requests that are not inference, and so have no record", passthrough),
        family("dropped", "Measurements given up so that traffic could go on", dropped),
        family("build_info", "Always 1, labelled with the version", [build]),
    ]
}
