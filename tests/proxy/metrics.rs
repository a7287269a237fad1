use std::time::SystemTime;

use prometheus_client::encoding::prometheus_protobuf::prometheus_data_model::MetricFamily;
use prost::Message;
use serde_json::json;

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

/// A whole stream that took `server_ms` to its first token by the server's word.
fn timed(server_ms: f64) -> String {
    let metrics = json!({"metrics": {"time_to_first_token_ms": server_ms, "mean_itl_ms": 5}});
    format!("{}{}{}data: {metrics}\n\n{DONE}", content("a"), content("b"), usage(3))
}

fn traced(rig: &Rig) -> serde_json::Value {
    let request = chat_request("m").replace("Host:", &format!("traceparent: 00-{TRACE}-b7ad6b7169203331-01\r\nHost:"));
    let record = rig.paced(&request, &timed(0.0));
    rig.gauge.expect("requests_total", &[], 1);
    record
}

fn protobuf_family(gauge: &Gauge, name: &str) -> MetricFamily {
    let (head, body) = gauge.admin_get("/metrics", PROTOBUF);
    assert!(head.contains("application/vnd.google.protobuf"));
    let mut rest = &body[..];
    std::iter::from_fn(|| MetricFamily::decode_length_delimited(&mut rest).ok())
        .find(|family| family.name == name)
        .unwrap()
}

#[test]
fn each_histogram_holds_the_records_own_value() {
    let rig = Rig::new(&[]);
    let record = traced(&rig);
    for (name, value, per_unit) in [
        ("ttft_seconds", &record["ttft_ms"], 1e3),
        ("first_answer_seconds", &record["first_answer_ms"], 1e3),
        ("itl_seconds", &record["itl_ms"], 1e3),
        ("event_gap_seconds", &record["longest_gap_ms"], 1e3),
        ("e2el_seconds", &record["e2el_ms"], 1e3),
        ("completion_seconds", &record["completion_ms"], 1e3),
        ("headers_seconds", &record["headers_ms"], 1e3),
        ("tokens_per_second", &record["tokens_per_second"], 1.0),
        ("request_output_tokens", &json!(3), 1.0),
        ("server_ttft_seconds", &json!(0), 1e3),
        ("server_itl_seconds", &json!(5), 1e3),
        ("ttft_residual_seconds", &record["ttft_ms"], 1e3),
    ] {
        let labels = ["model=\"m\",api=\"chat\""];
        assert_eq!(rig.gauge.metric(&format!("{name}_count"), &labels), Some(1.0), "{name}");
        let sum = rig.gauge.metric(&format!("{name}_sum"), &labels).unwrap();
        assert!((sum * per_unit - value.as_f64().unwrap()).abs() < 1e-3, "{name}: {sum} against {value}");
    }
    rig.gauge.expect("e2el_seconds_count", &["stream=\"true\""], 1);
    rig.gauge.expect("input_tokens_total", &[], 7);
    rig.gauge.expect("token_counts_total", &["source=\"usage\""], 1);
    rig.gauge.expect("build_info", &[env!("CARGO_PKG_VERSION")], 1);
    assert_eq!(rig.gauge.scrape().contains("\nprocess_cpu_seconds_total "), cfg!(target_os = "linux"));
}

#[test]
fn unknown_values_add_no_sample() {
    let rig = Rig::new(&[]);
    rig.chat("m", &format!("{}{}{DONE}", content("a"), content("b")));
    rig.gauge.expect("token_counts_total", &["source=\"none\""], 1);
    for name in
        ["itl_seconds", "tokens_per_second", "request_output_tokens", "server_ttft_seconds", "ttft_residual_seconds"]
    {
        assert_eq!(rig.gauge.metric(&format!("{name}_count"), &[]), None, "{name}");
    }
}

