//! Classifying, scoring and raw pooling.

use serde_json::json;

use super::pooling;
use super::spec::{INVOCATIONS, PathRule, Prompt, SampleRequest, Spec};

pub(super) static SPEC: Spec = Spec {
    paths: &[
        PathRule::ends_with("/classify"),
        PathRule::ends_with("/score"),
        PathRule::ends_with("/pooling"),
        PathRule::ends_with("/generative_scoring"),
        // TEI
        PathRule::ends_with("/predict").if_body_has("inputs"),
        PathRule::ends_with("/similarity").if_body_has("inputs"),
        INVOCATIONS.if_body_has("queries"),
        INVOCATIONS.if_body_has("text_1"),
        INVOCATIONS.if_body_has("data_1"),
    ],
    prompt_keys: &["input", "text", "input_ids", "documents", "items", "text_2", "data_2"],
    sample,
    ..pooling::SPEC
};

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    let other = "The river rises after rain.";
    let body = if prompt.path_ends_with("/score") {
        json!({"text_1": prompt.text, "text_2": other})
    } else if prompt.path_ends_with("/predict") {
        json!({"inputs": prompt.text})
    } else if prompt.path_ends_with("/similarity") {
        json!({"inputs": {"source_sentence": prompt.text, "sentences": [other]}})
    } else {
        json!({"input": prompt.text})
    };
    prompt.post_with_model("/classify", body)
}
