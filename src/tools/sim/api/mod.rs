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
mod spec;
mod speech;
mod tgi;
mod tokens;
mod transcription;
mod triton;

pub(super) use spec::{ApiSpec, Call, Routed, SimApi};

/// The APIs that generate text. The first to take a request gets it, so a longer path comes before
/// one that it ends with.
pub(super) const GENERATION_APIS: &[ApiSpec] = &[
    delta::SPEC,
    chat::SPEC,
    completions::SPEC,
    responses::SPEC,
    messages::SPEC,
    gemini::SPEC,
    gemini::ARRAY_SPEC,
    ollama::SPEC,
    triton::SPEC,
    tokens::SPEC,
    tgi::SPEC,
    sglang::SPEC,
    llamacpp::SPEC,
    cohere::SPEC,
];

pub(super) const OTHER_APIS: &[ApiSpec] =
    &[embeddings::SPEC, rerank::SPEC, classify::SPEC, transcription::SPEC, speech::SPEC];
