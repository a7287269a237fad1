//! Finds whether a request asks for usage at the end of its stream.

use std::sync::LazyLock;

use crate::observe::Api;
use crate::observe::json::{Paths, Scanner, Value};

static OPTION: LazyLock<Paths<()>> = LazyLock::new(|| Paths::new([("stream_options.include_usage", ())]));

pub(super) struct UsageOption {
    scanner: Scanner<()>,
    pub is_set: bool,
}

impl UsageOption {
    /// `None` for an API that has no such option.
    pub fn of(api: Api) -> Option<Box<Self>> {
        Self::is_offered_by(api).then(|| Box::new(Self { scanner: Scanner::skimming(&OPTION), is_set: false }))
    }

    pub fn is_offered_by(api: Api) -> bool {
        matches!(api, Api::Chat | Api::Completions | Api::Tokens)
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.scanner.feed_to_end(bytes, &mut |(), value| self.is_set = value == Value::Bool(true));
    }
}
