//! What OpenTelemetry's GenAI conventions call our APIs and outcomes. Spans and metrics share these names.

use crate::record::Outcome;

/// `gen_ai.operation.name`. The conventions have none for rerank, classify or audio, which keep their own.
pub fn operation_name(api: &str) -> &str {
    match api {
        "chat" | "responses" | "messages" | "ollama" | "cohere" => "chat",
        "gemini" => "generate_content",
        "embeddings" | "rerank" | "classify" | "transcription" | "speech" => api,
        _ => "text_completion",
    }
}

/// `gen_ai.provider.name`. A proxy sees whose API is spoken, and not who serves it.
pub fn provider_name(api: &str) -> &str {
    match api {
        "chat" | "completions" | "responses" | "embeddings" | "transcription" | "speech" => "openai",
        "messages" => "anthropic",
        "gemini" => "gcp.gen_ai",
        _ => api,
    }
}

/// `error.type`. An unmeasured request is not known to have failed.
pub fn error_type(outcome: Outcome) -> Option<&'static str> {
    if outcome.is_success() || outcome == Outcome::Unmeasured { None } else { Some(outcome.name()) }
}
