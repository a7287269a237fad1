//! Reads the store as a family for each metric.

use std::collections::BTreeMap;
use std::iter::{once, once_with};
use std::sync::Arc;
use std::time::Instant;

use strum::{EnumCount, IntoEnumIterator};

use super::catalog::{COUNTERS, CounterSpec, GAUGES, HISTOGRAMS, REQUESTS, Scope, Split, TOTALS};
use super::counter::LabelledCounter;
use super::family::{Families, Family, MetricKind, Series, SeriesValue};
use super::gen_ai::GEN_AI_HISTOGRAMS;
use super::key::{RequestValues, SeriesKey};
use super::process;
use super::series::SeriesSet;
use super::store::MetricStore;
use crate::diagnose::hang::Health;
use crate::exchange::Phase;
use crate::observe::Loss;
use crate::record::names::ACCEPTED_AFTER;
use crate::support::threads::lock;

type AllSets = Arc<[(SeriesKey, Arc<SeriesSet>)]>;

pub(super) fn families(store: Arc<MetricStore>, now: Instant) -> Families {
    // All families use this one list, so none can lack a set that `REQUESTS` has.
    let sets = lock(&store.registry).all_sets();
    let requests = counter(&sets, &REQUESTS, |set| &set.requests);
    let others = move || {
        let mut families = gauges(&store, &sets, now);
        // `gauges` has marked the sets of waiting requests as in use. What expires now is still in `sets`.
        lock(&store.registry).expire(now);
        families.extend((0..HISTOGRAMS.len()).map(|index| histogram(&sets, index)));
        families.extend((0..TOTALS.len()).map(|index| total(&sets, index)));
        for (index, spec) in COUNTERS.iter().enumerate() {
            if store.slo.is_some() || !spec.needs_slo {
                families.push(counter(&sets, spec, move |set| &set.counters[index]));
            }
        }
        families.extend(proxy_wide(&store, now));
        families.extend(process::families(store.created));
        families
    };
    // `REQUESTS` must be read first, and says why.
    Box::new(once(requests).chain(once_with(others).flatten()))
}

pub(super) fn gen_ai_families(store: &MetricStore) -> Families {
    let sets = lock(&store.registry).all_sets();
    Box::new(GEN_AI_HISTOGRAMS.iter().enumerate().map(move |(index, spec)| {
        let series = across_sets(&sets, spec.scope, move |key, set| set.gen_ai.series(index, key));
        Family::new(spec.name.into(), spec.help, MetricKind::Histogram, series)
    }))
}

fn family(
    name: &str,
    help: &'static str,
    kind: MetricKind,
    series: impl IntoIterator<Item = Series, IntoIter: Send + 'static>,
) -> Family {
    Family::new(format!("streamgauge_{name}"), help, kind, series)
}

/// What `series_of` gives for each set that `scope` admits. A set is read when its turn comes.
fn across_sets<F>(sets: &AllSets, scope: Scope, series_of: F) -> impl Iterator<Item = Series> + use<F>
where
    F: Fn(&SeriesKey, &SeriesSet) -> Vec<Series>,
{
    let sets = sets.clone();
    (0..sets.len()).flat_map(move |index| {
        let (key, set) = &sets[index];
        if scope.admits(key.workload()) { series_of(key, set) } else { Vec::new() }
    })
}

fn counter(
    sets: &AllSets,
    spec: &'static CounterSpec,
    counter_of: impl Fn(&SeriesSet) -> &LabelledCounter + Send + 'static,
) -> Family {
    let series = across_sets(sets, spec.scope, move |key, set| counter_of(set).series(&key.labels(), spec.labels));
    family(spec.name, spec.help, MetricKind::Counter, series)
}

fn total(sets: &AllSets, index: usize) -> Family {
    let spec = &TOTALS[index];
    let series = across_sets(sets, spec.scope, move |key, set| {
        Vec::from_iter(set.total(index).map(|total| (key.labels(), total.value(spec.per_unit))))
    });
    family(spec.name, spec.help, MetricKind::Counter, series)
}

