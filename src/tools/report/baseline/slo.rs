//! Whether enough of the new run's requests, or of one group's, were within `--slo`.

use serde::Serialize;

use super::difference::TAIL_RISK_95;
use super::gate::{GateResult, RunPart};
use super::limit::MIN_SAMPLES;
use super::noise::critical_z;

#[derive(Debug, Serialize)]
pub struct SloCheck {
    pub group: Option<String>,
    pub result: GateResult,
    /// A small group has too few samples, and they are not plainly bad. The gate's result ignores it.
    pub is_excused: bool,
    pub target: f64,
    pub good_share: Option<f64>,
    pub samples: u64,
    pub samples_needed: u64,
    /// The samples that lack a figure that the SLO needs.
    pub unknown: u64,
    /// The share that would be good if all of those were.
    #[serde(skip)]
    pub best_possible_share: f64,
    /// How far below the target chance can take a server that just meets it.
    #[serde(skip)]
    pub margin: f64,
}

impl SloCheck {
    pub(super) fn of(part: RunPart, target: f64) -> Self {
        let goodput = part.pair.new.tally.goodput;
        let samples = goodput.judged();
        let count = samples.max(1) as f64;
        // The half request is the usual correction for taking a count as continuous.
        let margin =
            critical_z(TAIL_RISK_95 * part.share_of_risk) * (target * (1.0 - target) / count).sqrt() + 0.5 / count;
        let best_possible_share = goodput.best_possible_share();
        let is_plainly_missed = best_possible_share < target - margin;
        let result = if samples < MIN_SAMPLES {
            GateResult::NotJudged
        } else if goodput.good_share >= Some(target) {
            GateResult::Passed
        } else if is_plainly_missed {
            GateResult::Failed
        } else {
            GateResult::NotJudged
        };
        Self {
            group: part.pair.group.clone(),
            result,
            is_excused: part.is_small && samples < MIN_SAMPLES && !is_plainly_missed,
            target,
            good_share: goodput.good_share,
            samples,
            samples_needed: MIN_SAMPLES,
            unknown: goodput.unknown,
            best_possible_share,
            margin,
        }
    }
}
