//! A body that is one JSON value, or an array whose elements are read one by one.
//!
//! This tracks only the punctuation around the values; the JSON scanner finds where each ends.

use super::scanner::is_space;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Document {
    #[default]
    Start,
    InValue,
    BeforeFirstElement,
    InElement,
    AfterElement,
    Complete,
    Invalid,
}

impl Document {
    /// Skips punctuation, and says whether `input` now starts with bytes of a value.
    pub fn reach_value(&mut self, input: &mut &[u8]) -> bool {
        while let Some((&byte, rest)) = input.split_first() {
            *self = match (*self, byte) {
                (Self::InValue | Self::InElement, _) => return true,
                (Self::Invalid, _) => return false,
                (state, _) if is_space(byte) => state,
                (Self::Start, b'[') => Self::BeforeFirstElement,
                (Self::BeforeFirstElement | Self::AfterElement, b']') => Self::Complete,
                (Self::AfterElement, b',') => Self::InElement,
                (Self::Start, _) => {
                    *self = Self::InValue;
                    return true;
                }
                (Self::BeforeFirstElement, _) => {
                    *self = Self::InElement;
                    return true;
                }
                (Self::AfterElement | Self::Complete, _) => Self::Invalid,
            };
            *input = rest;
        }
        false
    }

    pub fn end_value(&mut self) {
        *self = if *self == Self::InElement { Self::AfterElement } else { Self::Complete };
    }
}