fn histogram(sets: &AllSets, index: usize) -> Family {
    let spec = &HISTOGRAMS[index];
    let series = across_sets(sets, spec.scope, move |key, set| {
        let series_of = |part| {
            let snapshot = set.histogram(index, part)?.snapshot();
            let mut labels = key.labels();
            labels.extend(spec.split.label(part));
            Some((labels, SeriesValue::Histogram(snapshot)))
        };
        (0..Split::MAX_PARTS).filter_map(series_of).collect()
    });
    family(spec.name, spec.help, MetricKind::Histogram, series)
}

/// By phase, and then by entry of `GAUGES`.
type GaugeValues = [[f64; GAUGES.len()]; Phase::COUNT];

fn gauges(store: &MetricStore, sets: &AllSets, now: Instant) -> Vec<Family> {
    let keys = sets.iter().map(|(key, _)| key).filter(|key| !key.is_labelled());
    let mut by_key: BTreeMap<_, _> = keys.map(|key| (key.clone(), GaugeValues::default())).collect();
    for request in store.ledger.open_requests(now) {
        let is_accepted = request.phase == Phase::Waiting && request.age >= ACCEPTED_AFTER;
        let own = RequestValues { model: request.model.as_deref(), api: request.api, labels: &request.labels };
        let key = lock(&store.registry).keep_open(own, is_accepted);
        let values = &mut by_key.entry(key).or_default()[request.phase as usize];
        for (spec, value) in GAUGES.iter().zip(values) {
            if spec.scope.has(request.class) {
                *value = (spec.fold)(*value, &request);
            }
        }
    }
    (0..GAUGES.len()).map(|index| gauge(&by_key, index)).collect()
}

fn gauge(by_key: &BTreeMap<SeriesKey, GaugeValues>, index: usize) -> Family {
    let spec = &GAUGES[index];
    let mut series = Vec::new();
    for (key, values) in by_key.iter().filter(|(key, _)| spec.scope.admits(key.workload())) {
        for phase in Phase::iter() {
            let mut labels = key.labels();
            labels.push(("phase", <&str>::from(phase).into()));
            series.push((labels, SeriesValue::Gauge(values[phase as usize][index])));
        }
    }
    family(spec.name, spec.help, MetricKind::Gauge, series)
}

/// The metrics that belong to no inference request, and so have no `SeriesKey`.
fn proxy_wide(store: &MetricStore, now: Instant) -> [Family; 8] {
    use MetricKind::{Counter, Gauge};
    let since_start = |count: u64| SeriesValue::Counter { value: count as f64, created: store.created };
    let dropped = |loss: Loss| (vec![("reason", loss.name().into())], since_start(store.ledger.losses(loss)));
    let health = store.hangs.health(now);
    [
        family(
            "passthrough_requests",
            "Requests that are not inference, and all that the proxy refused itself",
            Counter,
            store.passthrough.series(&[], &["code"]),
        ),
        family(
            "passthrough_monitoring_requests",
            "Those of the passthrough requests that are scrapes or health checks",
            Counter,
            store.monitoring.series(&[], &["code"]),
        ),
        family(
            "overload_refusals",
            "Requests refused because --max-connections was reached",
            Counter,
            [(Vec::new(), store.overload_refusals.value(1.0))],
        ),
        family(
            "dropped",
            "Measurements given up so that traffic could go on",
            Counter,
            Vec::from_iter(Loss::iter().map(dropped)),
        ),
        family(
            "tokenizer_load_failures",
            "Attempts to get a tokenizer that failed",
            Counter,
            [(Vec::new(), since_start(store.ledger.tokenizer_load_failures()))],
        ),
        family(
            "upstream_hung",
            "1 while requests have waited for --hang-after with no progress on any",
            Gauge,
            [(Vec::new(), SeriesValue::Gauge(health.is_hung().into()))],
        ),
        family(
            "upstream_stuck",
            "1 while one model or rank makes no progress, and others do",
            Gauge,
            [(Vec::new(), SeriesValue::Gauge(matches!(health, Health::Stuck(_)).into()))],
        ),
        family(
            "build_info",
            "Always 1, labelled with the version",
            Gauge,
            [(vec![("version", env!("CARGO_PKG_VERSION").into())], SeriesValue::Gauge(1.0))],
        ),
    ]
}
