//! The figures that two runs are compared by, and the limits that `--fail-on` sets on them.
//!
//! Each run needs 20 samples of a figure. A percentile also needs five above it, which makes 50 for p90, 100 for p95 and
//! 500 for p99.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use strum::{Display, EnumCount, EnumIter, IntoEnumIterator};

use crate::diagnose::findings::mean;
use crate::record::{Outcome, Record, percentile, round_ms, to_ms};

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

impl Statistic {
    pub fn of(self, values: &[f64]) -> Option<f64> {
        match self {
            Self::Mean => mean(values.iter().copied()).map(round_ms),
            Self::Percentile(percent) => percentile(values.iter().copied(), percent as usize),
        }
    }
}

/// The ways in which a request can end without an answer that we saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumCount, EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Setback {
    Failed,
    Cancelled,
    /// As its caller's mistake. That is no failure, but a new version may refuse what the old one took.
    Refused,
    Empty,
    /// The proxy could not read the reply, or we can't read the record.
    Unreadable,
}

impl Setback {
    pub fn of(record: &Record) -> Option<Self> {
        match record.outcome {
            Outcome::Completed => None,
            Outcome::Empty => Some(Self::Empty),
            Outcome::Cancelled => Some(Self::Cancelled),
            Outcome::Unmeasured => Some(Self::Unreadable),
            _ if record.is_failure() => Some(Self::Failed),
            _ => Some(Self::Refused),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunFigure {
    Of(Quantity, Statistic),
    // The rest are shares of the requests.
    Share(Setback),
    Goodput,
}

impl RunFigure {
    pub fn all() -> impl Iterator<Item = Self> {
        let statistics = || [Statistic::Mean].into_iter().chain([50, 90, 95, 99].map(Statistic::Percentile));
        let measured = Quantity::iter().flat_map(move |quantity| statistics().map(move |of| Self::Of(quantity, of)));
        measured.chain(Setback::iter().map(Self::Share)).chain([Self::Goodput])
    }

    pub fn is_share(self) -> bool {
        !matches!(self, Self::Of(..))
    }

    pub fn is_better_higher(self) -> bool {
        matches!(self, Self::Of(Quantity::Tps, _) | Self::Goodput)
    }

    pub fn worsening(self, rise: f64) -> f64 {
        if self.is_better_higher() { -rise } else { rise }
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
            Self::Share(setback) => setback.fmt(out),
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

impl GateRule {
    pub fn limit(&self) -> Option<&GateLimit> {
        match self {
            Self::Slo => None,
            Self::Limit(limit) => Some(limit),
        }
    }
}

#[derive(Clone, Debug)]
pub struct GateLimit {
    pub figure: RunFigure,
    pub tolerance: Tolerance,
    /// As in `ttft.p95=+10%`.
    pub text: String,
}

impl GateLimit {
    pub fn is_exceeded(&self, old: f64, new: f64) -> bool {
        let allowed = match self.tolerance {
            Tolerance::Relative(share) => share * old,
            Tolerance::Absolute(amount) => amount,
        };
        // Figures have six decimals at most, so less than that is an error of rounding.
        self.figure.worsening(new - old) > allowed + 1e-9
    }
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
         or else failed, cancelled, refused, empty, unreadable or goodput"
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
        RunFigure::Share(_) => "rise, with its sign, in percentage points under 100, such as +1%",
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
