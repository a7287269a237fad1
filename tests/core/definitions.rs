use std::time::Duration;

use serde_json::json;
use streamgauge::observe::*;
use streamgauge::record::*;

use crate::support::*;

#[test]
fn a_whole_record_has_every_key_in_order() {
    let run = Run::request(CHAT, r#"{"model":"asked","stream":true}"#, false)
        .head(20, 200, &[("content-type", "Text/Event-Stream; charset=utf-8")])
        .at(30, sse(&with(delta(json!({"role": "assistant", "content": ""})), json!({"id": "r1", "model": "served"}))))
        .at(100, sse(&delta(json!({"reasoning": "Hm."}))))
        .at(150, sse(&content("Blue")))
        .at(400, sse(&content(" sky")))
        .at(410, sse(&finish("stop")))
        .at(420, sse(&usage(8)))
        .at(450, DONE);
    assert_eq!((run.heard.gaps.clone(), run.text()), (vec![50, 250], "Hm.Blue sky".into()));
    let record = run.finish(500, Ending::Clean).into_record(Some(7));
    let line = concat!(
        r#"{"v":1,"started_at":"1970-01-01T00:00:00.000000Z","api":"chat","model":"asked","stream":true,"status":200,"#,
        r#""outcome":"completed","finish_reason":"stop","headers_ms":20.0,"ttft_ms":100.0,"first_answer_ms":150.0,"#,
        r#""last_output_ms":400.0,"e2el_ms":400.0,"completion_ms":450.0,"duration_ms":500.0,"itl_ms":42.857,"#,
        r#""longest_gap_ms":250.0,"client_wait_ms":0.0,"tokens_per_second":20.0,"output_events":3,"input_tokens":7,"#,
        r#""output_tokens":8,"hidden_tokens":null,"token_source":"usage","usage_tokens":8,"tokenizer_tokens":7,"#,
        r#""concurrency":1,"trace_id":null,"response_id":"r1","server":null,"id":"0000000000000001","instance":null,"cause":null,"added_delay_ms":null,"#,
        r#""prefill_only":false,"prompts":1,"sequences":1,"labels":{},"request_bytes":null,"cached_tokens":null,"#,
        r#""longest_gap_at_ms":150.0,"interrupted_ms":null,"interrupted_by":null,"interrupted_others_ms":null,"source":null,"scope":null,"#,
        r#""refusal_status":null,"resumed":false,"conversation":null,"continues":null,"repeats":null,"prompt_bytes":null,"#,
        r#""reusable_share":null,"reuses":null,"cache_miss":null,"changed_part":null,"reread_share":null,"peak_concurrency":null}"#,
        "\n"
    );
    assert_eq!(String::from_utf8(record.to_line()).unwrap(), line);
    assert_eq!(serde_json::from_str::<Record>(line).unwrap(), record);
}

#[test]
fn only_non_empty_content_is_output() {
    let openers = [
        delta(json!({"role": "assistant"})),
        delta(json!({"content": null, "reasoning_content": null, "tool_calls": [], "images": []})),
        delta(json!({"content": "", "reasoning": "", "audio": {"id": "a", "data": ""}})),
        delta(json!({"tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": {"arguments": ""}}]})),
        json!({"choices": [], "prompt_filter_results": [{"error": {"code": 1}}], "error": null}),
        json!({"choices": [{"logprobs": {"content": [{"token": "x"}]}}], "obfuscation": "abc"}),
    ];
    let record = Run::chat().events(&openers).at(700, ": ping\n\n").done();
    assert_eq!((record.outcome, record.ttft_ms, record.output_events), (Outcome::Empty, None, Some(0)));
    assert_eq!((record.e2el_ms, record.completion_ms), (None, Some(4000.0)));
}

