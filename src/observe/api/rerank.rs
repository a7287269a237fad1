//! Ranking documents against a query.

use serde_json::json;

use super::pooling;
use super::spec::{INVOCATIONS, PathRule, Prompt, SampleRequest, Spec};

pub(super) static SPEC: Spec = Spec {
    paths: &[
        PathRule::ends_with("/rerank"),
        PathRule::ends_with("/reranking"),
        INVOCATIONS.if_body_has("query"),
        PathRule::ROOT.if_body_has("texts"),
    ],
    prompt_keys: &["documents", "texts"],
    sample,
    ..pooling::SPEC
};

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    let documents = json!(["The river rises after rain.", "An old stone bridge."]);
    let mut body = json!({"query": prompt.text, "documents": documents});
    // TEI has its own name for them, and no version in its path. The other servers there pass over it.
    if prompt.path.is_some_and(|path| !path.contains("/v1/") && !path.contains("/v2/")) {
        body["texts"] = documents;
    }
    prompt.post_with_model("/v1/rerank", body)
}
