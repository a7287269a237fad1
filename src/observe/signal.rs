//! What an observer reports while a reply is still passing.

use std::time::Duration;

use strum::{EnumCount, EnumIter, IntoStaticStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal<'a> {
    /// The reply named its model. This comes before the output of the same event.
    Model(&'a str),
    FirstOutput(Duration),
    FirstAnswer(Duration),
    Gap(Duration),
    /// More output text, as UTF-8 that may be invalid or end inside a character.
    Text {
        choice: usize,
        text: &'a [u8],
    },
    Lost(Loss),
}

/// Why a measurement was given up so that traffic could go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Loss {
    EventTooLarge,
    JsonTooDeep,
    TooManyChoices,
    DecompressionLimit,
    TokenizerQueueFull,
    TokenizerFailed,
    RequestLogQueueFull,
    RequestLogWriteFailed,
    OtlpQueueFull,
    OtlpSpanUndelivered,
    OtlpPointUndelivered,
    InternalError,
}

impl Loss {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
