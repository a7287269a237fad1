//! Adds keys to a request's body.

use serde_json::{Map, Value};

use crate::observe::Api;

/// Has the server go on until the limit on tokens, in the APIs where some server has a key for that.
pub(super) fn ignore_eos(body: &mut Map<String, Value>, api: Api) {
    let settings = match api {
        Api::Chat | Api::Completions | Api::Responses | Api::Llamacpp => Some(body),
        Api::Sglang | Api::Tokens => body.get_mut("sampling_params").and_then(Value::as_object_mut),
        Api::Triton => body.get_mut("parameters").and_then(Value::as_object_mut),
        _ => None,
    };
    if let Some(settings) = settings {
        settings.insert("ignore_eos".into(), true.into());
    }
}

/// As in JSON Merge Patch: objects are merged, null removes a key, and anything else replaces it.
pub(super) fn merge(body: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (key, value) in patch {
        match (body.get_mut(key), value) {
            (_, Value::Null) => drop(body.remove(key)),
            (Some(Value::Object(inner)), Value::Object(patch)) => merge(inner, patch),
            _ => drop(body.insert(key.clone(), value.clone())),
        }
    }
}
