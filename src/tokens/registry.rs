//! Which tokenizer each model has, and how one that `--tokenizer` names is loaded.
//!
//! A local file is loaded before the ports open, so that a mistake in it stops the start. A Hugging Face id, `auto` and
//! an optional file load in the background.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::auto::AutoDiscovery;
use super::buffer::TextBuffer;
use super::engine::EngineClient;
use super::error::{SearchError, TokenizerError};
use super::hub::{Hub, HubEnvironment, HubId};
use super::loader::{Loader, file_at};
use super::queue::TokenizerQueue;
use super::search::{CountMethod, Found, Search, SearchState};
use crate::exchange::{Ledger, TextCount, TokenCounter};
use crate::support::client::{Origin, Secret};
use crate::support::memory::container_limit;

#[derive(Clone, Debug)]
pub struct Settings {
    pub tokenizers: Vec<TokenizerSetting>,
    /// Whether a local file that is missing or bad is waited for. Otherwise it stops the start.
    pub is_optional: bool,
    /// The engine that `auto` asks.
    pub upstream: Origin,
    /// The API key for those requests.
    pub key: Option<Secret>,
}

/// `[MODEL=]SOURCE`. A path may hold `=`, and a model's name may be a path. So text is taken whole if it is a path
/// that exists, and `=SOURCE` says the same of one that does not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenizerSetting {
    pub model: Option<String>,
    pub source: String,
}

#[derive(Debug, thiserror::Error)]
#[error("write SOURCE or MODEL=SOURCE, where SOURCE is a file, a folder, a Hugging Face model id or auto")]
pub struct TokenizerSettingError;

impl FromStr for TokenizerSetting {
    type Err = TokenizerSettingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (model, source) = match text.split_once('=') {
            Some(("", source)) => (None, source),
            Some((model, source)) if !Path::new(text).exists() => (Some(model), source),
            _ => (None, text),
        };
        if source.is_empty() {
            return Err(TokenizerSettingError);
        }
        Ok(Self { model: model.map(Into::into), source: source.into() })
    }
}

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
                    let engine = EngineClient::new(&settings.upstream, settings.key.clone())?;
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
        Some(Box::new(TextBuffer::new(search, self.queue.clone(), self.background.clone())?))
    }
}

#[derive(Clone)]
struct NamedTokenizer {
    path: PathBuf,
    /// A short relative path reads as an id too. It is one for as long as nothing is at `path`.
    id: Option<HubId>,
    hub: Hub,
    loader: Loader,
}

impl NamedTokenizer {
    fn new(source: &str, hub: Hub, loader: Loader) -> Self {
        Self { path: source.into(), id: HubId::parse(source), hub, loader }
    }

    /// Loads a local file now, so that a mistake in it stops the start. `None` if a search has to take over.
    async fn load_required(&self) -> Result<Option<watch::Receiver<SearchState>>, TokenizerError> {
        if self.as_id().await.is_some() {
            tracing::info!("there is no file or folder {:?}, so it is taken for a Hugging Face id", self.path);
            return Ok(None);
        }
        match self.attempt().await {
            Ok(found) => Ok(Some(watch::channel(SearchState::Ready(found.method)).1)),
            Err(SearchError::NoMemory { .. }) => Ok(None),
            Err(error) => Err(TokenizerError::File(error)),
        }
    }

    fn start_search(self, ledger: Arc<Ledger>, background: &Handle) -> watch::Receiver<SearchState> {
        let (state, progress) = watch::channel(SearchState::Searching);
        let wanted = format!("the tokenizer {:?}", self.path);
        let files = Arc::new({
            let tokenizer = self.clone();
            move || tokenizer.files()
        });
        background.spawn(async move { Search { wanted, files, state, ledger }.run(|| self.attempt()).await });
        progress
    }

    async fn attempt(&self) -> Result<Found, SearchError> {
        let vocabulary = match self.as_id().await {
            Some(id) => self.hub.load(&id).await?,
            None => self.loader.load(self.path.clone()).await?,
        };
        Ok(Found { method: CountMethod::Local(Arc::new(vocabulary)), description: format!("{:?}", self.path) })
    }

    async fn as_id(&self) -> Option<HubId> {
        let id = self.id.clone()?;
        let path = self.path.clone();
        let is_local = spawn_blocking(move || path.exists()).await.unwrap_or(false);
        if is_local { None } else { Some(id) }
    }

    fn files(&self) -> Vec<PathBuf> {
        let mut files = vec![file_at(&self.path)];
        if let Some(id) = &self.id {
            files.extend(self.hub.cached_files(id));
        }
        files
    }
}
