//! Our own requests to the inference engine, which only `--tokenizer server` and `auto` make.
//!
//! Where we can load no tokenizer, the engine counts at its `/tokenize` route. That adds load, so it is asked only about
//! replies that have no usage, and only about two at a time.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::LengthLimitError;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper::{Method, Request};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::calls::Calls;
use super::error::SearchError;
use crate::observe::Loss;
use crate::support::client::{Client, Origin, RequestError, Secret};
use crate::support::tls::TrustError;
use crate::support::url::BaseUrl;

/// For a list of models and the like. As a tree of values, it takes up to 16 times as much.
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
/// TGI spends some 50 bytes on each token.
const MAX_TOKEN_LIST_BYTES: usize = 8 << 20;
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
        let body = self.fetch(path, None, MAX_DOCUMENT_BYTES).await?;
        Ok(body.and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default())
    }

    /// A POST if there is a `body`, else a GET. `None` if the engine refuses, redirects, or has no such route.
    pub async fn fetch(
        &self,
        path: &'static str,
        body: Option<Value>,
        max_bytes: usize,
    ) -> Result<Option<Bytes>, SearchError> {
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
        let response = self.client.fetch(request, max_bytes, TIMEOUT).await.map_err(|error| match error {
            RequestError::Network(error) if error.is::<LengthLimitError>() => {
                SearchError::AnswerTooLarge { path, max_bytes }
            }
            error => SearchError::EngineUnreachable(error),
        })?;
        match response.status().as_u16() {
            200 => Ok(Some(response.into_body())),
            408 | 429 | 500 | 502.. => Err(SearchError::EngineBusy { status: response.status(), path }),
            _ => Ok(None),
        }
    }
}

/// Tokenizers differ most in how they cut numbers, code and other scripts.
pub(super) const SAMPLE_TEXT: &str =
    "Hello, world! It's 1234567.89 km to Zürich.\n\n    getUserName(); // 你好, привет";

/// Engines agree on the route's path, but not on its body.
#[derive(Clone, Copy)]
enum TokenizeDialect {
    /// SGLang's too.
    Vllm,
    Llamacpp,
    Tgi,
}

/// The answer of all but TGI. Only the length is wanted, so this takes no memory.
#[derive(Deserialize)]
struct TokenList {
    tokens: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct TgiToken {
    stop: u32,
}

pub(super) struct RemoteTokenizer {
    engine: EngineClient,
    path: &'static str,
    model: Option<String>,
    dialect: TokenizeDialect,
    calls: Calls,
}

impl RemoteTokenizer {
    /// Tries each dialect on `SAMPLE_TEXT`, and returns its count too. `None` if the engine understands none.
    pub async fn find(
        engine: &EngineClient,
        path: &'static str,
        model: Option<&str>,
        permits: &Arc<Semaphore>,
    ) -> Result<Option<(Self, u64)>, SearchError> {
        let mut failure = None;
        for dialect in [TokenizeDialect::Vllm, TokenizeDialect::Llamacpp, TokenizeDialect::Tgi] {
            let calls = Calls::new(permits.clone());
            let remote = Self { engine: engine.clone(), path, model: model.map(Into::into), dialect, calls };
            match remote.tokenize(SAMPLE_TEXT).await {
                Ok(Some(tokens)) => return Ok(Some((remote, tokens))),
                Ok(None) => {}
                // Some servers answer 500 to a body that is not in their dialect.
                Err(error @ SearchError::EngineBusy { .. }) => failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        failure.map_or(Ok(None), Err)
    }

    pub async fn count(&self, texts: &[Vec<u8>]) -> Result<u64, Loss> {
        let mut total = 0;
        for text in texts.iter().filter(|text| !text.is_empty()) {
            total += self.calls.make(async { self.tokenize(&String::from_utf8_lossy(text)).await.ok()? }).await?;
        }
        Ok(total)
    }

    pub fn keeps_failing(&self) -> bool {
        self.calls.keep_failing()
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
        let answer = self.engine.fetch(self.path, Some(body), MAX_TOKEN_LIST_BYTES).await?.unwrap_or_default();
        let tokens = match serde_json::from_slice::<Vec<TgiToken>>(&answer) {
            // With a tokenizer that runs in Python, TGI gives no token a place in the text.
            Ok(tokens) if tokens.len() > 1 && tokens.iter().all(|token| token.stop == 0) => tokens.len(),
            // TGI always adds special tokens. They have no such place, which tells them from the others.
            Ok(tokens) => tokens.iter().filter(|token| token.stop > 0).count(),
            Err(_) => serde_json::from_slice::<TokenList>(&answer).map_or(0, |list| list.tokens.len()),
        };
        Ok((tokens > 0).then_some(tokens as u64))
    }
}
