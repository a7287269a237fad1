//! Each API's paths and events, one file for each.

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
mod speech;
mod tgi;
mod tokens;
mod transcription;
mod triton;
mod twin;

pub(super) use twin::{Call, Routed, SimApi, Twin};

/// The APIs that generate text. The first twin to take a request gets it, so a longer path comes before
/// one that it ends with.
pub(super) const TWINS: &[Twin] = &[
    delta::TWIN,
    chat::TWIN,
    completions::TWIN,
    responses::TWIN,
    messages::TWIN,
    gemini::TWIN,
    gemini::ARRAY_TWIN,
    ollama::TWIN,
    triton::TWIN,
    tokens::TWIN,
    tgi::TWIN,
    sglang::TWIN,
    llamacpp::TWIN,
    cohere::TWIN,
];

pub(super) const OTHER_TWINS: &[Twin] =
    &[embeddings::TWIN, rerank::TWIN, classify::TWIN, transcription::TWIN, speech::TWIN];
