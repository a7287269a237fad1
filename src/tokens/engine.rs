//! Our own requests to the inference engine, which only `--tokenizer auto` makes.

use std::time::Duration;

use bytes::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper::{Method, Request, StatusCode};
use serde_json::Value;

use super::error::SearchError;
use super::settings::Settings;
use crate::support::client::Client;
use crate::support::secret::Secret;
use crate::support::tls::TrustError;
use crate::support::url::BaseUrl;

/// Ollama's answer holds a whole vocabulary, so the limit is high.
const MAX_RESPONSE_BYTES: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(super) struct EngineClient {
    client: Client,
    root: BaseUrl,
    key: Option<Secret>,
}

impl EngineClient {
    pub fn new(settings: &Settings) -> Result<Self, TrustError> {
        // Routes such as `/tokenize` are beside `/v1`, not under it.
        let mut root = settings.upstream.url.clone();
        root.prefix = root.prefix.trim_end_matches("/v1").into();
        Ok(Self { client: Client::for_origin(&settings.upstream)?, root, key: settings.key.clone() })
    }

    /// The JSON at `path`, or null if the engine has no such route.
    pub async fn get(&self, path: &'static str) -> Result<Value, SearchError> {
        self.fetch(path, None).await.map(json_or_null)
    }

    /// The JSON that `path` answers to `body`, or null if the engine has no such route.
    pub async fn post(&self, path: &'static str, body: Value) -> Result<Value, SearchError> {
        self.fetch(path, Some(body)).await.map(json_or_null)
    }

    /// A POST if there is a `body`, else a GET. `None` if the engine has no such route.
    pub async fn fetch(&self, path: &'static str, body: Option<Value>) -> Result<Option<Bytes>, SearchError> {
        let uri = self.root.join(path).map_err(|_| SearchError::UnusableInRequest("--upstream"))?;
        let mut request = Request::builder().uri(uri);
        if let Some(key) = &self.key {
            request = request.header(AUTHORIZATION, format!("Bearer {}", key.0));
        }
        let request = match body {
            Some(body) => {
                request.method(Method::POST).header(CONTENT_TYPE, "application/json").body(body.to_string().into())
            }
            None => request.body(Bytes::new()),
        };
        let request = request.map_err(|_| SearchError::UnusableInRequest("--tokenizer-key"))?;
        let response =
            self.client.fetch(request, MAX_RESPONSE_BYTES, TIMEOUT).await.map_err(SearchError::EngineUnreachable)?;
        match response.status() {
            StatusCode::OK => Ok(Some(response.into_body())),
            status @ (StatusCode::TOO_MANY_REQUESTS
            | StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT) => Err(SearchError::EngineBusy { status, path }),
            _ => Ok(None),
        }
    }
}

fn json_or_null(body: Option<Bytes>) -> Value {
    body.and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or(Value::Null)
}
