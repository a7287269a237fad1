//! The kinds of request. Their latencies are too unlike to be pooled, so metrics and reports keep them apart.

use serde::Serialize;
use strum::{Display, EnumCount, EnumIter, IntoStaticStr, VariantArray};

use super::schema::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Workload {
    Generation,
    /// Embeddings, rerank and classify: one pass over the input, and no output tokens.
    Pooling,
    Transcription,
    Speech,
}

impl Workload {
    /// A log may name an API that this release does not know. Most APIs generate, so it is taken to.
    pub fn of_api(name: &str) -> Self {
        match name {
            "embeddings" | "rerank" | "classify" => Self::Pooling,
            "transcription" => Self::Transcription,
            "speech" => Self::Speech,
            _ => Self::Generation,
        }
    }

    pub fn has_output_tokens(self) -> bool {
        matches!(self, Self::Generation | Self::Transcription)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A request's workload, except that prefill legs are set apart. The caller behind a prefill leg is
/// measured where the reply is decoded, and would otherwise count twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestClass {
    Generation,
    Pooling,
    Transcription,
    Speech,
    PrefillLeg,
}

impl RequestClass {
    pub fn new(workload: Workload, prefill_only: bool) -> Self {
        match workload {
            Workload::Generation if prefill_only => Self::PrefillLeg,
            Workload::Generation => Self::Generation,
            Workload::Pooling => Self::Pooling,
            Workload::Transcription => Self::Transcription,
            Workload::Speech => Self::Speech,
        }
    }

    pub fn of(record: &Record) -> Self {
        Self::new(record.workload(), record.prefill_only)
    }

    pub fn is_from_a_caller(self) -> bool {
        self != Self::PrefillLeg
    }
}

/// Each class is named by its range of input tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumCount, EnumIter, IntoStaticStr)]
pub enum PromptSize {
    #[strum(serialize = "0-255")]
    Tiny,
    #[strum(serialize = "256-1023")]
    Short,
    #[strum(serialize = "1024-4095")]
    Medium,
    #[strum(serialize = "4096-16383")]
    Long,
    #[strum(serialize = "16384+")]
    Huge,
}

impl PromptSize {
    pub fn of(input_tokens: u64) -> Self {
        match input_tokens {
            0..256 => Self::Tiny,
            256..1024 => Self::Short,
            1024..4096 => Self::Medium,
            4096..16384 => Self::Long,
            _ => Self::Huge,
        }
    }
}
