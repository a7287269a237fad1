//! Builds a tokenizer from the GGUF vocabulary that Ollama shows. Ollama has no tokenize route.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use serde_json::{Value, json};

use super::error::SearchError;
use super::loader::LoadPermit;
use super::vocabulary::{BpeParts, Vocabulary};

/// GGUF's `token_type` for control and user-defined tokens, which are never split.
const WHOLE_TOKEN_TYPES: [i32; 2] = [3, 4];
/// No merge is looked for in a longer token, since the time that takes grows with the square of its length.
const LONGEST_MERGED_BYTES: usize = 256;

// The most memory that each of these takes at the peak of a load.
const BYTES_A_STRING: u64 = 80;
const BYTES_A_TOKEN: u64 = 200;
const BYTES_A_WHOLE_TOKEN: u64 = 1000;
const BYTES_A_MERGE: u64 = 160;

#[derive(Deserialize)]
struct ShowResponse {
    model_info: GgufVocabulary,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct GgufVocabulary {
    #[serde(rename = "tokenizer.ggml.model")]
    model: String,
    #[serde(rename = "tokenizer.ggml.tokens")]
    tokens: Option<Vec<String>>,
    #[serde(rename = "tokenizer.ggml.merges")]
    merges: Option<Vec<String>>,
    #[serde(rename = "tokenizer.ggml.scores")]
    scores: Option<Vec<f32>>,
    #[serde(rename = "tokenizer.ggml.token_type")]
    token_types: Option<Vec<i32>>,
    /// The sizes and tunings of one model have the same, and so can share a tokenizer.
    #[serde(skip)]
    pub fingerprint: u64,
}

impl GgufVocabulary {
    /// `response` is the body of Ollama's `/api/show`.
    pub fn parse(response: &[u8], permit: &LoadPermit) -> Result<Self, SearchError> {
        let strings = memchr::memchr_iter(b'"', response).count() as u64 / 2;
        permit.check(4 * response.len() as u64 + BYTES_A_STRING * strings)?;
        let response: ShowResponse = serde_json::from_slice(response).map_err(|_| SearchError::GgufMissing)?;
        let shown = response.model_info;
        if shown.tokens.as_ref().is_none_or(Vec::is_empty) {
            return Err(SearchError::GgufMissing);
        }
        let mut hasher = DefaultHasher::new();
        (&shown.model, &shown.tokens, &shown.merges, &shown.token_types).hash(&mut hasher);
        Ok(Self { fingerprint: hasher.finish(), ..shown })
    }

    pub fn build(self, permit: &LoadPermit) -> Result<Vocabulary, SearchError> {
        let (tokens, listed_merges) = (self.tokens.unwrap_or_default(), self.merges.unwrap_or_default());
        let types = self.token_types.unwrap_or_default();
        let whole_tokens = tokens.iter().zip(types).filter(|(_, kind)| WHOLE_TOKEN_TYPES.contains(kind));
        let whole_tokens: Vec<_> = whole_tokens.map(|(token, _)| token).collect();
        let token_bytes = BYTES_A_TOKEN * tokens.len() as u64 + BYTES_A_WHOLE_TOKEN * whole_tokens.len() as u64;
        permit.check(token_bytes)?;

        let known: HashSet<&str> = tokens.iter().map(String::as_str).collect();
        let (normalizer, pre_tokenizer, ignore_merges) = match self.model.as_str() {
            "gpt2" if !listed_merges.is_empty() => (Value::Null, byte_level_steps(&known), joins_line_ends(&known)),
            // SentencePiece does not cut text into words, and writes a space as this mark.
            "llama" | "gemma4" => {
                (json!({"type": "Replace", "pattern": {"String": " "}, "content": "▁"}), Value::Null, false)
            }
            _ => return Err(SearchError::GgufModel(self.model)),
        };
        let scores = self.scores.unwrap_or_default();
        let by_score = if listed_merges.is_empty() { best_first(&tokens, &scores) } else { Vec::new() };
        let merges = || {
            let listed = listed_merges.iter().filter_map(|merge| merge.split_once(' '));
            let implied = by_score.iter().flat_map(|token| halves(token));
            listed.chain(implied).filter(|(left, right)| known.contains(left) && known.contains(right))
        };
        permit.check(token_bytes + BYTES_A_MERGE * merges().count() as u64)?;
        let merges = merges().map(|(left, right)| (left.into(), right.into())).collect();
        let whole_tokens = whole_tokens.into_iter().cloned().collect();
        drop((known, listed_merges));

        let parts = BpeParts { normalizer, pre_tokenizer, tokens, merges, whole_tokens, ignore_merges };
        Vocabulary::from_parts(parts).map_err(SearchError::GgufInvalid)
    }
}

/// SentencePiece lists no merges. It joins whichever two neighbours make the token with the best score.
fn best_first<'a>(tokens: &'a [String], scores: &[f32]) -> Vec<&'a str> {
    let score = |id: usize| scores.get(id).copied().unwrap_or(0.0);
    let mut ids: Vec<_> = (0..tokens.len()).filter(|&id| tokens[id].len() <= LONGEST_MERGED_BYTES).collect();
    ids.sort_by(|&a, &b| score(b).total_cmp(&score(a)));
    ids.into_iter().map(|id| tokens[id].as_str()).collect()
}

fn halves(token: &str) -> impl Iterator<Item = (&str, &str)> {
    token.char_indices().skip(1).map(|(at, _)| token.split_at(at))
}

/// Whether it has a token for a full stop and a line end, as those since GPT-4's do.
fn joins_line_ends(tokens: &HashSet<&str>) -> bool {
    tokens.contains(".Ċ")
}

/// How text is cut into words. GGUF gives only a name for that, which is new with many a model, and which Ollama often
/// leaves at `default`. But no token spans a cut, so the tokens show where the cuts are.
fn byte_level_steps(tokens: &HashSet<&str>) -> Value {
    let bytes = |gpt2_words: bool| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": gpt2_words});
    let joins_digits = tokens.contains("10");
    let steps = if joins_line_ends(tokens) {
        let contraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
        let word = r"[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+";
        let words =
            if tokens.contains("Ġdon't") { format!("{word}{contraction}?") } else { format!("{contraction}|{word}") };
        let digits = if joins_digits { r"\p{N}{1,3}" } else { r"\p{N}" };
        let pattern = format!(r"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+");
        vec![
            json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false}),
            bytes(false),
        ]
    } else if joins_digits {
        vec![bytes(true)]
    } else {
        vec![json!({"type": "Digits", "individual_digits": true}), bytes(true)]
    };
    json!({"type": "Sequence", "pretokenizers": steps})
}
