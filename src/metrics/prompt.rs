//! A prompt's bytes, as they count towards the reusable share. The metrics and the live page both add these up.

use crate::record::Record;

#[derive(Clone, Copy)]
pub struct PromptBytes {
    pub all: u64,
    pub reusable: u64,
    /// What a cache miss had the server read again.
    pub reread: u64,
}

impl PromptBytes {
    /// The reusable share stands beside the cached share, which covers only prompts that the server read. So this is
    /// `None` for a request that was refused, or that ended before any answer.
    pub fn of(record: &Record) -> Option<Self> {
        record.ttft_ms.or(record.completion_ms)?;
        let all = record.prompt_bytes?;
        let part = |share: f64| (share * all as f64).round() as u64;
        Some(Self { all, reusable: part(record.reusable_share?), reread: record.reread_share.map_or(0, part) })
    }
}
