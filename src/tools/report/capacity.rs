//! Where one replica's throughput stops rising, and the load to run it at.
//!
//! Slowness and failures change the concurrency, as requests pile up or leave early. So in passing traffic, a high load
//! may be the effect of a slow spell as well as its cause. Only a sweep tells which, and nothing else is judged here.
//!
//! The saturation point is the lowest reliable level with 90% of the highest throughput, after which the next level gains
//! less than a third of its proportional share. It is given only if throughput was seen to climb to it, and 1.5 times
//! that load was seen. Without such a load, throughput is only said to level off.
//!
//! The true point may lie between two levels that were seen. It can't be lower than where a proportional rise from the
//! level before would reach that throughput, so the recommended load is 50 to 70% of that low end. With an
//! SLO, it is no higher than a load that was seen to meet it.
//!
//! The SLO limit is the highest level that meets the target, both alone and together with all levels below it.

use serde::Serialize;

use super::levels::{Level, is_enough, is_sweep};
use super::options::Analysis;

/// Throughput has stopped rising once it is this share of the highest seen,
const PLATEAU: f64 = 0.9;
/// and the next level gains less than this share of what its extra load would bring in proportion,
const STILL_RISING: f64 = 1.0 / 3.0;
/// provided that this many times the load was seen too.
const HEADROOM: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CapacityVerdict {
    Saturated,
    NotSaturated,
    /// It was no sweep, or not one that began below saturation.
    TooFewLevels,
    NoTokenCounts,
    /// The proxy did not see all of one engine's requests and no others.
    Pool,
    /// Other groups' requests count in this one's concurrency.
    SharedProxy,
}

