//! Reads the store as the steps of a scrape. Each series is read only when its step is asked for.

use std::collections::BTreeMap;
use std::iter::once;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use strum::{EnumCount, IntoEnumIterator};

use super::catalog::{COUNTERS, CounterSpec, GAUGES, HISTOGRAMS, REQUESTS, Split, TOTALS};
use super::conventions::CONVENTIONS;
use super::counter::LabelledCounter;
use super::exposition::{Family, LabelSet, MetricKind, ScrapeStep, ScrapeSteps, SeriesValue, deferred};
use super::key::{RequestValues, SeriesKey};
use super::process;
use super::readers::MetricsReader;
use super::registry::{ACCEPTED_AFTER, Acceptance};
use super::scope::Scope;
use super::series::SeriesSet;
use super::store::MetricStore;
use crate::diagnose::engine::EngineMonitor;
use crate::exchange::{Ledger, OpenSample, Phase};
use crate::observe::Loss;
use crate::support::sync::lock;

const OPEN_REQUESTS_A_STEP: usize = 64;

type AllSets = Arc<[(SeriesKey, Arc<SeriesSet>)]>;

pub(super) fn steps(
    store: Arc<MetricStore>,
    ledger: Arc<Ledger>,
    engine: EngineMonitor,
    reader: MetricsReader,
    now: Instant,
) -> ScrapeSteps {
    deferred(move || {
        // All families use this one list, so none can lack a set that `REQUESTS` has.
        let sets = lock(&store.registry).all_sets();
        // `REQUESTS` must come first, and says why.
        let mut families = vec![counter(&sets, &REQUESTS, |set| &set.requests)];
        families.push(gauges(store.clone(), sets.clone(), ledger.clone(), now));
        families.extend((0..HISTOGRAMS.len()).map(|index| histogram(&sets, index)));
        families.extend((0..TOTALS.len()).map(|index| total(&sets, index)));
        for (index, spec) in COUNTERS.iter().enumerate() {
            if store.slo.is_some() || !spec.needs_slo {
                families.push(counter(&sets, spec, move |set| &set.counters[index]));
            }
        }
        if reader == MetricsReader::Exporter {
            families.extend((0..CONVENTIONS.len()).map(|index| convention(&sets, index)));
        }
        families.push(expiry(store.clone(), reader, now));
        families.push(deferred(move || proxy_wide(&store, &ledger, engine.is_hung(now))));
        families.push(process::steps());
        once(ScrapeStep::Pause).chain(families.into_iter().flatten())
    })
}

/// This must come after every family that reads the sets.
fn expiry(store: Arc<MetricStore>, reader: MetricsReader, now: Instant) -> ScrapeSteps {
    deferred(move || {
        let read_by_all = lock(&store.last_passes).note(reader, now, store.is_exported.load(Relaxed));
        if let Some(read_by_all) = read_by_all {
            lock(&store.registry).expire(now, read_by_all);
        }
        once(ScrapeStep::Pause)
    })
}

fn family(name: &str, help: &'static str, kind: MetricKind) -> ScrapeStep {
    ScrapeStep::Family(Family { name: format!("streamgauge_{name}"), help, kind })
}

fn count(labels: LabelSet, count: u64) -> ScrapeStep {
    ScrapeStep::Series(labels, SeriesValue::Number(count as f64))
}

/// `family`, and then what `series_of` gives for each set that `scope` admits.
fn across_sets<I>(
    family: ScrapeStep,
    scope: Scope,
    sets: &AllSets,
    series_of: impl Fn(SeriesKey, Arc<SeriesSet>) -> I + Send + 'static,
) -> ScrapeSteps
where
    I: Iterator<Item = ScrapeStep> + Send + 'static,
{
    let sets = sets.clone();
    let series = (0..sets.len()).flat_map(move |index| {
        let (key, set) = sets[index].clone();
        scope.admits(key.workload()).then(|| series_of(key, set)).into_iter().flatten()
    });
    Box::new(once(family).chain(series))
}

fn counter(
    sets: &AllSets,
    spec: &'static CounterSpec,
    counter_of: impl Fn(&SeriesSet) -> &LabelledCounter + Send + 'static,
) -> ScrapeSteps {
    across_sets(family(spec.name, spec.help, MetricKind::Counter), spec.scope, sets, move |key, set| {
        counter_of(&set).snapshot().into_iter().map(move |(values, value)| {
            let mut labels = key.labels();
            labels.extend(spec.labels.iter().copied().zip(values.iter().cloned()));
            ScrapeStep::Series(labels, value)
        })
    })
}

fn total(sets: &AllSets, index: usize) -> ScrapeSteps {
    let spec = &TOTALS[index];
    across_sets(family(spec.name, spec.help, MetricKind::Counter), spec.scope, sets, move |key, set| {
        set.totals[index].get().map(|total| ScrapeStep::Series(key.labels(), total.value(spec.per_unit))).into_iter()
    })
}

fn histogram(sets: &AllSets, index: usize) -> ScrapeSteps {
    let spec = &HISTOGRAMS[index];
    across_sets(family(spec.name, spec.help, MetricKind::Histogram), spec.scope, sets, move |key, set| {
        (0..Split::MAX_PARTS).filter_map(move |part| {
            let snapshot = set.histogram(index, part)?.snapshot();
            let mut labels = key.labels();
            labels.extend(spec.split.label(part));
            Some(ScrapeStep::Series(labels, SeriesValue::Histogram(snapshot)))
        })
    })
}

