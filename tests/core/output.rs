//! Output in its rarer forms.

use serde_json::{Value, json};
use streamgauge::record::Outcome::*;

use crate::support::*;

#[test]
fn reasoning_inside_content_parts_is_output_but_no_answer() {
    for part in [
        json!({"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}),
        json!({"type": "reasoning", "summary": [{"text": "hm"}]}),
        json!({"type": "reasoning_text", "text": "hm"}),
    ] {
        let record = Run::chat().events(&[delta(json!({"content": [part]})), content("a")]).done();
        assert_eq!((record.ttft_ms, record.first_answer_ms), (Some(100.0), Some(200.0)), "{part}");
    }
}

fn item(stage: &str, kind: &str) -> Value {
    json!({"type": format!("response.output_item.{stage}"), "item": {"type": kind}})
}

fn last_output(events: &[Value]) -> Option<f64> {
    Run::new("/v1/responses", SSE).events(events).events(&[json!({"type": "response.completed"})]).end().e2el_ms
}

#[test]
fn a_tool_that_is_yet_to_be_invented_is_output_and_its_answer_is_not() {
    let piece = |name| json!({"type": format!("response.{name}.delta"), "delta": "a"});
    let (added, done) = (item("added", "knit_call"), item("done", "knit_call"));
    assert_eq!(last_output(&[added.clone(), done.clone()]), Some(200.0));
    assert_eq!(last_output(&[added, piece("knit_call_pattern"), done, piece("knit_call_output")]), Some(200.0));
    assert_eq!(last_output(&[item("added", "knit_call_output"), item("done", "mcp_list_tools")]), None);
    assert_eq!(last_output(&[json!({"type": "response.image_generation_call.partial_image"})]), Some(100.0));

    let whole = json!({"status": "completed", "output": [{"type": "knit_call", "pattern": {"rows": 3}}]});
    assert_eq!(Run::new("/v1/responses", JSON).at(100, whole.to_string()).end().outcome, Completed);
}

#[test]
fn token_ids_are_output_and_on_their_own_api_a_count() {
    let ids = json!({"choices": [{"index": 0, "token_ids": [7, 8]}]});
    let record = Run::new("/inference/v1/generate", SSE).events(&[ids.clone(), ids.clone()]).done();
    assert_eq!((record.ttft_ms, record.output_tokens, record.itl_ms), (Some(100.0), Some(4), Some(33.333)));
    assert_eq!(Run::chat().events(&[ids]).done().outcome, Completed);
    let stop = json!({"choices": [{"text": "", "token_ids": [2], "finish_reason": "stop"}]});
    assert_eq!(Run::new("/v1/completions", SSE).events(&[stop]).done().outcome, Empty);
}

#[test]
fn completions_may_answer_as_chat_or_as_both() {
    let both = json!({"choices": [{"text": "b", "delta": {"content": "b"}}]});
    assert_eq!(Run::new("/v1/fim/completions", SSE).events(&[content("a"), both]).text(), "ab");
}

#[test]
fn a_reply_with_no_content_type_is_told_by_its_first_byte() {
    let reply = |path, body: &str| Run::request(path, "{}", false).head(10, 200, &[]).at(100, body).end().outcome;
    assert_eq!(reply(CHAT, &(sse(&content("a")) + DONE)), Completed);
    assert_eq!(reply(CHAT, r#"{"choices":[{"message":{"content":"a"}}]}"#), Completed);
    assert_eq!(reply("/api/generate", "{\"response\":\"a\"}\n{\"done\":true}\n"), Completed);
    assert_eq!([reply(CHAT, "<html>"), reply(CHAT, "")], [Unmeasured; 2]);
}

#[test]
fn output_that_came_in_one_read_has_no_pace() {
    let at_once = || Run::chat().at(100, sse(&content("a")).repeat(3));
    assert!(at_once().gaps.is_empty());
    let record = at_once().events(&[usage(3)]).done();
    assert_eq!((record.itl_ms, record.longest_gap_ms), (None, None));
    assert_eq!(at_once().events(&[content("b")]).gaps, [0, 0, 100]);
}
