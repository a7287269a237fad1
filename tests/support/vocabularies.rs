//! Small real tokenizers, one of each common design.

use serde_json::{Map, Value, json};

pub const WORDS: [&str; 12] = ["Hello", "the", "then", "river", "runs", "aaaa", "aa", "111", "11", "..", "in", "ing"];

/// Tokens and merges that make each of `WORDS` one token, with or without `space` before it.
pub fn tokens_and_merges(space: char) -> (Vec<String>, Vec<String>) {
    let mut tokens: Vec<String> = ('!'..='\u{143}').chain(['▁', '世', '界']).map(String::from).collect();
    let mut merges = vec![];
    for word in WORDS.iter().map(|word| format!("{space}{word}")).chain(WORDS.map(String::from)) {
        for (at, next) in word.char_indices().skip(1) {
            let merged = format!("{}{next}", &word[..at]);
            if !tokens.contains(&merged) {
                merges.push(format!("{} {next}", &word[..at]));
                tokens.push(merged);
            }
        }
    }
    (tokens, merges)
}

fn bpe(space: char) -> Value {
    let (tokens, merges) = tokens_and_merges(space);
    let vocab: Map<String, Value> = tokens.into_iter().zip(0..).map(|(token, id)| (token, json!(id))).collect();
    json!({"type": "BPE", "vocab": vocab, "merges": merges})
}

/// As GPT-2, with truncation, padding and special tokens that a count must not be subject to.
pub fn byte_level() -> Value {
    json!({
        "version": "1.0",
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "padding": {"strategy": {"Fixed": 64}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "!"},
        "post_processor": {"type": "BertProcessing", "sep": ["!", 0], "cls": ["!", 0]},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false},
        "model": bpe('Ġ'),
    })
}

/// As Llama 2: a space before every input, and no cut between words.
pub fn space_prefixed() -> Value {
    let normalizers =
        json!([{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]);
    json!({"version": "1.0", "normalizer": {"type": "Sequence", "normalizers": normalizers}, "model": bpe('▁')})
}

/// As T5.
pub fn unigram() -> Value {
    let vocab: Vec<Value> = tokens_and_merges('▁')
        .0
        .into_iter()
        .zip(0..)
        .map(|(token, id)| json!([token, -3.0 - f64::from(id) / 997.0]))
        .collect();
    let pre_tokenizer = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"});
    json!({"version": "1.0", "pre_tokenizer": pre_tokenizer, "model": {"type": "Unigram", "unk_id": 0, "vocab": vocab}})
}

/// A folder that holds `tokenizer` as its `tokenizer.json`.
pub fn folder(tokenizer: &Value) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();
    folder
}
