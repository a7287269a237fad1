//! Input tokens that the server read from its cache.

use serde_json::{Value, json};

use crate::support::*;

const JSON: &str = "application/json";

/// The input tokens and the cached ones.
type Counts = (Option<u64>, Option<u64>);

fn answered(path: &str, request: Value, reply: Value) -> Counts {
    let run = Run::request(path, &request.to_string(), false).head(10, 200, &[("content-type", JSON)]);
    let record = run.at(100, reply.to_string()).end();
    (record.input_tokens, record.cached_tokens)
}

fn whole(path: &str, reply: Value) -> Counts {
    answered(path, json!({}), reply)
}

fn streamed(path: &str, events: &[Value]) -> Counts {
    let record = Run::new(path, SSE).events(events).done();
    (record.input_tokens, record.cached_tokens)
}

fn openai(input: u64, cached: Value) -> Value {
    json!({"choices": [], "usage": {"prompt_tokens": input, "prompt_tokens_details": {"cached_tokens": cached}}})
}

#[test]
fn each_api_gives_its_reads_as_a_part_of_its_input() {
    let messages = json!({"input_tokens": 1, "cache_read_input_tokens": 6, "cache_creation_input_tokens": 3});
    for (path, reply) in [
        (CHAT, openai(10, json!(6))),
        (CHAT, json!({"choices": [], "usage": {"prompt_tokens": 10, "prompt_cache_hit_tokens": 6}})),
        (CHAT, json!({"choices": [], "timings": {"prompt_n": 4, "cache_n": 6}})),
        (
            "/v1/responses",
            json!({"output": [], "usage": {"input_tokens": 10, "input_tokens_details": {"cached_tokens": 6}}}),
        ),
        ("/v1/messages", json!({"content": [], "usage": messages})),
        (
            "/v1beta/models/m:generateContent",
            json!({"candidates": [], "usageMetadata": {"promptTokenCount": 10, "cachedContentTokenCount": 6}}),
        ),
        ("/api/chat", json!({"done": true, "prompt_eval_count": 10, "prompt_eval_cached_count": 6})),
        ("/generate", json!({"text": "a", "meta_info": {"prompt_tokens": 10, "cached_tokens": 6}})),
        ("/completion", json!({"stop": true, "tokens_evaluated": 10, "tokens_cached": 12, "timings": {"cache_n": 6}})),
        (
            "/v2/chat",
            json!({"finish_reason": "COMPLETE", "usage": {"tokens": {"input_tokens": 10}, "cached_tokens": 6}}),
        ),
    ] {
        assert_eq!(whole(path, reply.clone()), (Some(10), Some(6)), "{reply}");
    }
}

#[test]
fn only_a_stated_zero_is_a_miss_and_hits_never_exceed_the_input() {
    assert_eq!(whole(CHAT, openai(10, json!(0))), (Some(10), Some(0)));
    assert_eq!(whole(CHAT, openai(10, Value::Null)), (Some(10), None));
    assert_eq!(whole(CHAT, openai(10, json!(16))), (Some(10), None));
    assert_eq!(whole(CHAT, openai(10, json!(10))), (Some(10), Some(10)));
    assert_eq!(whole(CHAT, openai(0, json!(0))), (None, None));
    assert_eq!(whole("/completion", json!({"stop": true, "tokens_evaluated": 5, "tokens_cached": 12})).1, None);
    let only_written = json!({"content": [], "usage": {"input_tokens": 1, "cache_creation_input_tokens": 3}});
    assert_eq!(whole("/v1/messages", only_written), (Some(4), None));
}

#[test]
fn ollamas_zero_on_responses_is_no_miss() {
    let cached = |id: &str, cached: u64| {
        let usage = json!({"input_tokens": 10, "input_tokens_details": {"cached_tokens": cached}});
        whole("/v1/responses", json!({"id": id, "output": [], "usage": usage})).1
    };
    assert_eq!(
        [cached("resp_350122", 0), cached("resp_350122", 4), cached("resp_afe54f21a70a5a32", 0)],
        [None, Some(4), Some(0)]
    );
}