#[derive(Clone, Debug, Serialize)]
pub struct Capacity {
    pub finding: CapacityVerdict,
    pub saturation: Option<Saturation>,
    /// Where throughput seems to stop rising, if too little load was seen beyond it to be sure.
    pub levels_off: Option<LevellingOff>,
    /// 50 to 70% of the least that the saturation point can be, and within the SLO.
    pub recommended: Option<Recommended>,
    /// The concurrency from which on more than a tenth of the requests failed.
    pub failing_from: Option<u64>,
    pub slo: Option<SloLimit>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Saturation {
    /// The first load seen at which throughput had stopped rising.
    pub concurrency: u64,
    /// The true point may lie between two loads that were seen, but not below this.
    pub concurrency_at_least: u64,
    pub system_tokens_per_second: f64,
    /// Whether those two differ.
    pub may_be_lower: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct LevellingOff {
    pub concurrency: u64,
    pub system_tokens_per_second: f64,
    /// The least load that would show saturation.
    pub confirm_with: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Recommended {
    pub concurrency_min: u64,
    pub concurrency_max: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct SloLimit {
    pub target: f64,
    /// The highest concurrency that meets the target.
    pub concurrency: Option<u64>,
    /// The next concurrency above that one with enough requests to judge. It misses the target.
    pub missed_at: Option<u64>,
}

impl Capacity {
    pub fn unknown(finding: CapacityVerdict) -> Self {
        Self { finding, saturation: None, levels_off: None, recommended: None, failing_from: None, slo: None }
    }

    pub fn is_of_one_replica(&self) -> bool {
        !matches!(self.finding, CapacityVerdict::Pool | CapacityVerdict::SharedProxy)
    }

    /// `levels` are in ascending order.
    pub fn judge(levels: &[Level], analysis: &Analysis) -> Self {
        let swept = if is_sweep(levels) && was_load_raised(levels) { levels } else { &[] };
        let reliable: Vec<(&Level, f64)> = swept
            .iter()
            .filter(|level| level.reliable)
            .filter_map(|level| Some((level, level.system_tokens_per_second?)))
            .collect();
        // If the lowest load is the knee, the true one may be anywhere below it.
        let knee = knee(&reliable).filter(|&index| index > 0 || reliable[0].0.concurrency == 1);
        let saturation = knee.and_then(|knee| saturation(&reliable, knee));
        let finding = match saturation {
            Some(_) => CapacityVerdict::Saturated,
            None if knee.is_some() && reliable.len() >= 2 => CapacityVerdict::NotSaturated,
            None if !levels.is_empty() && levels.iter().all(|level| !level.has_tokens) => {
                CapacityVerdict::NoTokenCounts
            }
            None => CapacityVerdict::TooFewLevels,
        };
        let slo = analysis.slo.map(|_| slo_limit(swept, analysis.slo_target));
        Self {
            finding,
            saturation,
            levels_off: knee.filter(|_| saturation.is_none()).and_then(|knee| levelling_off(&reliable, knee)),
            recommended: saturation.and_then(|saturation| recommend(saturation, slo, swept)),
            failing_from: failing_from(swept),
            slo,
        }
    }
}

/// A server that slows down under even arrivals holds one level and then another too, but serves no more requests. In a
/// sweep it does, unless one user who asks without a pause already fills it.
fn was_load_raised(levels: &[Level]) -> bool {
    let mut rates = levels.iter().filter(|level| level.is_held).filter_map(|it| Some((it, it.requests_per_second?)));
    let Some((lowest, its_rate)) = rates.next() else { return false };
    let busy_share = its_rate * lowest.e2el_ms.mean.unwrap_or(0.0) / 1e3;
    (lowest.concurrency == 1 && busy_share >= PLATEAU) || rates.any(|(_, rate)| PLATEAU * rate > its_rate)
}

/// The index of the level at which throughput stops rising. Each level comes with its tokens a second.
fn knee(levels: &[(&Level, f64)]) -> Option<usize> {
    let peak = levels.iter().map(|&(_, rate)| rate).fold(0.0, f64::max);
    let mut knee = levels.iter().position(|&(_, rate)| rate >= PLATEAU * peak)?;
    // Where levels lie close together, one within a tenth of the peak may still be on the climb, so go on while it lasts.
    while levels.get(knee + 1).is_some_and(|&next| gain(levels[knee], next) >= STILL_RISING) {
        knee += 1;
    }
    Some(knee)
}

/// The rise in throughput, as a share of what the extra load would bring in proportion.
fn gain((lower, lower_rate): (&Level, f64), (higher, higher_rate): (&Level, f64)) -> f64 {
    (higher_rate / lower_rate - 1.0) / (higher.concurrency as f64 / lower.concurrency as f64 - 1.0)
}

fn levelling_off(levels: &[(&Level, f64)], knee: usize) -> Option<LevellingOff> {
    let (level, rate) = levels[knee];
    let &highest = levels[knee + 1..].last()?;
    (gain(levels[knee], highest) < 0.5).then(|| LevellingOff {
        concurrency: level.concurrency,
        system_tokens_per_second: rate,
        confirm_with: (HEADROOM * level.concurrency as f64).ceil() as u64,
    })
}

fn saturation(levels: &[(&Level, f64)], knee: usize) -> Option<Saturation> {
    let (&Level { concurrency, .. }, rate) = levels[knee];
    let (highest, _) = levels.last()?;
    if (highest.concurrency as f64) < HEADROOM * concurrency as f64 {
        return None;
    }
    // Throughput rises at best in proportion to the load, so the level before the knee bounds how early it was reached.
    let concurrency_at_least = levels[..knee].last().map_or(concurrency, |&(before, its_rate)| {
        ((before.concurrency as f64 * rate / its_rate).round() as u64).max(before.concurrency + 1).min(concurrency)
    });
    Some(Saturation {
        concurrency,
        concurrency_at_least,
        system_tokens_per_second: rate,
        may_be_lower: concurrency_at_least < concurrency,
    })
}

fn recommend(saturation: Saturation, slo: Option<SloLimit>, levels: &[Level]) -> Option<Recommended> {
    let half = saturation.concurrency_at_least.div_ceil(2);
    let mut concurrency_max = (saturation.concurrency_at_least * 7 / 10).max(half);
    if let Some(slo) = slo {
        // What lies between a load that meets the SLO and one that does not was never tried.
        let meets = |level: &&Level| level.slo.and_then(|goodput| goodput.good_share) >= Some(slo.target);
        let proven = levels.iter().filter(|level| level.is_held).take_while(meets).last()?;
        concurrency_max = concurrency_max.min(proven.concurrency).min(slo.concurrency?);
    }
    Some(Recommended { concurrency_min: half.min(concurrency_max), concurrency_max })
}

/// An outage in a sweep spoils a level or two, but too much load spoils every level from there on.
fn failing_from(levels: &[Level]) -> Option<u64> {
    let last_sound = levels.iter().rposition(|level| level.is_held && !level.is_failing())?;
    levels[last_sound..].iter().find(|level| level.is_failing()).map(|level| level.concurrency)
}

/// A level must meet the target by itself, and also together with all below it, so that one lucky
/// level above slow ones is not recommended.
fn slo_limit(levels: &[Level], target: f64) -> SloLimit {
    let mut limit = SloLimit { target, concurrency: None, missed_at: None };
    let meets = |good: u64, judged: u64| good as f64 / judged as f64 >= target;
    let mut good_so_far = 0;
    let mut judged_so_far = 0;
    for level in levels {
        let Some(slo) = level.slo.filter(|slo| is_enough(slo.judged(), level.concurrency)) else { continue };
        // It depends on requests that could not be judged, so the level neither meets the target nor misses it.
        if !meets(slo.good, slo.judged()) && slo.best_possible_share() >= target {
            continue;
        }
        good_so_far += slo.good;
        judged_so_far += slo.judged();
        if meets(slo.good, slo.judged()) && meets(good_so_far, judged_so_far) {
            limit.concurrency = Some(level.concurrency);
            limit.missed_at = None;
        } else {
            limit.missed_at.get_or_insert(level.concurrency);
        }
    }
    limit
}
