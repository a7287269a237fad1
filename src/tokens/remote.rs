//! Counting with the engine's own `/tokenize` route.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::engine::EngineClient;
use super::error::SearchError;
use crate::observe::Loss;

/// Bounds the load that counting adds to the engine.
pub(super) const MAX_CONCURRENT_CALLS: usize = 2;
/// How long a record waits for a permit and for the engine's answers, together.
const TIMEOUT: Duration = Duration::from_secs(10);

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
        let deadline = Instant::now() + TIMEOUT;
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