fn convention(sets: &AllSets, index: usize) -> ScrapeSteps {
    let spec = &CONVENTIONS[index];
    let family = Family { name: spec.name.into(), help: spec.help, kind: MetricKind::Histogram };
    across_sets(ScrapeStep::Family(family), spec.scope, sets, move |key, set| {
        set.conventions.series(index, &key).into_iter()
    })
}

fn gauges(store: Arc<MetricStore>, sets: AllSets, ledger: Arc<Ledger>, now: Instant) -> ScrapeSteps {
    deferred(move || {
        let keys = sets.iter().map(|(key, _)| key).filter(|key| !key.is_labelled());
        let values = keys.map(|key| (key.clone(), GaugeValues::default())).collect();
        let open_requests = Box::new(ledger.open_requests_lazily(now));
        once(ScrapeStep::Pause).chain(GaugeSteps { store, open_requests, values, series: None })
    })
}

/// By phase, and then by entry of `GAUGES`.
type GaugeValues = [[f64; GAUGES.len()]; Phase::COUNT];

/// There may be thousands of open requests, so they are folded into the gauges a few at each step.
struct GaugeSteps {
    store: Arc<MetricStore>,
    open_requests: Box<dyn Iterator<Item = OpenSample> + Send>,
    values: BTreeMap<SeriesKey, GaugeValues>,
    /// Set once every request has been folded in.
    series: Option<ScrapeSteps>,
}

impl GaugeSteps {
    fn fold(&mut self, request: &OpenSample) {
        let has_waited = request.phase == Phase::Waiting && request.silence >= ACCEPTED_AFTER;
        let acceptance = if has_waited { Acceptance::Accepted } else { Acceptance::Unconfirmed };
        let own = RequestValues { model: request.model.as_deref(), api: request.api, labels: &request.labels };
        let key = lock(&self.store.registry).keep_open(own, acceptance);
        let values = self.values.entry(key).or_default();
        for (spec, value) in GAUGES.iter().zip(&mut values[request.phase as usize]) {
            if spec.scope.has(request.class) {
                *value = (spec.fold)(*value, request);
            }
        }
    }
}

impl Iterator for GaugeSteps {
    type Item = ScrapeStep;

    fn next(&mut self) -> Option<ScrapeStep> {
        if let Some(series) = &mut self.series {
            return series.next();
        }
        for _ in 0..OPEN_REQUESTS_A_STEP {
            let Some(request) = self.open_requests.next() else {
                let values: Arc<[_]> = std::mem::take(&mut self.values).into_iter().collect();
                self.series = Some(Box::new((0..GAUGES.len()).flat_map(move |index| gauge(values.clone(), index))));
                break;
            };
            self.fold(&request);
        }
        Some(ScrapeStep::Pause)
    }
}

fn gauge(values: Arc<[(SeriesKey, GaugeValues)]>, index: usize) -> impl Iterator<Item = ScrapeStep> {
    let entries = (0..values.len()).map(move |position| values[position].clone());
    let admitted = entries.filter(move |(key, _)| GAUGES[index].scope.admits(key.workload()));
    let series = admitted.flat_map(move |(key, by_phase)| {
        Phase::iter().map(move |phase| {
            let mut labels = key.labels();
            labels.push(("phase", <&str>::from(phase).into()));
            ScrapeStep::Series(labels, SeriesValue::Number(by_phase[phase as usize][index]))
        })
    });
    once(family(GAUGES[index].name, GAUGES[index].help, MetricKind::Gauge)).chain(series)
}

/// The metrics that belong to no inference request, and so have no `SeriesKey`.
fn proxy_wide(store: &MetricStore, ledger: &Ledger, is_hung: bool) -> Vec<ScrapeStep> {
    let help = "Requests that are not inference, and all that the proxy refused itself";
    let mut steps = vec![family("passthrough_requests", help, MetricKind::Counter)];
    steps.extend(by_code(&store.passthrough));

    let help = "Those of the passthrough requests that are scrapes or health checks";
    steps.push(family("passthrough_monitoring_requests", help, MetricKind::Counter));
    steps.extend(by_code(&store.monitoring));

    steps.push(family(
        "overload_refusals",
        "Requests refused because --max-connections was reached",
        MetricKind::Counter,
    ));
    steps.push(ScrapeStep::Series(Vec::new(), store.overload_refusals.value(1.0)));

    steps.push(family("dropped", "Measurements given up so that traffic could go on", MetricKind::Counter));
    for loss in Loss::iter() {
        let losses = SeriesValue::Counter { value: ledger.losses(loss) as f64, created: store.created };
        steps.push(ScrapeStep::Series(vec![("reason", loss.name().into())], losses));
    }

    steps.push(family("tokenizer_load_failures", "Attempts to get a tokenizer that failed", MetricKind::Counter));
    steps.push(count(Vec::new(), ledger.tokenizer_load_failures()));

    let help = "1 while streams have waited for --hang-after with no output from any request";
    steps.push(family("upstream_hung", help, MetricKind::Gauge));
    steps.push(count(Vec::new(), is_hung.into()));

    steps.push(family("build_info", "Always 1, labelled with the version", MetricKind::Gauge));
    steps.push(count(vec![("version", env!("CARGO_PKG_VERSION").into())], 1));
    steps
}

fn by_code(counter: &LabelledCounter) -> impl Iterator<Item = ScrapeStep> {
    let series = counter.snapshot().into_iter();
    series.map(|(code, value)| ScrapeStep::Series(once("code").zip(code.iter().cloned()).collect(), value))
}
