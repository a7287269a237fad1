//! What the engine owes one request, and when it last showed work on it.

use std::time::Duration;

/// Its times are from the request's arrival.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub last_work: Option<Duration>,
    pub owed: Owed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owed {
    /// The client has yet to send the rest of the request, or the request has been refused or answered.
    #[default]
    Nothing,
    /// The engine may be busy with it, but would not show that: it is unstreamed, or its client takes no more.
    Unseen,
    /// The engine should take more of the upload or stream more of the reply, and has done neither since this time.
    Since(Duration),
}
