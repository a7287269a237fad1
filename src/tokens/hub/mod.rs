//! Gets one `tokenizer.json` from the local Hugging Face cache, or else from the Hub.

mod cache;
mod download;
mod environment;

use std::path::PathBuf;
use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::error::SearchError;
use super::loader::{LoadPermit, Loader, bytes_to_parse};
use super::vocabulary::Vocabulary;
pub(super) use cache::HubId;
pub(super) use environment::HubEnvironment;

#[derive(Clone)]
pub(super) struct Hub {
    environment: Arc<HubEnvironment>,
    loader: Loader,
    may_download: bool,
}

impl Hub {
    pub fn new(environment: HubEnvironment, loader: Loader) -> Self {
        Self { environment: Arc::new(environment), loader, may_download: true }
    }

    /// One that reads only what is on disk, with `loader`.
    pub fn without_downloads(&self, loader: Loader) -> Self {
        Self { environment: self.environment.clone(), loader, may_download: false }
    }

    /// This looks at the disk, so it may block.
    pub fn cached_files(&self, id: &HubId) -> Vec<PathBuf> {
        cache::files(&self.environment, id)
    }

    pub async fn load(&self, id: &HubId) -> Result<Vocabulary, SearchError> {
        let files = spawn_blocking({
            let (hub, id) = (self.clone(), id.clone());
            move || hub.cached_files(&id)
        });
        let mut offline_error = if self.may_download { SearchError::HubOffline } else { SearchError::NotCached };
        for file in files.await? {
            match self.loader.load(file).await {
                Ok(vocabulary) => return Ok(vocabulary),
                // Another copy would be as large.
                Err(error @ SearchError::NoMemory { .. }) => return Err(error),
                Err(error) => offline_error = error,
            }
        }
        if self.environment.is_offline || !self.may_download {
            Err(offline_error)
        } else {
            self.download(id.clone()).await
        }
    }

    async fn download(&self, id: HubId) -> Result<Vocabulary, SearchError> {
        let body = spawn_blocking({
            let (environment, id) = (self.environment.clone(), id.clone());
            move || download::start(&environment, &id)
        });
        // A Hub that does not answer must not keep other tokenizers from loading. So the permit comes second.
        let body = body.await??;
        let permit = self.loader.acquire().await;

        let environment = self.environment.clone();
        let load = move |permit: &LoadPermit| {
            let json = download::read(body, permit)?;
            permit.check(bytes_to_parse(&json))?;
            let vocabulary = Vocabulary::parse(&json).map_err(SearchError::HubFile)?;
            // If it can't be saved, the only cost is that the next start downloads it again.
            let _ = cache::save(&environment, &id, &json);
            Ok(vocabulary)
        };
        permit.run(load).await
    }
}
