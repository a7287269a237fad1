//! Which API a path belongs to, and an example of each.

use serde_json::{Value, json};

use super::MODEL;
use super::api::{self, Api};

/// What `example_request` accepts. `gemini-array` is Gemini without `?alt=sse`.
pub const API_NAMES: [&str; 12] = [
    "chat",
    "completions",
    "responses",
    "messages",
    "gemini",
    "gemini-array",
    "ollama",
    "tgi",
    "sglang",
    "llamacpp",
    "triton",
    "delta",
];

pub(super) struct Route<'a> {
    pub api: &'static dyn Api,
    pub stream: bool,
    pub model: Option<&'a str>,
}

pub(super) fn find<'a>(method: &str, path_and_query: &'a str, body: &'a Value) -> Option<Route<'a>> {
    let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
    let path = path.trim_end_matches('/');
    let ends = |suffix| path.ends_with(suffix);
    let model_until = |end: char| path.rsplit_once("/models/")?.1.split(end).next();
    let by_path = |api: &'static dyn Api, stream, model| Some(Route { api, stream, model });
    let by_body = |api: &'static dyn Api, default| {
        Some(Route { api, stream: body["stream"].as_bool().unwrap_or(default), model: body["model"].as_str() })
    };
    let triton = path.contains("/v2/models/");
    let sse = query.split('&').any(|pair| pair == "alt=sse");
    match method {
        "GET" | "POST" if ends("/stream") => by_path(&api::Delta, true, None),
        "POST" if ends("/chat/completions") => by_body(&api::Chat, false),
        "POST" if ends("/completions") => by_body(&api::Completions, false),
        "POST" if ends("/responses") => by_body(&api::Responses, false),
        "POST" if ends("/v1/messages") => by_body(&api::Messages, false),
        "POST" if ends(":streamGenerateContent") && sse => by_path(&api::Gemini::Sse, true, model_until(':')),
        "POST" if ends(":streamGenerateContent") => by_path(&api::Gemini::Array, true, model_until(':')),
        "POST" if ends(":generateContent") => by_path(&api::Gemini::Sse, false, model_until(':')),
        "POST" if ends("/api/chat") => by_body(&api::Ollama::Chat, true),
        "POST" if ends("/api/generate") => by_body(&api::Ollama::Generate, true),
        "POST" if ends("/generate_stream") && triton => by_path(&api::Triton, true, model_until('/')),
        "POST" if ends("/generate") && triton => by_path(&api::Triton, false, model_until('/')),
        "POST" if ends("/generate_stream") => by_path(&api::Tgi, true, None),
        "POST" if ends("/generate") && body.get("inputs").is_some() => by_path(&api::Tgi, false, None),
        "POST" if ends("/generate") => by_body(&api::Sglang, false),
        "POST" if ends("/completion") || ends("/infill") => by_body(&api::Llamacpp, false),
        _ => None,
    }
}

/// The method, path with query, and body of a small request that asks for usage where it can.
/// `delta` always streams.
///
/// # Panics
/// If `api_name` is not in [`API_NAMES`].
pub fn example_request(api_name: &str, stream: bool) -> (&'static str, String, String) {
    const PROMPT: &str = "Say hello.";
    let messages = json!([{"role": "user", "content": PROMPT}]);
    let generate = if stream { "generate_stream" } else { "generate" };
    let openai = |key: &str, prompt: Value| {
        let mut body = json!({"model": MODEL, key: prompt, "stream": stream});
        if stream {
            body["stream_options"] = json!({"include_usage": true});
        }
        body
    };
    let (path, body) = match api_name {
        "chat" => ("/v1/chat/completions".into(), openai("messages", messages)),
        "completions" => ("/v1/completions".into(), openai("prompt", PROMPT.into())),
        "responses" => ("/v1/responses".into(), json!({"model": MODEL, "input": PROMPT, "stream": stream})),
        "messages" => {
            ("/v1/messages".into(), json!({"model": MODEL, "messages": messages, "max_tokens": 32, "stream": stream}))
        }
        "gemini" | "gemini-array" => {
            let action = match (stream, api_name) {
                (false, _) => "generateContent",
                (true, "gemini") => "streamGenerateContent?alt=sse",
                (true, _) => "streamGenerateContent",
            };
            (format!("/v1beta/models/{MODEL}:{action}"), json!({"contents": [{"parts": [{"text": PROMPT}]}]}))
        }
        "ollama" => ("/api/chat".into(), json!({"model": MODEL, "messages": messages, "stream": stream})),
        "tgi" => (format!("/{generate}"), json!({"inputs": PROMPT, "parameters": {"details": true}})),
        "sglang" => ("/generate".into(), json!({"text": PROMPT, "stream": stream})),
        "llamacpp" => ("/completion".into(), json!({"prompt": PROMPT, "stream": stream})),
        "triton" => (
            format!("/v2/models/{MODEL}/{generate}"),
            json!({"text_input": PROMPT, "stream": stream, "return_num_output_tokens": true}),
        ),
        "delta" => return ("GET", "/stream".into(), String::new()),
        other => panic!("{other:?} is not one of {API_NAMES:?}"),
    };
    ("POST", path, body.to_string())
}
