//! How a command's error becomes a message and an exit status.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::support::runtime::RuntimeError;

/// `EX_USAGE` from sysexits.h.
pub const BAD_USAGE: u8 = 64;

/// Why a command could not do its job.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    /// A bad flag or setting. The message names the flag and the fix.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Other(String),
}

impl CommandError {
    pub fn new(is_usage: bool, error: impl std::error::Error) -> Self {
        if is_usage { Self::Usage(error.to_string()) } else { Self::Other(error.to_string()) }
    }

    pub fn report(self) -> ExitCode {
        let _ = writeln!(io::stderr(), "error: {self}");
        match self {
            Self::Usage(_) => BAD_USAGE.into(),
            Self::Other(_) => ExitCode::FAILURE,
        }
    }
}

impl From<RuntimeError> for CommandError {
    fn from(error: RuntimeError) -> Self {
        Self::Other(error.to_string())
    }
}
