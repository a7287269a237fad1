//! How many requests ended in each way. Unlike a summary, this keeps the outcomes of later releases apart.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::tools::input::LogEntry;

/// Later releases may add outcomes, but a damaged log could hold endless names. Further ones count as `unmeasured`.
const MAX_OUTCOMES: usize = 32;

#[derive(Clone, Debug, Default, Serialize)]
pub struct OutcomeCounts(pub BTreeMap<String, u64>);

impl OutcomeCounts {
    pub fn add(&mut self, entry: &LogEntry) {
        let keeps_name = self.0.len() < MAX_OUTCOMES || self.0.contains_key(&*entry.outcome_name);
        let name = if keeps_name { &entry.outcome_name } else { entry.record.outcome.name() };
        *self.0.entry(name.into()).or_default() += 1;
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}
