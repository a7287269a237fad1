//! Merges the user's own keys into a request's body.

use serde_json::{Map, Value};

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
