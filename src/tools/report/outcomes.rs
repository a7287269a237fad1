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
        if let Some(count) = self.0.get_mut(&*entry.outcome_name) {
            *count += 1;
            return;
        }
        let name = if self.0.len() < MAX_OUTCOMES { &entry.outcome_name } else { entry.record.outcome.name() };
        *self.0.entry(name.into()).or_default() += 1;
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}
