//! The names under which requests carry prompts and credentials. No label may read from them.

use crate::observe::batch;

/// With `batch::KEYS`, the top-level keys that hold a prompt or a part of one on some API.
const PROMPT_KEYS: &[&str] = &[
    "messages",
    "message",
    "system",
    "instructions",
    "contents",
    "systemInstruction",
    "system_instruction",
    "preamble",
    "chat_history",
    "query",
    "queries",
    "text_1",
    "data_1",
    "text_input",
    "token_ids",
    "prompt_embeds",
    "suffix",
    "input_prefix",
    "input_suffix",
    "input_extra",
    "prediction",
    "tools",
    "functions",
    "template",
    "images",
    "image_data",
    "audio_data",
    "file",
    "ref_text",
];

const CREDENTIAL_WORDS: &[&str] = &[
    "authorization",
    "cookie",
    "apikey",
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "jwt",
    "assertion",
    "signature",
];

/// These are harmless inside a name, as in `X-Auth-Request-User` and `X-Api-Key-Id`.
const CREDENTIAL_ENDINGS: &[&str] = &["key", "auth", "oidc-data", "websocket-protocol"];

pub fn holds_prompt(top_level_key: &str) -> bool {
    PROMPT_KEYS.contains(&top_level_key) || batch::KEYS.iter().any(|&(key, _)| key == top_level_key)
}

/// Every gateway has credential headers of its own, so this goes by the words in the name.
pub fn holds_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_credential = |word: &str| CREDENTIAL_WORDS.iter().any(|credential| word.ends_with(credential));
    name.split(['-', '_', '.']).any(is_credential) || CREDENTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
}
