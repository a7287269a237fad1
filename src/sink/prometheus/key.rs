//! The labels that every metric about inference requests has. Only this file knows which they are.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::exposition::LabelSet;
use crate::observe::Api;
use crate::record::{Workload, is_control};

const UNKNOWN_MODEL: &str = "unknown";
const OTHER_MODEL: &str = "other";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SeriesKey {
    model: Arc<str>,
    api: Api,
}

impl SeriesKey {
    pub fn workload(&self) -> Workload {
        self.api.workload()
    }

    pub fn labels(&self) -> LabelSet {
        vec![("model", self.model.to_string().into()), ("api", self.api.name().into())]
    }
}

/// Makes keys. Clients choose model names, and each name costs memory here and in Prometheus. So a
/// name becomes a label only once the upstream has accepted it, and only up to a limit.
#[derive(Debug)]
pub(super) struct KeyMaker {
    max_models: usize,
    admitted_models: BTreeSet<Arc<str>>,
}

impl KeyMaker {
    pub fn new(max_models: usize) -> Self {
        Self { max_models, admitted_models: BTreeSet::new() }
    }

    pub fn admit(&mut self, model: &str) {
        let model = printable(model);
        if self.admitted_models.len() < self.max_models && !self.admitted_models.contains(&*model) {
            self.admitted_models.insert(model.into());
        }
    }

    pub fn key(&self, model: Option<&str>, api: Api) -> SeriesKey {
        let model = match model {
            Some(model) => self.admitted_models.get(&*printable(model)).cloned().unwrap_or_else(|| OTHER_MODEL.into()),
            None => UNKNOWN_MODEL.into(),
        };
        SeriesKey { model, api }
    }
}

/// The text formats can escape only a line feed. Any other control character would reach the
/// terminal of whoever reads a scrape, so it is replaced.
fn printable(model: &str) -> Cow<'_, str> {
    let is_unprintable = |character: char| character != '\n' && is_control(character);
    if model.contains(is_unprintable) { model.replace(is_unprintable, "\u{fffd}").into() } else { model.into() }
}
