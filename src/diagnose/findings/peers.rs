//! A replica or a team that is slower than the others at the same time, and at like work.

use std::collections::BTreeSet;

use super::account::{Account, GROWN, Load, Side};
use super::cohort::{Who, cohorts};
use super::detector::{MIN_LENGTH, Series, beyond_chance, stretches};
use super::explanation::{Against, Slowdown};
use super::finding::Figure;
use super::order::Why;
use super::sample::Sample;
use super::slowdown::level;
use super::statistics::{Line, Samples, arriving_in, errors_apart, mean, only};

const SLOWER_REPLICA: f64 = 1.6;
/// Teams differ in ways that a log does not show, so one must be far slower to be worth a word.
const SLOWER_TEAM: f64 = 4.0;
/// A request is set against this many of the others' on each side of it, if they are this near in the order of arrival.
const NEIGHBOURS: usize = 6;
const NEAR: usize = 200;
const MAX_CANDIDATES: usize = 24;

/// `samples` are those of one model and class, and `all` are the whole log's.
pub fn slow_replicas<'a>(samples: &[&'a Sample], all: &[&'a Sample]) -> Vec<Slowdown<'a>> {
    let slowness = slowness(samples);
    let samples = only(samples, |one| one.names.replica.is_some() && slowness(one).is_some());
    let levels: Vec<f64> = samples.iter().filter_map(|one| slowness(one)).collect();
    let mut series = std::collections::BTreeMap::<&str, (Vec<&Sample>, Vec<f64>)>::new();
    for (index, &one) in samples.iter().enumerate() {
        let is_peer = |&other: &usize| samples[other].names.replica != one.names.replica;
        let earlier = (0..index).rev().take(NEAR).filter(is_peer).take(NEIGHBOURS);
        let later = (index..samples.len()).take(NEAR).filter(is_peer).take(NEIGHBOURS);
        if let (Some(name), Some(theirs)) = (&one.names.replica, mean(earlier.chain(later).map(|other| levels[other])))
        {
            let (own, ratios) = series.entry(name).or_default();
            own.push(one);
            ratios.push(levels[index] - theirs);
        }
    }

    let mut candidates = Vec::new();
    for (&name, (own, ratios)) in &series {
        for stretch in stretches(ratios, Series::Ratios(GROWN), samples.len()) {
            let factor = mean(ratios[stretch.range.clone()].iter().copied()).unwrap_or(0.0).exp();
            candidates.push((stretch.evidence, Who::Replica(name), factor, &own[stretch.range]));
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let judged = candidates.into_iter().take(MAX_CANDIDATES).filter_map(|(_, who, factor, own)| {
        let figure = if own.share(|one| one.itl_ms.is_some()) >= 0.3 { Figure::Itl } else { Figure::E2el };
        let has_figure = |one: &Sample| super::account::value(figure, one).is_some();
        let peers = only(arriving_in(&samples, own.arrivals()), |one| !who.has(one) && has_figure(one));
        let names: BTreeSet<_> = peers.iter().map(|one| &one.names.replica).collect();
        let then = arriving_in(all, own.arrivals());
        let slow = Side { samples: only(own, has_figure), load: Load::of(&only(then, |one| who.has(one)), 1, &peers) };
        let load = Load::of(&only(then, |one| names.contains(&one.names.replica)), names.len(), &peers);
        let account = Account { figure, slow, usual: Side { samples: peers, load } };
        let is_like_work = figure == Figure::Itl || account.read_growth() == 1.0;
        let is_slow = is_like_work
            && own.len() >= 3 * MIN_LENGTH
            && account.usual.samples.len() >= MIN_LENGTH
            && factor >= GROWN * account.work_allowance();
        let slowdown =
            Slowdown { who, account, why: Why::SlowReplica, against: Against::Others, percent: 50, is_chance: false };
        (is_slow && slowdown.account.has_lasted() && slowdown.is_at_least(SLOWER_REPLICA)).then_some(slowdown)
    });
    judged.collect()
}

/// The logarithm of how many times the usual the engine took over a request, for its size.
fn slowness(samples: &[&Sample]) -> impl Fn(&Sample) -> Option<f64> + use<> {
    let step_ms = only(samples, |one| one.step_ms.is_some()).median(|one| one.step_ms);
    let prefill = Line::through(samples.iter().filter_map(|one| one.read().zip(one.prefill_ms)));
    let of_whole = level(Figure::E2el, samples);
    move |one| {
        let of_steps = one.step_ms.zip(step_ms).map(|(own, usual)| (own.max(0.1) / usual.max(0.1)).ln());
        let read = one.read().filter(|_| one.cached_tokens.is_some());
        let of_prefill = || Some((one.prefill_ms?.max(1.0) / prefill?.ms_for(read?)).ln());
        mean([of_steps, of_prefill()].into_iter().flatten()).or_else(|| of_whole(one))
    }
}

/// Those whose requests are far slower all along, though they are no larger.
pub fn slow_teams<'a>(samples: &[&'a Sample], figure: Figure) -> Vec<Slowdown<'a>> {
    let level = level(figure, samples);
    let samples = only(samples, |one| level(one).is_some());
    let levels = |of: &[&Sample]| -> Vec<f64> { of.iter().filter_map(|one| level(one)).collect() };
    let overall = mean(levels(&samples));
    let mut teams = cohorts(&samples);
    teams.retain(|(who, own)| matches!(who, Who::Label(..)) && mean(levels(own)) > overall);
    teams.sort_by(|a, b| mean(levels(&b.1)).unwrap_or(0.0).total_cmp(&mean(levels(&a.1)).unwrap_or(0.0)));
    let judged = teams.into_iter().take(MAX_CANDIDATES).filter_map(|(who, own)| {
        let then = arriving_in(&samples, own.arrivals());
        let others = only(then, |one| !who.has(one));
        let evidence = errors_apart(&levels(&own), &levels(&others)).max(0.0).powi(2) / 2.0;
        let factor = (mean(levels(&own))? - mean(levels(&others))?).exp();
        let load = Load::of(then, 1, &others);
        let account = Account { figure, slow: Side { samples: own, load }, usual: Side { samples: others, load } };
        let larger = account.means(|one| one.prompt).map_or(1.0, |(own, theirs)| own / theirs.max(1.0));
        let is_slow =
            factor >= SLOWER_TEAM * larger.max(account.read_growth()) && evidence >= 2.0 * beyond_chance(samples.len());
        let slowdown =
            Slowdown { who, account, why: Why::Unexplained, against: Against::Others, percent: 50, is_chance: false };
        (is_slow && slowdown.is_at_least(SLOWER_TEAM)).then_some(slowdown)
    });
    judged.collect()
}
