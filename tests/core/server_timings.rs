use serde_json::{Value, json};
use streamgauge::record::Record;

use crate::support::*;

/// TTFT, queue, ITL and E2EL.
fn reported(record: &Record) -> Option<[Option<f64>; 4]> {
    record.server.map(|server| [server.ttft_ms, server.queue_ms, server.itl_ms, server.e2el_ms])
}

fn chat_ending_with(more: Value) -> Record {
    Run::chat().events(&[content("a"), content("b"), with(usage(5), more)]).done()
}

#[test]
fn vllm_has_its_queue_added() {
    let record = chat_ending_with(
        json!({"metrics": {"queue_time_ms": 30, "time_to_first_token_ms": 45.5, "generation_time_ms": 100, "mean_itl_ms": 25}}),
    );
    assert_eq!(reported(&record), Some([75.5, 30.0, 25.0, 175.5].map(Some)));
    assert_eq!(record.ttft_residual_ms(), Some(24.5));
}

#[test]
fn llamacpp_has_its_itl_worked_out_anew() {
    let record = chat_ending_with(
        json!({"timings": {"prompt_ms": 140, "predicted_ms": 100, "predicted_n": 5, "predicted_per_token_ms": 20}}),
    );
    assert_eq!(reported(&record), Some([Some(140.0), None, Some(25.0), Some(240.0)]));
    assert_eq!(record.ttft_residual_ms(), Some(0.0));
    let one_token = chat_ending_with(json!({"timings": {"predicted_ms": 0.001, "predicted_n": 1, "prompt_ms": 9}}));
    assert_eq!(one_token.server.unwrap().itl_ms, None);
}

#[test]
fn ollama_has_its_load_and_prefill_added() {
    let durations =
        json!({"total_duration": 9.5e9, "load_duration": 0.7e9, "prompt_eval_duration": 0.3e9, "eval_duration": 8e9});
    let done = with(durations, json!({"response": "a", "done": true, "eval_count": 11}));
    let record = Run::new("/api/generate", NDJSON).at(100, format!("{done}\n")).end();
    assert_eq!(reported(&record), Some([Some(1000.0), None, Some(800.0), Some(9500.0)]));
}

#[test]
fn sglang_reports_seconds() {
    let meta = json!({"completion_tokens": 3, "e2e_latency": 0.5, "first_token_latency": 0.08, "queue_time": 0.01, "decode_throughput": 40});
    let record = Run::new("/generate", SSE).events(&[json!({"text": "a", "meta_info": meta})]).done();
    assert_eq!(reported(&record), Some([80.0, 10.0, 25.0, 500.0].map(Some)));
}

#[test]
fn dynamo_includes_its_queue() {
    let record = chat_ending_with(
        json!({"nvext": {"timing": {"ttft_ms": 80, "prefill_wait_time_ms": 10, "total_time_ms": 190}}}),
    );
    assert_eq!(reported(&record), Some([Some(80.0), Some(10.0), None, Some(190.0)]));
}

#[test]
fn tensorrt_and_tgi_use_headers_or_an_event_after_the_done_signal() {
    let timing = "server_queue;dur=5, server_ttft;dur=80.5,server_e2e;dur=190";
    let expected = Some([Some(80.5), Some(5.0), None, Some(190.0)]);
    let late = format!("event: trtllm.perf_metrics\n{}", sse(&json!({"Server-Timing": timing})));
    assert_eq!(reported(&Run::chat().events(&[content("a")]).at(200, DONE).at(210, late).end()), expected);

    let whole = |more: &[(&str, &str)]| {
        let run = Run::request(CHAT, "{}", false).head(10, 200, &[&[("content-type", JSON)], more].concat());
        reported(&run.at(20, r#"{"choices":[]}"#).end())
    };
    assert_eq!(whole(&[("server-timing", timing)]), expected);
    assert_eq!(whole(&[("x-total-time", "90"), ("x-queue-time", "4")]), Some([None, Some(4.0), None, Some(90.0)]));
    assert_eq!(whole(&[("server-timing", "cache;dur=2"), ("x-total-time", "NaN")]), None);
}

#[test]
fn null_timings_and_those_of_one_choice_among_several_give_nothing() {
    let null = chat_ending_with(json!({"metrics": {"time_to_first_token_ms": null}}));
    assert_eq!((null.server, null.ttft_residual_ms()), (None, None));
    let timed = with(choice(1, "b"), json!({"timings": {"prompt_ms": 9}}));
    assert_eq!(Run::chat().events(&[choice(0, "a"), timed]).done().server, None);
}

#[test]
fn an_absurd_timing_is_unknown() {
    assert_eq!(Run::chat().events(&[json!({"metrics": {"mean_itl_ms": 1e30}})]).done().server, None);
}

#[test]
fn one_token_has_no_itl_whatever_the_server_says_and_no_time_is_negative() {
    let one_token = json!({"metrics": {"mean_itl_ms": 0}, "usage": {"completion_tokens": 1}});
    assert_eq!(Run::chat().events(&[one_token]).done().server, None);
    let head = [("content-type", JSON), ("x-total-time", "-1")];
    assert_eq!(Run::request(CHAT, "{}", false).head(10, 200, &head).end().server, None);
}
