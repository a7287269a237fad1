//! When TTFT, ITL or E2EL stood above its own level at other times, and for whom.

use std::ops::Range;

use super::account::{Account, GROWN, Load, Side, value};
use super::cohort::{Who, cohorts};
use super::detector::{MIN_LENGTH, Series, stretches};
use super::explanation::{Against, Slowdown};
use super::finding::Figure;
use super::order::Why;
use super::sample::Sample;
use super::statistics::{Line, Samples, arriving_in, mean, only};
use crate::record::{Period, percentile};

pub const LATENCIES: [Figure; 3] = [Figure::Ttft, Figure::Itl, Figure::E2el];
/// A busy machine's own speed swings by nearly this much.
const NOTABLE: f64 = 1.75;
/// A rise with no known cause, or among only the slowest requests, must be larger.
const GLARING: f64 = 2.5;
/// The slowest of this many requests in a row stands for their p95.
const TAIL_OF: usize = 20;
/// The first requests of a log find every cache cold.
const WARM_UP: usize = 50;
/// In fewer parts than this, a log may climb by chance.
const MIN_PARTS: usize = 8;
/// One incident shows in every group that it touches. Only the clearest of those are looked into.
const MAX_CANDIDATES: usize = 24;

/// The logarithm of a latency. A longer reply takes longer, so E2EL is set against the usual for its length.
pub fn level(figure: Figure, samples: &[&Sample]) -> impl Fn(&Sample) -> Option<f64> + use<> {
    let length = |one: &Sample| one.output_tokens.or(one.prompt).unwrap_or(1.0);
    let usual = Line::through(samples.iter().filter_map(|one| Some((length(one), one.e2el_ms?))));
    move |one| {
        let usual_ms = usual.filter(|_| figure == Figure::E2el).map_or(1.0, |line| line.ms_for(length(one)));
        Some((value(figure, one)?.max(0.1) / usual_ms).ln())
    }
}

struct Candidate<'a> {
    who: Who<'a>,
    slow: Vec<&'a Sample>,
    usual: Vec<&'a Sample>,
    percent: usize,
    evidence: f64,
}

/// `samples` are those of one model and class, and `all` are the whole log's.
pub fn over_time<'a>(samples: &[&'a Sample], all: &[&'a Sample], figure: Figure) -> Vec<Slowdown<'a>> {
    let level = level(figure, samples);
    let samples = only(samples, |one| level(one).is_some());
    let mut candidates = Vec::new();
    for (who, cohort) in cohorts(&samples) {
        let levels: Vec<f64> = cohort.iter().filter_map(|one| level(one)).collect();
        candidates.extend(rises(who, &cohort, &levels, 1, samples.len()));
        candidates.extend(climb(who, &cohort, &levels));
        // A few much slower requests hardly move the level of all, so the slowest are a series of their own.
        let tail: Vec<f64> =
            levels.chunks_exact(TAIL_OF).map(|run| run.iter().copied().fold(f64::MIN, f64::max)).collect();
        candidates.extend(rises(who, &cohort, &tail, TAIL_OF, samples.len()));
    }
    candidates.sort_by(|a, b| {
        (b.who == Who::Everyone).cmp(&(a.who == Who::Everyone)).then(b.evidence.total_cmp(&a.evidence))
    });
    candidates.truncate(MAX_CANDIDATES);

    // It is one group's trouble only if the others were spared.
    let is_alone = |candidate: &Candidate| {
        let mean_level =
            |of: &[&Sample]| mean(of.iter().filter_map(|one| level(one))).filter(|_| of.len() >= MIN_LENGTH);
        let others = |of: &[&Sample]| only(arriving_in(&samples, of.arrivals()), |one| !candidate.who.has(one));
        let rise = |slow: &[&Sample], usual: &[&Sample]| Some(mean_level(slow)? - mean_level(usual)?);
        let theirs = rise(&others(&candidate.slow), &others(&candidate.usual));
        theirs
            .zip(rise(&candidate.slow, &candidate.usual))
            .is_some_and(|(theirs, own)| theirs < (own / 3.0).min(GROWN.ln()))
    };
    let mut candidates: Vec<_> = candidates.into_iter().map(|one| (is_alone(&one), one)).collect();
    candidates.sort_by_key(|(is_alone, one)| (one.percent, !is_alone));

    let mut found: Vec<Slowdown> = Vec::new();
    for (is_alone, Candidate { who, slow, usual, percent, .. }) in candidates {
        let period = slow.arrivals();
        if found.iter().any(|told| {
            !told.is_chance && !told.who.excludes(who) && is_mostly_in(period, told.account.slow.samples.arrivals())
        }) {
            continue;
        }
        let against = if usual.arrivals().start < period.start { Against::Before } else { Against::Later };
        let [slow_load, usual_load] = [&slow, &usual].map(|side| Load::of(&beside(side, who, all), 1, &usual));
        let (slow, usual) = (Side { samples: slow, load: slow_load }, Side { samples: usual, load: usual_load });
        let account = Account { figure, slow, usual };
        let why = match account.why() {
            Why::SlowerSteps if is_alone && matches!(who, Who::Replica(_)) => Why::SlowReplica,
            why => why,
        };
        let is_chance = account.may_be_chance(why, samples.len());
        let slowdown = Slowdown { who, account, why, against, percent, is_chance };
        if slowdown.is_at_least(if percent == 50 && why != Why::Unexplained { NOTABLE } else { GLARING }) {
            found.push(slowdown);
        }
    }
    found
}

fn is_mostly_in(a: Period, b: Period) -> bool {
    2 * Period { start: a.start.max(b.start), end: a.end.min(b.end) }.micros() >= a.micros().min(b.micros())
        && a.overlaps(b)
}

/// A team's requests meet the load of all, and a replica's only its own.
fn beside<'a>(samples: &[&Sample], who: Who, all: &[&'a Sample]) -> Vec<&'a Sample> {
    only(arriving_in(all, samples.arrivals()), |one| !matches!(who, Who::Replica(_)) || who.has(one))
}

