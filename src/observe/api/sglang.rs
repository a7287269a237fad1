//! SGLang's `/generate`.

use serde_json::json;

use super::spec::{DoneSignal, FieldTable, PathRule, Prompt, SampleRequest, Spec};
use crate::observe::event::{Cumulative, Event};
use crate::observe::field::{self, Field::*, OutputKind::Answer, Timing::*};
use crate::observe::refusal::ErrorDetail::Code;
use crate::observe::usage::{Count, Covers};

const FIELDS: FieldTable = &[
    ("index", Index),
    ("text", Text(Answer)),
    ("output_ids[]", TokenId),
    ("meta_info.id", Id),
    ("meta_info.finish_reason.type", FinishReason),
    ("meta_info.completion_tokens", Tokens(Count::Output)),
    ("meta_info.finish_reason.status_code", ErrorDetail(Code)),
    ("meta_info.prompt_tokens", Tokens(Count::Input)),
    ("meta_info.cached_tokens", Tokens(Count::CachedInput)),
    ("meta_info.queue_time", Timing(QueueSeconds)),
    ("meta_info.first_token_latency", Timing(TtftSeconds)),
    ("meta_info.e2e_latency", Timing(TotalSeconds)),
    ("meta_info.decode_throughput", Timing(DecodeRate)),
];

pub(super) static SPEC: Spec = Spec {
    paths: &[PathRule::ends_with("/generate")],
    prompt_keys: &["text", "input_ids"],
    streamed: &[FIELDS],
    whole: &[FIELDS],
    interpret,
    done_signal: DoneSignal::Marker,
    model_lists: &[],
    sample,
    ..Spec::USUAL
};

fn interpret(event: &mut Event) {
    event.usage.covers = Covers::Choice;
    // Other servers have a `/generate` too, with a list as its `text`.
    event.recognised = event.has(field::Flag::HasText) || event.usage.output.is_some();
    // No field says whether text is cumulative. It is if the event lists every token so far, and on
    // some versions even if it lists only the new ones.
    let token_ids = event.choice().token_ids;
    let only_new_ids = token_ids > 0 && Some(token_ids) != event.usage.output;
    event.cumulative = if only_new_ids { Cumulative::Possibly } else { Cumulative::Probably };
    event.ids_may_be_output = true;
    // A server started without a tokenizer sends only ids.
    if token_ids > 0 && !event.has(field::Flag::HasText) {
        event.choice().mark_opaque();
    }
}

fn sample(prompt: &Prompt<'_>) -> SampleRequest {
    prompt.post("/generate", json!({"text": prompt.text, "sampling_params": {"max_new_tokens": prompt.max_tokens}}))
}
