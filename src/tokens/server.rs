//! Our own requests to the upstream, which only `--tokenizer auto` makes.

use std::time::Duration;

use bytes::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper::{Method, Request, StatusCode};
use serde_json::Value;

use super::Miss;
use super::Settings;
use crate::support::client::Client;
use crate::support::secret::Secret;
use crate::support::url::BaseUrl;

/// Ollama's answer holds a whole vocabulary.
const MAX_ANSWER: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(super) struct Server {
    client: Client,
    root: BaseUrl,
    key: Option<Secret>,
}

impl Server {
    pub fn new(config: &Settings) -> Result<Self, String> {
        let mut root = config.upstream.url.clone();
        root.prefix = root.prefix.trim_end_matches("/v1").into();
        let client = Client::for_origin(&config.upstream).map_err(|error| error.to_string())?;
        Ok(Self { client, root, key: config.key.clone() })
    }

    /// The JSON at `path`, or null if the server has no such route. With a body, it is a POST.
    pub async fn ask(&self, path: &str, body: Option<Value>) -> Result<Value, Miss> {
        Ok(self.ask_raw(path, body).await?.and_then(|answer| serde_json::from_slice(&answer).ok()).unwrap_or_default())
    }

    pub async fn ask_raw(&self, path: &str, body: Option<Value>) -> Result<Option<Bytes>, Miss> {
        let mut request = Request::builder();
        if body.is_some() {
            request = request.method(Method::POST).header(CONTENT_TYPE, "application/json");
        }
        if let Some(key) = &self.key {
            request = request.header(AUTHORIZATION, format!("Bearer {}", key.0));
        }
        let body = body.map(|body| body.to_string().into()).unwrap_or_default();
        let request = self.root.join(path).and_then(|uri| request.uri(uri).body(body));
        let request = request.map_err(|_| Miss::ForGood("--tokenizer-key can't be used in a header".into()))?;
        let response =
            self.client.fetch(request, MAX_ANSWER, TIMEOUT).await.map_err(|error| Miss::ForNow(error.to_string()))?;
        match response.status() {
            StatusCode::OK => Ok(Some(response.into_body())),
            status @ (StatusCode::TOO_MANY_REQUESTS
            | StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT) => Err(Miss::ForNow(format!("the upstream answered {status} at {path}"))),
            _ => Ok(None),
        }
    }
}
