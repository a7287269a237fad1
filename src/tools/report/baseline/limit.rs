//! The figures that two runs are compared by, and the limits that `--fail-on` sets on them.
//!
//! Each run needs 20 samples of a figure. A percentile also needs five above it, which makes 50 for p90, 100 for p95 and
//! 500 for p99.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use strum::{Display, EnumIter, IntoEnumIterator};

use crate::record::to_ms;

/// Fewer requests than this say too little of how they vary.
pub const MIN_SAMPLES: u64 = 20;
/// A percentile needs this many samples above it.
const MIN_TAIL: u64 = 5;

/// What is measured of each request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Quantity {
    Ttft,
    Itl,
    #[strum(serialize = "e2el")]
    E2el,
    LongestGap,
    /// One user's tokens a second.
    Tps,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Mean,
    Percentile(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunFigure {
    Of(Quantity, Statistic),
    // The rest are shares of the requests.
    Failed,
    Cancelled,
    Goodput,
}

impl RunFigure {
    pub fn all() -> impl Iterator<Item = Self> {
        let statistics = || [Statistic::Mean].into_iter().chain([50, 90, 95, 99].map(Statistic::Percentile));
        let measured = Quantity::iter().flat_map(move |quantity| statistics().map(move |of| Self::Of(quantity, of)));
        measured.chain([Self::Failed, Self::Cancelled, Self::Goodput])
    }

    pub fn is_share(self) -> bool {
        !matches!(self, Self::Of(..))
    }

    pub fn is_better_higher(self) -> bool {
        matches!(self, Self::Of(Quantity::Tps, _) | Self::Goodput)
    }

    /// How many each run needs for this figure to be judged.
    pub fn samples_needed(self) -> u64 {
        match self {
            Self::Of(_, Statistic::Percentile(percent)) => MIN_SAMPLES.max(MIN_TAIL * 100 / (100 - percent)),
            _ => MIN_SAMPLES,
        }
    }
}

/// As `--fail-on` names it.
impl fmt::Display for RunFigure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Of(quantity, Statistic::Mean) => write!(out, "{quantity}.mean"),
            Self::Of(quantity, Statistic::Percentile(percent)) => write!(out, "{quantity}.p{percent}"),
            Self::Failed => out.write_str("failed"),
            Self::Cancelled => out.write_str("cancelled"),
            Self::Goodput => out.write_str("goodput"),
        }
    }
}

impl Serialize for RunFigure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One item of `--fail-on`.
#[derive(Clone, Debug)]
pub enum GateRule {
    Slo,
    Limit(GateLimit),
}

#[derive(Clone, Debug)]
pub struct GateLimit {
    pub figure: RunFigure,
    pub tolerance: Tolerance,
    /// As in `ttft.p95=+10%`.
    pub text: String,
}

/// How much worse a figure may get.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    /// A share of the baseline's figure.
    Relative(f64),
    /// In the figure's own unit.
    Absolute(f64),
}

#[derive(Debug, thiserror::Error)]
pub enum GateRuleError {
    #[error("write limits such as ttft.p95=+10%,e2el.mean=+50ms,tps.p50=-10%,failed=+1%, or slo")]
    Syntax,
    #[error(
        "{0:?} is not a figure; write ttft, itl, e2el, longest_gap or tps with .mean, .p50, .p90, .p95 or .p99, \
         or else failed, cancelled or goodput"
    )]
    UnknownFigure(String),
    #[error("write how far {0} may {change}", change = change_and_examples(*.0))]
    Amount(RunFigure),
}

fn change_and_examples(figure: RunFigure) -> &'static str {
    match figure {
        RunFigure::Of(Quantity::Tps, _) => {
            "fall, with its sign: under 100%, as in -10%, or in tokens a second, as in -5"
        }
        RunFigure::Of(..) => "rise, with its sign and unit, such as +10% or +50ms",
        RunFigure::Goodput => "fall, with its sign, in percentage points under 100, such as -2%",
        RunFigure::Failed | RunFigure::Cancelled => "rise, with its sign, in percentage points under 100, such as +1%",
    }
}

impl FromStr for GateRule {
    type Err = GateRuleError;

    fn from_str(text: &str) -> Result<Self, GateRuleError> {
        if text.trim() == "slo" {
            return Ok(Self::Slo);
        }
        let (name, amount) = text.split_once('=').ok_or(GateRuleError::Syntax)?;
        let (name, amount) = (name.trim(), amount.trim());
        let figure = RunFigure::all().find(|figure| figure.to_string() == name);
        let figure = figure.ok_or_else(|| GateRuleError::UnknownFigure(name.into()))?;
        let tolerance = parse_tolerance(figure, amount).ok_or(GateRuleError::Amount(figure))?;
        Ok(Self::Limit(GateLimit { figure, tolerance, text: format!("{name}={amount}") }))
    }
}

fn parse_tolerance(figure: RunFigure, amount: &str) -> Option<Tolerance> {
    // Without a sign, `ttft.p95=500ms` would read as a ceiling.
    let size = amount.strip_prefix(if figure.is_better_higher() { '-' } else { '+' })?;
    if let Some(percent) = size.strip_suffix('%') {
        let share = parse_size(percent)? / 100.0;
        // A limit that nothing can exceed would be a gate that never fails.
        if share >= 1.0 && (figure.is_share() || figure.is_better_higher()) {
            return None;
        }
        return Some(if figure.is_share() { Tolerance::Absolute(share) } else { Tolerance::Relative(share) });
    }
    match figure {
        RunFigure::Of(Quantity::Tps, _) => parse_size(size).map(Tolerance::Absolute),
        RunFigure::Of(..) => Some(Tolerance::Absolute(to_ms(humantime::parse_duration(size).ok()?))),
        _ => None,
    }
}

fn parse_size(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|size: &f64| size.is_finite() && size.is_sign_positive())
}
