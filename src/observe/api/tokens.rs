//! vLLM's token-id route.

use super::spec::{PathRule, Spec};

pub(super) static SPEC: Spec = Spec { paths: &[PathRule::ends_with("/inference/v1/generate")], ..Spec::USUAL };
