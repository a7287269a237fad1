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
    assert!(at_once().heard.gaps.is_empty());
    let record = at_once().events(&[usage(3)]).done();
    assert_eq!((record.itl_ms, record.longest_gap_ms), (None, None));
    assert_eq!(at_once().events(&[content("b")]).heard.gaps, [0, 0, 100]);
}

#[test]
fn a_tools_run_and_hidden_reasoning_are_no_part_of_itl() {
    let text = || json!({"type": "response.output_text.delta", "delta": "a"});
    let whole = |kind| vec![item("added", kind), item("done", kind)];
    let usage = json!({"output_tokens": 55, "output_tokens_details": {"reasoning_tokens": 50}});
    let last = [json!({"type": "response.completed", "response": {"usage": usage}})];
    let reply = |parts: &[Vec<Value>]| Run::new("/v1/responses", SSE).events(&parts.concat()).events(&last).end();
    let record = reply(&[whole("web_search_call"), whole("reasoning"), vec![text(); 5]]);
    assert_eq!((record.ttft_ms, record.itl_ms), (Some(100.0), Some(100.0)));
    for kind in ["web_search_call", "reasoning"] {
        assert_eq!(reply(&[vec![text()], whole(kind), vec![text(); 4]]).itl_ms, None, "{kind}");
    }
}

#[test]
fn claude_has_no_itl_across_a_tool_or_with_thinking_that_is_neither_shown_nor_counted() {
    let itl = |before: &[Value], block: &str, usage: Value| {
        let text = json!({"delta": {"text": "a"}});
        let rest = [json!({"content_block": {"type": block}}), text.clone(), text, json!({"usage": usage})];
        let run = Run::new("/v1/messages", SSE).events(before).events(&rest);
        run.events(&[json!({"type": "message_stop"})]).end().itl_ms
    };
    for block in ["thinking", "redacted_thinking"] {
        assert_eq!(itl(&[], block, json!({"output_tokens": 52})), None);
        let counted = json!({"output_tokens": 52, "output_tokens_details": {"thinking_tokens": 50}});
        assert_eq!(itl(&[], block, counted), Some(100.0));
    }
    let call = [json!({"delta": {"partial_json": "{}"}})];
    assert_eq!(itl(&call, "text", json!({"output_tokens": 4})), Some(100.0));
    assert_eq!(itl(&call, "web_search_tool_result", json!({"output_tokens": 4})), None);
}

#[test]
fn an_item_that_closes_late_is_no_new_output() {
    let text = json!({"type": "response.output_text.delta", "output_index": 0, "delta": "a"});
    let done = json!({"type": "response.output_item.done", "output_index": 0, "item": {"content": [{"text": "a"}]}});
    assert_eq!(last_output(&[text, item("added", "reasoning"), done]), Some(100.0));
}

#[test]
fn output_may_come_only_in_an_opening_or_closing_event() {
    for event in [json!({"message": {"content": [{"name": "roll"}]}}), json!({"delta": {"content": "So far"}})] {
        let record = Run::new("/v1/messages", SSE).events(&[event, json!({"type": "message_stop"})]).end();
        assert_eq!((record.outcome, record.ttft_ms), (Completed, Some(100.0)));
    }
    let refusal = json!({"type": "response.completed", "response": {"output": [{"content": [{"refusal": "No"}]}]}});
    assert_eq!(last_output(&[refusal]), Some(100.0));
}

#[test]
fn token_ids_are_the_count_where_there_is_no_usage() {
    let step = |text, reason: Value| json!({"choices": [{"delta": {"content": text}, "token_ids": [5], "finish_reason": reason}]});
    let (text, bare) = (step("a", Value::Null), step("", Value::Null));
    let record = Run::chat().events(&[text.clone(), bare, text.clone(), step("", json!("tool_calls"))]).done();
    assert_eq!((record.output_tokens, record.e2el_ms, record.itl_ms), (Some(4), Some(300.0), Some(66.667)));
    assert_eq!(Run::chat().events(&[text, content("b")]).done().output_tokens, None);
}

#[test]
fn ids_with_empty_text_are_output_unless_one_only_stops_the_reply() {
    for (path, bare, text) in [
        ("/completion", json!({"content": "", "tokens": [7]}), json!({"content": "a"})),
        ("/generate", json!({"text": "", "output_ids": [7]}), json!({"text": "a"})),
    ] {
        let times = |events: &[Value]| {
            let record = Run::new(path, SSE).events(events).events(&[json!({"stop": true})]).done();
            (record.outcome, record.ttft_ms, record.e2el_ms)
        };
        assert_eq!(times(&vec![bare.clone(); 3]), (Completed, Some(100.0), Some(300.0)));
        assert_eq!(times(&[text, bare.clone()]), (Completed, Some(100.0), Some(100.0)));
        assert_eq!(times(&[bare]), (Empty, None, None));
    }
}