#[test]
fn accept_chooses_the_format_and_exemplars_sit_on_their_bucket() {
    let rig = Rig::new(&["--buckets", "e2el=0,1000"]);
    assert_eq!(traced(&rig)["trace_id"], TRACE);
    let (head, text) = rig.gauge.admin_get("/metrics", "text/plain;q=0.5,application/openmetrics-text;q=0.4");
    assert!(head.contains("text/plain; version=0.0.4") && !String::from_utf8(text).unwrap().contains(TRACE));

    let (head, text) = rig.gauge.admin_get("/metrics", "application/openmetrics-text;version=1.0.0,text/plain;q=0.5");
    let text = String::from_utf8(text).unwrap();
    assert!(head.contains("application/openmetrics-text") && text.ends_with("\n# EOF\n"));
    let bucket =
        text.lines().find(|line| line.starts_with("streamgauge_e2el_seconds_bucket") && line.contains(TRACE)).unwrap();
    assert!(
        bucket.contains("le=\"1000.0\"") && bucket.contains(&format!("}} 1 # {{trace_id=\"{TRACE}\"}} ")),
        "{bucket}"
    );
    assert_eq!(text.matches(TRACE).count(), 4);

    let histogram = protobuf_family(&rig.gauge, "streamgauge_e2el_seconds").metric.remove(0).histogram.unwrap();
    let traces: Vec<_> =
        histogram.bucket.iter().map(|bucket| Some(bucket.exemplar.as_ref()?.label[0].value.as_str())).collect();
    assert_eq!((traces, histogram.positive_delta), (vec![None, Some(TRACE), None], vec![1]));
}

#[test]
fn classic_and_native_buckets_include_their_upper_edge() {
    let rig = Rig::new(&["--buckets", "server_ttft_seconds=0.5,1"]);
    for ms in [0.0, 500.0, 500.0, 501.0, 4000.0] {
        rig.chat("m", &timed(ms));
    }
    rig.gauge.expect("requests_total", &[], 5);
    let histogram = protobuf_family(&rig.gauge, "streamgauge_server_ttft_seconds").metric.remove(0).histogram.unwrap();
    let classic: Vec<_> = histogram.bucket.iter().map(|bucket| (bucket.upper_bound, bucket.cumulative_count)).collect();
    assert_eq!(classic, [(0.5, 3), (1.0, 4), (f64::INFINITY, 5)]);
    // With 16 buckets to a doubling, 0.5 is bucket -16 and 4 is bucket 32.
    let spans: Vec<_> = histogram.positive_span.iter().map(|span| (span.offset, span.length)).collect();
    assert_eq!((histogram.schema, histogram.zero_count, histogram.sample_count), (4, 1, 5));
    assert_eq!((spans, histogram.positive_delta), (vec![(-16, 2), (46, 1)], vec![2, -1, 0]));
}

#[test]
fn default_edges_include_those_of_vllm() {
    let rig = Rig::new(&[]);
    traced(&rig);
    for (name, edges) in [
        ("ttft", "0.001 0.005 0.01 0.02 0.04 0.06 0.08 0.1 0.25 0.5 0.75 1 2.5 5 7.5 10 20 40 80 160 640 2560"),
        ("itl", "0.01 0.025 0.05 0.075 0.1 0.15 0.2 0.3 0.4 0.5 0.75 1 2.5 5 7.5 10 20 40 80"),
        ("e2el", "0.3 0.5 0.8 1 1.5 2 2.5 5 10 15 20 30 40 50 60 120 240 480 960 1920 7680"),
    ] {
        let ours = protobuf_family(&rig.gauge, &format!("streamgauge_{name}_seconds"))
            .metric
            .remove(0)
            .histogram
            .unwrap()
            .bucket;
        for edge in edges.split(' ') {
            assert!(ours.iter().any(|bucket| Ok(bucket.upper_bound) == edge.parse()), "{name} lacks {edge}");
        }
    }
}

