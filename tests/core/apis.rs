//! What sets each API apart. `scenarios` has what they share.

use serde_json::{Value, json};
use streamgauge::observe::Ending;
use streamgauge::record::Outcome::*;

use crate::support::*;

fn typed(kind: &str, more: Value) -> Value {
    with(json!({"type": kind}), more)
}

#[test]
fn responses_counts_deltas_but_not_their_repeats() {
    let usage = json!({"input_tokens": 9, "output_tokens": 68, "output_tokens_details": {"reasoning_tokens": 64}});
    let run = Run::new("/v1/responses", SSE).events(&[
        typed("response.created", json!({"response": {"id": "r", "model": "m", "error": null, "usage": null}})),
        typed("response.output_item.added", json!({"item": {"type": "reasoning"}})),
        typed("response.reasoning_summary_text.delta", json!({"delta": "Plan."})),
        typed("response.output_item.added", json!({"item": {"type": "function_call", "name": "paint"}})),
        typed("response.function_call_arguments.delta", json!({"delta": "{}"})),
        typed("response.output_item.done", json!({"item": {"name": "paint"}})),
        typed("response.shell_call_output_content.delta", json!({"delta": {"stdout": "x"}})),
        typed("response.mcp_call.failed", json!({})),
        typed("response.web_search_call.completed", json!({})),
        typed(
            "response.incomplete",
            json!({"response": {"incomplete_details": {"reason": "max_output_tokens"}, "usage": usage}}),
        ),
    ]);
    assert_eq!(run.text(), "Plan.paint{}");
    let record = run.done();
    assert_eq!(
        (record.outcome, record.finish_reason.as_deref(), record.model.as_deref()),
        (Completed, Some("max_output_tokens"), Some("m"))
    );
    assert_eq!(
        [record.ttft_ms, record.first_answer_ms, record.e2el_ms, record.completion_ms],
        [300.0, 400.0, 500.0, 1000.0].map(Some)
    );
    assert_eq!((record.output_tokens, record.hidden_tokens, record.itl_ms), (Some(68), Some(64), Some(33.333)));
}

#[test]
fn responses_fails_by_its_own_events_and_is_not_ended_by_done() {
    let text = typed("response.output_text.delta", json!({"delta": "a"}));
    let outcome = |last: Value| Run::new("/v1/responses", SSE).events(&[text.clone(), last]).done().outcome;
    assert_eq!(outcome(typed("response.failed", json!({"response": {}}))), StreamError);
    assert_eq!(outcome(typed("error", json!({"message": "no"}))), StreamError);
    assert_eq!(outcome(text.clone()), Incomplete);
    let background = Run::new("/v1/responses", JSON).at(100, json!({"status": "queued", "output": []}).to_string());
    assert_eq!(background.end().outcome, Unmeasured);
}

