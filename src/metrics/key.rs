//! The labels that metrics about inference requests share. Only this file knows which they are.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use super::exposition::LabelSet;
use super::quota::ValueQuota;
use super::settings::MetricsSettings;
use crate::observe::Api;
use crate::record::{Labels, UNKNOWN_LABEL, Workload, is_control};

/// Stands for every value that is not admitted.
const OTHER: &str = "other";

/// A request's own values, as its client chose them.
#[derive(Clone, Copy)]
pub(super) struct RequestValues<'a> {
    pub model: Option<&'a str>,
    pub api: Api,
    pub labels: &'a Labels,
}

type ClientLabels = Arc<[(&'static str, Arc<str>)]>;

/// A request has two keys: one for the metrics that take the labels of `--label`, and one for the rest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SeriesKey {
    pub model: Arc<str>,
    pub api: Api,
    /// `None` in the key for the rest. Without `--label`, the other key has an empty list.
    client_labels: Option<ClientLabels>,
}

impl SeriesKey {
    pub fn workload(&self) -> Workload {
        self.api.workload()
    }

    pub fn is_labelled(&self) -> bool {
        self.client_labels.is_some()
    }

    pub fn has_client_labels(&self) -> bool {
        !self.client_labels().is_empty()
    }

    pub fn unlabelled(&self) -> Self {
        Self { model: self.model.clone(), api: self.api, client_labels: None }
    }

    /// The same, with `other` for each value of `--label`.
    pub fn overflow(&self) -> Self {
        let labels = self.client_labels().iter().map(|&(name, _)| (name, OTHER.into()));
        Self { client_labels: Some(labels.collect()), ..self.unlabelled() }
    }

    pub fn labels(&self) -> LabelSet {
        let mut labels = vec![("model", self.model.to_string().into()), ("api", self.api.name().into())];
        labels.extend(self.client_labels().iter().map(|(name, value)| (*name, value.to_string().into())));
        labels
    }

    fn client_labels(&self) -> &[(&'static str, Arc<str>)] {
        self.client_labels.as_deref().unwrap_or_default()
    }
}

/// Makes keys, with a quota for the model and for each `--label`.
#[derive(Debug)]
pub(super) struct KeyMaker {
    models: ValueQuota,
    labels: Vec<(&'static str, ValueQuota)>,
}

impl KeyMaker {
    pub fn new(settings: &MetricsSettings) -> Self {
        // The names are needed for as long as the process lives, like those of our own labels.
        let quota = |name: &String| (&*name.clone().leak(), ValueQuota::new(settings.max_label_values));
        Self { models: ValueQuota::new(settings.max_models), labels: settings.labels.iter().map(quota).collect() }
    }

    /// The labelled key.
    pub fn key(&self, request: RequestValues<'_>) -> SeriesKey {
        let labels = self
            .labels
            .iter()
            .map(|(name, quota)| (*name, label_value(quota, request.labels.get(*name).map(String::as_str))));
        let model = label_value(&self.models, request.model.map(printable).as_deref());
        SeriesKey { model, api: request.api, client_labels: Some(labels.collect()) }
    }

    pub fn admit(&mut self, request: RequestValues<'_>) {
        self.for_each_value(request, ValueQuota::admit);
    }

    pub fn count_success(&mut self, request: RequestValues<'_>) {
        self.for_each_value(request, ValueQuota::count_success);
    }

    pub fn must_make_way(&self, key: &SeriesKey) -> bool {
        let mut labels = self.labels.iter().zip(key.client_labels());
        self.models.must_make_way(&key.model) || labels.any(|((_, quota), (_, value))| quota.must_make_way(value))
    }

    pub fn release_unused(&mut self, now: Instant) {
        self.models.release_unused(now);
        for (_, quota) in &mut self.labels {
            quota.release_unused(now);
        }
    }

    fn for_each_value(&mut self, request: RequestValues<'_>, visit: fn(&mut ValueQuota, &str)) {
        if let Some(model) = request.model
            && needs_room(model)
        {
            visit(&mut self.models, &printable(model));
        }
        for (name, quota) in &mut self.labels {
            if let Some(value) = request.labels.get(*name)
                && needs_room(value)
            {
                visit(quota, value);
            }
        }
    }
}

fn needs_room(value: &str) -> bool {
    value != UNKNOWN_LABEL && value != OTHER
}

fn label_value(quota: &ValueQuota, value: Option<&str>) -> Arc<str> {
    match value {
        None | Some(UNKNOWN_LABEL) => UNKNOWN_LABEL.into(),
        Some(value) => quota.get(value).unwrap_or_else(|| OTHER.into()),
    }
}

/// The text formats can escape only a line feed. Any other control character would reach the
/// terminal of whoever reads a scrape, so it is replaced. The values of `--label` come without any.
fn printable(model: &str) -> Cow<'_, str> {
    let is_unprintable = |character: char| character != '\n' && is_control(character);
    if model.contains(is_unprintable) { model.replace(is_unprintable, "\u{fffd}").into() } else { model.into() }
}