/// The value on each line of a scrape by Prometheus that starts with `name`.
fn scraped(gauge: &Gauge, name: &str) -> Vec<f64> {
    let request = "GET /metrics HTTP/1.1\r\nHost: a\r\nX-Prometheus-Scrape-Timeout-Seconds: 10\r\n\r\n";
    let body = String::from_utf8(Peer::connect(&gauge.admin).send(request).message().1).unwrap();
    let lines = body.lines().filter(|line| line.starts_with(&format!("streamgauge_{name}")));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn a_scraper_gets_a_new_series_at_zero_once_but_curl_never_does() {
    let rig = Rig::new(&[]);
    traced(&rig);
    let histogram = scraped(&rig.gauge, "ttft_seconds");
    assert!(histogram.len() > 3 && histogram.iter().all(|&value| value == 0.0), "{histogram:?}");
    assert_eq!(scraped(&rig.gauge, "ttft_seconds_count"), [1.0]);

    rig.chat("n", &timed(0.0));
    rig.gauge.expect("output_tokens_total", &["model=\"n\""], 3);
    assert_eq!(scraped(&rig.gauge, "output_tokens_total"), [3.0, 0.0]);
    assert_eq!(scraped(&rig.gauge, "output_tokens_total"), [3.0, 3.0]);
}

#[test]
fn no_gauge_is_held_back_and_in_a_drain_nothing_is() {
    let rig = Rig::new(&["--drain-delay", "5m"]);
    assert_eq!(scraped(&rig.gauge, "build_info"), [1.0]);
    traced(&rig);
    rig.gauge.signal(rustix::process::Signal::TERM);
    eventually("failing readiness", || rig.gauge.admin_status("/readyz") == "503");
    assert_eq!(scraped(&rig.gauge, "output_tokens_total"), [3.0]);
}

#[test]
fn a_name_earns_its_label_by_a_2xx_and_up_to_the_limit() {
    let rig = Rig::new(&["--max-models", "2"]);
    let refused = reply("404 Not Found", "application/json", "{}");
    assert_eq!(rig.exchange(&chat_request("junk"), &refused)["model"], "junk");
    rig.chat("a\"\\\n<b>", DONE);
    rig.exchange(&post(CHAT, "{}"), &reply("200 OK", "application/json", r#"{"model":"served","choices":[]}"#));
    rig.chat("third", DONE);
    rig.exchange(&chat_request("served"), &refused);
    rig.exchange(&post(CHAT, "{}"), &refused);
    for (model, requests) in [("other", 2), (r#"a\"\\\n<b>"#, 1), ("served", 2), ("unknown", 1)] {
        rig.gauge.expect("requests_total", &[&format!("model=\"{model}\"")], requests);
    }
    assert!(!rig.gauge.scrape().contains("junk"));
}

#[test]
fn an_open_stream_shows_its_phase_its_stall_and_its_tokens_so_far() {
    let rig = Rig::new(&["--stall-after", "50ms"]);
    let (mut client, mut server) = rig.send(&chat_request("m"));
    rig.gauge.expect("requests_stalled", &["phase=\"waiting\""], 1);
    server.send(SSE_HEAD).chunk(content(""));
    rig.gauge.expect("requests_in_flight", &["model=\"m\"", "phase=\"waiting\""], 1);

    let running = json!({"choices": [{"delta": {"content": "a"}}], "usage": {"completion_tokens": 5}});
    server.chunk(format!("data: {running}\n\n"));
    // Comments are not progress.
    eventually("a stall", || {
        server.chunk(": ping\n\n");
        rig.gauge.metric("requests_stalled", &["phase=\"generating\""]) == Some(1.0)
    });
    assert!(rig.gauge.metric("longest_silence_seconds", &["phase=\"generating\""]) >= Some(0.05));
    assert_eq!(rig.gauge.admin_status("/healthz"), "200");
    rig.gauge.expect("ttft_seconds_count", &[], 1);
    rig.gauge.expect("requests_total", &["upstream_error"], 0);
    rig.gauge.expect("output_tokens_total", &[], 5);

    server.chunk(usage(6)).chunk(DONE);
    rig.gauge.expect("longest_silence_seconds", &[], 0);
    server.chunk("");
    client.message();
    rig.gauge.expect("requests_total", &[], 1);
    rig.gauge.expect("output_tokens_total", &[], 6);
}

#[test]
fn goodput_counts_each_request_once() {
    let rig = Rig::new(&["--slo", "itl=1us"]);
    rig.chat("m", &(content("a") + &usage(1) + DONE));
    rig.paced(&chat_request("m"), &(content("a") + &content("b") + &usage(2) + DONE));
    rig.chat("m", &content("cut"));
    rig.chat("m", DONE);
    for result in ["good", "slow", "failed", "unknown"] {
        rig.gauge.expect("slo_requests_total", &[&format!("result=\"{result}\"")], 1);
    }
}

#[track_caller]
fn assert_no_figure_of_generation(gauge: &Gauge) {
    for name in [
        "ttft_seconds_count",
        "event_gap_seconds_count",
        "e2el_seconds_count",
        "completion_seconds_count",
        "headers_seconds_count",
        "request_output_tokens_count",
        "output_tokens_total",
        "token_counts_total",
        "slo_requests_total",
        "requests_in_flight",
    ] {
        assert_eq!(gauge.metric(name, &[]).unwrap_or(0.0), 0.0, "{name}");
    }
}

#[test]
fn embeddings_are_counted_by_api_and_timed_apart() {
    let rig = Rig::new(&["--slo", "e2el=1h"]);
    let (mut client, mut server) = rig.send(&post("/v1/embeddings", r#"{"model": "e", "input": "a"}"#));
    rig.gauge.expect("other_requests_in_flight", &["api=\"embeddings\""], 1);
    assert_no_figure_of_generation(&rig.gauge);

    let body = json!({"data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": 9}});
    server.send(reply("200 OK", "application/json", &body.to_string()));
    client.message();
    let labels = "model=\"e\",api=\"embeddings\"";
    rig.gauge.expect("requests_total", &[labels, "outcome=\"completed\""], 1);
    rig.gauge.expect("input_tokens_total", &[labels], 9);
    rig.gauge.expect("pooling_input_tokens_sum", &[labels], 9);
    rig.gauge.expect("pooling_e2el_seconds_count", &[labels], 1);
    assert_no_figure_of_generation(&rig.gauge);
}

#[test]
fn streamed_transcription_and_speech_are_timed_apart() {
    let rig = Rig::new(&["--slo", "e2el=1h"]);
    let text = format!("{}{}{}{DONE}", content("a"), content("b"), usage(2));
    rig.pass(&post("/v1/audio/transcriptions", ""), &reply("200 OK", "text/event-stream", &text));
    rig.pass(&post("/v1/audio/speech", r#"{"model": "s"}"#), &reply("200 OK", "audio/mpeg", &"x".repeat(200)));
    rig.gauge.expect("requests_total", &["outcome=\"completed\""], 2);
    for name in ["transcription_ttft", "transcription_e2el", "speech_ttft", "speech_e2el"] {
        rig.gauge.expect(&format!("{name}_seconds_count"), &[], 1);
    }
    assert_no_figure_of_generation(&rig.gauge);
}

#[test]
fn a_prefill_leg_is_counted_but_not_as_a_caller() {
    let rig = Rig::new(&["--slo", "e2el=1h"]);
    let request = json!({"model": "m", "max_tokens": 1, "kv_transfer_params": {"do_remote_decode": true}});
    let body =
        json!({"choices": [{"message": {"content": "a"}}], "usage": {"prompt_tokens": 7, "completion_tokens": 1}});
    rig.pass(&post(CHAT, &request.to_string()), &reply("200 OK", "application/json", &body.to_string()));
    rig.gauge.expect("prefill_legs_total", &["outcome=\"completed\",code=\"200\""], 1);
    rig.gauge.expect("prefill_leg_seconds_count", &[], 1);
    rig.gauge.expect("requests_total", &[], 0);
    assert_eq!(rig.gauge.metric("input_tokens_total", &[]), None);
    assert_no_figure_of_generation(&rig.gauge);
}

#[test]
fn prompts_and_choices_beyond_the_first_are_counted() {
    let rig = Rig::new(&[]);
    rig.chat("m", DONE);
    rig.gauge.expect("requests_total", &[], 1);
    assert_eq!(rig.gauge.metric("further_prompts_total", &[]), None);

    let request = json!({"model": "m", "prompt": ["a", "b", "c"], "n": 4});
    let (mut client, mut server) = rig.send(&post("/v1/completions", &request.to_string()));
    rig.gauge.expect("sequences_in_flight", &[], 12);
    server.send(reply("200 OK", "application/json", r#"{"choices": [{"text": "a"}]}"#));
    client.message();
    for (name, count) in [("further_prompts_total", 2), ("further_choices_total", 9), ("forked_prompts_total", 3)] {
        rig.gauge.expect(name, &["outcome=\"completed\""], count);
    }
}

#[test]
fn the_proxys_own_503s_are_told_from_the_servers() {
    let refusals =
        |rig: &Rig, count: u8| rig.gauge.scrape().contains(&format!("\nstreamgauge_overload_refusals_total {count}\n"));
    let rig = Rig::new(&[]);
    rig.pass(&post("/other", ""), &reply("503 Busy", "text/plain", ""));
    rig.gauge.expect("passthrough_requests_total", &["503"], 1);
    assert!(refusals(&rig, 0));

    let rig = Rig::new(&["--max-connections", "1"]);
    let _open = rig.stream();
    for request in [chat_request("m"), post("/other", "")] {
        assert!(rig.gauge.connect().send(request).head().starts_with("HTTP/1.1 503"));
    }
    eventually("two refusals", || refusals(&rig, 2));
}

#[test]
fn concurrency_counts_only_the_requests_own_workload() {
    let rig = Rig::new(&[]);
    let _embedding = rig.send(&post("/v1/embeddings", r#"{"input": "a"}"#));
    let _stream = rig.stream();
    assert_eq!(rig.chat("m", DONE)["concurrency"], 2);
}

#[test]
fn prompt_sizes_and_finish_reasons_fall_into_few_classes() {
    let rig = Rig::new(&[]);
    for (input, reason) in [(255, "stop"), (256, "MAX_TOKENS"), (20_000, "length"), (20_000, "invented")] {
        let usage = json!({"prompt_tokens": input, "completion_tokens": 1});
        let end = json!({"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage});
        rig.chat("m", &format!("{}data: {end}\n\n{DONE}", content("a")));
    }
    rig.chat("m", &format!("{}{DONE}", content("no usage")));
    rig.gauge.expect("requests_total", &[], 5);
    rig.gauge.expect("request_input_tokens_sum", &[], 40_511);
    for (input, requests) in [("\"0-255", 1), ("\"256-1023", 1), ("\"16384+", 2), ("", 4)] {
        rig.gauge.expect("ttft_by_input_seconds_count", &[&format!("input={input}")], requests);
    }
    for (reason, requests) in [("stop", 1), ("length", 2), ("tool_calls", 0), ("other", 1)] {
        rig.gauge.expect("finish_reasons_total", &[&format!("reason=\"{reason}\"")], requests);
    }
    for name in ["cached_input_tokens_total", "cache_reported_input_tokens_total", "model_load_seconds_total"] {
        assert_eq!(rig.gauge.metric(name, &[]), None, "{name}");
    }
}

#[test]
fn a_series_has_its_own_created_timestamp_in_protobuf_alone() {
    let rig = Rig::new(&[]);
    traced(&rig);
    let between = SystemTime::now();
    rig.pass(&chat_request("m"), &reply("418 Teapot", "application/json", "{}"));
    rig.gauge.expect("requests_total", &[], 2);
    for metric in protobuf_family(&rig.gauge, "streamgauge_requests_total").metric {
        let created = SystemTime::try_from(metric.counter.unwrap().start_timestamp.unwrap()).unwrap();
        assert_eq!(created > between, metric.label.iter().any(|label| label.value == "418"));
    }
    let histogram = protobuf_family(&rig.gauge, "streamgauge_ttft_seconds").metric.remove(0).histogram.unwrap();
    assert!(SystemTime::try_from(histogram.start_timestamp.unwrap()).unwrap() < between);
    let (_, text) = rig.gauge.admin_get("/metrics", "application/openmetrics-text");
    assert!(!String::from_utf8(text).unwrap().contains("_created"));
    rig.gauge.expect("requests_total", &["code=\"424\""], 0);
}

#[test]
fn a_scrape_is_gzipped_on_request_and_a_label_stays_text() {
    let rig = Rig::new(&["--label", "team=header:X-Team", "--metrics", "compact", "--buckets", "headers=1"]);
    let request = chat_request("m").replace("Host:", "X-Team: a\"} 1 \\\r\nHost:");
    rig.pass(&request, &reply("200 OK", "text/event-stream", &timed(0.0)));
    rig.gauge.expect("requests_total", &[r#"team="a\"} 1 \\""#], 1);

    let request = "GET /metrics HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\n\r\n";
    let (head, body) = Peer::connect(&rig.gauge.admin).send(request).message();
    assert!(has_header(&head, "content-encoding: gzip"));
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(&body[..])).unwrap();
    assert_eq!(text.split("process_").next(), rig.gauge.scrape().split("process_").next());
    assert!(text.contains("headers_seconds_count") && !text.contains("completion_seconds"));
}

#[test]
fn scrapes_and_health_checks_are_also_counted_by_themselves() {
    let rig = Rig::new(&[]);
    for path in ["/metrics?model=m", "/health", "/v1/models"] {
        rig.pass(&format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n"), &reply("200 OK", "text/plain", ""));
    }
    rig.gauge.expect("passthrough_requests_total", &[], 3);
    rig.gauge.expect("passthrough_monitoring_requests_total", &["code=\"200\""], 2);
}

fn of_team(team: &str, request: &str) -> String {
    request.replacen("Host:", &format!("X-Team: {team}\r\nHost:"), 1)
}

#[test]
fn a_miss_costs_its_team_bytes_and_also_tokens_where_the_server_counts_them() {
    let rig = Rig::new(&["--label", "team=header:X-Team"]);
    let counts = format!("data: {}\n\n", json!({"choices": [], "usage": {"prompt_tokens": 1000}}));
    let converse = |team: &str, systems: [&str; 2], usage: &str| {
        let answer = reply("200 OK", "text/event-stream", &format!("{}{usage}{DONE}", content("a")));
        let records = [0, 1].map(|turn| rig.exchange(&of_team(team, &chat_turn(systems[turn], team, turn)), &answer));
        rig.gauge.expect("requests_total", &[team], 2);
        records.map(|record| record["prompt_bytes"].as_f64().unwrap())
    };
    let totals = |team| {
        ["prompt_bytes", "reusable_prompt_bytes", "cache_misses", "reread_prompt_bytes", "reread_input_tokens"]
            .map(|name| rig.gauge.metric(&format!("{name}_total"), &[team]))
    };

    let [first, second] = converse("steady", ["same", "same"], &counts);
    assert_eq!(totals("steady"), [Some(first + second), Some(first), None, Some(0.0), Some(0.0)]);
    let [first, second] = converse("counted", ["noon", "dusk"], &counts);
    let tokens = (1000.0 * first / second).round();
    assert_eq!(totals("counted"), [Some(first + second), Some(0.0), Some(1.0), Some(first), Some(tokens)]);
    let [first, second] = converse("silent", ["dawn", "late"], "");
    assert_eq!(totals("silent"), [Some(first + second), Some(0.0), Some(1.0), Some(first), None]);
    assert_eq!(rig.gauge.metric("cache_misses_total", &["reason=\"prompt_changed\""]), Some(2.0));
}

#[test]
fn refused_retries_are_repeats_but_add_nothing_to_the_reusable_share() {
    for (flags, repeats) in [(&[][..], Some(2.0)), (&["--no-conversations"], None)] {
        let rig = Rig::new(flags);
        rig.chat("m", &timed(0.0));
        rig.gauge.expect("requests_total", &[], 1);
        let before = rig.gauge.metric("prompt_bytes_total", &[]);
        for _ in 0..3 {
            rig.exchange(&chat_turn("system", "word", 0), &reply("429 Busy", "application/json", "{}"));
        }
        rig.gauge.expect("requests_total", &[], 4);
        assert_eq!(rig.gauge.metric("repeated_requests_total", &[]), repeats);
        assert_eq!(rig.gauge.metric("prompt_bytes_total", &[]), before);
    }
}
