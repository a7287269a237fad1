//! Gets a scrape, from a URL or from a saved file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{ACCEPT, HeaderValue};
use hyper::{Request, StatusCode, Uri};

use super::scrape::{ParsedScrape, ScrapeError};
use crate::support::client::{Client, RequestError};
use crate::support::tls::{Trust, TrustError};
use crate::support::url::{BaseUrl, UrlError};

const MAX_BYTES: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum ScrapeUrlError {
    #[error(transparent)]
    Url(#[from] UrlError),
    #[error("its query is not valid in a URL")]
    Query,
    #[error(transparent)]
    Trust(#[from] TrustError),
}

#[derive(Debug, thiserror::Error)]
pub enum ScrapeFailure {
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error("it answered {0}; save the scrape with curl and a key, and give the file")]
    NeedsKey(StatusCode),
    #[error("it answered {0}; llama.cpp needs --metrics, SGLang needs --enable-metrics, and Ollama has no metrics")]
    NoMetrics(StatusCode),
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error(transparent)]
    Content(#[from] ScrapeError),
}

#[derive(Clone)]
pub(super) enum ScrapeSource {
    Url(Uri, Box<Client>),
    File(PathBuf),
}

impl ScrapeSource {
    pub fn new(text: &str, ca: Option<&Path>) -> Result<Self, ScrapeUrlError> {
        if !text.contains("://") {
            return Ok(Self::File(text.into()));
        }
        // A base URL may have no query, but llama.cpp's router needs `?model=`.
        let (address, query) = text.split_at(text.find('?').unwrap_or(text.len()));
        let base: BaseUrl = address.parse()?;
        let path = if base.prefix.is_empty() { "/metrics" } else { "" };
        let uri = base.join(&format!("{path}{query}")).map_err(|_| ScrapeUrlError::Query)?;
        let client = Client::new(Trust::new(base.is_https(), ca))?;
        Ok(Self::Url(uri, Box::new(client)))
    }
}

pub(super) async fn fetch(client: &Client, uri: &Uri) -> Result<ParsedScrape, ScrapeFailure> {
    let mut request = Request::new(Bytes::new());
    *request.uri_mut() = uri.clone();
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static("text/plain"));
    let response = client.fetch(request, MAX_BYTES, TIMEOUT).await?;
    let status = response.status();
    match status.as_u16() {
        200 => Ok(ParsedScrape::read(&response.body()[..])?),
        401 | 403 => Err(ScrapeFailure::NeedsKey(status)),
        404 | 501 => Err(ScrapeFailure::NoMetrics(status)),
        _ => Err(ScrapeFailure::Status(status)),
    }
}
