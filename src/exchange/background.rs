//! Counts the tokens of a background response once, however often it is read.
//!
//! Such a response outlives its connection, and each read of it ends with the usage of the whole.

use std::collections::VecDeque;

use crate::record::Record;

/// A read is resumed soon after it broke off, so only the latest responses are remembered.
const REMEMBERED: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct BackgroundResponses(VecDeque<Counted>);

#[derive(Debug)]
struct Counted {
    id: String,
    input_tokens: u64,
    output_tokens: u64,
}

impl BackgroundResponses {
    /// Leaves in `record` only the tokens that no earlier record of its response has.
    pub fn count_once(&mut self, record: &mut Record) {
        let Some(id) = record.response_id.clone() else { return };
        let earlier = self.0.iter().rposition(|counted| counted.id == id).and_then(|place| self.0.remove(place));
        let mut counted = earlier.unwrap_or(Counted { id, input_tokens: 0, output_tokens: 0 });

        record.input_tokens = remainder(record.input_tokens, &mut counted.input_tokens);
        record.cached_tokens = record.input_tokens.and(record.cached_tokens);
        record.output_tokens = remainder(record.output_tokens, &mut counted.output_tokens);
        record.token_source = record.output_tokens.and(record.token_source);

        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back(counted);
    }
}

/// What `total` has beyond `counted`, which then rises to it. `None` if it was all counted before.
fn remainder(total: Option<u64>, counted: &mut u64) -> Option<u64> {
    let (total, before) = (total?, *counted);
    *counted = before.max(total);
    (before == 0 || total > before).then(|| total - before)
}
