//! How a request ended.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

/// A request has exactly one. Its first failure decides it, and no failure counts after the done signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Completed,
    Empty,
    Incomplete,
    StreamError,
    Malformed,
    HttpError,
    UpstreamError,
    Timeout,
    Cancelled,
    /// Also what an outcome from a later release is read as, since nothing can be concluded from it.
    #[serde(other)]
    Unmeasured,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Completed | Self::Empty)
    }
}