#[test]
fn each_kind_of_output_stops_ttft() {
    for (output, is_answer) in [
        (json!({"content": " "}), true),
        (json!({"refusal": "No."}), true),
        (json!({"tool_calls": [{"index": 3, "function": {"name": "paint"}}]}), true),
        (json!({"tool_calls": [{"function": {"arguments": "{"}}]}), true),
        (json!({"function_call": {"name": "paint"}}), true),
        (json!({"audio": {"data": "AAAA"}}), true),
        (json!({"reasoning": "Hm"}), false),
        (json!({"reasoning_content": "Hm"}), false),
        (json!({"reasoning_details": [{"text": "Hm"}]}), false),
    ] {
        let record = Run::chat().events(&[content(""), delta(output.clone())]).done();
        assert_eq!((record.ttft_ms, record.first_answer_ms), (Some(200.0), is_answer.then_some(200.0)), "{output}");
        assert_eq!(record.outcome, Outcome::Completed);
    }
}

#[test]
fn reasoning_sent_under_two_names_is_counted_once() {
    let run = Run::chat().events(&[
        delta(json!({"reasoning": "ab", "reasoning_content": "ab"})),
        delta(json!({"reasoning": "", "reasoning_content": "c"})),
    ]);
    assert_eq!(run.text(), "abc");
}

#[test]
fn an_event_is_timed_by_its_last_byte() {
    let event = sse(&content("x"));
    let (most, last) = event.split_at(event.len() - 1);
    assert_eq!(Run::chat().at(100, most).at(130, last).done().ttft_ms, Some(130.0));
}

#[test]
fn itl_divides_by_tokens_and_gaps_stay_per_event() {
    let run = Run::chat().events(&[content("a b c"), content(" d e f"), content(" g h i"), usage(9)]);
    assert_eq!(run.heard.gaps, [100, 100]);
    assert_eq!(run.done().itl_ms, Some(25.0));
}

#[test]
fn one_event_or_one_token_has_no_itl() {
    for events in [vec![content("a b c"), usage(3)], vec![content("a"), content("b"), usage(1)]] {
        let record = Run::chat().events(&events).done();
        assert_eq!((record.itl_ms, record.ttft_ms), (None, Some(100.0)));
        assert!(record.e2el_ms.is_some() && record.tokens_per_second.is_some());
    }
}

#[test]
fn hidden_reasoning_counts_as_tokens_but_not_in_itl() {
    let usage = json!({"usage": {"completion_tokens": 100, "completion_tokens_details": {"reasoning_tokens": 95}}});
    let hidden = Run::chat().events(&[content("a"), content("b"), usage.clone()]).done();
    assert_eq!((hidden.output_tokens, hidden.hidden_tokens, hidden.itl_ms), (Some(100), Some(95), Some(25.0)));
    assert_eq!(hidden.tokens_per_second, Some(500.0));

    let as_text = Run::chat().events(&vec![content("a"); 12]).events(std::slice::from_ref(&usage)).done();
    assert_eq!((as_text.hidden_tokens, as_text.itl_ms), (Some(0), Some(11.111)));

    let streamed = Run::chat().events(&[delta(json!({"reasoning": "a".repeat(95)})), content("b"), usage]).done();
    assert_eq!((streamed.hidden_tokens, streamed.itl_ms), (Some(0), Some(1.01)));
}

#[test]
fn several_choices_have_their_own_gaps_and_summed_spans() {
    let run =
        Run::chat().events(&[choice(0, "a"), choice(1, "x"), choice(0, "b"), choice(0, "c"), choice(1, "y"), usage(8)]);
    assert_eq!(run.heard.gaps, [200, 100, 300]);
    assert_eq!(run.heard.texts, [b"abc".to_vec(), b"xy".to_vec()]);
    assert_eq!(run.done().itl_ms, Some(100.0));

    let one_event_each = Run::chat().events(&[choice(0, "a b"), choice(1, "x y"), usage(4)]).done();
    assert_eq!(one_event_each.itl_ms, None);
}

