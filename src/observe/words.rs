//! Servers name their finish reasons and their kinds of output freely, but from the same few words. Going by
//! those also holds for the name that a server adds tomorrow.

/// Whether a finish reason or a status says that the server gave up, as `abort`, `network_error` and
/// `insufficient_system_resource` do. A limit or a content filter ends a reply in good order.
pub fn means_failure(reason: &[u8]) -> bool {
    const WORDS: [&str; 13] = [
        "abort",
        "aborted",
        "cancel",
        "canceled",
        "cancelled",
        "error",
        "failed",
        "insufficient",
        "malformed",
        "missing",
        "overloaded",
        "timeout",
        "unexpected",
    ];
    is_among(reason, &["no_image", "too_many_tool_calls"])
        || reason.split(|byte| !byte.is_ascii_alphabetic()).any(|word| is_among(word, &WORDS))
}

/// Whether a finish reason only stands in for null.
pub fn means_unfinished(reason: &[u8]) -> bool {
    is_among(reason, &["", "0", "none", "null", "not_finished", "finish_reason_unspecified"])
}

/// Whether a finish reason says that the limit on output tokens was reached.
pub fn means_token_limit(reason: &[u8]) -> bool {
    is_among(reason, &["length", "max_tokens", "max_output_tokens"])
}

/// Whether an id or a model's name is one that a gateway made up for an event that only keeps the connection open.
pub fn means_keep_alive(name: &[u8]) -> bool {
    name.ends_with(b"keepalive") || name.ends_with(b"keep-alive") || name.ends_with(b"heartbeat")
}

pub fn is_compaction(part_type: &[u8]) -> bool {
    part_type.starts_with(b"compaction")
}

pub fn is_reasoning(part_type: &[u8]) -> bool {
    part_type.starts_with(b"reasoning") || part_type.starts_with(b"thinking")
}

/// Whether the model wrote this part to use a tool. What the tool answers ends in `_output` instead.
pub fn is_tool_call(part_type: &[u8]) -> bool {
    part_type.ends_with(b"_call") || part_type.ends_with(b"_request") || part_type == b"program"
}

fn is_among(word: &[u8], words: &[&str]) -> bool {
    words.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}
