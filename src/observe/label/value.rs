//! A client chooses a label's value, so it is made short and printable before anything keeps it.

use crate::record::{UNKNOWN_LABEL, is_control};

const MAX_BYTES: usize = 128;

pub fn label_value(found: &[u8]) -> String {
    let found = found.trim_ascii();
    if found.is_empty() {
        return UNKNOWN_LABEL.into();
    }
    let mut value = String::from_utf8_lossy(found).replace(is_control, "\u{fffd}");
    value.truncate(value.floor_char_boundary(MAX_BYTES));
    value.shrink_to_fit();
    value
}
