//! What is told of a request while it is still open.

use std::time::Duration;

use strum::{EnumCount, EnumIter, IntoStaticStr};

use super::fingerprint::Fingerprint;
use crate::record::Cause;

/// Takes what an observer finds, as it finds it.
pub trait Listener {
    fn update(&mut self, update: Update<'_>);

    /// More output text, as UTF-8 that may be invalid or end inside a character. Text is kept out of `Update`, so that
    /// no sink can be given any.
    fn text(&mut self, choice: usize, text: &[u8]);

    fn lost(&mut self, loss: Loss);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update<'a> {
    /// The client has sent the whole request, whose body had this size.
    RequestSent {
        bytes: u64,
    },
    /// The hashes of its prompt, which no sink may write anywhere.
    Prompt(&'a Fingerprint),
    /// The upstream answered 2xx for this model, so the name is a real one.
    ModelAccepted(&'a str),
    FirstOutput(Duration),
    FirstAnswer(Duration),
    Gap(Duration),
    /// A read brought further output. It follows the gaps of that read. Output that had queued up behind a slow client
    /// is left out, since we can't tell when it was made.
    Output,
    /// The record will have at least this many output tokens.
    RunningTokens(u64),
    Done,
    /// How long some bytes waited in the proxy.
    AddedDelay(Duration),
    /// The proxy itself did not run for this long. It comes before what was read after the pause.
    ProxyPaused(Duration),
    /// The client takes no more for now, so the reply is not being read.
    ClientBlocked,
    /// `was_slow` is false after a wait so brief that it is not put down to the client.
    ClientResumed {
        was_slow: bool,
    },
    Ended(Ending),
}

/// How an exchange ended on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Clean,
    ClientLeft,
    /// There was no answer, the reply broke off, or a deadline passed.
    Failed(Cause),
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
    CapturePacketDropped,
    CaptureGap,
    InternalError,
}

impl Loss {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
