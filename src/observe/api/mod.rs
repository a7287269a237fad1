//! The inference APIs. Each is one file that holds its paths, its fields and a sample request.

mod chat;
mod classify;
mod cohere;
mod completions;
mod delta;
mod embeddings;
mod gemini;
mod llamacpp;
mod messages;
mod ollama;
mod openai;
mod pooling;
mod rerank;
mod responses;
mod sglang;
mod spec;
mod speech;
mod tgi;
mod tokens;
mod transcription;
mod triton;

use std::sync::OnceLock;

pub(super) use responses::resumed_response;
use serde::Serialize;
pub use spec::{DoneSignal, HeaderLookup, Prompt, SampleRequest, Spec};
use strum::{Display, EnumCount, EnumString, IntoStaticStr, VariantArray, VariantNames};

use super::field::Field;
use super::json::Paths;
use super::refusal::ErrorDetail::{Code, Message, TgiStatus};
use crate::record::Workload;

/// Every API may report an error, as an object of its own or in the event itself.
const ERROR: spec::FieldTable = &[
    ("error", Field::Error),
    ("error.code", Field::ErrorDetail(Code)),
    ("error.type", Field::ErrorDetail(Code)),
    ("error.status", Field::ErrorDetail(Code)),
    ("error.status_code", Field::ErrorDetail(Code)),
    ("error.http_status_code", Field::ErrorDetail(TgiStatus)),
    ("error.message", Field::ErrorDetail(Message)),
    ("error_type", Field::ErrorDetail(Code)),
    ("code", Field::ErrorDetail(Code)),
];

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Display,
    EnumCount,
    EnumString,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", parse_err_ty = UnknownApi, parse_err_fn = UnknownApi::new)]
pub enum Api {
    Chat,
    Completions,
    Responses,
    Messages,
    Gemini,
    Ollama,
    Tgi,
    Sglang,
    Llamacpp,
    Triton,
    Cohere,
    Delta,
    Tokens,
    Embeddings,
    Rerank,
    Classify,
    Transcription,
    Speech,
}

impl Api {
    pub const ALL: &[Self] = <Self as VariantArray>::VARIANTS;

    pub fn spec(self) -> &'static Spec {
        match self {
            Self::Chat => &chat::SPEC,
            Self::Completions => &completions::SPEC,
            Self::Responses => &responses::SPEC,
            Self::Messages => &messages::SPEC,
            Self::Gemini => &gemini::SPEC,
            Self::Ollama => &ollama::SPEC,
            Self::Tgi => &tgi::SPEC,
            Self::Sglang => &sglang::SPEC,
            Self::Llamacpp => &llamacpp::SPEC,
            Self::Triton => &triton::SPEC,
            Self::Cohere => &cohere::SPEC,
            Self::Delta => &delta::SPEC,
            Self::Tokens => &tokens::SPEC,
            Self::Embeddings => &embeddings::SPEC,
            Self::Rerank => &rerank::SPEC,
            Self::Classify => &classify::SPEC,
            Self::Transcription => &transcription::SPEC,
            Self::Speech => &speech::SPEC,
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn workload(self) -> Workload {
        Workload::of_api(self.name())
    }

    pub fn sample(self, prompt: &Prompt<'_>) -> SampleRequest {
        (self.spec().sample)(prompt)
    }

    /// The API's tables as one tree for the JSON scanner, built on first use.
    pub(super) fn field_paths(self, streamed: bool) -> &'static Paths<Field> {
        static TREES: [[OnceLock<Paths<Field>>; 2]; Api::COUNT] = [const { [const { OnceLock::new() }; 2] }; _];
        TREES[self as usize][usize::from(streamed)].get_or_init(|| {
            let tables = if streamed { self.spec().streamed } else { self.spec().whole };
            let fields = tables.iter().flat_map(|table| table.iter().copied());
            Paths::new(fields.chain(ERROR.iter().copied()))
        })
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an API; use one of {names}", names = <Api as VariantNames>::VARIANTS.join(", "))]
pub struct UnknownApi(String);

impl UnknownApi {
    fn new(name: &str) -> Self {
        Self(name.into())
    }
}
