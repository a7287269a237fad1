//! Where one replica's throughput stops rising, and the load to run it at.
//!
//! The saturation point is the lowest reliable level with 90% of the highest throughput, after which the next level gains
//! less than a third of its proportional share. It is given only if 1.5 times that load was seen. Until then, throughput
//! is only said to level off.
//!
//! The true point may lie between two levels that were seen. It can't be lower than where a proportional rise from the
//! level before would reach that throughput, so the recommended load is 50 to 70% of that low end.
//!
//! The SLO limit is the highest level that meets the target, both alone and together with all levels below it.

use serde::Serialize;

use super::levels::{Level, is_enough};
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
    /// 50 to 70% of the least that the saturation point can be.
    pub recommended: Option<Recommended>,
    /// The lowest concurrency at which more than a tenth of the requests failed.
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
    /// No lower load was seen, so throughput may have stopped rising before this one.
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
        let reliable: Vec<(&Level, f64)> = levels
            .iter()
            .filter(|level| level.reliable)
            .filter_map(|level| Some((level, level.system_tokens_per_second?)))
            .collect();
        let saturation = saturation(&reliable);
        let finding = match saturation {
            Some(_) => CapacityVerdict::Saturated,
            None if reliable.len() >= 2 => CapacityVerdict::NotSaturated,
            None if !levels.is_empty() && levels.iter().all(|level| level.system_tokens_per_second.is_none()) => {
                CapacityVerdict::NoTokenCounts
            }
            None => CapacityVerdict::TooFewLevels,
        };
        Self {
            finding,
            saturation,
            levels_off: if saturation.is_none() { levelling_off(&reliable) } else { None },
            recommended: saturation.map(recommend),
            failing_from: levels.iter().find(|level| level.is_failing()).map(|level| level.concurrency),
            slo: analysis.slo.map(|_| slo_limit(levels, analysis.slo_target)),
        }
    }
}

/// Each level comes with its tokens a second. The knee is the level at which they stop rising.
fn knee<'a>(levels: &[(&'a Level, f64)]) -> Option<(&'a Level, f64)> {
    // Among many estimates one is always lucky, so each is taken at the low end of its range.
    let at_least = |(level, rate): (&Level, f64)| rate * (1.0 - 2.0 * level.error);
    let peak = levels.iter().copied().map(at_least).fold(0.0, f64::max);
    let mut plateau = levels.iter().copied().skip_while(|&(_, rate)| rate < PLATEAU * peak);
    let (mut knee, mut rate) = plateau.next()?;
    // Where levels lie close together, one within a tenth of the peak may still be on the climb, so go on while it lasts.
    for next in plateau {
        let more_load = next.0.concurrency as f64 / knee.concurrency as f64 - 1.0;
        if at_least(next) / rate - 1.0 < STILL_RISING * more_load {
            break;
        }
        (knee, rate) = next;
    }
    Some((knee, rate))
}

fn levelling_off(levels: &[(&Level, f64)]) -> Option<LevellingOff> {
    let (knee, rate) = knee(levels)?;
    let &(highest, highest_rate) = levels.last()?;
    let more_load = highest.concurrency as f64 / knee.concurrency as f64 - 1.0;
    // The highest level may be an unlucky estimate, so it is given the benefit of its error.
    let gain = highest_rate * (1.0 + highest.error) / rate - 1.0;
    (more_load > 0.0 && gain < more_load / 2.0).then(|| LevellingOff {
        concurrency: knee.concurrency,
        system_tokens_per_second: rate,
        confirm_with: (HEADROOM * knee.concurrency as f64).ceil() as u64,
    })
}

fn saturation(levels: &[(&Level, f64)]) -> Option<Saturation> {
    let (knee, rate) = knee(levels)?;
    let (lowest, _) = levels.first()?;
    let (highest, _) = levels.last()?;
    if (highest.concurrency as f64) < HEADROOM * knee.concurrency as f64 {
        return None;
    }
    let may_be_lower = knee.concurrency == lowest.concurrency && knee.concurrency > 1;
    // Throughput rises at best in proportion to the load, so the level before the knee bounds how early it was reached.
    let before = levels.iter().rfind(|(level, _)| level.concurrency < knee.concurrency);
    let concurrency_at_least = before.map_or(knee.concurrency, |&(before, its_rate)| {
        ((before.concurrency as f64 * rate / its_rate).round() as u64).clamp(before.concurrency + 1, knee.concurrency)
    });
    Some(Saturation {
        concurrency: knee.concurrency,
        concurrency_at_least,
        system_tokens_per_second: rate,
        may_be_lower,
    })
}

fn recommend(saturation: Saturation) -> Recommended {
    let concurrency_min = saturation.concurrency_at_least.div_ceil(2);
    Recommended { concurrency_min, concurrency_max: (saturation.concurrency_at_least * 7 / 10).max(concurrency_min) }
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
