//! vLLM's rerank.

use serde_json::json;

use super::pooling::Pooling;
use super::spec::{ApiSpec, PROMPT};
use crate::tools::sim::request::MODEL;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "rerank",
    route: |call| API.route(call, "/rerank"),
    example: |_| ("/v1/rerank".into(), json!({"model": MODEL, "query": PROMPT, "documents": ["Hello.", "Goodbye."]})),
};

static API: Pooling =
    Pooling { list: "results", result: |index| json!({"index": index, "relevance_score": 1.0 / (index + 1) as f64}) };
