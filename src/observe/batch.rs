//! How many prompts a request holds.

use super::json::Value;

/// The top-level keys that hold a prompt or a list of them on some API, each with the path of its elements.
pub const KEYS: [(&str, &str); 12] = [
    ("prompt", "prompt[]"),
    ("text", "text[]"),
    ("input_ids", "input_ids[]"),
    ("input", "input[]"),
    ("inputs", "inputs[]"),
    ("content", "content[]"),
    ("texts", "texts[]"),
    ("documents", "documents[]"),
    ("items", "items[]"),
    ("text_2", "text_2[]"),
    ("data_2", "data_2[]"),
    ("messages", "messages[]"),
];

/// Counts under every one of `KEYS`, since the rest of the body may yet change which API it is of.
#[derive(Default)]
pub struct Batch([Option<u64>; KEYS.len()]);

impl Batch {
    /// The value of the key at this position in `KEYS`.
    pub fn value(&mut self, key: usize, value: Value<'_>) {
        self.0[key] = match value {
            Value::StringStart => Some(1),
            Value::Open => Some(0),
            // A list of token ids is one prompt.
            Value::Close { empty: false } => self.0[key].max(Some(1)),
            _ => self.0[key],
        };
    }

    pub fn element(&mut self, key: usize, value: Value<'_>) {
        if matches!(value, Value::StringStart | Value::Open) {
            self.0[key] = self.0[key].map(|count| count + 1);
        }
    }

    /// The count under the first of an API's `keys` that the body has.
    pub fn prompts(&self, keys: &[&str]) -> Option<u64> {
        keys.iter().find_map(|wanted| self.0[KEYS.iter().position(|(key, _)| key == wanted)?])
    }
}
