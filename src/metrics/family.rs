//! What a reader of the store gets, in no particular format.

use std::borrow::Cow;
use std::time::SystemTime;

use strum::IntoStaticStr;

use super::histogram::HistogramSnapshot;

pub type LabelValue = Cow<'static, str>;
pub type LabelSet = Vec<(&'static str, LabelValue)>;
pub type Series = (LabelSet, SeriesValue);
pub type Families = Box<dyn Iterator<Item = Family> + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum MetricKind {
    Counter,
    Gauge,
    Histogram,
}

/// A metric, which Prometheus calls a family because it has a series for each set of labels.
pub struct Family {
    /// Without a counter's `_total`.
    pub name: String,
    pub help: &'static str,
    pub kind: MetricKind,
    /// There may be thousands, so each is read from the store only when it is asked for.
    pub series: Box<dyn Iterator<Item = Series> + Send>,
}

impl Family {
    pub fn new(
        name: String,
        help: &'static str,
        kind: MetricKind,
        series: impl IntoIterator<Item = Series, IntoIter: Send + 'static>,
    ) -> Self {
        Self { name, help, kind, series: Box::new(series.into_iter()) }
    }

    /// With a counter's `_total`.
    pub fn full_name(&self) -> String {
        match self.kind {
            MetricKind::Counter => format!("{}_total", self.name),
            MetricKind::Gauge | MetricKind::Histogram => self.name.clone(),
        }
    }

    /// The next few series, for a reader that pauses between batches. `None` after the last.
    pub fn next_batch(&mut self) -> Option<Vec<Series>> {
        let size = if self.kind == MetricKind::Histogram { 2 } else { 24 };
        let batch: Vec<_> = self.series.by_ref().take(size).collect();
        if batch.is_empty() { None } else { Some(batch) }
    }
}

#[derive(Clone, Debug)]
pub enum SeriesValue {
    Gauge(f64),
    Counter { value: f64, created: SystemTime },
    Histogram(HistogramSnapshot),
}

impl SeriesValue {
    /// When it began to count. `None` for a gauge.
    pub fn created(&self) -> Option<SystemTime> {
        match self {
            Self::Gauge(_) => None,
            Self::Counter { created, .. } | Self::Histogram(HistogramSnapshot { created, .. }) => Some(*created),
        }
    }

    /// The series as it was before its first count. A gauge counts nothing, and stays as it is.
    pub fn at_zero(&self) -> Self {
        match self {
            Self::Gauge(value) => Self::Gauge(*value),
            Self::Counter { created, .. } => Self::Counter { value: 0.0, created: *created },
            Self::Histogram(snapshot) => Self::Histogram(snapshot.emptied()),
        }
    }
}