#[test]
fn a_later_event_that_leaves_the_cache_out_does_not_erase_it() {
    let start =
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 4, "cache_read_input_tokens": 6}}});
    let end = json!({"type": "message_delta", "usage": {"input_tokens": 4, "output_tokens": 1}});
    assert_eq!(streamed("/v1/messages", &[start, end]), (Some(10), Some(6)));
}

#[test]
fn choices_share_their_prompt_and_a_batch_needs_a_count_for_each() {
    let ended = |index: u64, input: u64, cached: Value| {
        let meta_info = json!({"prompt_tokens": input, "cached_tokens": cached, "finish_reason": {"type": "stop"}});
        json!({"index": index, "text": "a", "meta_info": meta_info})
    };
    let first = || ended(0, 10, json!(2));
    assert_eq!(streamed("/generate", &[first(), ended(1, 10, json!(9))]), (Some(10), Some(2)));
    assert_eq!(streamed("/generate", &[first(), ended(0, 10, json!(9))]), (Some(10), Some(9)));
    assert_eq!(streamed("/generate", &[first(), ended(1, 20, json!(9))]), (Some(30), Some(11)));
    assert_eq!(streamed("/generate", &[first(), ended(1, 20, Value::Null)]), (Some(30), None));
    assert_eq!(answered("/v1/completions", json!({"prompt": ["a", "b"]}), openai(30, json!(9))), (Some(30), None));
    assert_eq!(answered("/v1/completions", json!({"prompt": "a", "n": 2}), openai(30, json!(9))), (Some(30), Some(9)));
}

#[test]
fn ollamas_load_time_is_kept_for_generation_and_embeddings() {
    for path in ["/api/generate", "/api/embed"] {
        let reply = json!({"done": true, "embeddings": [[1]], "load_duration": 7_250_000_000u64});
        let record = Run::new(path, JSON).at(100, reply.to_string()).end();
        assert_eq!(record.server.unwrap().load_ms, Some(7250.0), "{path}");
    }
}

#[test]
fn a_total_may_hold_both_cached_input_and_reasoning_that_the_other_counts_leave_out() {
    let usage = json!({
        "prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 125,
        "prompt_tokens_details": {"cached_tokens": 20}, "completion_tokens_details": {"reasoning_tokens": 3},
    });
    assert_eq!(whole(CHAT, json!({"choices": [], "usage": usage})), (Some(120), Some(20)));
}

#[test]
fn equally_long_prompts_each_count() {
    let reply = |choices: u64| {
        let choice = |cached| json!({"text": "a", "meta_info": {"prompt_tokens": 10, "cached_tokens": cached}});
        (1..=choices).map(choice).collect::<Value>()
    };
    let request = |text: Value, n: u64| json!({"text": text, "sampling_params": {"n": n}});
    assert_eq!(answered("/generate", request(json!(["a", "b", "c"]), 1), reply(3)), (Some(30), Some(6)));
    assert_eq!(answered("/generate", request(json!("a"), 3), reply(3)), (Some(10), Some(1)));
    assert_eq!(answered("/generate", request(json!(["a", "b"]), 2), reply(4)), (Some(20), None));
}

#[test]
fn gemini_leaves_out_a_miss() {
    let event = |reason: Value, more: Value| json!({"candidates": [{"finishReason": reason}], "usageMetadata": with(json!({"promptTokenCount": 10}), more)});
    let cached = |events: &[Value]| streamed("/models/m:streamGenerateContent", events).1;
    let last = || event(json!("STOP"), json!({}));
    assert_eq!(cached(&[last()]), Some(0));
    assert_eq!(cached(&[event(Value::Null, json!({}))]), None);
    assert_eq!(cached(&[event(Value::Null, json!({"cachedContentTokenCount": 6})), last()]), Some(6));
}
