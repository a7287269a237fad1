//! Why the proxy or the tap can't start.

use std::io;
use std::path::PathBuf;

use crate::metrics::UnknownHistogram;
use crate::support::net::BindError;
use crate::support::tls::TrustError;
use crate::tokens::TokenizerError;

/// All but `System` are the fault of a setting, and name its flag and the fix.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("--buckets: {0}")]
    Buckets(UnknownHistogram),
    #[error("--request-log: can't append to {0:?}: {1}; give a file in a writable folder, or - for stdout")]
    RequestLog(PathBuf, io::Error),
    #[error("--tokenizer: {0}")]
    Tokenizer(TokenizerError),
    #[error("--upstream is the --listen address itself; give the inference server's URL")]
    Loop,
    #[error("--upstream-ca: {0}")]
    Trust(#[from] TrustError),
    #[error("{0}: {1}")]
    Bind(&'static str, BindError),
    #[error("can't start: {0}")]
    System(#[from] io::Error),
}

impl From<TokenizerError> for StartError {
    fn from(error: TokenizerError) -> Self {
        match error {
            TokenizerError::Thread(error) => Self::System(error),
            error => Self::Tokenizer(error),
        }
    }
}
