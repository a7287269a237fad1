//! Asks a server which models it has.

use std::time::Duration;

use bytes::Bytes;
use hyper::Request;
use serde_json::Value;

use super::exchange::Probe;
use crate::observe::Api;

const MAX_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

impl Probe {
    pub fn lacks_model(&self) -> bool {
        self.model.is_none() && self.target.model().is_none()
    }

    /// Empty if the server has no list, or can't be reached: the request itself will then say why.
    pub async fn list_models(&self) -> Vec<String> {
        for uri in self.target.model_lists() {
            let mut request = Request::new(Bytes::new());
            *request.uri_mut() = uri;
            *request.headers_mut() = self.headers.clone();
            let Ok(response) = self.client.fetch(request, MAX_BYTES, TIMEOUT.min(self.timeout)).await else { break };
            let names = names(&serde_json::from_slice(response.body()).unwrap_or_default(), self.target.api);
            if response.status().is_success() && !names.is_empty() {
                return names;
            }
        }
        Vec::new()
    }
}

/// Reads OpenAI's and Anthropic's list, and Ollama's and Gemini's.
fn names(list: &Value, api: Api) -> Vec<String> {
    let ids = list["data"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
    let names = list["models"].as_array().into_iter().flatten().filter_map(|model| model["name"].as_str());
    let mut found: Vec<String> = ids.map(Into::into).collect();
    if found.is_empty() {
        found.extend(names.map(|name| name.strip_prefix("models/").unwrap_or(name).into()));
    }
    // A server lists its models for all APIs together, and only their names hint at which is for which.
    match api {
        Api::Embeddings => found.sort_by_key(|name| !name.contains("embed")),
        Api::Rerank => found.sort_by_key(|name| !name.contains("rerank")),
        Api::Transcription => found.sort_by_key(|name| !name.contains("whisper")),
        Api::Speech => found.sort_by_key(|name| !name.contains("tts")),
        _ => found.sort_by_key(|name| name.contains("embed")),
    }
    found
}
