//! Reads the store as the steps of a scrape. Each series is read only when its step is asked for.

use std::collections::BTreeMap;
use std::iter::once;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use strum::{EnumCount, IntoEnumIterator};

use super::catalog::{COUNTERS, CounterSpec, GAUGES, HISTOGRAMS, REQUESTS, Split, TOTALS, code_value};
use super::exposition::{Family, LabelSet, MetricKind, ScrapeStep, ScrapeSteps, SeriesValue, deferred};
use super::key::SeriesKey;
use super::process;
use super::scope::Scope;
use super::series::{LabelledCounter, SeriesSet};
use super::store::MetricStore;
use crate::exchange::{Ledger, OpenSample, Phase};
use crate::observe::Loss;
use crate::support::sync::lock;

const OPEN_REQUESTS_A_STEP: usize = 64;

type AllSets = Arc<[(SeriesKey, Arc<SeriesSet>)]>;

pub(super) fn steps(store: Arc<MetricStore>, ledger: Arc<Ledger>, now: Instant) -> ScrapeSteps {
    deferred(move || {
        // All families use this one list, so none can lack a set that `REQUESTS` has.
        let sets = store.all_sets();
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
        families.push(deferred(move || proxy_wide(&store, &ledger)));
        families.push(process::steps());
        once(ScrapeStep::Pause).chain(families.into_iter().flatten())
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
        counter_of(&set).snapshot().into_iter().map(move |(values, requests)| {
            let mut labels = key.labels();
            labels.extend(spec.labels.iter().copied().zip(values.iter().cloned()));
            count(labels, requests)
        })
    })
}

fn total(sets: &AllSets, index: usize) -> ScrapeSteps {
    let spec = &TOTALS[index];
    across_sets(family(spec.name, spec.help, MetricKind::Counter), spec.scope, sets, move |key, set| {
        let value = set.totals[index].get().map(|total| total.load(Relaxed) as f64 / spec.per_unit);
        value.map(|value| ScrapeStep::Series(key.labels(), SeriesValue::Number(value))).into_iter()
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

fn gauges(store: Arc<MetricStore>, sets: AllSets, ledger: Arc<Ledger>, now: Instant) -> ScrapeSteps {
    deferred(move || {
        let values = sets.iter().map(|(key, _)| (key.clone(), GaugeValues::default())).collect();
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
        let key = self.store.key(request.model.as_deref(), request.api);
        let values = self.values.entry(key).or_insert_with_key(|key| {
            // Later scrapes list only the keys that have a set. With one, this key's gauges will fall
            // to 0 when its requests end, instead of vanishing.
            self.store.set(key.clone());
            GaugeValues::default()
        });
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
fn proxy_wide(store: &MetricStore, ledger: &Ledger) -> Vec<ScrapeStep> {
    let help = "Requests that are not inference, and all that the proxy refused itself";
    let mut steps = vec![family("passthrough_requests", help, MetricKind::Counter)];
    let passthrough = lock(&store.passthrough).clone();
    for (status, requests) in passthrough {
        steps.push(count(vec![("code", code_value(status))], requests));
    }

    steps.push(family(
        "overload_refusals",
        "Requests refused because --max-connections was reached",
        MetricKind::Counter,
    ));
    steps.push(count(Vec::new(), store.overload_refusals.load(Relaxed)));

    steps.push(family("dropped", "Measurements given up so that traffic could go on", MetricKind::Counter));
    for loss in Loss::iter() {
        steps.push(count(vec![("reason", loss.name().into())], ledger.losses(loss)));
    }

    steps.push(family("tokenizer_load_failures", "Attempts to get a tokenizer that failed", MetricKind::Counter));
    steps.push(count(Vec::new(), ledger.tokenizer_load_failures()));

    steps.push(family("build_info", "Always 1, labelled with the version", MetricKind::Gauge));
    steps.push(count(vec![("version", env!("CARGO_PKG_VERSION").into())], 1));
    steps
}
