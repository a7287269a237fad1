//! The labels that metrics about inference requests share. Only this file knows which they are.

use std::borrow::Cow;
use std::sync::Arc;

use super::family::LabelSet;
use super::settings::MetricsSettings;
use crate::observe::Api;
use crate::record::names::{ByName, OTHER};
use crate::record::{Labels, UNKNOWN_LABEL, Workload, is_control};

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

/// The values of one label that have series. Keys share these `Arc`s, which shows the values that are in use.
type LabelValues = ByName<Arc<str>>;

/// Makes keys, with a limit on the models and on the values of each `--label`.
#[derive(Debug)]
pub(super) struct KeyMaker {
    models: LabelValues,
    labels: Vec<(&'static str, LabelValues)>,
}

impl KeyMaker {
    pub fn new(settings: &MetricsSettings) -> Self {
        // The names are needed for as long as the process lives, like those of our own labels.
        let label = |name: &String| (&*name.clone().leak(), ByName::new(settings.max_label_values));
        Self { models: ByName::new(settings.max_models), labels: settings.labels.iter().map(label).collect() }
    }

    /// The labelled key.
    pub fn key(&mut self, request: RequestValues<'_>, is_accepted: bool) -> SeriesKey {
        let admit = |values: &mut LabelValues, value: Option<&str>| {
            values.get_or_admit(value.unwrap_or(UNKNOWN_LABEL), is_accepted, |value| value.into()).clone()
        };
        let model = admit(&mut self.models, request.model.map(printable).as_deref());
        let own_value = |name: &str| request.labels.get(name).map(String::as_str);
        let labels = self.labels.iter_mut().map(|(name, values)| (*name, admit(values, own_value(name))));
        SeriesKey { model, api: request.api, client_labels: Some(labels.collect()) }
    }

    /// Frees the place of each value that no key has.
    pub fn release_unused(&mut self) {
        let is_used = |value: &Arc<str>| Arc::strong_count(value) > 1;
        self.models.retain(is_used);
        for (_, values) in &mut self.labels {
            values.retain(is_used);
        }
    }
}

/// The text formats can escape only a line feed. Any other control character would reach the
/// terminal of whoever reads a scrape, so it is replaced. The values of `--label` come without any.
fn printable(model: &str) -> Cow<'_, str> {
    let is_unprintable = |character: char| character != '\n' && is_control(character);
    if model.contains(is_unprintable) { model.replace(is_unprintable, "\u{fffd}").into() } else { model.into() }
}
