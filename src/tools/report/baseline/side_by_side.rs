//! What `report --baseline` says of two runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::difference::{Difference, USUAL_RISK};
use super::figure::RunFigure;
use super::gate::{Gate, RunPair};
use super::load::{Load, Mismatch, mismatches};
use crate::tools::input::InputStats;
use crate::tools::report::options::Analysis;
use crate::tools::report::selection::GroupKey;

#[derive(Debug, Serialize)]
pub struct BaselineReport {
    pub v: u32,
    pub gate: Option<Gate>,
    pub input: InputStats,
    pub baseline_input: InputStats,
    pub all: SideBySide,
    pub by: GroupKey,
    pub groups: BTreeMap<String, SideBySide>,
    /// The baseline's name for the one model, if the new run has another.
    pub baseline_model: Option<String>,
}

/// One group, or all of them.
#[derive(Debug, Serialize)]
pub struct SideBySide {
    pub warnings: Vec<Mismatch>,
    pub baseline: Load,
    pub new: Load,
    pub differences: Vec<Difference>,
}

impl SideBySide {
    pub(super) fn of(pair: &RunPair, analysis: &Analysis) -> Self {
        let figures = RunFigure::all().filter(|&figure| figure != RunFigure::Goodput || analysis.slo.is_some());
        Self {
            warnings: mismatches(&pair.old, &pair.new),
            baseline: Load::of(&pair.old),
            new: Load::of(&pair.new),
            differences: figures.map(|figure| Difference::between(&pair.old, &pair.new, figure, USUAL_RISK)).collect(),
        }
    }
}
