//! Why a probe could not be made. A request that fails is a result, and none of these.

use std::io;
use std::path::PathBuf;

use crate::observe::Api;
use crate::support::runtime::RuntimeError;
use crate::support::tls::TrustError;
use crate::support::url::UrlError;
use crate::tools::report::ReportError;
use crate::tools::show::PrintError;
use crate::tools::sim::SimError;
use crate::tools::traffic::TrafficError;

/// A URL, a header or a key may be a secret, so no message repeats one.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("--slo and --html are for a load; add --concurrency 1,2,4,8,16, --rate or --replay")]
    NoLoad,
    #[error("--replay sends generation requests, which the API {0} does not take")]
    NotGeneration(Api),
    #[error("--request-log {0:?} is being replayed; name another file")]
    LogIsReplayed(PathBuf),
    #[error("can't catch Ctrl-C: {0}")]
    Signal(io::Error),
    #[error("URL: {0}")]
    Url(#[from] UrlError),
    #[error("URL: its query is not valid in a URL")]
    Query,
    #[error("--model: {0:?} can't be part of a URL")]
    ModelInPath(String),
    #[error("--ca: {0}")]
    Trust(#[from] TrustError),
    #[error("--header: write it like 'X-Tenant: blue', on one line")]
    HeaderSyntax,
    #[error("--header: there are too many")]
    TooManyHeaders,
    #[error("--api-key-env: that variable is not set; give its name, such as OPENAI_API_KEY, and export it")]
    KeyNotSet,
    #[error("--api-key-env: the key has characters that a header can't hold")]
    KeySyntax,
    #[error("--prompt-file {0:?}: {1}; name a text file")]
    PromptFile(PathBuf, io::Error),
    #[error("--prompt-file {0:?} is empty; write the prompt in it")]
    EmptyPromptFile(PathBuf),
    #[error("--request-log: stdout carries the result; name a file")]
    LogToStdout,
    #[error("--request-log {0:?}: {1}; name a file in a folder that can be written to")]
    OpenLog(PathBuf, io::Error),
    #[error("can't write to --request-log: {0}")]
    WriteLog(io::Error),
    #[error(transparent)]
    Sim(#[from] SimError),
    #[error(transparent)]
    Report(#[from] ReportError),
    #[error(transparent)]
    Traffic(#[from] TrafficError),
    #[error(transparent)]
    Print(#[from] PrintError),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
}

impl ProbeError {
    /// Whether the command line is at fault.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Report(error) => error.is_usage(),
            Self::Traffic(_)
            | Self::Signal(_)
            | Self::WriteLog(_)
            | Self::Sim(_)
            | Self::Print(_)
            | Self::Runtime(_) => false,
            _ => true,
        }
    }
}
