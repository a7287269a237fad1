//! `--tokenizer auto`: looks for each model's tokenizer as early as it can, and never gives up.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::discovery::{Discovery, MAX_MODEL_NAMES, entries};
use super::error::SearchError;
use super::search::{Found, Search, SearchState, describe_model};
use crate::record::names::ByName;
use crate::support::threads::lock;

const ENGINE_POLL_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct AutoSearches {
    discovery: Discovery,
    background: Handle,
    /// By model. The empty name is for requests that name no model.
    searches: Mutex<ByName<watch::Receiver<SearchState>>>,
}

impl AutoSearches {
    pub fn start(discovery: Discovery, background: Handle) -> Arc<Self> {
        let searches = Arc::new(Self { discovery, background, searches: Mutex::new(ByName::new(MAX_MODEL_NAMES)) });
        searches.background.spawn(searches.clone().warm_up());
        searches
    }

    /// Waits for the engine, however late it starts. If it has one model, every request will be for
    /// that, so its search can start before the first request.
    async fn warm_up(self: Arc<Self>) {
        let models = loop {
            match self.discovery.engine.get("/v1/models").await {
                Ok(models) => break models,
                Err(_) => tokio::time::sleep(ENGINE_POLL_INTERVAL).await,
            }
        };
        if let [only] = entries(&models) {
            self.search_for(only["id"].as_str());
        }
    }

    /// The search for this model's tokenizer, which starts now if it has not. `None` if there are too many.
    pub fn search_for(self: &Arc<Self>, model: Option<&str>) -> Option<watch::Receiver<SearchState>> {
        let start = |_: &str| {
            let (state, search) = watch::channel(SearchState::Searching);
            self.background.spawn(self.clone().search(model.map(String::from), state));
            search
        };
        // Only a request that the server accepted has text to count.
        let (name, is_accepted) = (model.unwrap_or_default(), true);
        let mut searches = lock(&self.searches);
        searches.admits(name, is_accepted).then(|| searches.get_or_admit(name, is_accepted, start).clone())
    }

    async fn search(self: Arc<Self>, model: Option<String>, state: watch::Sender<SearchState>) {
        let model_name = describe_model(model.as_deref());
        let attempt = || async {
            match self.discovery.find(model.as_deref()).await {
                Ok(found) => Ok(Found { description: format!("{} for {model_name}", found.description), ..found }),
                Err(error) if error.may_pass() => Err(error),
                Err(error) => Err(SearchError::NotDiscovered(error.into())),
            }
        };
        // The engine has its files by the time that it names them, so there are none to wait for.
        let files = Arc::new(Vec::new);
        let wanted = format!("a tokenizer for {model_name}");
        Search { wanted, files, state, ledger: self.discovery.ledger.clone() }.run(attempt).await;
    }
}
