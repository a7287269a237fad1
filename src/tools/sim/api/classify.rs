//! vLLM's classify.

use serde_json::json;

use super::pooling::Pooling;
use super::spec::{ApiSpec, PROMPT};
use crate::tools::sim::request::MODEL;

pub(super) const SPEC: ApiSpec = ApiSpec {
    name: "classify",
    route: |call| API.route(call, "/classify"),
    example: |_| ("/classify".into(), json!({"model": MODEL, "input": PROMPT})),
};

static API: Pooling = Pooling {
    list: "data",
    result: |index| json!({"index": index, "label": "neutral", "probs": [0.25, 0.75], "num_classes": 2}),
};
