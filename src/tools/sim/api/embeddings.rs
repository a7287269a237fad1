//! OpenAI embeddings.

use serde_json::json;

use super::pooling::Pooling;
use super::spec::{ApiSpec, PROMPT};
use crate::tools::sim::request::MODEL;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "embeddings",
    route: |call| API.route(call, "/embeddings"),
    example: |_| ("/v1/embeddings".into(), json!({"model": MODEL, "input": PROMPT})),
};

static API: Pooling = Pooling {
    list: "data",
    result: |index| json!({"object": "embedding", "index": index, "embedding": vec![0.125; 64]}),
};
