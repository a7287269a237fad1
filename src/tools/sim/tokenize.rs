//! `POST /tokenize`, in vLLM's form, so that a stream with no usage can be counted.

use serde_json::{Value, json};

/// `None` if the body has no `prompt`.
pub(super) fn answer(body: &[u8]) -> Option<Value> {
    let request: Value = serde_json::from_slice(body).ok()?;
    let count = count(request["prompt"].as_str()?);
    Some(json!({"count": count, "tokens": Vec::from_iter(0..count)}))
}

/// It counts as replies are written: each word is a token, and so is a comma.
fn count(text: &str) -> usize {
    text.split_whitespace().count() + text.matches(',').count()
}
