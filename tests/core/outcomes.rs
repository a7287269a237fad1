use serde_json::json;
use streamgauge::observe::{Ending, Loss};
use streamgauge::record::Cause;
use streamgauge::record::{Outcome, Outcome::*};

use crate::support::*;

const ERROR: &str = "data: {\"error\":{\"message\":\"no\"}}\n\n";

fn after_output(rest: &str, ending: Ending) -> Outcome {
    let record = Run::chat().events(&[content("a")]).at(200, rest).finish(300, ending).into_record(None);
    assert_eq!(record.ttft_ms, Some(100.0));
    assert_eq!(record.e2el_ms.is_some(), record.outcome == Completed);
    assert_eq!(record.completion_ms.is_some(), record.outcome == Completed);
    record.outcome
}

#[test]
fn without_a_done_signal_the_ending_decides() {
    assert_eq!(after_output(&sse(&finish("stop")), Ending::Clean), Incomplete);
    assert_eq!(after_output("", Ending::Failed(Cause::Reset)), UpstreamError);
    assert_eq!(after_output("", Ending::Failed(Cause::RequestTimeout)), Timeout);
    assert_eq!(after_output("", Ending::ClientLeft), Cancelled);
}

#[test]
fn nothing_after_the_done_signal_spoils_a_success() {
    for ending in
        [Ending::Clean, Ending::Failed(Cause::Reset), Ending::Failed(Cause::RequestTimeout), Ending::ClientLeft]
    {
        assert_eq!(after_output(&format!("{DONE}{ERROR}data: junk\n\n"), ending), Completed);
    }
    let late = Run::chat().events(&[content("a")]).at(200, DONE).at(300, sse(&content("b"))).end();
    assert_eq!((late.e2el_ms, late.completion_ms, late.output_events), (Some(100.0), Some(200.0), Some(1)));
}

#[test]
fn the_first_failure_wins() {
    assert_eq!(after_output(&format!("{ERROR}{DONE}"), Ending::Clean), StreamError);
    assert_eq!(after_output(&format!("{ERROR}data: junk\n\n"), Ending::ClientLeft), StreamError);
    assert_eq!(after_output(&format!("data: junk\n\n{ERROR}{DONE}"), Ending::Failed(Cause::Reset)), Malformed);
}

#[test]
fn errors_come_in_many_forms() {
    for error in [
        &sse(&finish("abort")),
        &sse(&finish("error")),
        "data: {\"error\":\"text\"}\n\n",
        "event: error\ndata: plain\n\n",
        "data: {\"object\":\"error\"}\n\n",
    ] {
        assert_eq!(after_output(&format!("{error}{DONE}"), Ending::Clean), StreamError, "{error}");
    }
    for harmless in [
        "data: {\"error\":null}\n\n",
        "data: {\"error\":{}}\n\n",
        "data: {\"error\":\"\"}\n\n",
        "data:\n\n",
        "event: ping\ndata: pong\n\n",
        "event: error\n\n",
    ] {
        assert_eq!(after_output(&format!("{harmless}{DONE}"), Ending::Clean), Completed, "{harmless}");
    }
}

