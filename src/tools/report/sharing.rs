//! Which models went through one proxy with others. A record's concurrency counts them all.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::record::RequestClass;
use crate::record::names::{ByName, OTHER, shortened};
use crate::tools::input::LogEntry;

const MAX_INSTANCES: usize = 200;
const MAX_MODELS_EACH: usize = 200;

/// The greatest holds for a model that went through several proxies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProxySharing {
    Alone,
    /// The records name no instance.
    Unknown,
    Shared,
}

/// The models that generated behind each instance. A record without an instance has the empty name.
pub struct ModelsByProxy(ByName<BTreeSet<String>>);

impl Default for ModelsByProxy {
    fn default() -> Self {
        Self(ByName::new(MAX_INSTANCES))
    }
}

impl ModelsByProxy {
    pub fn add(&mut self, entry: &LogEntry) {
        let record = &entry.record;
        if !record.outcome.is_success() || RequestClass::of(record) != RequestClass::Generation {
            return;
        }
        let models = self.0.entry(record.instance.as_deref().unwrap_or_default(), true);
        let model = shortened(entry.record.model_name());
        if models.len() < MAX_MODELS_EACH && !models.contains(&*model) {
            models.insert(model.into_owned());
        }
    }

    pub fn finish(self) -> BTreeMap<String, ProxySharing> {
        let mut by_model = BTreeMap::new();
        for (instance, models) in self.0.into_map() {
            let here = match instance.as_str() {
                _ if models.len() == 1 => ProxySharing::Alone,
                "" | OTHER => ProxySharing::Unknown,
                _ => ProxySharing::Shared,
            };
            for model in models {
                let sharing = by_model.entry(model).or_insert(here);
                *sharing = here.max(*sharing);
            }
        }
        by_model
    }
}
