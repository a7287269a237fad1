//! Decides which model names become labels, so that junk can't add series or crowd out real models.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::series::{Layouts, Series};
use crate::observe::Api;
use crate::record::is_control;

const UNKNOWN: &str = "unknown";
const OTHER: &str = "other";

pub(super) type SeriesKey = (Arc<str>, Api);

#[derive(Debug)]
pub(super) struct Labels {
    max_models: usize,
    layouts: Layouts,
    admitted: BTreeSet<Arc<str>>,
    pub series: BTreeMap<SeriesKey, Arc<Series>>,
}

impl Labels {
    pub fn new(max_models: usize, layouts: Layouts) -> Self {
        Self { max_models, layouts, admitted: BTreeSet::new(), series: BTreeMap::new() }
    }

    /// The upstream answered this name with 2xx.
    pub fn admit(&mut self, model: &str) {
        let model = printable(model);
        if self.admitted.len() < self.max_models && !self.admitted.contains(&*model) {
            self.admitted.insert(model.into());
        }
    }

    pub fn key(&self, model: Option<&str>, api: Api) -> SeriesKey {
        let label = match model {
            Some(model) => self.admitted.get(&*printable(model)).cloned().unwrap_or_else(|| OTHER.into()),
            None => UNKNOWN.into(),
        };
        (label, api)
    }

    pub fn series(&mut self, key: SeriesKey) -> Arc<Series> {
        self.series.entry(key).or_insert_with(|| Arc::new(Series::new(self.layouts.clone()))).clone()
    }
}

/// The text formats can escape a line feed, but would take any other control character to a terminal as it is.
fn printable(model: &str) -> Cow<'_, str> {
    let is_unprintable = |character: char| character != '\n' && is_control(character);
    if model.contains(is_unprintable) { model.replace(is_unprintable, "\u{fffd}").into() } else { model.into() }
}
