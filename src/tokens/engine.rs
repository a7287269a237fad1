//! Our own requests to the inference engine, which only `--tokenizer auto` makes.
//!
//! Where we can load no tokenizer, the engine counts at its `/tokenize` route. That adds load, so it is asked only about
//! replies that have no usage, and only about two at a time.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper::{Method, Request, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::error::SearchError;
use crate::observe::Loss;
use crate::support::client::{Client, Origin, Secret};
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
    pub fn new(upstream: &Origin, key: Option<Secret>) -> Result<Self, TrustError> {
        // Routes such as `/tokenize` are beside `/v1`, not under it.
        let mut root = upstream.url.clone();
        root.prefix = root.prefix.trim_end_matches("/v1").into();
        Ok(Self { client: Client::for_origin(upstream)?, root, key })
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

/// Bounds the load that counting adds to the engine.
pub(super) const MAX_CONCURRENT_CALLS: usize = 2;
/// How long a record waits for a permit and for the engine's answers, together.
const COUNT_TIMEOUT: Duration = Duration::from_secs(10);

/// Engines agree on the route's path, but not on its body.
#[derive(Clone, Copy)]
enum TokenizeDialect {
    /// SGLang's too.
    Vllm,
    Llamacpp,
    Tgi,
}

pub(super) struct RemoteTokenizer {
    engine: EngineClient,
    model: Option<String>,
    dialect: TokenizeDialect,
    permits: Arc<Semaphore>,
}

impl RemoteTokenizer {
    /// Tries each dialect on a fixed text. `None` if the engine understands none.
    pub async fn find(
        engine: &EngineClient,
        model: Option<&str>,
        permits: &Arc<Semaphore>,
    ) -> Result<Option<Self>, SearchError> {
        for dialect in [TokenizeDialect::Vllm, TokenizeDialect::Llamacpp, TokenizeDialect::Tgi] {
            let remote =
                Self { engine: engine.clone(), model: model.map(Into::into), dialect, permits: permits.clone() };
            if remote.tokenize("Hello, world").await?.is_some() {
                return Ok(Some(remote));
            }
        }
        Ok(None)
    }

    pub async fn count(&self, texts: &[Vec<u8>]) -> Result<u64, Loss> {
        let deadline = Instant::now() + COUNT_TIMEOUT;
        let _permit = timeout_at(deadline, self.permits.acquire()).await.map_err(|_| Loss::TokenizerQueueFull)?;
        let mut total = 0;
        for text in texts.iter().filter(|text| !text.is_empty()) {
            match timeout_at(deadline, self.tokenize(&String::from_utf8_lossy(text))).await {
                Ok(Ok(Some(tokens))) => total += tokens,
                _ => return Err(Loss::TokenizerFailed),
            }
        }
        Ok(total)
    }

    /// `text` is never empty, so an answer of no tokens means that the engine did not find the text
    /// in our body. That gives `None`.
    async fn tokenize(&self, text: &str) -> Result<Option<u64>, SearchError> {
        let mut body = match self.dialect {
            TokenizeDialect::Vllm => json!({"prompt": text, "add_special_tokens": false}),
            TokenizeDialect::Llamacpp => json!({"content": text}),
            TokenizeDialect::Tgi => json!({"inputs": text}),
        };
        if let Some(model) = &self.model {
            body["model"] = model.as_str().into();
        }
        let tokens = match self.engine.post("/tokenize", body).await? {
            // TGI always adds special tokens. They cover no text, which tells them from the others.
            Value::Array(tokens) => tokens.iter().filter(|token| token["start"] != token["stop"]).count(),
            answer => answer["tokens"].as_array().map_or(0, Vec::len),
        };
        Ok((tokens > 0).then_some(tokens as u64))
    }
}
