//! Which tokenizer each model has, and how one that `--tokenizer` names is loaded.
//!
//! A local file is loaded before the ports open, so that a mistake in it stops the start. All others load in the
//! background.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::auto::AutoSearches;
use super::buffer::{BufferContext, TextBuffer};
use super::discovery::Discovery;
use super::engine::EngineClient;
use super::error::{SearchError, TokenizerError};
use super::hub::{Hub, HubEnvironment, HubId};
use super::loader::{Loader, file_at};
use super::queue::TokenizerQueue;
use super::search::{CountMethod, Found, Search, SearchState};
use super::server::ServerSearches;
use crate::exchange::{Ledger, TextCount, TokenCounter};
use crate::support::client::{Origin, Secret};
use crate::support::memory::container_limit;

#[derive(Clone, Debug)]
pub struct Settings {
    pub tokenizers: Vec<TokenizerSetting>,
    /// Whether a local file that is missing or bad is waited for. Otherwise it stops the start.
    pub is_optional: bool,
    /// The engine that `server` and `auto` ask.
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
#[error(
    "write SOURCE or MODEL=SOURCE, where SOURCE is a file, a folder, a Hugging Face model id, server, auto or none"
)]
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

impl Settings {
    /// For when there is no server to ask. Only the tokenizers that are named stay.
    pub fn leave_server_alone(&mut self) {
        if self.tokenizers.iter().all(|setting| setting.model.is_some()) {
            self.tokenizers.push(TokenizerSetting { model: None, source: NONE.into() });
        }
        for setting in self.tokenizers.iter_mut().filter(|setting| [SERVER, AUTO].contains(&setting.source.as_str())) {
            setting.source = NONE.into();
        }
    }
}

const SERVER: &str = "server";
const AUTO: &str = "auto";
const NONE: &str = "none";
const FLUSH_POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone)]
enum TokenizerSource {
    /// A file, a folder or a Hugging Face id.
    Named(watch::Receiver<SearchState>),
    Server(Arc<ServerSearches>),
    Auto(Arc<AutoSearches>),
    None,
}

pub struct Tokens {
    by_model: HashMap<String, TokenizerSource>,
    /// For every model that is not in `by_model`.
    default: TokenizerSource,
    context: Arc<BufferContext>,
}

impl Tokens {
    /// Starts to get each `--tokenizer` on `background`, and waits only for local files that are not optional.
    /// A model that none of them is for gets `server`. `None` if counting is off for all.
    pub async fn start(
        settings: &Settings,
        ledger: &Arc<Ledger>,
        background: Handle,
    ) -> Result<Option<Self>, TokenizerError> {
        let mut tokenizers = settings.tokenizers.clone();
        if tokenizers.iter().all(|setting| setting.model.is_some()) {
            tokenizers.push(TokenizerSetting { model: None, source: SERVER.into() });
        }
        if tokenizers.iter().all(|setting| setting.source == NONE) {
            return Ok(None);
        }
        let memory_limit = container_limit();
        let loader = Loader::new(memory_limit);
        let hub = Hub::new(HubEnvironment::of_process(), loader.clone());
        let named = |source: &str| NamedTokenizer::new(source, hub.clone(), loader.clone());

        let discovery = |hub: Hub, loader: Loader| -> Result<_, TokenizerError> {
            let engine = EngineClient::new(&settings.upstream, settings.key.clone())?;
            Ok(Discovery::new(engine, hub, loader, ledger.clone()))
        };

        // A vocabulary is large, so models that name the same source share one.
        let mut opened = HashMap::<&str, TokenizerSource>::new();
        // Loads take turns, so those that the start waits for go before any download.
        for TokenizerSetting { source, .. } in &tokenizers {
            let is_keyword = [SERVER, AUTO, NONE].contains(&source.as_str());
            let is_required = !settings.is_optional && !is_keyword && !opened.contains_key(source.as_str());
            if is_required && let Some(loaded) = named(source).load_required().await? {
                opened.insert(source, TokenizerSource::Named(loaded));
            }
        }

        let mut by_model = HashMap::new();
        let mut default = None;
        for setting in &tokenizers {
            let source = match opened.get(setting.source.as_str()) {
                Some(source) => source.clone(),
                None if setting.source == NONE => TokenizerSource::None,
                None if setting.source == SERVER => {
                    let discovery = discovery(hub.without_downloads(loader.frugal()), loader.frugal())?;
                    TokenizerSource::Server(Arc::new(ServerSearches::new(discovery, background.clone())))
                }
                None if setting.source == AUTO => TokenizerSource::Auto(AutoSearches::start(
                    discovery(hub.clone(), loader.clone())?,
                    background.clone(),
                )),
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
        let context = Arc::new(BufferContext::new(queue, background, memory_limit));
        Ok(default.map(|default| Self { by_model, default, context }))
    }

    /// Blocks until the callback of every finished request has run. Those still queued after
    /// `timeout` get no count. If even that takes twice as long again, they are abandoned.
    pub fn flush(&self, timeout: Duration) {
        if self.wait_until_idle(timeout) {
            return;
        }
        self.context.queue.cancel_all();
        if !self.wait_until_idle(2 * timeout) {
            tracing::warn!("the last records are lost to a tokenizer that hangs");
        }
    }

    pub fn wait_until_idle(&self, timeout: Duration) -> bool {
        let start = Instant::now();
        while !self.context.queue.is_idle() && start.elapsed() <= timeout {
            std::thread::sleep(FLUSH_POLL_INTERVAL);
        }
        self.context.queue.is_idle()
    }
}

impl TokenCounter for Tokens {
    fn begin(&self, model: Option<&str>, server_is_reliable: bool) -> Option<Box<dyn TextCount>> {
        let own = model.and_then(|model| self.by_model.get(model));
        let context = || self.context.clone();
        Some(Box::new(match own.unwrap_or(&self.default) {
            TokenizerSource::None => return None,
            TokenizerSource::Server(_) if server_is_reliable => return None,
            TokenizerSource::Server(searches) => TextBuffer::lazy(searches.search_for(model)?, context()),
            TokenizerSource::Auto(searches) => TextBuffer::new(searches.search_for(model)?, context()),
            TokenizerSource::Named(search) => TextBuffer::new(search.clone(), context()),
        }))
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
