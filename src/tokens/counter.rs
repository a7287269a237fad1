//! Offers the tokenizers to `exchange`.

use super::{Count, Tokens};
use crate::exchange::{OnCounted, TextCount, TokenCounter};

impl TokenCounter for Tokens {
    fn begin(&self, model: Option<&str>) -> Option<Box<dyn TextCount>> {
        Some(Box::new(Tokens::begin(self, model)?))
    }
}

impl TextCount for Count {
    fn push(&mut self, choice: usize, text: &[u8]) {
        Count::push(self, choice, text);
    }

    fn finish(self: Box<Self>, has_usage: bool, counted: OnCounted) {
        Count::finish(*self, has_usage, counted);
    }
}
