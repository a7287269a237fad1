//! The servers whose metrics can be compared.

use serde::Serialize;

use super::Scrape;
use super::window::{ALL, Selection};

pub(super) const NOT_RECOGNISED: &str = "it has no metrics of vLLM, SGLang (which needs --enable-metrics), TGI or \
    llama.cpp (which needs --metrics); for other servers, compare a --request-log instead";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Vllm,
    Sglang,
    Tgi,
    Llamacpp,
}

impl Engine {
    pub(super) const ALL: [Self; 4] = [Self::Vllm, Self::Sglang, Self::Tgi, Self::Llamacpp];

    pub(super) fn recognise(scrape: &Scrape) -> Option<Self> {
        Self::ALL.into_iter().find(|engine| scrape.has_prefix(engine.prefix()))
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Vllm => "vLLM",
            Self::Sglang => "SGLang",
            Self::Tgi => "TGI",
            Self::Llamacpp => "llama.cpp",
        }
    }

    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Vllm => "vllm_",
            Self::Sglang => "sglang_",
            Self::Tgi => "tgi_",
            Self::Llamacpp => "llamacpp_",
        }
    }

    /// The others serve one model, and do not name it.
    pub(super) fn model_label(self) -> Option<&'static str> {
        matches!(self, Self::Vllm | Self::Sglang).then_some("model_name")
    }

    /// How many requests the server finished, for whatever reason.
    pub(super) fn finished(self, server: &Selection<'_>) -> Option<f64> {
        match self {
            Self::Vllm => Some(server.growth("request_success", ALL)? - further_choices(server)),
            Self::Tgi => server.growth("request_success", ALL),
            Self::Sglang => server.growth("num_requests", ALL),
            Self::Llamacpp => None,
        }
    }
}

/// vLLM counts each choice of a request with n > 1 as a finished request.
pub(super) fn further_choices(vllm: &Selection<'_>) -> f64 {
    let growth = |name| vllm.growth(name, ALL).unwrap_or(0.0);
    growth("request_params_n_sum") - growth("request_params_n_count")
}
