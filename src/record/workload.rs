//! The kinds of work that a server does. Their latencies are too unlike to be pooled.

use strum::{IntoStaticStr, VariantArray};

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
