//! Model names, ids and finish reasons. A peer chooses them, so their length is bounded.

use super::json::Value;

const MAX_BYTES: usize = 256;

/// Collects a string as the scanner reports it. If a key occurs twice, its last string wins.
pub fn collect(text: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::StringStart => text.clear(),
        Value::Text(piece) => text.extend_from_slice(&piece[..piece.len().min(MAX_BYTES.saturating_sub(text.len()))]),
        _ => {}
    }
}

/// `None` if it is empty.
pub fn to_string(text: &[u8]) -> Option<String> {
    let text = &text[..text.len().min(MAX_BYTES)];
    (!text.is_empty()).then(|| String::from_utf8_lossy(text).into_owned())
}
