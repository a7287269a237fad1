//! The few classes of prompt size by which TTFT is compared, in metrics and reports alike.

use strum::{Display, EnumCount, EnumIter, IntoStaticStr};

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
