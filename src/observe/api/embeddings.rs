//! Embeddings, as OpenAI, vLLM, SGLang, TEI, llama.cpp, Ollama and Gemini serve them.

use serde_json::json;

use super::pooling;
use super::spec::{INVOCATIONS, PathRule, Prompt, SampleRequest, Spec};

pub(super) static SPEC: Spec = Spec {
    paths: &[
        PathRule::ends_with("/embeddings"),
        PathRule::ends_with("/embedding"),
        PathRule::ends_with("/embed"),
        PathRule::ends_with("/embed_all"),
        PathRule::ends_with("/embed_sparse"),
        // Elsewhere than on SGLang, this can be a tokenizer's route.
        PathRule::ends_with("/encode").except("/token"),
        PathRule::ends_with(":embedContent"),
        PathRule::ends_with(":batchEmbedContents"),
        INVOCATIONS.if_body_has("input"),
        // vLLM also embeds `messages`.
        INVOCATIONS.whenever_body_has("encoding_format"),
    ],
    prompt_keys: &["input", "inputs", "texts", "text", "input_ids", "content", "prompt"],
    sample,
    ..pooling::SPEC
};

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    let ends_with = |suffixes: &[&str]| suffixes.iter().any(|suffix| prompt.path_ends_with(suffix));
    let body = if ends_with(&["/api/embeddings"]) {
        json!({"prompt": prompt.text})
    } else if ends_with(&["/v1/embed", "/v2/embed"]) {
        json!({"texts": [prompt.text]})
    } else if ends_with(&["/encode"]) {
        json!({"text": prompt.text})
    } else if ends_with(&["/embed", "/embed_all", "/embed_sparse"]) && !ends_with(&["/api/embed"]) {
        json!({"inputs": prompt.text})
    } else {
        json!({"input": prompt.text})
    };
    prompt.post_with_model("/v1/embeddings", body)
}
