//! One finding, in words and in numbers.

use serde::Serialize;
use serde_json::{Map, Value};
use strum::IntoStaticStr;

use crate::record::{Labels, Period};

#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// In the order to show them: a cause before its symptoms, and the costliest first.
    pub list: Vec<Finding>,
    /// With no finding, what was checked, and what the log can't decide. It is `None` if nothing could be checked.
    pub all_clear: Option<String>,
}

impl Findings {
    /// Adds what a log from further out shows: that the hops between hold streams back, or add delay.
    pub fn add_buffering(&mut self, figure: Figure, period: Period, text: String) {
        self.list.insert(0, Finding::new(Kind::Buffering, figure, period, text));
        self.all_clear = None;
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub text: String,
    /// `from` and `to` in JSON.
    #[serde(flatten)]
    pub period: Period,
    pub figure: Figure,
    /// This and the next two are set where the finding concerns only some requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub instance: Option<String>,
    pub labels: Labels,
    /// The numbers behind the text, which differ by kind.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

impl Finding {
    pub fn new(kind: Kind, figure: Figure, period: Period, text: String) -> Self {
        Self { kind, text, period, figure, model: None, instance: None, labels: Labels::new(), details: Map::new() }
    }

    /// Adds the keys of a JSON object to the details.
    pub(super) fn with(mut self, details: Value) -> Self {
        if let Value::Object(details) = details {
            self.details.extend(details);
        }
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Stall,
    Failures,
    CacheMiss,
    ColderCache,
    LongerPrompts,
    SlowReplica,
    Buffering,
    ModelLoad,
    Interference,
    Queueing,
    ItlRise,
    /// A rise whose cause the log does not show.
    TtftRise,
    #[serde(rename = "e2el_rise")]
    #[strum(serialize = "e2el_rise")]
    E2elRise,
    Abandoned,
}

/// What suffered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Ttft,
    Itl,
    E2el,
    Failures,
    Abandoned,
}
