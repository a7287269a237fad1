//! The values that `--label` took from one request.

use std::collections::BTreeMap;

/// By the label's name. A client chose each value, so it is text and nothing more.
pub type Labels = BTreeMap<String, String>;

/// The value for a request that has none.
pub const UNKNOWN_LABEL: &str = "unknown";
