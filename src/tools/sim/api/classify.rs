//! vLLM's classify.

use serde_json::json;

use super::pooling::Pooling;
use super::twin::{PROMPT, Twin};
use crate::tools::sim::model::MODEL;

pub(super) const TWIN: Twin = Twin {
    name: "classify",
    route: |call| API.route(call, "/classify"),
    example: |_| ("/classify".into(), json!({"model": MODEL, "input": PROMPT})),
};

static API: Pooling = Pooling {
    list: "data",
    result: |index| json!({"index": index, "label": "neutral", "probs": [0.25, 0.75], "num_classes": 2}),
};
