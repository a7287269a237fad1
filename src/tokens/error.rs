//! Why there is no tokenizer.

use std::io;
use std::path::PathBuf;

use hyper::StatusCode;

use crate::support::client::RequestError;
use crate::support::tls::TrustError;
use crate::support::url::{BaseUrl, UrlError};

const SOURCES: &str = "give a tokenizer.json, a folder with one, a Hugging Face model id, server, auto or none";
const WAYS_AROUND: &str = "check HF_ENDPOINT and HTTPS_PROXY, or share the server's cache through HF_HOME";

/// Why `--tokenizer` stops the start. All but `Thread` are the fault of a setting.
#[derive(Debug, thiserror::Error)]
pub enum TokenizerError {
    #[error("it is given twice for all models; write MODEL=SOURCE once for each model")]
    DuplicateDefault,
    #[error("it is given twice for the model {0:?}; write MODEL=SOURCE once for each model")]
    DuplicateModel(String),
    #[error(transparent)]
    File(SearchError),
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
    #[error("a web page, not a Hugging Face tokenizer.json")]
    WebPage,
    #[error("not a Hugging Face tokenizer.json ({0})")]
    Invalid(tokenizers::Error),
    #[error("not a Hugging Face tokenizer.json (its parts don't fit)")]
    Inconsistent,
}

/// Why one attempt to get a tokenizer failed.
#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error("can't read {file:?}: {error}; {SOURCES}")]
    ReadFile { file: PathBuf, error: io::Error },
    #[error("{file:?} is {error}; {SOURCES}")]
    InvalidFile { file: PathBuf, error: FileFormatError },
    #[error(
        "it needs at least {} MiB more, and {} MiB of {} MiB can be spared; raise the memory limit",
        .needed.div_ceil(1 << 20), .free >> 20, .limit >> 20
    )]
    NoMemory { needed: u64, free: u64, limit: u64 },
    #[error("loading it was interrupted: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
    #[error("{0} can't be used in a request")]
    UnusableInRequest(&'static str),

    #[error("it is not in the Hugging Face cache, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set; check HF_HOME")]
    HubOffline,
    #[error("it is not in the Hugging Face cache, and only --tokenizer auto downloads")]
    NotCached,
    #[error("HF_ENDPOINT is wrong: {0}")]
    HubEndpoint(UrlError),
    #[error(transparent)]
    HubTrust(TrustError),
    #[error("{endpoint} can't be reached: {error}; {WAYS_AROUND}")]
    HubUnreachable { endpoint: Box<BaseUrl>, error: ureq::Error },
    #[error("{endpoint} can't be reached through {proxy}: {error}; check HTTPS_PROXY and NO_PROXY")]
    HubProxy { endpoint: Box<BaseUrl>, proxy: String, error: ureq::Error },
    #[error("a SOCKS proxy can't be used; give an HTTP proxy in HTTPS_PROXY")]
    SocksProxy,
    #[error("{endpoint} answered {status}; check the id, and for a private or gated model set a valid HF_TOKEN")]
    HubDenied { endpoint: Box<BaseUrl>, status: StatusCode },
    #[error("{0} answered 404; check the id and revision. With no tokenizer.json, only --tokenizer auto can count")]
    HubNotFound(Box<BaseUrl>),
    #[error("{endpoint} answered {status}; {WAYS_AROUND}")]
    HubStatus { endpoint: Box<BaseUrl>, status: StatusCode },
    #[error("the download broke off: {0}; {WAYS_AROUND}")]
    HubBrokeOff(io::Error),
    #[error("the Hub's file is {0}; {WAYS_AROUND}")]
    HubFile(FileFormatError),
    #[error("the Hub's file is over {} MiB; give it as a local file", .0 >> 20)]
    HubFileTooLarge(u64),

    #[error(transparent)]
    EngineUnreachable(RequestError),
    #[error("the upstream answered {status} at {path}")]
    EngineBusy { status: StatusCode, path: &'static str },
    #[error("the upstream's answer at {path} is over the {} MiB that can be spared for it", .max_bytes >> 20)]
    AnswerTooLarge { path: &'static str, max_bytes: usize },
    #[error("the server's /tokenize keeps failing or is too slow")]
    StoppedCounting,
    #[error("the server lists no models and won't tokenize (if it wants a key, set --tokenizer-key)")]
    NothingOffered,
    #[error("the server names no tokenizer and won't tokenize for this model")]
    NothingForModel,
    #[error("the server swaps models, and might load one to tokenize for it")]
    SwapsModels,
    #[error("the server's model {0:?} is no Hugging Face id, and no folder that we can see")]
    UnknownModel(String),
    #[error("at most {0} tokenizers are loaded without being named")]
    TooManyVocabularies(usize),
    /// Why `auto` found no way to count, with the fix that always works.
    #[error("{0}; or name one with --tokenizer MODEL=SOURCE")]
    NotDiscovered(Box<SearchError>),

    #[error("Ollama's /api/show has no vocabulary")]
    GgufMissing,
    #[error("only BPE and SentencePiece can be built from Ollama's vocabulary, and this is {0:?}")]
    GgufModel(String),
    #[error("Ollama's vocabulary is {0}")]
    GgufInvalid(FileFormatError),
}

impl SearchError {
    /// Whether the engine may answer otherwise in a while.
    pub(super) fn may_pass(&self) -> bool {
        matches!(self, Self::EngineUnreachable(_) | Self::EngineBusy { .. } | Self::StoppedCounting)
    }

    /// Whether it only says that the server names no tokenizer within our reach, as many don't.
    pub(super) fn is_ordinary(&self) -> bool {
        matches!(
            self,
            Self::NothingOffered
                | Self::NothingForModel
                | Self::SwapsModels
                | Self::UnknownModel(_)
                | Self::NotCached
                | Self::GgufMissing
        )
    }
}
