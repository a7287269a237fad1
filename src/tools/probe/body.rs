//! The smallest request of each API that also asks for usage.

use serde_json::{Map, Value, json};

use super::Probe;
use crate::observe::Api;

/// `None` for `delta`, which takes no body.
pub(super) fn build(probe: &Probe, path: &str, prompt: &str) -> Option<Value> {
    let Probe { model, stream, max_tokens, .. } = probe;
    let messages = json!([{"role": "user", "content": prompt}]);
    let usage = stream.then(|| json!({"include_usage": true}));
    let mut body = match probe.target.api {
        Api::Chat => json!({"messages": messages, "max_tokens": max_tokens, "stream_options": usage}),
        Api::Completions => json!({"prompt": prompt, "max_tokens": max_tokens, "stream_options": usage}),
        Api::Responses => json!({"input": prompt, "max_output_tokens": max_tokens}),
        Api::Messages => json!({"messages": messages, "max_tokens": max_tokens}),
        Api::Gemini => json!({
            "contents": [{"role": "user", "parts": [{"text": prompt}]}],
            "generationConfig": {"maxOutputTokens": max_tokens},
        }),
        Api::Ollama if path.trim_end_matches('/').ends_with("/generate") => {
            json!({"prompt": prompt, "options": {"num_predict": max_tokens}})
        }
        Api::Ollama => json!({"messages": messages, "options": {"num_predict": max_tokens}}),
        Api::Tgi => json!({"inputs": prompt, "parameters": {"max_new_tokens": max_tokens, "details": true}}),
        Api::Sglang => json!({"text": prompt, "sampling_params": {"max_new_tokens": max_tokens}}),
        Api::Llamacpp if path.ends_with("/infill") => {
            json!({"input_prefix": prompt, "input_suffix": "", "n_predict": max_tokens})
        }
        Api::Llamacpp => json!({"prompt": prompt, "n_predict": max_tokens}),
        // The inputs of the vLLM backend.
        Api::Triton => json!({
            "text_input": prompt,
            "parameters": {"max_tokens": max_tokens},
            "exclude_input_in_output": true,
            "return_num_output_tokens": true,
        }),
        Api::Delta => return None,
    };
    let fields = body.as_object_mut()?;
    if probe.target.api != Api::Gemini {
        fields.insert("stream".into(), json!(stream));
    }
    if !matches!(probe.target.api, Api::Gemini | Api::Triton) {
        fields.insert("model".into(), json!(model));
    }
    fields.retain(|_, value| !value.is_null());
    merge(fields, &probe.extra_body);
    Some(body)
}

/// As in JSON Merge Patch: objects are merged, null removes a key, and anything else replaces it.
fn merge(body: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (key, value) in patch {
        match (body.get_mut(key), value) {
            (_, Value::Null) => drop(body.remove(key)),
            (Some(Value::Object(inner)), Value::Object(patch)) => merge(inner, patch),
            _ => drop(body.insert(key.clone(), value.clone())),
        }
    }
}
