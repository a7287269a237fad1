//! Tells a gateway's banner from a model's reasoning.
//!
//! While it loads a model, llama-swap writes text of its own as reasoning, in events that have no id, model, type or
//! index. A very plain server could write its reasoning in the same way. So such text is held in doubt until the reply
//! goes on: it was a banner if the next event names itself, and output if that is just as bare.

use std::time::Duration;

/// llama-swap draws a line of these above and below its banner.
const RULE: &[u8] = "━".as_bytes();

#[derive(Debug, Default)]
pub(super) struct Banner {
    is_between_rules: bool,
    pub in_doubt: Option<Doubtful>,
}

/// Text that may yet prove to be output.
#[derive(Clone, Copy, Debug)]
pub(super) struct Doubtful {
    pub first: Duration,
    pub last: Duration,
    pub events: u64,
    pub bytes: u64,
}

impl Banner {
    /// Takes the text of a bare event of reasoning that came before any output. Returns whether it may be output.
    pub fn hold(&mut self, text: &[u8], now: Duration) -> bool {
        if text.starts_with(RULE) {
            self.is_between_rules = !self.is_between_rules;
            return false;
        }
        if self.is_between_rules || (self.in_doubt.is_none() && text.trim_ascii().is_empty()) {
            return false;
        }
        let held = self.in_doubt.get_or_insert(Doubtful { first: now, last: now, events: 0, bytes: 0 });
        held.last = now;
        held.events += 1;
        held.bytes += text.len() as u64;
        true
    }
}
