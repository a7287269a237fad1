//! Which tokenizer each model has, as `--tokenizer` says.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::auto::AutoDiscovery;
use super::count::RunningCount;
use super::engine::EngineClient;
use super::error::TokenizerError;
use super::hub::{Hub, HubEnvironment};
use super::loader::Loader;
use super::named::NamedTokenizer;
use super::queue::TokenizerQueue;
use super::search::SearchState;
use super::settings::{Settings, TokenizerSetting};
use crate::exchange::{Ledger, TextCount, TokenCounter};
use crate::support::memory::container_limit;

const AUTO: &str = "auto";
const FLUSH_POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone)]
enum TokenizerSource {
    /// A file, a folder or a Hugging Face id.
    Named(watch::Receiver<SearchState>),
    Auto(Arc<AutoDiscovery>),
}

pub struct Tokens {
    by_model: HashMap<String, TokenizerSource>,
    /// For every model that is not in `by_model`.
    default: Option<TokenizerSource>,
    queue: TokenizerQueue,
    background: Handle,
}

impl Tokens {
    /// Starts to get each `--tokenizer` on `background`, and waits only for local files that are not optional.
    /// `None` if there is no tokenizer.
    pub async fn start(
        settings: &Settings,
        ledger: &Arc<Ledger>,
        background: Handle,
    ) -> Result<Option<Self>, TokenizerError> {
        if settings.tokenizers.is_empty() {
            return Ok(None);
        }
        let loader = Loader::new(container_limit());
        let hub = Hub::new(HubEnvironment::of_process(), loader.clone());
        let named = |source: &str| NamedTokenizer::new(source, hub.clone(), loader.clone());

        // A vocabulary is large, so models that name the same source share one.
        let mut opened = HashMap::<&str, TokenizerSource>::new();
        // Loads take turns, so those that the start waits for go before any download.
        for TokenizerSetting { source, .. } in &settings.tokenizers {
            let is_required = !settings.is_optional && source != AUTO && !opened.contains_key(source.as_str());
            if is_required && let Some(loaded) = named(source).load_required().await? {
                opened.insert(source, TokenizerSource::Named(loaded));
            }
        }

        let mut by_model = HashMap::new();
        let mut default = None;
        for setting in &settings.tokenizers {
            let source = match opened.get(setting.source.as_str()) {
                Some(source) => source.clone(),
                None if setting.source == AUTO => {
                    let engine = EngineClient::new(settings)?;
                    let (hub, loader, ledger) = (hub.clone(), loader.clone(), ledger.clone());
                    TokenizerSource::Auto(AutoDiscovery::start(engine, hub, loader, ledger, background.clone()))
                }
                None => TokenizerSource::Named(named(&setting.source).start_search(ledger.clone(), &background)),
            };
            opened.insert(&setting.source, source.clone());
            match &setting.model {
                Some(model) if by_model.contains_key(model) => {
                    return Err(TokenizerError::DuplicateModel(model.clone()));
                }
                Some(model) => {
                    by_model.insert(model.clone(), source);
                }
                None if default.is_some() => return Err(TokenizerError::DuplicateDefault),
                None => default = Some(source),
            }
        }
        let queue = TokenizerQueue::start().map_err(TokenizerError::Thread)?;
        Ok(Some(Self { by_model, default, queue, background }))
    }

    /// Blocks until the callback of every finished request has run. Those still queued after
    /// `timeout` get no count. If even that takes twice as long again, they are abandoned.
    pub fn flush(&self, timeout: Duration) {
        if self.wait_until_idle(timeout) {
            return;
        }
        self.queue.cancel_all();
        if !self.wait_until_idle(2 * timeout) {
            tracing::warn!("the last records are lost to a tokenizer that hangs");
        }
    }

    fn wait_until_idle(&self, timeout: Duration) -> bool {
        let start = Instant::now();
        while !self.queue.is_idle() && start.elapsed() <= timeout {
            std::thread::sleep(FLUSH_POLL_INTERVAL);
        }
        self.queue.is_idle()
    }
}

impl TokenCounter for Tokens {
    fn begin(&self, model: Option<&str>) -> Option<Box<dyn TextCount>> {
        let own = model.and_then(|model| self.by_model.get(model));
        let search = match own.or(self.default.as_ref())? {
            TokenizerSource::Named(search) => search.clone(),
            TokenizerSource::Auto(discovery) => discovery.search_for(model)?,
        };
        Some(Box::new(RunningCount::new(search, self.queue.clone(), self.background.clone())?))
    }
}
