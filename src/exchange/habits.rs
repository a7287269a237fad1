//! What the upstream's earlier replies say about its next ones: whether they will have a count, and their model.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::observe::Api;
use crate::record::names::ByName;
use crate::support::threads::lock;

/// Clients choose model names, so further ones share their habits.
const MAX_MODEL_NAMES: usize = 256;
/// After this many replies that brought or promised a count, and none that lacked one, the server is relied on.
const REPLIES_TO_RELY_ON: u32 = 20;

/// What, besides the model, decides whether a server reports a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RequestKind {
    pub api: Api,
    pub stream: bool,
    pub asks_for_usage: bool,
}

impl RequestKind {
    /// Whether the API says that a whole reply has a count.
    fn promises_a_count(self) -> bool {
        match self.api {
            Api::Chat | Api::Completions | Api::Tokens => self.asks_for_usage || !self.stream,
            Api::Triton | Api::Delta => false,
            _ => true,
        }
    }
}

/// Whether the server counts the replies to one kind of request for one model.
#[derive(Debug)]
pub(super) struct CountingHabit {
    is_promised: bool,
    latest_had_count: AtomicBool,
    has_lacked_count: AtomicBool,
    assurances: AtomicU32,
}

impl CountingHabit {
    fn new(kind: RequestKind) -> Self {
        let is_promised = kind.promises_a_count();
        Self { is_promised, latest_had_count: is_promised.into(), has_lacked_count: false.into(), assurances: 0.into() }
    }

    pub fn expects_a_count(&self) -> bool {
        self.latest_had_count.load(Relaxed)
    }

    /// Whether a count is so sure to come that the reply's text need not be kept.
    pub fn is_reliable(&self) -> bool {
        !self.has_lacked_count.load(Relaxed) && self.assurances.load(Relaxed) > REPLIES_TO_RELY_ON
    }

    /// A promise counts from a reply's start, so that a first burst of thousands does not keep all of its text.
    fn reply_began(&self) {
        if self.is_promised {
            self.assure();
        }
    }

    pub fn reply_completed(&self, has_count: bool) {
        self.latest_had_count.store(has_count, Relaxed);
        if !has_count {
            self.has_lacked_count.store(true, Relaxed);
        } else if !self.is_promised {
            self.assure();
        }
    }

    fn assure(&self) {
        let _ = self.assurances.fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
    }
}

#[derive(Debug)]
pub(super) struct Habits {
    /// The empty name is for requests that name no model.
    counting: Mutex<ByName<BTreeMap<RequestKind, Arc<CountingHabit>>>>,
    /// The model that each API's latest reply named, of those whose request named none.
    default_models: Mutex<BTreeMap<Api, Option<String>>>,
}

impl Habits {
    pub fn new() -> Self {
        Self { counting: Mutex::new(ByName::new(MAX_MODEL_NAMES)), default_models: Mutex::default() }
    }

    /// Call it once for a reply, and only if the server accepted its request.
    pub fn begin_reply(&self, model: Option<&str>, kind: RequestKind) -> Arc<CountingHabit> {
        let is_accepted = true;
        let mut by_model = lock(&self.counting);
        let by_kind = by_model.get_or_admit(model.unwrap_or_default(), is_accepted, |_| BTreeMap::new());
        let habit = by_kind.entry(kind).or_insert_with(|| Arc::new(CountingHabit::new(kind)));
        habit.reply_began();
        habit.clone()
    }

    pub fn default_model(&self, api: Api) -> Option<String> {
        lock(&self.default_models).get(&api)?.clone()
    }

    pub fn set_default_model(&self, api: Api, model: Option<String>) {
        lock(&self.default_models).insert(api, model);
    }
}