fn last_work(path: &str, events: &[serde_json::Value]) -> Option<u128> {
    Run::new(path, SSE).events(events).observer.progress(&asked(CHAT, "{}")).last_work.map(|at| at.as_millis())
}

#[test]
fn a_prefill_is_work_for_as_long_as_it_advances() {
    let read = |tokens: u64| json!({"prompt_progress": {"total": 900, "processed": tokens}});
    for path in [CHAT, "/v1/completions", "/completion", "/v1/responses", "/v1/messages"] {
        assert_eq!(last_work(path, &[read(0)]), None, "{path}");
        assert_eq!(last_work(path, &[read(0), read(300), read(600), read(600)]), Some(300), "{path}");
    }
    let second_prompt = with(read(300), json!({"index": 1}));
    assert_eq!(last_work("/completion", &[read(900), second_prompt]), Some(200));
}

#[test]
fn a_count_that_rises_is_work_even_with_no_text() {
    let chat = |tokens: u64| with(content(""), json!({"usage": {"completion_tokens": tokens}}));
    let gemini = |tokens: u64| json!({"usageMetadata": {"thoughtsTokenCount": tokens}});
    let sglang = |tokens: u64| json!({"text": "", "meta_info": {"completion_tokens": tokens}});
    assert_eq!(last_work(CHAT, &[0, 4, 9, 9].map(chat)), Some(300));
    assert_eq!(last_work("/models/m:streamGenerateContent", &[0, 4, 9, 9].map(gemini)), Some(300));
    assert_eq!(last_work("/generate", &[0, 4, 9, 9].map(sglang)), Some(300));
}

#[test]
fn output_is_work_but_roles_pings_and_errors_are_not() {
    let error = json!({"error": {"message": "down"}, "usage": {"completion_tokens": 3}});
    let idle = [delta(json!({"role": "assistant"})), json!({"type": "ping"}), error, usage(4)];
    assert_eq!(last_work(CHAT, &idle), None);
    assert_eq!(last_work(CHAT, &[content("a"), content("")]), Some(100));
}

#[test]
fn a_comment_may_tell_how_far_a_prefill_has_come_however_it_is_cut() {
    for_all(10, cuts(), |cuts| {
        let comments = [(100, ": keepalive 512/2000\n\n"), (200, ": keepalive 1024/2000\n\n")];
        let idle = [(300, ": keepalive 1024/2000\n\n"), (400, ": keepalive 1700000000\n\n")];
        let run = comments.into_iter().chain(idle).fold(Run::chat(), |run, (ms, comment)| {
            split(comment.as_bytes(), &cuts).into_iter().fold(run, |run, piece| run.at(ms, piece))
        });
        assert_eq!(run.observer.progress(&asked(CHAT, "{}")).last_work.map(|at| at.as_millis()), Some(200));
    });
}

#[test]
fn media_is_output_but_is_part_of_itl_only_if_its_tokens_are_counted() {
    let omni = with(content("UklGRg"), json!({"modality": "audio"}));
    let audio = delta(json!({"audio": {"data": "UklGRg"}}));
    let with_audio = json!({"usage": {"completion_tokens": 5, "completion_tokens_details": {"audio_tokens": 3}}});
    for media in [omni, audio, delta(json!({"images": [{"type": "image_url"}]}))] {
        let run = || Run::chat().events(&[content("a"), content("b")]).at(2100, sse(&media));
        assert_eq!(run().text(), "ab");
        let record = run().events(&[usage(2)]).done();
        assert_eq!((record.itl_ms, record.e2el_ms), (Some(100.0), Some(2100.0)), "{media}");
        assert_eq!(run().at(2200, sse(&with_audio)).done().itl_ms, Some(500.0));
        assert_eq!(run().events(&[usage(101)]).done().itl_ms, Some(20.0));
        assert_eq!(Run::chat().events(&[content("a b"), media, usage(2)]).done().itl_ms, None);
    }
}

#[test]
fn reasoning_between_tags_is_not_the_answer() {
    let first_answer = |texts: &[&str]| {
        Run::chat().events(&texts.iter().map(|text| content(text)).collect::<Vec<_>>()).done().first_answer_ms
    };
    assert_eq!(first_answer(&["<think>", "a < b", "</think>", "\n\n", "Yes"]), Some(500.0));
    assert_eq!(first_answer(&["\n", "<th", "inking>so<", "</thinking", ">Yes"]), Some(500.0));
    assert_eq!(first_answer(&["[THINK]", "so"]), None);
    for plain in [&["<th", "ead>"][..], &[" ", "Yes"], &["Use ", "<think>"], &["<"]] {
        assert_eq!(first_answer(plain), Some(100.0), "{plain:?}");
    }
}
