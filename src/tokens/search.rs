//! A search for a way to count: how far it has come, and how it is retried.
//!
//! Records wait for it during its first 5 s, and after that have the server's count or none. A failed attempt is repeated
//! at intervals that double up to five minutes, or within 2 s of a change to one of its files.

use std::fs;
use std::mem::discriminant;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::engine::RemoteTokenizer;
use super::error::SearchError;
use super::vocabulary::Vocabulary;
use crate::exchange::Ledger;

/// How long after a search's start records still wait for it.
const FIRST_ATTEMPT_WAIT: Duration = Duration::from_secs(5);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(300);
const FILE_POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) enum CountMethod {
    Local(Arc<Vocabulary>),
    Remote(Arc<RemoteTokenizer>),
}

#[derive(Clone)]
pub(super) enum SearchState {
    /// Nothing is asked until a reply lacks a count.
    Dormant,
    /// An attempt has just begun, so records wait for it.
    Searching,
    Ready(CountMethod),
    /// An attempt has failed or is slow. The search goes on, but no record waits for it.
    Unavailable,
    GivenUp,
}

/// For the log.
pub(super) fn describe_model(model: Option<&str>) -> String {
    model.map_or("the server's model".into(), |model| format!("{model:?}"))
}

/// Runs `search` to its end, but lets records wait only for its start. `wanted` completes "still getting" in the log.
pub(super) async fn stop_waiting_if_slow<T>(
    state: &watch::Sender<SearchState>,
    wanted: &str,
    search: impl Future<Output = T>,
) -> T {
    let mut search = pin!(search);
    if let Ok(result) = timeout(FIRST_ATTEMPT_WAIT, &mut search).await {
        return result;
    }
    if matches!(state.send_replace(SearchState::Unavailable), SearchState::Searching) {
        tracing::info!("still getting {wanted}; until then only the server's counts are used");
    }
    search.await
}

pub(super) struct Found {
    pub method: CountMethod,
    /// Completes "counting tokens with" in the log.
    pub description: String,
}

/// Lists the files that an attempt would read. It may block.
pub(super) type ListFiles = Arc<dyn Fn() -> Vec<PathBuf> + Send + Sync>;

pub(super) struct Search {
    /// Completes "can't get" in the log.
    pub wanted: String,
    pub files: ListFiles,
    pub state: watch::Sender<SearchState>,
    pub ledger: Arc<Ledger>,
}

impl Search {
    /// Calls `attempt` until it succeeds, and publishes the progress in `state`. No error ends a search, because a
    /// token can be replaced, a volume filled, and memory freed.
    pub async fn run<F>(self, attempt: impl Fn() -> F)
    where
        F: Future<Output = Result<Found, SearchError>>,
    {
        let found = stop_waiting_if_slow(&self.state, &self.wanted, self.retry(attempt)).await;
        self.state.send_replace(SearchState::Ready(found.method));
        tracing::info!("counting tokens with {}", found.description);
    }

    async fn retry<F>(&self, attempt: impl Fn() -> F) -> Found
    where
        F: Future<Output = Result<Found, SearchError>>,
    {
        let mut backoff = FIRST_BACKOFF;
        let mut last_kind = None;
        loop {
            let stamps = self.file_stamps().await;
            let error = match attempt().await {
                Ok(found) => return found,
                Err(error) => error,
            };
            self.state.send_replace(SearchState::Unavailable);
            self.ledger.count_tokenizer_load_failure();
            if last_kind != Some(discriminant(&error)) {
                last_kind = Some(discriminant(&error));
                tracing::warn!(
                    "can't get {} yet: {error}. We keep trying, and until then use only the server's counts",
                    self.wanted
                );
            }
            // A model may take many minutes to arrive on its volume, and the backoff is long by then.
            let _ = timeout(backoff, self.files_differ_from(stamps)).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    async fn files_differ_from(&self, stamps: Vec<FileStamp>) {
        loop {
            sleep(FILE_POLL_INTERVAL).await;
            if self.file_stamps().await != stamps {
                return;
            }
        }
    }

    async fn file_stamps(&self) -> Vec<FileStamp> {
        let files = self.files.clone();
        spawn_blocking(move || files().into_iter().filter_map(FileStamp::of).collect()).await.unwrap_or_default()
    }
}

#[derive(PartialEq)]
struct FileStamp {
    bytes: u64,
    modified: SystemTime,
}

impl FileStamp {
    fn of(file: PathBuf) -> Option<Self> {
        let metadata = fs::metadata(file).ok()?;
        Some(Self { bytes: metadata.len(), modified: metadata.modified().ok()? })
    }
}
