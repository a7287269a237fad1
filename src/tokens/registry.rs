//! Which tokenizer each model has, as `--tokenizer` says.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::auto::AutoDiscovery;
use super::count::RunningCount;
use super::engine::EngineClient;
use super::error::TokenizerError;
use super::hub::{self, Hub};
use super::queue::TokenizerQueue;
use super::search::{CountMethod, Found, SearchState, retry_until_found};
use super::settings::Settings;
use super::vocabulary::Vocabulary;
use crate::exchange::{TextCount, TokenCounter};

/// A Hub that is slow or down must not keep traffic from flowing, so the start waits only this long
/// for a download, which then goes on in the background.
const STARTUP_DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(15);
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
    /// Loads each `--tokenizer`. `None` if there is none. Searches and downloads run on `background`.
    pub async fn load(settings: &Settings, hub: Hub, background: Handle) -> Result<Option<Self>, TokenizerError> {
        if settings.tokenizers.is_empty() {
            return Ok(None);
        }
        // A vocabulary is large, so models that name the same source share one.
        let mut opened = HashMap::<&str, TokenizerSource>::new();
        let mut by_model = HashMap::new();
        let mut default = None;
        for setting in &settings.tokenizers {
            let source = match opened.get(setting.source.as_str()) {
                Some(source) => source.clone(),
                None => open(&setting.source, settings, &hub, &background).await?,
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

async fn open(
    source: &str,
    settings: &Settings,
    hub: &Hub,
    background: &Handle,
) -> Result<TokenizerSource, TokenizerError> {
    if source == "auto" {
        let engine = EngineClient::new(settings)?;
        return Ok(TokenizerSource::Auto(AutoDiscovery::start(engine, hub.clone(), background.clone())));
    }
    let path = Path::new(source);
    if !path.exists() && hub::is_model_id(source) {
        return download(source, hub.clone(), background).await.map(TokenizerSource::Named);
    }
    if settings.is_optional {
        let (state, search) = watch::channel(SearchState::Searching);
        let path = path.to_owned();
        background.spawn(async move {
            let attempt = || async {
                let file = path.clone();
                let loaded = tokio::task::spawn_blocking(move || Vocabulary::load(&file)).await?;
                let vocabulary = loaded.map_err(|error| super::SearchError::NotYetFound(error.into()))?;
                Ok(Found { method: CountMethod::Local(Arc::new(vocabulary)), description: format!("{path:?}") })
            };
            retry_until_found(&state, "a tokenizer", attempt).await
        });
        return Ok(TokenizerSource::Named(search));
    }
    let vocabulary = Vocabulary::load(path).map_err(TokenizerError::File)?;
    let (_, search) = watch::channel(SearchState::Ready(CountMethod::Local(Arc::new(vocabulary))));
    Ok(TokenizerSource::Named(search))
}

/// Fails only if the Hub says in time that `id` is wrong.
async fn download(id: &str, hub: Hub, background: &Handle) -> Result<watch::Receiver<SearchState>, TokenizerError> {
    let (state, mut search) = watch::channel(SearchState::Searching);
    let task = background.spawn({
        let id = id.to_owned();
        async move {
            let attempt = || async {
                let vocabulary = hub.load(&id).await?;
                Ok(Found { method: CountMethod::Local(Arc::new(vocabulary)), description: id.clone() })
            };
            retry_until_found(&state, &format!("the tokenizer of {id}"), attempt).await
        }
    });
    // After a permanent error the task ends without changing the state, which closes the channel.
    let first_change = tokio::time::timeout(STARTUP_DOWNLOAD_TIMEOUT, search.changed()).await;
    if let Ok(Err(_closed)) = first_change
        && let Ok(Err(error)) = task.await
    {
        return Err(TokenizerError::Download { id: id.into(), error: error.into() });
    }
    Ok(search)
}
