//! A tokenizer that `--tokenizer` names: a file, a folder or a Hugging Face id.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::error::{SearchError, TokenizerError};
use super::hub::{Hub, HubId};
use super::loader::{Loader, file_at};
use super::search::{CountMethod, Found, Search, SearchState};
use crate::exchange::Ledger;

#[derive(Clone)]
pub(super) struct NamedTokenizer {
    path: PathBuf,
    /// A short relative path reads as an id too. It is one for as long as nothing is at `path`.
    id: Option<HubId>,
    hub: Hub,
    loader: Loader,
}

impl NamedTokenizer {
    pub fn new(source: &str, hub: Hub, loader: Loader) -> Self {
        Self { path: source.into(), id: HubId::parse(source), hub, loader }
    }

    /// Loads a local file now, so that a mistake in it stops the start. `None` if a search has to take over.
    pub async fn load_required(&self) -> Result<Option<watch::Receiver<SearchState>>, TokenizerError> {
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

    pub fn start_search(self, ledger: Arc<Ledger>, background: &Handle) -> watch::Receiver<SearchState> {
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
