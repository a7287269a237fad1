//! Request logs in, percentiles, throughput and capacity out.
//!
//! Memory does not grow with the number of records, and their order does not matter: `decode` and
//! `log` turn bytes into entries, `group` adds them up, `capacity` judges the result, and `view`
//! presents it.

mod canonical;
mod capacity;
pub mod decode;
mod distribution;
mod entry;
mod group;
mod levels;
pub mod log;
mod plot;
mod throughput;
mod token_curve;
pub mod view;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

pub use distribution::{Distribution, Stats};
pub use entry::Entry;
pub use group::Summary;

use crate::record::Slo;
use group::Group;
use log::Input;

/// The version of the JSON's shape. Keys may be added without changing it.
const REPORT_VERSION: u32 = 1;

/// Further names are pooled. Half of the room is kept for names that the server has accepted, so
/// that mistyped ones can't crowd those out.
const MAX_MODELS: usize = 200;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub slo: Option<Slo>,
    /// The share of requests that must be good for a load to meet the SLO.
    pub slo_target: f64,
    /// Each of these three is a tenth of the log's time unless given.
    pub window: Option<Duration>,
    pub warm_up: Option<Duration>,
    pub cool_down: Option<Duration>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub v: u32,
    pub input: Input,
    pub all: Summary,
    pub models: BTreeMap<String, Summary>,
}

pub struct Builder {
    options: Options,
    all: Group,
    /// While there is only one model, `all` stands for it, which halves the work.
    only_model: Option<String>,
    models: BTreeMap<String, Group>,
}

impl Builder {
    pub fn new(options: Options) -> Self {
        Self { options, all: Group::default(), only_model: None, models: BTreeMap::new() }
    }

    pub fn add(&mut self, entry: &Entry<'_>) {
        let verdict = self.options.slo.and_then(|slo| slo.judge(&entry.record));
        let name = entry.model();
        if self.models.is_empty() {
            let first = self.only_model.get_or_insert_with(|| name.into());
            if first == name {
                return self.all.add(entry, verdict);
            }
            self.models.extend(self.only_model.take().map(|first| (first, self.all.clone())));
        }
        self.all.add(entry, verdict);
        if let Some(group) = self.models.get_mut(name) {
            return group.add(entry, verdict);
        }
        let room = if entry.record.outcome.is_success() { MAX_MODELS } else { MAX_MODELS / 2 };
        let name = if self.models.len() < room { name } else { "other" };
        self.models.entry(name.into()).or_default().add(entry, verdict);
    }

    pub fn finish(self, input: Input) -> Report {
        let all = self.all.summary(&self.options);
        let models = self.models.into_iter().map(|(name, group)| (name, group.summary(&self.options)));
        let models = models.chain(self.only_model.map(|name| (name, all.clone()))).collect();
        Report { v: REPORT_VERSION, input, all, models }
    }
}

/// `part / whole` to six decimals, if there is a whole.
pub fn share(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| (part / whole * 1e6).round() / 1e6)
}
