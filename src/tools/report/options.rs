//! What a report is asked for: which records, grouped by what, and with which settings.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use super::baseline::GateRule;
use crate::record::names::shortened;
use crate::record::{Period, PromptSize, Record, Slo, rfc3339};
use crate::support::text::{UNKNOWN, terminal_safe};

#[derive(Debug)]
pub struct ReportOptions {
    /// `-` is stdin.
    pub logs: Vec<PathBuf>,
    /// With any, the two runs are set side by side.
    pub baseline: Vec<PathBuf>,
    /// Logs from further out, which are matched to `logs`.
    pub front: Vec<PathBuf>,
    /// With none, there is no gate.
    pub fail_on: Vec<GateRule>,
    /// The baseline is read whole.
    pub range: TimeRange,
    /// Without one, the groups are the models, and the overview has labels and instances too.
    pub by: Option<GroupKey>,
    pub lists_conversations: bool,
    pub analysis: Analysis,
    pub output: ReportOutput,
}

/// The settings that the figures depend on.
#[derive(Clone, Copy, Debug)]
pub struct Analysis {
    pub slo: Option<Slo>,
    /// The share of requests that must be good for a load to meet the SLO.
    pub slo_target: f64,
    /// Each of these three is a tenth of the log's time unless given.
    pub window: Option<Duration>,
    pub warm_up: Option<Duration>,
    pub cool_down: Option<Duration>,
}

#[derive(Debug)]
pub struct ReportOutput {
    /// Whether stdout gets JSON instead of tables.
    pub json: bool,
    /// Whether the text has every table. The page always has.
    pub details: bool,
    pub html: Option<PathBuf>,
}

const MAX_LABELS_OFFERED: usize = 16;

/// From `since` up to `until`, which is left out, so that ranges side by side share no request.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeRange {
    pub since: Option<SystemTime>,
    pub until: Option<SystemTime>,
}

impl TimeRange {
    pub fn contains(self, time: SystemTime) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }

    pub fn is_empty(self) -> bool {
        self.since.zip(self.until).is_some_and(|(since, until)| since >= until)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupKey {
    Model,
    Api,
    Instance,
    /// The prompt's size.
    Input,
    Label(String),
    /// A group for each combination of their values.
    Several(Vec<GroupKey>),
}

impl GroupKey {
    /// `None` without a name.
    pub fn named(names: &[String]) -> Option<Self> {
        let one = |name: &String| match name.as_str() {
            "model" => Self::Model,
            "api" => Self::Api,
            "instance" => Self::Instance,
            "input" => Self::Input,
            _ => Self::Label(name.clone()),
        };
        match names {
            [] => None,
            [name] => Some(one(name)),
            _ => Some(Self::Several(names.iter().map(one).collect())),
        }
    }

    /// The name of the record's group.
    pub fn group<'a>(&self, record: &'a Record) -> Cow<'a, str> {
        match self {
            Self::Several(keys) => keys.iter().map(|key| key.group(record)).collect::<Vec<_>>().join(", ").into(),
            _ => self.value(record).unwrap_or(UNKNOWN).into(),
        }
    }

    fn value<'a>(&self, record: &'a Record) -> Option<&'a str> {
        match self {
            Self::Model => record.model.as_deref(),
            Self::Api => Some(&record.api),
            Self::Instance => record.instance.as_deref(),
            Self::Input => record.input_tokens.map(|tokens| PromptSize::of(tokens).into()),
            Self::Label(name) => record.labels.get(name).map(String::as_str),
            Self::Several(_) => None,
        }
    }

    fn parts(&self) -> &[Self] {
        match self {
            Self::Several(keys) => keys,
            _ => std::slice::from_ref(self),
        }
    }
}

impl fmt::Display for GroupKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Model => f.write_str("model"),
            Self::Api => f.write_str("api"),
            Self::Instance => f.write_str("instance"),
            Self::Input => f.write_str("input"),
            Self::Label(name) => f.write_str(name),
            Self::Several(keys) => f.write_str(&keys.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")),
        }
    }
}

impl Serialize for GroupKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Holds records to the range, and notes what it takes to explain an empty result.
#[derive(Debug)]
pub struct Selection {
    range: TimeRange,
    pub by: GroupKey,
    records_in_range: u64,
    pub records_outside_range: u64,
    period_outside_range: Period,
    unseen_keys: Vec<GroupKey>,
    /// To offer in place of a key that no record has.
    label_names: BTreeSet<String>,
}

impl Selection {
    pub fn new(range: TimeRange, by: GroupKey) -> Self {
        Self {
            range,
            unseen_keys: by.parts().iter().filter(|&key| *key != GroupKey::Model).cloned().collect(),
            by,
            records_in_range: 0,
            records_outside_range: 0,
            period_outside_range: Period::default(),
            label_names: BTreeSet::new(),
        }
    }

    /// Whether the record is in the range.
    pub fn admit(&mut self, record: &Record) -> bool {
        if !self.range.contains(record.started_at) {
            self.records_outside_range += 1;
            self.period_outside_range.include(Period::of(record));
            return false;
        }
        self.records_in_range += 1;
        self.unseen_keys.retain(|key| key.value(record).is_none());
        if !self.unseen_keys.is_empty() {
            let room = MAX_LABELS_OFFERED - self.label_names.len();
            self.label_names.extend(record.labels.keys().take(room).map(|name| shortened(name).into_owned()));
        }
        true
    }

    /// Whether the records had what the range and the key ask for.
    pub fn check(&self) -> Result<(), NoMatch> {
        if self.records_in_range == 0 {
            return Err(NoMatch::Range { logs: self.period_outside_range });
        }
        if let Some(key) = self.unseen_keys.first() {
            return Err(NoMatch::Key { key: key.clone(), labels: self.label_names.clone() });
        }
        Ok(())
    }
}

/// The logs have records, but none of the kind that was asked for.
#[derive(Debug, thiserror::Error)]
pub enum NoMatch {
    #[error(
        "no request arrived within --since and --until; the logs run from {:.19}Z to {:.19}Z",
        rfc3339::format_micros(.logs.start),
        rfc3339::format_micros(.logs.end)
    )]
    Range { logs: Period },
    #[error("--by {}: no record has {}", terminal_safe(&.key.to_string()), what_is_missing(.key, .labels))]
    Key { key: GroupKey, labels: BTreeSet<String> },
    #[error("--by conversation: no record has one; they come from a proxy of 0.4 or later, without --no-conversations")]
    Conversation,
}

fn what_is_missing(key: &GroupKey, labels: &BTreeSet<String>) -> String {
    match key {
        GroupKey::Input => "input_tokens, which come from the server's usage".into(),
        GroupKey::Label(_) if labels.is_empty() => {
            "that label, or any other; use model, api, instance or input, or start the proxy with --label".into()
        }
        GroupKey::Label(_) => {
            let labels: Vec<String> = labels.iter().map(|name| terminal_safe(name)).collect();
            format!("that label; use model, api, instance, input or one of the logs' labels: {}", labels.join(", "))
        }
        _ => "that key".into(),
    }
}
