//! A search for a way to count: how far it has come, and how it is retried.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::error::SearchError;
use super::remote::RemoteTokenizer;
use super::vocabulary::Vocabulary;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub(super) enum CountMethod {
    Local(Arc<Vocabulary>),
    Remote(Arc<RemoteTokenizer>),
}

#[derive(Clone)]
pub(super) enum SearchState {
    /// The first attempt has not ended, so a record may wait for it.
    Searching,
    Ready(CountMethod),
    /// An attempt has failed. The search goes on, but no record waits for it.
    Unavailable,
}

pub(super) struct Found {
    pub method: CountMethod,
    /// Completes "counting tokens with" in the log.
    pub description: String,
}

/// Calls `attempt` with exponential backoff until it succeeds, and publishes the progress in `state`.
///
/// If the first attempt fails permanently, the setting is wrong: the error is returned and `state` is
/// left as it was. By a later attempt the proxy is serving traffic, so then no error ends the search.
pub(super) async fn retry_until_found<F>(
    state: &watch::Sender<SearchState>,
    wanted: &str,
    attempt: impl Fn() -> F,
) -> Result<(), SearchError>
where
    F: Future<Output = Result<Found, SearchError>>,
{
    let mut backoff = FIRST_BACKOFF;
    let mut is_first_attempt = true;
    loop {
        match attempt().await {
            Ok(found) => {
                state.send_replace(SearchState::Ready(found.method));
                tracing::info!("counting tokens with {}", found.description);
                return Ok(());
            }
            Err(error) if is_first_attempt && error.is_permanent() => return Err(error),
            Err(error) if is_first_attempt => {
                state.send_replace(SearchState::Unavailable);
                tracing::warn!("can't get {wanted} yet, and will keep trying: {error}");
            }
            Err(_) => {}
        }
        is_first_attempt = false;
        tokio::time::sleep(backoff).await;
        backoff = MAX_BACKOFF.min(backoff * 2);
    }
}
