//! What embeddings, rerank and classify share. Each server has its own shape for their replies, and some use one
//! path for several, so all are read alike.

use serde::Deserialize;

use super::spec::{FieldTable, HeaderLookup, PathFacts, Spec, count_in, model_in_path};
use crate::observe::event::Event;
use crate::observe::field::{Field::*, Timing::*};
use crate::observe::framing::Framing;
use crate::observe::refusal::ErrorDetail::Code;
use crate::observe::usage::{Count, Covers, Usage};

const FIELDS: FieldTable = &[
    ("id", Id),
    ("model", Model),
    ("data", Results),
    ("results", Results),
    ("embedding", Results),
    ("embeddings", Results),
    ("scores", Results),
    ("usage.prompt_tokens", Tokens(Count::Input)),
    ("usage.total_tokens", Tokens(Count::Total)),
    // Cohere's shape
    ("meta.billed_units.input_tokens", Tokens(Count::Total)),
    ("meta.tokens.input_tokens", Tokens(Count::Input)),
    // SGLang
    ("meta_info.finish_reason.status_code", ErrorDetail(Code)),
    ("meta_info.prompt_tokens", Tokens(Count::Input)),
    ("meta_info.finish_reason.type", Status),
    // Gemini
    ("usageMetadata.promptTokenCount", Tokens(Count::Input)),
    // Ollama
    ("prompt_eval_count", Tokens(Count::Input)),
    ("load_duration", Timing(LoadNanoseconds)),
    ("total_duration", Timing(TotalNanoseconds)),
];

pub(super) const SPEC: Spec = Spec {
    read_path: |path| PathFacts { model: model_in_path(path), stream: Some(false) },
    whole: &[FIELDS],
    interpret,
    other_framing: |media_type| media_type.eq_ignore_ascii_case("application/octet-stream").then_some(Framing::Bytes),
    header_usage,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    event.error |= event.status == b"abort";
    // Nothing is generated, so a total is all input.
    event.usage.input = event.usage.input.or(event.usage.total);
    // TEI, SGLang and llama.cpp may answer with a bare array of results.
    if event.is_element {
        event.recognised = true;
        event.has_results = true;
        event.usage.covers = Covers::Input;
    }
}

/// TEI's count, or vLLM's for vectors that are sent as bytes.
fn header_usage(header: HeaderLookup<'_, '_>) -> Usage {
    #[derive(Deserialize)]
    struct Metadata {
        usage: MetadataUsage,
    }
    #[derive(Deserialize)]
    struct MetadataUsage {
        prompt_tokens: u32,
    }
    let in_metadata = || Some(serde_json::from_str::<Metadata>(header("metadata")?).ok()?.usage.prompt_tokens.into());
    Usage::of(count_in(header, "x-compute-tokens").or_else(in_metadata), None)
}
