//! Each API's paths and events, one file for each.

mod chat;
mod cohere;
mod completions;
mod delta;
mod gemini;
mod llamacpp;
mod messages;
mod ollama;
mod openai;
mod responses;
mod sglang;
mod tgi;
mod triton;
mod twin;

pub(super) use twin::{Call, Routed, SimApi, Twin};

/// The first twin to take a request gets it, so a longer path comes before one that it ends with.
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
    tgi::TWIN,
    sglang::TWIN,
    llamacpp::TWIN,
    cohere::TWIN,
];
