//! Each limit on measuring, from both sides.

use serde_json::json;
use streamgauge::observe::{Api, Ending, Endpoint, Loss, RequestScan};
use streamgauge::record::Outcome;
use strum::IntoEnumIterator;

use crate::support::*;

#[test]
fn each_loss_has_the_name_that_alerts_know_it_by() {
    let names = "event_too_large json_too_deep too_many_choices decompression_limit tokenizer_queue_full \
        tokenizer_failed request_log_queue_full request_log_write_failed \
        otlp_queue_full otlp_span_undelivered otlp_point_undelivered capture_packet_dropped capture_gap internal_error";
    assert_eq!(Loss::iter().map(Loss::name).collect::<Vec<_>>().join(" "), names);
}

#[test]
fn an_event_with_over_a_mebibyte_of_text_is_timed_but_not_kept() {
    assert_eq!(Run::chat().events(&[content(&"x".repeat(1 << 20))]).heard.losses, []);
    let run = Run::chat().events(&[content(&"x".repeat((1 << 20) + 1)), content("next"), usage(3)]).at(400, DONE);
    assert_eq!(run.heard.losses, [Loss::EventTooLarge]);
    assert_eq!(run.text(), "next");
    let record = run.finish(400, Ending::Clean).into_record(Some(1));
    assert_eq!((record.outcome, record.ttft_ms, record.output_events), (Outcome::Completed, Some(100.0), Some(2)));
    assert_eq!((record.output_tokens, record.tokenizer_tokens), (Some(3), None));
}

#[test]
fn a_request_is_followed_128_deep() {
    let mut scan = RequestScan::new(Endpoint::new(Api::Chat, CHAT));
    scan.feed(&[b'['; 128]);
    assert!(!scan.is_too_deep());
    scan.feed(b"[");
    assert!(scan.is_too_deep());
}

#[test]
fn no_more_prompt_lengths_are_kept_than_there_can_be_choices() {
    let event = |length: usize| with(choice(length - 1, "a"), json!({"usage": {"prompt_tokens": length}}));
    let run = |choices| Run::new("/completions", SSE).events(&(1..=choices).map(event).collect::<Vec<_>>());
    assert_eq!([1024, 1025].map(|choices| run(choices).end().input_tokens), [Some((1..=1024).sum()), None]);
}

#[test]
fn the_1025th_choice_is_one_too_many() {
    assert_eq!(Run::chat().events(&[choice(1023, "a")]).heard.losses, []);
    assert_eq!(Run::chat().events(&[choice(1024, "a")]).heard.losses, [Loss::TooManyChoices]);
    let whole = Run::new("/generate", JSON).at(100, json!(vec![json!({"text": "a"}); 1025]).to_string());
    assert_eq!((whole.heard.texts.len(), whole.heard.losses), (1024, vec![Loss::TooManyChoices]));
}
