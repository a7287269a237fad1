//! What a request asks for.

use serde_json::Value;

use super::api::SimApi;
use super::model::MODEL;
use super::reply::GenerationRequest;
use super::{form, route};

/// Where each API keeps its limit on output tokens.
const MAX_TOKENS: [&str; 11] = [
    "/max_completion_tokens",
    "/max_tokens",
    "/max_output_tokens",
    "/n_predict",
    "/generationConfig/maxOutputTokens",
    "/options/num_predict",
    "/parameters/max_new_tokens",
    "/parameters/max_tokens",
    "/sampling_params/max_new_tokens",
    "/sampling_params/max_tokens",
    "/sampling_parameters/max_tokens",
];
/// The switches of the APIs whose usage is optional.
const WANTS_USAGE: [&str; 5] = [
    "/stream_include_usage",
    "/stream_options/include_usage",
    "/parameters/details",
    "/return_num_output_tokens",
    "/parameters/return_num_output_tokens",
];
const PROMPT: [&str; 12] = [
    "messages",
    "system",
    "prompt",
    "input",
    "instructions",
    "contents",
    "inputs",
    "text",
    "text_input",
    "token_ids",
    "query",
    "documents",
];
/// The model is echoed in every event.
const MAX_MODEL_CHARS: usize = 1024;
/// A result is far larger than a short input.
const MAX_INPUTS: usize = 2048;

pub(super) struct SimRequest {
    pub api: &'static dyn SimApi,
    pub stream: bool,
    pub demand: GenerationRequest,
}

#[derive(Debug)]
pub(super) enum BadRequest {
    UnknownPath,
    NotJson,
}

impl SimRequest {
    pub fn parse(method: &str, path_and_query: &str, body: &[u8]) -> Result<Self, BadRequest> {
        let parsed = if body.is_empty() {
            Some(Value::Null)
        } else {
            serde_json::from_slice(body).ok().or_else(|| form::parse(body))
        };
        let body = parsed.as_ref().unwrap_or(&Value::Null);
        let route = route::find(method, path_and_query, body).ok_or(BadRequest::UnknownPath)?;
        if parsed.is_none() {
            return Err(BadRequest::NotJson);
        }
        let limit = MAX_TOKENS.iter().find_map(|pointer| body.pointer(pointer)?.as_u64());
        let prompt_tokens = PROMPT.iter().map(|key| estimate_tokens(&body[key])).sum::<u64>().max(1);
        Ok(Self {
            api: route.api,
            stream: route.stream,
            demand: GenerationRequest {
                model: route.model.unwrap_or(MODEL).chars().take(MAX_MODEL_CHARS).collect(),
                prompt_tokens,
                cached_tokens: body["sim_cached_tokens"].as_u64().map(|cached| cached.min(prompt_tokens)),
                inputs: count_inputs(body.get("documents").unwrap_or(&body["input"])),
                max_tokens: if route.api.is_one_pass() { Some(1) } else { limit },
                wants_usage: WANTS_USAGE.iter().any(|pointer| body.pointer(pointer) == Some(&Value::Bool(true))),
            },
        })
    }
}

/// A list of numbers is the token ids of one input.
fn count_inputs(input: &Value) -> usize {
    match input.as_array() {
        Some(items) if !items.iter().any(Value::is_number) => items.len().min(MAX_INPUTS),
        _ => 1,
    }
}

/// Four bytes of text to a token. A number is a token id. `serde_json` bounds the depth.
fn estimate_tokens(prompt: &Value) -> u64 {
    match prompt {
        Value::String(text) => text.len().div_ceil(4) as u64,
        Value::Number(_) => 1,
        Value::Array(items) => items.iter().map(estimate_tokens).sum(),
        Value::Object(fields) => fields.values().map(estimate_tokens).sum(),
        Value::Null | Value::Bool(_) => 0,
    }
}
