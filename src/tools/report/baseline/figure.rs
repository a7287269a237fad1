//! The figures that two runs are compared by.

use std::fmt;

use serde::{Serialize, Serializer};
use strum::{Display, EnumIter, IntoEnumIterator};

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