#[test]
fn an_unterminated_event_can_be_an_error_but_not_a_done_signal() {
    assert_eq!(after_output("data: [DONE]\n", Ending::Clean), Incomplete);
    assert_eq!(after_output("data: {\"choi", Ending::Clean), Incomplete);
    assert_eq!(after_output(ERROR.trim_end(), Ending::Clean), StreamError);
    assert_eq!(after_output(r#"data: {"object":"error"}"#, Ending::Clean), StreamError);
}

#[test]
fn a_missing_done_signal_can_be_accepted() {
    let outcome = |events: &[_], ending| {
        let run = Run::request(CHAT, "{}", true).head(10, 200, &[("content-type", SSE)]);
        let record = run.events(events).finish(900, ending).into_record(None);
        (record.outcome, record.completion_ms)
    };
    assert_eq!(outcome(&[content("a"), finish("stop")], Ending::Clean), (Completed, Some(900.0)));
    assert_eq!(outcome(&[content("a"), finish("stop")], Ending::Failed(Cause::Reset)), (UpstreamError, None));
    assert_eq!(outcome(&[content("a"), finish("")], Ending::Clean), (Incomplete, None));
    assert_eq!(outcome(&[content("a"), choice(1, "b"), finish("stop")], Ending::Clean), (Incomplete, None));
    assert_eq!(outcome(&[content("a"), choice(1, ""), finish("stop")], Ending::Clean), (Completed, Some(900.0)));
    assert_eq!(outcome(&[choice(1, "b"), finish("stop"), finish("stop")], Ending::Clean), (Incomplete, None));
}

#[test]
fn a_status_that_is_not_2xx_is_not_read() {
    let run = Run::request(CHAT, r#"{"stream":true}"#, false).head(10, 429, &[("content-type", SSE)]);
    let record = run.events(&[content("a")]).finish(200, Ending::Clean).into_record(Some(0));
    assert_eq!((record.outcome, record.status, record.stream), (HttpError, Some(429), true));
    assert_eq!((record.headers_ms, record.ttft_ms, record.output_tokens), (Some(10.0), None, None));
}

#[test]
fn whole_replies_fail_too() {
    let outcome = |body: &str| Run::new(CHAT, JSON).at(100, body).end().outcome;
    assert_eq!(outcome(r#"{"choices":[{"message":{"content":""}}]}"#), Empty);
    assert_eq!(outcome(r#"{"error":{"message":"no"}}"#), StreamError);
    assert_eq!(outcome(r#"{"choices":[{"message":{"content":"a"#), Incomplete);
    assert_eq!(outcome(""), Incomplete);
    assert_eq!(outcome("<html>"), Malformed);
    assert_eq!(outcome(r#"{"choices":[]} more"#), Malformed);
}

#[test]
fn an_unknown_format_is_unmeasured_and_says_why() {
    let why = |run: Run| {
        let observation = run.finish(5000, Ending::Clean);
        let why = format!("{} {:?}", observation.cause().unwrap().explanation(), observation.unreadable_header());
        let record = observation.into_record(Some(0));
        assert_eq!((record.outcome, record.output_events, record.output_tokens), (Unmeasured, None, None));
        why
    };
    assert!(why(Run::new(CHAT, "audio/mpeg").at(100, "ID3")).contains("audio/mpeg"));
    let headers = [("content-type", SSE), ("content-encoding", "lzma")];
    assert!(why(Run::request(CHAT, "{}", false).head(10, 200, &headers)).contains("lzma"));
    assert!(why(Run::chat().events(&[json!({"id": "1", "word": "a"})]).at(200, DONE)).contains("none of the fields"));
    assert!(
        why(Run::new("/v1/messages", SSE).events(&[json!({"type": "word", "word": "a"})]))
            .contains("none of the fields")
    );
    assert!(why(Run::new(CHAT, JSON).at(100, r#"{"data":[1]}"#)).contains("none of the fields"));

    let deep = Run::chat().at(100, format!("data: {}\n\n", "[".repeat(200)));
    assert_eq!(deep.heard.losses, [Loss::JsonTooDeep]);
    assert!(why(deep).contains("nested"));
}

#[test]
fn an_outcomes_name_is_the_same_in_labels_tables_and_records() {
    for outcome in [Completed, StreamError, Unmeasured] {
        assert_eq!([json!(outcome.name()), json!(outcome.to_string())], [json!(outcome), json!(outcome)]);
    }
}

#[test]
fn only_more_output_takes_back_a_done_signal_and_only_one_that_was_inferred() {
    let after_marker = Run::chat().events(&[content("a")]).at(200, DONE).at(300, sse(&choice(1, "b"))).end();
    assert_eq!((after_marker.outcome, after_marker.e2el_ms), (Completed, Some(100.0)));

    let after_stop = |late| Run::new("/completion", SSE).events(&[json!({"content": "a", "stop": true}), late]).end();
    assert_eq!(after_stop(json!({"content": "b"})).outcome, Incomplete);
    assert_eq!(after_stop(json!({"index": 1, "content": ""})).completion_ms, Some(100.0));
    assert_eq!(after_stop(json!({"index": 1, "content": "b"})).outcome, Incomplete);
}

#[test]
fn a_ping_need_not_be_json_even_where_other_named_events_must() {
    let outcome = |name| {
        let run = Run::new("/v1/messages", SSE).at(50, format!("event: {name}\ndata: pong\n\n"));
        run.events(&[json!({"type": "message_stop"})]).end().outcome
    };
    assert_eq!([outcome("ping"), outcome("message_delta")], [Empty, Malformed]);
}
