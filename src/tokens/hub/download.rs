//! Asks the Hub for one `tokenizer.json`, and follows its redirects.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, LOCATION, USER_AGENT};
use hyper::{Request, Response, StatusCode, Uri};
use rustls::ClientConfig;
use tokio::time::{Instant, timeout, timeout_at};

use super::environment::HubEnvironment;
use super::id::HubId;
use super::transport;
use crate::support::client::RequestError;
use crate::support::secret::Secret;
use crate::support::tls::Trust;
use crate::support::url::BaseUrl;
use crate::tokens::error::SearchError;
use crate::tokens::loader::LoadPermit;

const MAX_FILE_BYTES: usize = 128 << 20;
const MAX_REDIRECTS: usize = 8;
/// For a response's head, and for each piece of its body. `huggingface_hub` waits as long.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
const BODY_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct Download {
    endpoint: Box<BaseUrl>,
    token: Option<Secret>,
    tls: ClientConfig,
}

impl Download {
    /// Reads the token's file and the system's certificates, so it may block.
    pub fn new(environment: &HubEnvironment) -> Result<Self, SearchError> {
        let endpoint: Box<BaseUrl> = Box::new(environment.endpoint.parse().map_err(SearchError::HubEndpoint)?);
        // An `http` endpoint may redirect to `https`, so it gets the system's certificates too. But it must
        // still work on a system that has none.
        let tls = match Trust::System.client_config() {
            Err(_) if !endpoint.is_https() => Trust::Nobody.client_config(),
            tls => tls,
        };
        Ok(Self { endpoint, token: environment.token(), tls: tls.map_err(SearchError::HubTrust)? })
    }

    /// Returns once the file begins to arrive.
    pub async fn start(&self, id: &HubId, environment: &HubEnvironment) -> Result<Incoming, SearchError> {
        let endpoint = self.endpoint.clone();
        let mut uri = endpoint.join(&id.url_path()).map_err(|_| SearchError::UnusableInRequest("the model id"))?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.get(&uri, environment).await?;
            match response.status() {
                StatusCode::OK => return Ok(response.into_body()),
                status if status.is_redirection() => {
                    let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
                    let target = location.and_then(|location| resolve_redirect(&uri, location));
                    uri = target.ok_or(SearchError::UnusableInRequest("the Hub's redirect"))?;
                }
                status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                    return Err(SearchError::HubDenied { endpoint, status });
                }
                StatusCode::NOT_FOUND => return Err(SearchError::HubNotFound(endpoint)),
                status => return Err(SearchError::HubStatus { endpoint, status }),
            }
        }
        Err(SearchError::HubRedirects(endpoint))
    }

    pub async fn read(&self, mut body: Incoming, permit: &LoadPermit) -> Result<Vec<u8>, SearchError> {
        let deadline = Instant::now() + BODY_TIMEOUT;
        let broken = |error| SearchError::HubUnreachable { endpoint: self.endpoint.clone(), error };
        let mut json = Vec::new();
        loop {
            let next = timeout_at(deadline, timeout(SILENCE_TIMEOUT, body.frame())).await;
            let next = next.map_err(|_| broken(RequestError::Timeout(BODY_TIMEOUT)))?;
            let next = next.map_err(|_| broken(RequestError::Timeout(SILENCE_TIMEOUT)))?;
            let Some(frame) = next else { return Ok(json) };
            let frame = frame.map_err(|error| broken(RequestError::Network(error.into())))?;
            json.extend_from_slice(&frame.into_data().unwrap_or_default());
            if json.len() > MAX_FILE_BYTES {
                return Err(SearchError::HubFileTooLarge(MAX_FILE_BYTES as u64));
            }
            // To grow, the buffer may have to be copied.
            permit.check(json.len() as u64)?;
        }
    }

    async fn get(&self, uri: &Uri, environment: &HubEnvironment) -> Result<Response<Incoming>, SearchError> {
        let proxy = environment.proxies.intercept(uri);
        if proxy.as_ref().is_some_and(|proxy| !matches!(proxy.uri().scheme_str(), Some("http" | "https"))) {
            return Err(SearchError::SocksProxy);
        }
        let sent = transport::send(self.request(uri)?, proxy.as_ref(), &self.tls);
        let error = match timeout(SILENCE_TIMEOUT, sent).await {
            Ok(Ok(response)) => return Ok(response),
            Ok(Err(error)) => RequestError::Network(error),
            Err(_) => RequestError::Timeout(SILENCE_TIMEOUT),
        };
        let endpoint = self.endpoint.clone();
        Err(match proxy {
            Some(proxy) => SearchError::HubProxy { endpoint, proxy: proxy.uri().to_string(), error },
            None => SearchError::HubUnreachable { endpoint, error },
        })
    }

    /// The Hub redirects to storage on other hosts, which must not see the token.
    fn request(&self, uri: &Uri) -> Result<Request<Empty<Bytes>>, SearchError> {
        let mut request = Request::get(uri).header(USER_AGENT, concat!("streamgauge/", env!("CARGO_PKG_VERSION")));
        let is_at_endpoint =
            uri.scheme() == Some(&self.endpoint.scheme) && uri.authority() == Some(&self.endpoint.authority);
        if is_at_endpoint && let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.0));
        }
        request.body(Empty::new()).map_err(|_| SearchError::UnusableInRequest("HF_TOKEN"))
    }
}

/// Resolves a `Location`, which may be relative. It never leads from `https` to `http`.
fn resolve_redirect(from: &Uri, location: &str) -> Option<Uri> {
    let scheme = from.scheme_str()?;
    let authority = from.authority()?;
    if location.starts_with("http://") && scheme != "http" {
        return None;
    }
    let target = if location.starts_with("https://") || location.starts_with("http://") {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{authority}{location}")
    } else {
        let (folder, _) = from.path().rsplit_once('/')?;
        format!("{scheme}://{authority}{folder}/{location}")
    };
    target.parse().ok()
}
