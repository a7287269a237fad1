//! Failures and unfinished replies that look like successes.

use serde_json::{Value, json};
use streamgauge::record::Outcome::*;

use crate::support::*;

const GEMINI: &str = "/models/m:streamGenerateContent";

#[test]
fn an_sse_field_named_error_is_one_however_it_is_cut() {
    for_all(20, cuts(), |cuts| {
        let pieces = split(b"error: {\"code\":400}\n\n", &cuts);
        assert_eq!(pieces.into_iter().fold(Run::chat(), |run, piece| run.at(100, piece)).done().outcome, StreamError);
    });
    assert_eq!(Run::chat().at(100, "errors: 0\n\n").done().outcome, Empty);
}

#[test]
fn a_finish_reason_is_judged_by_its_words() {
    let outcome = |reason| Run::chat().events(&[content("a"), finish(reason)]).done().outcome;
    for reason in ["abort", "cancelled", "network_error", "insufficient_system_resource", "server_timeout"] {
        assert_eq!(outcome(reason), StreamError, "{reason}");
    }
    for reason in ["length", "content_filter", "repetition", "model_context_window_exceeded"] {
        assert_eq!(outcome(reason), Completed, "{reason}");
    }
    let first_of_two = json!({"choices": [{"finish_reason": "abort"}, {"index": 1, "finish_reason": "stop"}]});
    assert_eq!(Run::chat().events(&[first_of_two]).done().outcome, StreamError);
}

#[test]
fn a_status_overrules_the_event_that_brings_it() {
    let last = json!({"type": "response.completed", "response": {"status": "cancelled"}});
    assert_eq!(Run::new("/v1/responses", SSE).events(&[last]).end().outcome, StreamError);
    let last = json!({"type": "response.completed", "response": {"status": "in_progress"}});
    assert_eq!(Run::new("/v1/responses", SSE).events(&[last]).end().outcome, Incomplete);
}

#[test]
fn a_whole_reply_may_say_that_it_is_not_done() {
    assert_eq!(Run::new("/api/generate", JSON).at(100, r#"{"response":"a","done":false}"#).end().outcome, Incomplete);
    assert_eq!(Run::request(CHAT, "{}", false).head(10, 202, &[("content-type", JSON)]).end().outcome, Unmeasured);
}

fn candidate(part: Value, reason: Value) -> Value {
    json!({"candidates": [{"content": {"parts": [part]}, "finishReason": reason}]})
}

#[test]
fn a_stream_that_goes_on_needs_another_finish_reason_which_may_be_a_number() {
    let stopped = || Run::new(GEMINI, SSE).events(&[candidate(json!({"text": "a"}), json!("STOP"))]);
    let record = stopped().events(&[candidate(json!({"text": "b"}), json!(1))]).end();
    assert_eq!((record.outcome, record.e2el_ms, record.finish_reason.as_deref()), (Completed, Some(200.0), Some("1")));
    for part in [json!({"text": "b"}), json!({"codeExecutionResult": {"output": "2"}})] {
        assert_eq!(stopped().events(&[candidate(part, json!(0))]).end().outcome, Incomplete);
    }
    assert_eq!(stopped().events(&[json!({"error": {"code": 503}})]).end().outcome, StreamError);
}

#[test]
fn geminis_failures_have_names_and_two_sets_of_numbers() {
    let outcome = |reason: Value, more: Value| {
        Run::new(GEMINI, SSE).events(&[with(candidate(json!({"text": "a"}), reason), more)]).end().outcome
    };
    for reason in [json!("TOO_MANY_TOOL_CALLS"), json!("MISSING_THOUGHT_SIGNATURE"), json!("NO_IMAGE"), json!(10)] {
        assert_eq!(outcome(reason.clone(), json!({})), StreamError, "{reason}");
    }
    assert_eq!(outcome(json!(9), json!({})), Completed);
    let on_vertex = |number: u8| outcome(json!(number), json!({"createTime": "2025-01-01T00:00:00Z"}));
    assert_eq!([on_vertex(9), on_vertex(10)], [StreamError, Completed]);
}

/// The status of the caller's mistake, or `None` if the error is the server's failure.
fn refusal(run: Run) -> Option<u16> {
    let record = run.done();
    assert_eq!((record.outcome, record.status), (StreamError, Some(200)));
    assert_eq!(record.is_failure(), record.refusal_status.is_none());
    assert_eq!(record.code(), record.refusal_status.or(Some(200)));
    record.refusal_status
}

#[test]
fn an_error_that_calls_itself_a_4xx_is_the_callers_in_every_api() {
    let abort = json!({"text": "", "meta_info": {"finish_reason": {"type": "abort", "status_code": 400}}});
    for (path, event, status) in [
        (CHAT, json!({"error": {"type": "BadRequestError", "code": 400}}), 400),
        (CHAT, json!({"error": {"code": "404"}}), 404),
        (CHAT, json!({"error": {"type": "ContextWindowExceededError"}}), 400),
        (CHAT, json!({"error": {"type": "invalid_request_error", "code": "model_not_found"}}), 404),
        ("/api/chat", json!({"error": "too long", "status": 400}), 400),
        (CHAT, json!({"object": "error", "code": 400}), 400),
        (CHAT, json!({"error": {"message": "Input validation error: too long", "http_status_code": 422}}), 422),
        ("/generate_stream", json!({"error": "too long", "error_type": "validation"}), 422),
        ("/generate", abort, 400),
        ("/v1/messages", json!({"type": "error", "error": {"type": "request_too_large"}}), 413),
        ("/v1/responses", json!({"type": "error", "code": "context_length_exceeded"}), 400),
        ("/v1/responses", json!({"type": "response.failed", "response": {"error": {"code": "invalid_prompt"}}}), 400),
        (GEMINI, json!({"error": {"status": "INVALID_ARGUMENT"}}), 400),
    ] {
        assert_eq!(refusal(Run::new(path, SSE).at(100, sse(&event))), Some(status), "{event}");
    }
    assert_eq!(refusal(Run::new(CHAT, JSON).at(100, r#"{"error":{"code":403}}"#)), Some(403));
    for framed in ["error: {\"code\":400}\n\n", "{\"error\":\n{\"code\":400}}\n\n"] {
        assert_eq!(refusal(Run::chat().at(100, framed)), Some(400), "{framed}");
    }
}

#[test]
fn any_other_error_is_the_servers() {
    for error in [
        json!("too long"),
        json!({"type": "FileNotFoundError"}),
        json!({"type": "TemplateEngineCrash"}),
        json!({"code": "worker_not_found"}),
        json!({"code": "worker_not_found", "type": "invalid_request_error"}),
        json!({"code": 408}),
        json!({"code": 424}),
        json!({"code": 429}),
        json!({"code": 500, "type": "invalid_request_error"}),
        json!({"code": "rate_limit_exceeded", "type": "invalid_request_error"}),
        json!({"message": "Model is overloaded", "http_status_code": 422}),
        json!({"message": "Request failed during generation: out of memory", "http_status_code": 422}),
    ] {
        assert_eq!(refusal(Run::chat().events(&[json!({"error": error})])), None, "{error}");
    }
    let error = |code: u16| json!({"error": {"code": code}});
    assert_eq!(refusal(Run::chat().events(&[content("a"), error(400)])), None);
    assert_eq!(refusal(Run::chat().events(&[error(500), error(400)])), None);
}
