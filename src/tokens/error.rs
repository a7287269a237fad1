//! Why there is no tokenizer.

use std::io;
use std::path::PathBuf;

use hyper::StatusCode;

use crate::support::client::RequestError;
use crate::support::tls::TrustError;
use crate::support::url::{BaseUrl, UrlError};

const SOURCES: &str = "give a tokenizer.json, a folder with one, a Hugging Face model id, or auto";

/// Why `--tokenizer` stops the start. All but `Thread` are the fault of a setting.
#[derive(Debug, thiserror::Error)]
pub enum TokenizerError {
    #[error("it is given twice for all models; write MODEL=SOURCE once for each model")]
    DuplicateDefault,
    #[error("it is given twice for the model {0:?}; write MODEL=SOURCE once for each model")]
    DuplicateModel(String),
    #[error("{0}; {SOURCES}")]
    File(SearchError),
    #[error("there is no file or folder {id:?}, and {error}; {SOURCES}")]
    Download { id: String, error: Box<SearchError> },
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error("can't start its thread: {0}")]
    Thread(io::Error),
}

/// What a file is, when it is not a tokenizer. Each message completes "the file is".
#[derive(Debug, thiserror::Error)]
pub enum FileFormatError {
    #[error("in UTF-16, not UTF-8")]
    Utf16,
    #[error("compressed with gzip")]
    Gzip,
    #[error("a GGUF model, for which the source is auto")]
    Gguf,
    #[error("a Git LFS pointer, not the file itself")]
    LfsPointer,
    #[error("not a Hugging Face tokenizer.json ({0})")]
    Invalid(tokenizers::Error),
    #[error("not a Hugging Face tokenizer.json (its parts don't fit)")]
    Inconsistent,
}

/// Why one attempt to get a tokenizer failed.
#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error("can't read {file:?}: {error}")]
    ReadFile { file: PathBuf, error: io::Error },
    #[error("{file:?} is {error}")]
    InvalidFile { file: PathBuf, error: FileFormatError },
    #[error("loading it was interrupted: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
    #[error("{0} can't be used in a request")]
    UnusableInRequest(&'static str),

    #[error("{0} is not in the Hugging Face cache, while HF_HUB_OFFLINE is set")]
    HubOffline(String),
    #[error("HF_ENDPOINT is wrong: {0}")]
    HubEndpoint(UrlError),
    #[error(transparent)]
    HubTrust(TrustError),
    #[error("{endpoint} can't be reached: {error}")]
    HubUnreachable { endpoint: Box<BaseUrl>, error: RequestError },
    #[error("{endpoint} answered {status} for the tokenizer.json of {id} (a private or gated model needs HF_TOKEN)")]
    HubDenied { endpoint: Box<BaseUrl>, status: StatusCode, id: String },
    #[error("{endpoint} answered {status} for the tokenizer.json of {id}")]
    HubStatus { endpoint: Box<BaseUrl>, status: StatusCode, id: String },
    #[error("{0} redirects too often")]
    HubRedirects(Box<BaseUrl>),
    #[error("the Hub's file is {0}")]
    HubFile(FileFormatError),

    #[error(transparent)]
    EngineUnreachable(RequestError),
    #[error("the upstream answered {status} at {path}")]
    EngineBusy { status: StatusCode, path: &'static str },
    #[error("the server names no model and has no tokenize route (if it wants a key, set --tokenizer-key)")]
    NothingOffered,
    #[error("the server's model {0:?} is no Hugging Face id, and no folder that we can see")]
    UnknownModel(String),
    #[error("auto loads at most {0} tokenizers")]
    TooManyVocabularies(usize),
    /// A server that is still starting, or a router in front of it, may answer anything. So `auto`
    /// wraps an error that would be permanent in this one, which is not.
    #[error("{0}; name one with --tokenizer MODEL=SOURCE")]
    NotYetFound(Box<SearchError>),

    #[error("Ollama's /api/show has no vocabulary")]
    GgufMissing,
    #[error("only byte-level BPE can be built from Ollama's vocabulary, and this is {0:?}")]
    GgufModel(String),
    #[error("the GGUF pre-tokenizer {0:?} is not one that we know")]
    GgufPreTokenizer(String),
    #[error("Ollama's vocabulary is {0}")]
    GgufInvalid(FileFormatError),
}

impl SearchError {
    /// Whether the same attempt would fail again, however long we waited.
    pub(super) fn is_permanent(&self) -> bool {
        match self {
            Self::HubStatus { status, .. } => *status == StatusCode::NOT_FOUND,
            Self::HubUnreachable { .. }
            | Self::HubRedirects(_)
            | Self::EngineUnreachable(_)
            | Self::EngineBusy { .. }
            | Self::NotYetFound(_) => false,
            _ => true,
        }
    }
}