#[test]
fn messages_ignores_its_placeholder_and_adds_cached_input() {
    let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 100, "output_tokens": 1});
    let opening = || {
        Run::new("/v1/messages", SSE).events(&[
            typed("message_start", json!({"message": {"model": "m", "content": [], "usage": usage}})),
            typed("content_block_start", json!({"index": 0, "content_block": {"type": "thinking", "thinking": ""}})),
            typed("content_block_delta", json!({"index": 0, "delta": {"thinking": "Hm"}})),
            typed("content_block_delta", json!({"index": 0, "delta": {"signature": "abc"}})),
            typed(
                "content_block_start",
                json!({"index": 1, "content_block": {"type": "tool_use", "name": "paint", "input": {}}}),
            ),
            typed("content_block_delta", json!({"index": 1, "delta": {"partial_json": ""}})),
            typed("content_block_delta", json!({"index": 1, "delta": {"partial_json": "{}"}})),
        ])
    };
    let cut = opening().end();
    assert_eq!((cut.outcome, cut.output_tokens, cut.input_tokens), (Incomplete, None, Some(123)));

    let closing = typed("message_delta", json!({"delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}}));
    let run = opening().events(&[closing]).at(900, "event: message_stop\ndata: {}\n\n");
    assert_eq!(run.heard.gaps, [200, 200]);
    let record = run.end();
    assert_eq!((record.outcome, record.first_answer_ms, record.itl_ms), (Completed, Some(500.0), Some(100.0)));
    assert_eq!(opening().at(800, "event: error\ndata: {\"code\":500}\n\n").end().outcome, StreamError);
}

fn gemini(candidate: Value) -> Value {
    json!({"candidates": [candidate], "modelVersion": "models/g"})
}

const GEMINI: &str = "/v1beta/tunedModels/t:streamGenerateContent";

#[test]
fn gemini_adds_thoughts_to_its_count_and_times_array_elements_at_their_brace() {
    let usage = json!({"usageMetadata": {"promptTokenCount": 6, "candidatesTokenCount": 5, "thoughtsTokenCount": 90}});
    let thought = gemini(json!({"content": {"parts": [{"text": "Plan }]\"", "thought": true}]}}));
    let answer = with(gemini(json!({"content": {"parts": [{"text": "Blue"}]}, "finishReason": "STOP"})), usage);
    let record =
        Run::new(GEMINI, JSON).at(100, format!("[{thought:#}")).at(300, format!(",\r\n{answer:#}")).at(400, "]").end();
    assert_eq!((record.outcome, record.stream, record.model.as_deref()), (Completed, true, Some("g")));
    assert_eq!([record.ttft_ms, record.first_answer_ms, record.completion_ms], [100.0, 300.0, 300.0].map(Some));
    // The whole answer came in one event.
    assert_eq!(record.itl_ms, None);
    assert_eq!((record.output_tokens, record.hidden_tokens), (Some(95), Some(90)));
}

#[test]
fn gemini_reports_errors_outside_of_events_and_blocks_prompts_with_200() {
    let text = gemini(json!({"content": {"parts": [{"text": "a"}]}}));
    for end in ["", "\n", "\n\n"] {
        let bare = format!("{:#}{end}", json!({"error": {"code": 503}}));
        assert_eq!(Run::new(GEMINI, SSE).events(std::slice::from_ref(&text)).at(200, bare).end().outcome, StreamError);
    }
    let blocked = Run::new(GEMINI, SSE).events(&[json!({"promptFeedback": {"blockReason": "SAFETY"}})]).end();
    assert_eq!((blocked.outcome, blocked.finish_reason.as_deref()), (Empty, Some("SAFETY")));
}

#[test]
fn ollama_may_put_output_on_its_done_line() {
    let call = json!({"message": {"content": "", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]}, "done": true, "eval_count": 3});
    let run = Run::new("/api/chat", NDJSON)
        .at(100, "{\"message\":{\"thinking\":\"Hm\"},\"done\":false}\r\n\n")
        .at(300, format!("{call}\n"));
    let record = run.end();
    assert_eq!(
        [record.ttft_ms, record.first_answer_ms, record.completion_ms, record.itl_ms],
        [100.0, 300.0, 300.0, 100.0].map(Some)
    );
    let load = Run::new("/api/generate", JSON).at(100, r#"{"response":"","done":true,"done_reason":"load"}"#).end();
    assert_eq!((load.outcome, load.output_tokens), (Empty, None));
}

#[test]
fn tgi_leaves_out_special_tokens_and_the_repeated_text() {
    let token = |index, text, special, all: Value| json!({"index": index, "token": {"text": text, "special": special}, "generated_text": all});
    let run = Run::new("/generate_stream", SSE).events(&[
        token(1, "a", false, json!(null)),
        token(2, "b", false, json!(null)),
        token(3, "</s>", true, json!("ab")),
    ]);
    assert_eq!(run.text(), "ab");
    let record = run.end();
    assert_eq!((record.output_tokens, record.e2el_ms, record.completion_ms), (Some(3), Some(200.0), Some(300.0)));

    let headers = [("content-type", JSON), ("x-generated-tokens", "4"), ("x-prompt-tokens", "2")];
    let whole = Run::request("/generate", r#"{"inputs":""}"#, false)
        .head(10, 200, &headers)
        .at(20, r#"{"generated_text":"ab"}"#)
        .end();
    assert_eq!((whole.outcome, whole.output_tokens, whole.input_tokens), (Completed, Some(4), Some(2)));
}

#[test]
fn sglang_text_may_be_cumulative_incremental_or_absent() {
    let step = |text: Option<&str>, ids: usize, count: u64| {
        let event =
            json!({"output_ids": vec![7; ids], "meta_info": {"completion_tokens": count, "finish_reason": null}});
        text.map_or(event.clone(), |text| with(event, json!({"text": text})))
    };
    for (events, text) in [
        ([step(Some("a"), 1, 1), step(Some("aa"), 2, 2), step(Some("aa"), 3, 3)], "aa"),
        ([step(Some("a"), 0, 1), step(Some("aa"), 0, 2), step(Some("aa"), 0, 3)], "aa"),
        ([step(Some("a"), 1, 1), step(Some("a"), 1, 2), step(Some(""), 1, 3)], "aa"),
        ([step(Some("a"), 0, 1), step(Some("b"), 0, 2), step(Some(""), 0, 3)], "ab"),
        ([step(Some("a"), 1, 1), step(Some("ab"), 1, 2), step(Some("ab"), 1, 3)], "ab"),
        ([step(None, 1, 1), step(None, 2, 2), step(Some(""), 1, 3)], ""),
    ] {
        let run = Run::new("/generate", SSE).events(&events);
        assert_eq!(run.text(), text);
        let record = run.done();
        assert_eq!((record.output_events, record.e2el_ms, record.output_tokens), (Some(2), Some(200.0), Some(3)));
    }
    assert_eq!(Run::new("/generate", JSON).at(100, r#"{"text":["a"]}"#).end().outcome, Unmeasured);
    let abort = json!({"text": "", "meta_info": {"finish_reason": {"type": "abort"}}});
    assert_eq!(Run::new("/generate", SSE).events(&[abort]).done().outcome, StreamError);
}

#[test]
fn a_batch_in_one_array_adds_up() {
    let item = |output, input| json!({"text": "a", "meta_info": {"completion_tokens": output, "prompt_tokens": input}});
    let record = Run::new("/generate", JSON).at(100, json!([item(3, 10), item(4, 20)]).to_string()).end();
    assert_eq!((record.outcome, record.output_tokens, record.input_tokens), (Completed, Some(7), Some(30)));
}

#[test]
fn llamacpp_is_done_when_its_last_choice_is() {
    let step =
        |index, text, stop, count| json!({"index": index, "content": text, "stop": stop, "tokens_predicted": count});
    let events = [step(0, "a", false, 1), step(0, "", true, 2), step(1, "b", false, 1), step(1, "", true, 3)];
    for path in ["/completion", "/completions"] {
        let record = Run::new(path, SSE).events(&events).end();
        assert_eq!(
            (record.outcome, record.completion_ms, record.output_tokens),
            (Completed, Some(400.0), Some(5)),
            "{path}"
        );
        assert_eq!(Run::new(path, SSE).events(&events[..3]).end().outcome, Incomplete);
    }
}

#[test]
fn triton_is_done_at_a_clean_end_and_counts_per_event() {
    let events = [(json!(""), json!(1)), (json!("a"), json!(1)), (json!(["b", "c"]), json!([1, 2]))]
        .map(|(text, tokens)| json!({"text_output": text, "num_output_tokens": tokens}));
    let run = || Run::new("/v2/models/m/generate_stream", SSE).events(&events);
    assert_eq!(run().heard.texts, [b"ab".to_vec(), b"c".to_vec()]);
    let record = run().end();
    assert_eq!((record.outcome, record.completion_ms, record.output_tokens), (Completed, Some(5000.0), Some(5)));
    assert_eq!(run().finish(300, Ending::ClientLeft).outcome(), Cancelled);
}

#[test]
fn an_events_type_alone_can_say_what_it_is() {
    let outcome = |path, kind| Run::new(path, SSE).events(&[json!({"type": kind})]).end().outcome;
    assert_eq!(outcome("/v1/messages", "ping"), Incomplete);
    assert_eq!(outcome("/v1/messages", "error"), StreamError);
    assert_eq!(outcome("/v1/responses", "response.queued"), Incomplete);
    assert_eq!(outcome("/v1/responses", "queued"), Unmeasured);
}

#[test]
fn responses_reasoning_and_audio_are_output_of_their_own_kinds() {
    let read = |kind| {
        let observation =
            Run::new("/v1/responses", SSE).events(&[json!({"type": kind, "delta": "a"})]).finish(200, Ending::Clean);
        let record = observation.into_record(Some(1));
        (record.ttft_ms, record.first_answer_ms, record.tokenizer_tokens)
    };
    assert_eq!(read("response.reasoning_text.delta"), (Some(100.0), None, Some(1)));
    assert_eq!(read("response.audio.delta"), (Some(100.0), Some(100.0), None));
}

#[test]
fn sglang_is_known_by_its_text_or_its_count_and_repeats_itself_unless_it_lists_only_new_ids() {
    let run = |events: &[_]| Run::new("/generate", SSE).events(events);
    assert_eq!(run(&[json!({"text": "a"})]).done().outcome, Completed);
    let event =
        |ids: &[u8], tokens| json!({"text": "a", "output_ids": ids, "meta_info": {"completion_tokens": tokens}});
    assert_eq!(run(&[event(&[1], 1), event(&[1], 2)]).text(), "aa");
    assert_eq!(run(&[event(&[1], 1), event(&[1, 2], 2)]).text(), "a");
    assert_eq!(run(&[event(&[], 1), event(&[], 2)]).text(), "a");
}

#[test]
fn tritons_none_is_no_finish_reason() {
    let reason = |reason| {
        let run = Run::new("/v2/models/m/generate_stream", SSE);
        run.events(&[json!({"text_output": "a", "finish_reason": reason})]).end().finish_reason
    };
    assert_eq!([reason("None"), reason("stop")], [None, Some("stop".into())]);
}

#[test]
fn cohere_plans_before_it_calls_a_tool_and_counts_what_the_model_wrote() {
    let message = |kind: &str, message| json!({"type": kind, "delta": {"message": message}});
    let usage = json!({"billed_units": {"output_tokens": 2}, "tokens": {"input_tokens": 9.0, "output_tokens": 5.0}});
    let end = |reason: &str| json!({"type": "message-end", "delta": {"finish_reason": reason, "usage": usage}});
    let play = |reason| {
        Run::new("/cohere/v2/chat", SSE).events(&[
            message("message-start", json!({"content": [], "tool_calls": [], "tool_plan": ""})),
            message("tool-plan-delta", json!({"tool_plan": "I will"})),
            message("tool-call-start", json!({"tool_calls": {"function": {"name": "paint", "arguments": ""}}})),
            end(reason),
        ])
    };
    let record = play("TOOL_CALL").done();
    assert_eq!([record.ttft_ms, record.first_answer_ms, record.completion_ms], [200.0, 300.0, 400.0].map(Some));
    assert_eq!((record.outcome, record.input_tokens, record.output_tokens), (Completed, Some(9), Some(5)));
    assert_eq!(["ERROR", "TIMEOUT"].map(|reason| play(reason).done().outcome), [StreamError; 2]);
}
