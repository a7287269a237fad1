//! What a scrape holds, in no particular format.

use std::borrow::Cow;
use std::time::SystemTime;

use strum::IntoStaticStr;

use super::histogram::HistogramSnapshot;

pub type LabelValue = Cow<'static, str>;
pub type LabelSet = Vec<(&'static str, LabelValue)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum MetricKind {
    Counter,
    Gauge,
    Histogram,
}

/// A metric, which Prometheus calls a family because it has a series for each set of labels.
#[derive(Debug)]
pub struct Family {
    /// Without a counter's `_total`.
    pub name: String,
    pub help: &'static str,
    pub kind: MetricKind,
}

impl Family {
    /// With a counter's `_total`.
    pub fn full_name(&self) -> String {
        match self.kind {
            MetricKind::Counter => format!("{}_total", self.name),
            MetricKind::Gauge | MetricKind::Histogram => self.name.clone(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum SeriesValue {
    /// A gauge, or a counter of unknown age.
    Number(f64),
    Counter {
        value: f64,
        created: SystemTime,
    },
    Histogram(HistogramSnapshot),
}

/// A scrape is read as a sequence of these, each of which takes little time to make.
#[derive(Debug)]
pub enum ScrapeStep {
    /// The series that follow belong to this family.
    Family(Family),
    Series(LabelSet, SeriesValue),
    /// Work was done that has no output yet, so the caller should get its turn.
    Pause,
}

pub type ScrapeSteps = Box<dyn Iterator<Item = ScrapeStep> + Send>;

/// Steps that are not worked out until the first of them is asked for.
pub(super) fn deferred<I>(make: impl FnOnce() -> I + Send + 'static) -> ScrapeSteps
where
    I: IntoIterator<Item = ScrapeStep, IntoIter: Send> + 'static,
{
    Box::new(std::iter::once_with(make).flatten())
}
