//! Which API a request belongs to, what it asks for, and an example of each.

use serde_json::Value;

use super::api::{Call, GENERATION_APIS, OTHER_APIS, Routed, SimApi};
use super::reply::GenerationRequest;

/// The model that the server lists, and answers as when a request names none.
pub const MODEL: &str = "sim";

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
/// The parts of a prompt, in the order in which the model reads them.
const PROMPT: [&str; 14] = [
    "tools",
    "system",
    "systemInstruction",
    "instructions",
    "messages",
    "prompt",
    "input",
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
    pub prompt: Vec<u32>,
    pub generation: GenerationRequest,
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
            serde_json::from_slice(body).ok().or_else(|| parse_form(body))
        };
        let body = parsed.as_ref().unwrap_or(&Value::Null);
        let route = find_route(method, path_and_query, body).ok_or(BadRequest::UnknownPath)?;
        if parsed.is_none() {
            return Err(BadRequest::NotJson);
        }
        let limit = MAX_TOKENS.iter().find_map(|pointer| body.pointer(pointer)?.as_u64());
        let mut prompt = Vec::new();
        for key in PROMPT {
            tokenize(&body[key], &mut prompt);
        }
        let prompt_tokens = prompt.len().max(1) as u64;
        Ok(Self {
            api: route.api,
            stream: route.stream,
            prompt,
            generation: GenerationRequest {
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
fn tokenize(prompt: &Value, tokens: &mut Vec<u32>) {
    let pack = |bytes: &[u8]| bytes.iter().fold(0, |token, &byte| token << 8 | u32::from(byte));
    match prompt {
        Value::String(text) => tokens.extend(text.as_bytes().chunks(4).map(pack)),
        Value::Number(id) => tokens.push(id.as_u64().unwrap_or_default() as u32),
        Value::Array(items) => items.iter().for_each(|item| tokenize(item, tokens)),
        Value::Object(fields) => {
            let read_by_model = fields.iter().filter(|(key, _)| *key != "cache_control");
            read_by_model.for_each(|(_, value)| tokenize(value, tokens));
        }
        Value::Null | Value::Bool(_) => {}
    }
}

fn find_route<'a>(method: &str, path_and_query: &'a str, body: &'a Value) -> Option<Routed<'a>> {
    let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
    let call = Call { path: path.trim_end_matches('/'), query, body };
    GENERATION_APIS.iter().chain(OTHER_APIS).find_map(|spec| {
        let routed = (spec.route)(&call)?;
        let takes_get = || (spec.example)(true).1.is_null();
        (method == "POST" || (method == "GET" && takes_get())).then_some(routed)
    })
}

/// The APIs that generate text.
pub fn api_names() -> Vec<&'static str> {
    GENERATION_APIS.iter().map(|spec| spec.name).collect()
}

/// The rest: pooling and audio.
pub fn other_api_names() -> Vec<&'static str> {
    OTHER_APIS.iter().map(|spec| spec.name).collect()
}

/// The method, path with query, and body of a small request that asks for usage where it can.
///
/// # Panics
/// If `api_name` is not among `api_names` or `other_api_names`.
pub fn example_request(api_name: &str, stream: bool) -> (&'static str, String, String) {
    let spec = GENERATION_APIS.iter().chain(OTHER_APIS).find(|spec| spec.name == api_name).expect("an API's name");
    match (spec.example)(stream) {
        (path, Value::Null) => ("GET", path, String::new()),
        (path, fields) if fields.get("file").is_some() => ("POST", path, write_form(&fields)),
        (path, body) => ("POST", path, body.to_string()),
    }
}

const BOUNDARY: &str = "--sim";

/// The fields of `multipart/form-data`. `true` and `false` become booleans, and all else is text.
/// `None` if `body` is no form.
fn parse_form(body: &[u8]) -> Option<Value> {
    let body = String::from_utf8_lossy(body);
    let (boundary, parts) = body.split_once("\r\n")?;
    boundary.strip_prefix("--")?;
    let end_of_part = format!("\r\n{boundary}");
    let fields = parts.split(&end_of_part).filter_map(|part| {
        let (headers, value) = part.split_once("\r\n\r\n")?;
        let name = headers.split_once("; name=\"")?.1.split_once('"')?.0;
        Some((name, value.parse::<bool>().map_or_else(|_| value.into(), Value::Bool)))
    });
    Some(fields.collect())
}

fn write_form(fields: &Value) -> String {
    let mut form = String::new();
    for (name, value) in fields.as_object().into_iter().flatten() {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        form += &format!("{BOUNDARY}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n");
    }
    form + BOUNDARY + "--\r\n"
}