/// Each of `levels` stands for `each` of the cohort's requests.
fn rises<'a>(who: Who<'a>, cohort: &[&'a Sample], levels: &[f64], each: usize, tried: usize) -> Vec<Candidate<'a>> {
    let found = stretches(levels, Series::Times(NOTABLE), tried);
    let of_requests = |range: &Range<usize>| range.start * each..range.end * each;
    let is_calm = |index: &usize| !found.iter().any(|stretch| of_requests(&stretch.range).contains(index));
    let mut candidates = Vec::new();
    for stretch in &found {
        let range = of_requests(&stretch.range);
        if range.start < MIN_LENGTH && range.len() < WARM_UP * each {
            continue;
        }
        // The nearest calm requests are the fairest to compare with.
        let enough = (3 * range.len()).max(200);
        let mut before: Vec<usize> = (0..range.start).rev().filter(is_calm).take(enough).collect();
        before.reverse();
        let after: Vec<usize> = (range.end..cohort.len()).filter(is_calm).take(enough).collect();
        let usual = if before.len() >= after.len().min(20) { before } else { after };
        let (slow, usual): (_, Vec<_>) =
            (cohort[range].to_vec(), usual.into_iter().map(|index| cohort[index]).collect());
        // A retry finds its prompt in the cache, so a time of retries is no fair comparison.
        let is_fair = usual.share(|one| one.is_retry) <= slow.share(|one| one.is_retry) + 0.25;
        if usual.len() >= MIN_LENGTH && is_fair {
            candidates.push(Candidate {
                who,
                slow,
                usual,
                percent: if each == 1 { 50 } else { 95 },
                evidence: stretch.evidence,
            });
        }
    }
    candidates
}

/// A backlog that grows from the start leaves no calm time to stand out from. So its end is set against its beginning.
fn climb<'a>(who: Who<'a>, cohort: &[&'a Sample], levels: &[f64]) -> Option<Candidate<'a>> {
    let tenth = (levels.len() / 10).max(MIN_LENGTH);
    let medians: Vec<_> = levels.chunks_exact(tenth).map(|part| percentile(part.iter().copied(), 50)).collect();
    // Neighbouring parts may swap places by chance.
    let climbs = medians.len() >= MIN_PARTS && medians.windows(3).all(|parts| parts[0] < parts[2]);
    climbs.then(|| Candidate {
        who,
        slow: cohort[cohort.len() * 2 / 3..].to_vec(),
        usual: cohort[..tenth].to_vec(),
        percent: 50,
        evidence: 0.0,
    })
}
