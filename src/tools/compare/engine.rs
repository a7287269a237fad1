//! The servers whose metrics can be compared.

use serde::Serialize;
use strum::{EnumIter, IntoStaticStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumIter, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
pub enum ServerKind {
    #[strum(serialize = "vLLM")]
    Vllm,
    #[strum(serialize = "SGLang")]
    Sglang,
    #[strum(serialize = "TGI")]
    Tgi,
    #[strum(serialize = "llama.cpp")]
    Llamacpp,
}

impl ServerKind {
    pub fn title(self) -> &'static str {
        self.into()
    }

    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Vllm => "vllm_",
            Self::Sglang => "sglang_",
            Self::Tgi => "tgi_",
            Self::Llamacpp => "llamacpp_",
        }
    }

    /// The label that names the model. TGI and llama.cpp serve one model, and have none.
    pub(super) fn model_label(self) -> Option<&'static str> {
        matches!(self, Self::Vllm | Self::Sglang).then_some("model_name")
    }
}
