//! Counts that servers report in their own ways.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn reasoning_beside_the_output_or_only_in_the_total_is_added_once() {
    for (more, output, hidden) in [
        (json!({"total_tokens": 28, "reasoning_tokens": 20}), 23, Some(20)),
        (json!({"total_tokens": 28}), 23, Some(20)),
        (json!({"reasoning_tokens": 20}), 23, Some(20)),
        (json!({"total_tokens": 8, "reasoning_tokens": 2}), 3, Some(2)),
        (json!({"total_tokens": 28, "prompt_tokens_details": {"audio_tokens": 20}}), 3, None),
    ] {
        let usage = with(json!({"prompt_tokens": 5, "completion_tokens": 3}), more);
        for event in [json!({"usage": usage}), json!({"x_groq": {"usage": usage}})] {
            let record = Run::chat().events(&[content("a"), event]).done();
            assert_eq!((record.output_tokens, record.hidden_tokens), (Some(output), hidden), "{usage}");
        }
    }
}

#[test]
fn the_count_tells_a_summary_from_the_reasoning() {
    let hidden = |thought: &Value, tokens: u64| {
        let usage = json!({"usage": {"completion_tokens": tokens + 1, "reasoning_tokens": tokens}});
        Run::chat().events(&vec![delta(thought.clone()); 5]).events(&[content("a"), usage]).done().hidden_tokens
    };
    let as_reasoning = json!({"reasoning": "well"});
    let as_summary = json!({"reasoning": "well", "reasoning_details": [{"summary": "well"}]});
    assert_eq!([hidden(&as_reasoning, 12), hidden(&as_reasoning, 900)], [Some(0), Some(900)]);
    assert_eq!([hidden(&as_summary, 5), hidden(&as_summary, 12)], [Some(0), Some(12)]);
}

#[test]
fn input_may_be_restated_or_split_across_events() {
    let split = json!({"input_tokens": 4, "cache_read_input_tokens": 48, "cache_creation_input_tokens": 12});
    for (opening, closing) in [
        (json!({"input_tokens": 64}), json!({"input_tokens": 0, "cache_read_input_tokens": 64})),
        (split.clone(), json!({"cache_read_input_tokens": 48})),
        (split, json!({"input_tokens": 0, "cache_read_input_tokens": 0})),
    ] {
        let events = [json!({"message": {"usage": opening}}), json!({"usage": closing})];
        assert_eq!(Run::new("/v1/messages", SSE).events(&events).end().input_tokens, Some(64), "{closing}");
    }
}

#[test]
fn tool_results_are_input() {
    let reply = json!({"candidates": [], "usageMetadata": {"promptTokenCount": 20, "toolUsePromptTokenCount": 70}});
    assert_eq!(Run::new("/models/m:generateContent", JSON).at(100, reply.to_string()).end().input_tokens, Some(90));
}

#[test]
fn there_is_no_residual_if_decoding_came_before_the_first_output() {
    let residual = |events: usize, usage: Value| {
        let last = json!({"usage": usage, "metrics": {"time_to_first_token_ms": 10}});
        Run::chat().events(&vec![content("a"); events]).events(&[last]).done().ttft_residual_ms()
    };
    assert_eq!(residual(2, json!({"completion_tokens": 12})), Some(90.0));
    assert_eq!(residual(2, json!({"completion_tokens": 12, "reasoning_tokens": 10})), None);
    assert_eq!(residual(1, json!({"completion_tokens": 12})), None);
}

#[test]
fn a_surplus_that_is_cached_input_is_no_output() {
    for (more, input, output) in [
        (json!({"cache_creation_input_tokens": 2000}), Some(2010), 5),
        (json!({"cache_creation_input_tokens": 500, "cache_read_input_tokens": 1500}), Some(2010), 5),
        (json!({"prompt_tokens_details": {"cached_tokens": 2000}, "reasoning_tokens": 2}), Some(2010), 5),
        (json!({"cache_read_input_tokens": 1900}), Some(1910), 105),
        (json!({"prompt_tokens_details": {"cached_tokens": 8}}), Some(10), 2005),
        (json!({"prompt_tokens": 0}), None, 5),
    ] {
        let usage = with(json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 2015}), more);
        let record = Run::chat().events(&[content("a"), json!({"usage": usage})]).done();
        assert_eq!((record.input_tokens, record.output_tokens), (input, Some(output)), "{usage}");
    }
}
