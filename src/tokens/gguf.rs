//! Builds a tokenizer from the GGUF vocabulary that Ollama shows. Ollama has no tokenize route.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::error::SearchError;
use super::vocabulary::Vocabulary;

/// GGUF's `token_type` for control and user-defined tokens, which are never split.
const WHOLE_TOKEN_TYPES: [i32; 2] = [3, 4];

#[derive(Deserialize)]
struct ShowResponse {
    model_info: GgufMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GgufMetadata {
    #[serde(rename = "tokenizer.ggml.model")]
    model: String,
    #[serde(rename = "tokenizer.ggml.pre")]
    pre: Option<String>,
    #[serde(rename = "tokenizer.ggml.tokens")]
    tokens: Option<Vec<String>>,
    #[serde(rename = "tokenizer.ggml.merges")]
    merges: Option<Vec<String>>,
    #[serde(rename = "tokenizer.ggml.token_type")]
    token_types: Option<Vec<i32>>,
}

/// `response` is the body of Ollama's `/api/show`.
pub(super) fn from_ollama(response: &[u8]) -> Result<Vocabulary, SearchError> {
    let response: ShowResponse = serde_json::from_slice(response).map_err(|_| SearchError::GgufMissing)?;
    let info = response.model_info;
    let (Some(tokens), Some(merges), "gpt2") = (info.tokens, info.merges, info.model.as_str()) else {
        return Err(SearchError::GgufModel(info.model));
    };
    // Ollama says `default` for a pre-tokenizer that it does not recognise. A vocabulary without the
    // token "10" must come from one that splits numbers into digits, as SmolLM's does.
    let pre = match info.pre.as_deref().unwrap_or("default") {
        "default" if !tokens.iter().any(|token| token == "10") => "smollm",
        pre => pre,
    };
    let pre_tokenizer = pre_tokenizer(pre).ok_or_else(|| SearchError::GgufPreTokenizer(pre.into()))?;

    let added = added_tokens(&tokens, &info.token_types.unwrap_or_default());
    let vocab: Map<String, Value> = tokens.into_iter().enumerate().map(|(id, token)| (token, id.into())).collect();
    let model = json!({"type": "BPE", "vocab": vocab, "merges": merges, "ignore_merges": pre == "llama-bpe"});
    let file = json!({"version": "1.0", "added_tokens": added, "pre_tokenizer": pre_tokenizer, "model": model});
    Vocabulary::parse(file.to_string().as_bytes()).map_err(SearchError::GgufInvalid)
}

fn added_tokens(tokens: &[String], token_types: &[i32]) -> Vec<Value> {
    let mut added = Vec::new();
    for (id, (token, token_type)) in tokens.iter().zip(token_types).enumerate() {
        if WHOLE_TOKEN_TYPES.contains(token_type) {
            added.push(json!({
                "id": id, "content": token, "special": true,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            }));
        }
    }
    added
}

/// GGUF gives only the name of its pre-tokenizer, so each one's steps are written out here.
fn pre_tokenizer(pre: &str) -> Option<Value> {
    let bytes = |gpt2_words: bool| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": gpt2_words});
    let split = |pattern: String| json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    let words = |digits: &str| {
        split(format!(
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        ))
    };
    let steps = match pre {
        "default" | "gpt-2" | "olmo" | "phi-2" => vec![bytes(true)],
        "smollm" | "starcoder" | "refact" | "command-r" => {
            vec![json!({"type": "Digits", "individual_digits": true}), bytes(true)]
        }
        "llama-bpe" | "llama3" | "dbrx" | "smaug-bpe" => vec![words(r"\p{N}{1,3}"), bytes(false)],
        "qwen2" | "deepseek-r1-qwen" | "stablelm2" => vec![words(r"\p{N}"), bytes(false)],
        _ => return None,
    };
    Some(json!({"type": "Sequence", "pretokenizers": steps}))
}