#[test]
fn a_choice_past_the_limit_is_still_output_but_gives_no_rates() {
    let run = Run::chat().events(&[choice(0, "a"), choice(0, "b"), choice(1 << 40, "x"), choice(5000, "y"), usage(4)]);
    assert_eq!(run.heard.losses, [Loss::TooManyChoices]);
    let record = run.done();
    assert_eq!((record.outcome, record.e2el_ms, record.itl_ms), (Outcome::Completed, Some(400.0), None));
}

#[test]
fn a_whole_reply_has_e2el_at_its_end_and_no_ttft() {
    let body = json!({"model": "m", "choices": [{"message": {"content": "a"}}, {"message": {"content": "b"}}], "usage": {"completion_tokens": 50}});
    let run = Run::new(CHAT, JSON).at(300, body.to_string());
    assert_eq!((run.heard.texts.len(), run.heard.gaps.len()), (2, 0));
    let record = run.finish(500, Ending::Clean).into_record(None);
    assert_eq!((record.stream, record.model.as_deref(), record.output_events), (false, Some("m"), None));
    assert_eq!(
        (record.e2el_ms, record.completion_ms, record.tokens_per_second),
        (Some(500.0), Some(500.0), Some(100.0))
    );
    assert_eq!(
        [record.ttft_ms, record.first_answer_ms, record.last_output_ms, record.itl_ms, record.longest_gap_ms],
        [None; 5]
    );
}

#[test]
fn a_slow_reader_makes_no_gap_and_no_itl() {
    let mut run = Run::chat().events(&[content("a"), content("b")]).client_blocks_until(2200);
    run = run.at(2200, sse(&content("c"))).at(2200, sse(&content("d")));
    run = run.events(&[content("e"), content("f"), usage(6)]);
    assert_eq!(run.heard.gaps, [100, 100]);
    let record = run.done();
    assert_eq!((record.client_wait_ms, record.longest_gap_ms, record.itl_ms), (2000.0, Some(100.0), None));
    assert_eq!(record.e2el_ms, Some(2400.0));
}

#[test]
fn a_whole_reply_that_says_it_is_done_still_ends_with_its_body() {
    assert_eq!(Run::new("/api/generate", JSON).at(100, r#"{"response":"a","done":true}"#).end().e2el_ms, Some(5000.0));
}

#[test]
fn reasoning_is_hidden_if_the_other_tokens_account_for_every_event() {
    let usage = json!({"usage": {"completion_tokens": 10, "reasoning_tokens": 8}});
    assert_eq!(Run::chat().events(&[content("a"), content("b"), usage]).done().hidden_tokens, Some(8));
}

#[test]
fn a_summary_that_the_tokenizer_counted_is_in_itls_span_too() {
    let parts = |parts| json!({"candidates": [{"content": {"parts": parts}}]});
    let run = Run::new("/models/m:streamGenerateContent", SSE).events(&[
        parts(json!([{"text": "a", "thought": true}, {"thoughtSignature": "x"}])),
        parts(json!([{"text": "b"}])),
        parts(json!([{"text": "c"}])),
        json!({"candidates": [{"finishReason": "STOP"}]}),
    ]);
    let record = run.finish(500, Ending::Clean).into_record(Some(5));
    assert_eq!((record.first_answer_ms, record.itl_ms), (Some(200.0), Some(50.0)));
}

#[test]
fn a_record_escapes_every_control_character_and_says_what_a_time_must_be() {
    let line = Run::chat().events(&[json!({"model": "é\u{1b}\u{9b}\u{202e}"})]).end().to_line();
    assert!(str::from_utf8(&line).unwrap().contains(r#""model":"é\u001b\u009b\u202e""#));
    assert!(serde_json::from_str::<Record>(r#"{"started_at":1}"#).unwrap_err().to_string().contains("RFC 3339"));
}

#[test]
fn system_tps_is_all_tokens_over_all_the_time() {
    assert_eq!(system_tokens_per_second(50, Duration::from_secs(4)), Some(12.5));
    assert_eq!(system_tokens_per_second(50, Duration::ZERO), None);
}
