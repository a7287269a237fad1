//! `--tokenizer server`: looks for a model's tokenizer only when a complete reply has lacked a count.
//!
//! The server has then just served that model, so it is up, and a refusal is its last word. An error or no answer may
//! pass. The next reply that lacks a count then asks again, after a pause that doubles each time.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::sleep;

use super::discovery::{Discovery, MAX_MODEL_NAMES};
use super::error::SearchError;
use super::search::{SearchState, describe_model, stop_waiting_if_slow};
use crate::record::names::ByName;
use crate::support::threads::lock;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// A server that fails this often in a row, while it serves replies, can't count. The pauses add up to half an hour.
const MAX_FAILURES: u32 = 12;
/// A gateway may count for some of the models that it lists, so each is tried. A server that offers nothing, not even a
/// list, is asked about this many.
const MAX_REFUSED_MODELS: u32 = 3;

pub(super) struct ServerSearches {
    upstream: Arc<Upstream>,
    /// By model. The empty name is for requests that name no model.
    searches: Mutex<ByName<Arc<LazySearch>>>,
}

/// What the searches of all models share.
struct Upstream {
    discovery: Discovery,
    background: Handle,
    refused_models: AtomicU32,
    has_counted: AtomicBool,
}

impl Upstream {
    fn cannot_count(&self) -> bool {
        !self.has_counted.load(Relaxed) && self.refused_models.load(Relaxed) >= MAX_REFUSED_MODELS
    }
}

impl ServerSearches {
    pub fn new(discovery: Discovery, background: Handle) -> Self {
        let upstream = Upstream { discovery, background, refused_models: 0.into(), has_counted: false.into() };
        Self { upstream: Arc::new(upstream), searches: Mutex::new(ByName::new(MAX_MODEL_NAMES)) }
    }

    /// This asks nothing yet. `None` if the model will never be counted.
    pub fn search_for(&self, model: Option<&str>) -> Option<Arc<LazySearch>> {
        let new = |_: &str| {
            let (upstream, state) = (self.upstream.clone(), watch::Sender::new(SearchState::Dormant));
            Arc::new(LazySearch { upstream, model: model.map(String::from), state, failures: 0.into() })
        };
        // Only a request that the server accepted has text to count.
        let (name, is_accepted) = (model.unwrap_or_default(), true);
        let mut searches = lock(&self.searches);
        if self.upstream.cannot_count() || !searches.admits(name, is_accepted) {
            return None;
        }
        let search = searches.get_or_admit(name, is_accepted, new);
        let is_given_up = matches!(*search.state.borrow(), SearchState::GivenUp);
        (!is_given_up).then(|| search.clone())
    }
}

pub(super) struct LazySearch {
    upstream: Arc<Upstream>,
    model: Option<String>,
    state: watch::Sender<SearchState>,
    /// Since the engine last counted a reply.
    failures: AtomicU32,
}

impl LazySearch {
    pub fn subscribe(&self) -> watch::Receiver<SearchState> {
        self.state.subscribe()
    }

    /// A reply has lacked a count.
    pub fn wake(self: &Arc<Self>) {
        if self.change_state(|state| matches!(state, SearchState::Dormant), SearchState::Searching) {
            self.upstream.background.spawn(self.clone().attempt());
        }
    }

    pub fn engine_counted(&self) {
        self.failures.store(0, Relaxed);
    }

    /// The engine no longer counts as it did. It may be down or overloaded, or another may have taken its place.
    pub fn engine_stopped_counting(self: &Arc<Self>) {
        if self.change_state(|state| matches!(state, SearchState::Ready(_)), SearchState::Unavailable) {
            self.upstream.background.spawn(self.clone().back_off(SearchError::StoppedCounting));
        }
    }

    /// Returns whether it was changed, which only one of several callers at once is told.
    fn change_state(&self, is_due: impl Fn(&SearchState) -> bool, next: SearchState) -> bool {
        self.state.send_if_modified(|state| {
            let is_due = is_due(state);
            if is_due {
                *state = next;
            }
            is_due
        })
    }

    async fn attempt(self: Arc<Self>) {
        let (upstream, model) = (&self.upstream, describe_model(self.model.as_deref()));
        let wanted = format!("a tokenizer for {model}");
        match stop_waiting_if_slow(&self.state, &wanted, upstream.discovery.find(self.model.as_deref())).await {
            Ok(found) => {
                upstream.has_counted.store(true, Relaxed);
                self.state.send_replace(SearchState::Ready(found.method));
                tracing::info!("counting tokens with {} for {model}", found.description);
            }
            Err(error) => self.back_off(error).await,
        }
    }

    async fn back_off(self: Arc<Self>, error: SearchError) {
        self.upstream.discovery.ledger.count_tokenizer_load_failure();
        let model = describe_model(self.model.as_deref());
        let earlier_failures = self.failures.fetch_add(1, Relaxed);
        if !error.may_pass() || earlier_failures + 1 >= MAX_FAILURES {
            let is_refusal = matches!(error, SearchError::NothingOffered);
            let earlier_refusals = self.upstream.refused_models.fetch_add(is_refusal.into(), Relaxed);
            let is_last = earlier_refusals < MAX_REFUSED_MODELS && is_refusal && self.upstream.cannot_count();
            let others = if is_last { " or any other model" } else { "" };
            self.state.send_replace(SearchState::GivenUp);
            return tracing::warn!(
                "can't count tokens for {model}{others}, and won't ask again: {error}. Have the server report usage, or \
                 name a tokenizer with --tokenizer MODEL=SOURCE"
            );
        }
        self.state.send_replace(SearchState::Unavailable);
        if earlier_failures == 0 {
            tracing::warn!("can't count tokens for {model} just now: {error}. We will ask again");
        }
        sleep(FIRST_PAUSE * (1 << earlier_failures)).await;
        self.state.send_replace(SearchState::Dormant);
    }
}
