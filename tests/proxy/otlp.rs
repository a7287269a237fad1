use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{AggregationTemporality, HistogramDataPoint, Metric};
use prost::Message;
use serde_json::{Value, json};

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";
const PROTOCOLS: [&str; 2] = ["http/protobuf", "grpc"];
const ONLY_SPANS_AT_ONCE: [(&str, &str); 2] = [("METRICS_EXPORTER", "none"), ("BSP_MAX_EXPORT_BATCH_SIZE", "1")];

/// Each name of `variables` follows `OTEL_`.
fn rig(endpoint: &str, variables: &[(&str, &str)], flags: &[&str]) -> Rig {
    let upstream = Upstream::new();
    let mut command = command();
    command.args(["--upstream", &upstream.url()]).args(flags).env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint);
    command.envs(variables.iter().map(|(name, value)| (format!("OTEL_{name}"), value)));
    Rig { gauge: Gauge::spawn(&mut command), upstream }
}

fn span_rig(endpoint: &str, variables: &[(&str, &str)]) -> Rig {
    rig(endpoint, &[&ONLY_SPANS_AT_ONCE, variables].concat(), &[])
}

fn with_headers(request: &str, headers: &str) -> String {
    request.replacen("\r\n", &format!("\r\n{headers}\r\n"), 1)
}

fn whole_reply() -> String {
    [content("a"), content("b"), usage(2), DONE.into()].concat()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn as_json(attributes: &[KeyValue]) -> Value {
    fn plain(value: &any_value::Value) -> Value {
        match value {
            any_value::Value::StringValue(text) => json!(text),
            any_value::Value::BoolValue(flag) => json!(flag),
            any_value::Value::IntValue(count) => json!(count),
            any_value::Value::DoubleValue(number) => json!(number),
            any_value::Value::ArrayValue(list) => list.values.iter().flat_map(|item| &item.value).map(plain).collect(),
            other => panic!("{other:?}"),
        }
    }
    attributes.iter().map(|pair| (&pair.key, plain(pair.value.as_ref().unwrap().value.as_ref().unwrap()))).collect()
}

/// Without the point at 0 that each series begins with.
fn histograms<'a>(metrics: &'a [Metric], name: &str) -> Vec<&'a HistogramDataPoint> {
    histogram_points(metrics, name).into_iter().filter(|point| point.count > 0).collect()
}

fn histogram_points<'a>(metrics: &'a [Metric], name: &str) -> Vec<&'a HistogramDataPoint> {
    let points = metrics.iter().filter(|metric| metric.name == name).flat_map(|metric| match &metric.data {
        Some(Data::Histogram(histogram)) => &histogram.data_points,
        other => panic!("{other:?}"),
    });
    points.collect()
}

#[test]
fn a_span_is_its_callers_child_and_has_the_record_but_nothing_private() {
    for protocol in PROTOCOLS {
        let collector = Collector::new([]);
        let variables = [
            ("EXPORTER_OTLP_PROTOCOL", protocol),
            ("EXPORTER_OTLP_COMPRESSION", "gzip"),
            ("EXPORTER_OTLP_HEADERS", "x-other=1"),
            ("EXPORTER_OTLP_TRACES_HEADERS", "authorization=Basic%20private==\n"),
            ("RESOURCE_ATTRIBUTES", "service.name=loses,zone=a%2Cb"),
            ("SERVICE_NAME", "engine"),
        ];
        let rig = rig(&collector.url, &variables, &["--label", "team=header:X-Team"]);
        let body = json!({"model": "m", "stream": true, "messages": [{"content": "private"}]});
        let request = post(&format!("{CHAT}?key=private"), &body.to_string());
        let headers = format!(
            "traceparent: 00-{TRACE}-{PARENT}-01\r\ntracestate: a=1,b=2\r\nX-Team: red\r\nAuthorization: private"
        );
        let last = json!({"id": "r1", "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage":
            {"prompt_tokens": 7, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}});
        let events = format!("{}{}data: {last}\n\n{DONE}", content("private"), content("b"));
        let record = rig.paced(&with_headers(&request, &headers), &events);
        // Only the exit sends them this soon.
        let (_, log) = rig.gauge.stop();

        let [span] = &collector.spans()[..] else { panic!("{log}") };
        assert_eq!([hex(&span.trace_id), hex(&span.parent_span_id)], [TRACE, PARENT]);
        assert_eq!(hex(&span.span_id), record["id"]);
        assert_eq!((&*span.name, &*span.trace_state, span.flags, &span.status), ("chat m", "a=1,b=2", 0x301, &None));
        let ms = |nanos: u64| (nanos - span.start_time_unix_nano) as f64 / 1e6;
        let events: Vec<_> = span.events.iter().map(|event| json!([event.name, ms(event.time_unix_nano)])).collect();
        assert_eq!(
            events,
            [json!(["first_output", record["ttft_ms"]]), json!(["last_output", record["last_output_ms"]])]
        );
        assert_eq!(ms(span.end_time_unix_nano), record["duration_ms"]);
        let attributes = as_json(&span.attributes);
        let expected = json!({
            "gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": "m",
            "gen_ai.response.finish_reasons": ["stop"], "gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 2,
            "gen_ai.usage.cache_read.input_tokens": 4, "error.type": null, "streamgauge.outcome": "completed",
            "streamgauge.labels.team": "red", "streamgauge.interrupted_ms": record["interrupted_ms"],
        });
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&attributes[key], value, "{key}");
        }
        let began = attributes["langfuse.observation.completion_start_time"].as_str().unwrap();
        assert_eq!(began.parse::<jiff::Timestamp>().unwrap().as_nanosecond(), span.events[0].time_unix_nano.into());

        let export = &collector.exports("trace")[0];
        assert!(export.headers["authorization"] == "Basic private==" && !export.headers.contains_key("x-other"));
        assert!(export.headers.values().any(|value| value == "gzip"));
        assert_eq!(collector.exports("metrics")[0].headers["x-other"], "1");
        let resource =
            ExportTraceServiceRequest::decode(&export.message[..]).unwrap().resource_spans.remove(0).resource;
        let resource = as_json(&resource.unwrap().attributes);
        assert_eq!([&resource["service.name"], &resource["zone"]], ["engine", "a,b"]);
        assert_eq!(resource["service.instance.id"], record["instance"]);
        let sent: Vec<_> = collector.exports("").into_iter().flat_map(|export| export.message).collect();
        assert!(!String::from_utf8_lossy(&sent).contains("private") && !log.contains("private"));
    }
}

#[test]
fn a_span_has_its_records_keys_on_the_conversation() {
    let collector = Collector::new([]);
    let rig = span_rig(&collector.url, &[]);
    let answer = reply("200 OK", "text/event-stream", &whole_reply());
    let turns = [("noon", 0), ("dusk", 1), ("dusk", 1)];
    let records = turns.map(|(system, turn)| rig.exchange(&chat_turn(system, "word", turn), &answer));
    rig.gauge.stop();
    let spans = collector.spans();
    let links = ["conversation", "continues", "repeats", "reuses"];
    for key in links.into_iter().chain(["prompt_bytes", "reusable_share", "cache_miss", "changed_part", "reread_share"])
    {
        assert!(records.iter().any(|record| !record[key].is_null()), "{key}");
        for record in &records {
            let span = spans.iter().find(|span| hex(&span.span_id) == record["id"]).unwrap();
            assert_eq!(as_json(&span.attributes)[format!("streamgauge.{key}")], record[key], "{key}");
        }
    }
}

#[test]
fn a_failure_with_no_caller_is_the_root_of_a_trace_that_the_server_never_hears_of() {
    let collector = Collector::new([]);
    let rig = span_rig(&collector.url, &[]);
    let mut client = rig.gauge.connect();
    client.send(chat_request("m"));
    let mut server = rig.upstream.accept();
    assert!(!server.message().0.to_lowercase().contains("trace"));
    server.send(reply("503 Busy", "application/json", "{}"));
    let span = collector.wait_for("trace", 1)[0].spans().remove(0);
    assert!(span.parent_span_id.is_empty() && span.trace_id.len() == 16 && span.events.is_empty());
    assert_eq!(span.status.unwrap().message, "http_error: http_status");
    let attributes = as_json(&span.attributes);
    assert_eq!([&attributes["error.type"], &attributes["streamgauge.cause"]], ["http_error", "http_status"]);
    assert!(attributes["gen_ai.usage.output_tokens"].is_null() && rig.gauge.record()["trace_id"].is_null());
}

#[test]
fn a_span_does_not_give_the_server_a_callers_mistake() {
    let collector = Collector::new([]);
    let rig = span_rig(&collector.url, &[]);
    let cases = [
        (Some("400 Bad"), Some("caller_error")),
        (Some("429 Busy"), Some("http_error")),
        (Some("307 Elsewhere"), None),
        (None, None),
    ];
    for (index, (status, expected)) in cases.into_iter().enumerate() {
        let (mut client, mut server) = rig.send(&chat_request("m"));
        if let Some(status) = status {
            server.send(reply(status, "application/json", "{}"));
            client.message();
        }
        drop(client);
        let span = collector.wait_for("trace", index + 1)[index].spans().remove(0);
        assert_eq!(as_json(&span.attributes)["error.type"].as_str(), expected, "{status:?}");
        assert_eq!(span.status.is_some(), expected.is_some(), "{status:?}");
    }
}

#[test]
fn a_peers_control_characters_reach_no_span() {
    let collector = Collector::new([]);
    let rig = span_rig(&collector.url, &[]);
    let last = json!({"id": "r\0", "choices": [{"index": 0, "delta": {}, "finish_reason": "stop\u{202e}"}]});
    let request = post(CHAT, &json!({"model": "m\0\u{1b}", "stream": true}).to_string());
    rig.exchange(&request, &reply("200 OK", "text/event-stream", &format!("data: {last}\n\n{DONE}")));
    let span = collector.wait_for("trace", 1)[0].spans().remove(0);
    let attributes = as_json(&span.attributes);
    assert_eq!(span.name, "chat m\u{fffd}\u{fffd}");
    assert_eq!(attributes["gen_ai.response.id"], "r\u{fffd}");
    assert_eq!(attributes["gen_ai.response.finish_reasons"], json!(["stop\u{fffd}"]));
}

#[test]
fn each_sampler_keeps_its_requests() {
    let (low, high) = (format!("{}{:016x}", &TRACE[..16], 1), format!("{}{:016x}", &TRACE[..16], u64::MAX));
    for (sampler, expected) in [
        ("parentbased_always_on", "high-on root"),
        ("ALWAYS_ON", "low-off high-on root"),
        ("always_off", ""),
        ("parentbased_always_off", "high-on"),
        ("traceidratio", "low-off"),
        ("parentbased_traceidratio", "high-on"),
    ] {
        let collector = Collector::new([]);
        let rig = rig(&collector.url, &[("TRACES_SAMPLER", sampler), ("TRACES_SAMPLER_ARG", "1e-12")], &[]);
        for (model, trace, flags) in [("low-off", &*low, "00"), ("high-on", &high, "01"), ("root", "bad", "01")] {
            let request = with_headers(&chat_request(model), &format!("traceparent: 00-{trace}-{PARENT}-{flags}"));
            rig.exchange(&request, &reply("200 OK", "text/event-stream", DONE));
        }
        rig.gauge.stop();
        let models: Vec<_> = collector.spans().iter().map(|span| span.name.replace("chat ", "")).collect();
        assert_eq!(models.join(" "), expected, "{sampler}");
    }
}

#[test]
fn token_latencies_cover_successes_and_a_failure_has_its_type() {
    let collector = Collector::new([]);
    let rig = rig(&collector.url, &[("RESOURCE_ATTRIBUTES", "service.instance.id=i")], &[]);
    let record = rig.paced(&chat_request("m"), &whole_reply());
    rig.chat("m", &content("cut"));
    assert!(!rig.gauge.scrape().contains("gen_ai"));
    rig.gauge.stop();

    let metrics = collector.metrics();
    assert_eq!(histograms(&metrics, "streamgauge_ttft_seconds")[0].count, 2);
    for (name, key) in
        [("time_to_first_token", "ttft_ms"), ("time_per_output_token", "itl_ms"), ("request.duration", "e2el_ms")]
    {
        let point = histograms(&metrics, &format!("gen_ai.server.{name}"))[0];
        let seconds = record[key].as_f64().unwrap() / 1e3;
        assert_eq!((point.count, point.sum), (1, Some(seconds)), "{name}");
        assert_eq!(point.bucket_counts.len(), point.explicit_bounds.len() + 1);
        assert_eq!(point.bucket_counts[point.explicit_bounds.partition_point(|&bound| bound < seconds)], 1);
        let expected = json!({"api": "chat", "gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": "m", "pod": "i"});
        assert_eq!(as_json(&point.attributes), expected);
    }
    let failed = histograms(&metrics, "gen_ai.server.request.duration")[1];
    assert_eq!((failed.count, &as_json(&failed.attributes)["error.type"]), (1, &json!("incomplete")));
}

#[test]
fn a_cumulative_series_begins_with_one_point_at_zero() {
    let collector = Collector::new([]);
    let rig = rig(&collector.url, &[("METRIC_EXPORT_INTERVAL", "20")], &[]);
    rig.chat("m", &whole_reply());
    collector.wait_for("metrics", collector.exports("metrics").len() + 3);
    rig.gauge.stop();

    let metrics = collector.metrics();
    let points = histogram_points(&metrics, "streamgauge_e2el_seconds");
    let (zero, last) = (points[0], points[points.len() - 1]);
    assert_eq!((zero.count, zero.sum, zero.bucket_counts.iter().sum::<u64>()), (0, Some(0.0), 0));
    assert_eq!((&zero.attributes, &zero.explicit_bounds), (&last.attributes, &last.explicit_bounds));
    assert!(zero.time_unix_nano <= last.start_time_unix_nano && last.count == 1);
    let milliseconds = points.iter().map(|point| point.time_unix_nano / 1_000_000);
    assert!(milliseconds.clone().is_sorted() && milliseconds.take(2).is_sorted_by(|a, b| a < b));
}

#[test]
fn points_name_their_replica() {
    let collector = Collector::new([]);
    let rig = rig(&collector.url, &[("RESOURCE_ATTRIBUTES", "service.namespace=prod,k8s.pod.name=engine-0")], &[]);
    rig.chat("m", &whole_reply());
    rig.gauge.stop();
    let attributes = as_json(&histograms(&collector.metrics(), "streamgauge_ttft_seconds")[0].attributes);
    assert_eq!(attributes, json!({"model": "m", "api": "chat", "namespace": "prod", "pod": "engine-0"}));
}

#[test]
fn exponential_deltas_hold_each_sample_once_in_its_bucket() {
    let collector = Collector::new([]);
    let variables = [
        ("METRIC_EXPORT_INTERVAL", "20"),
        ("EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta"),
        ("EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION", "base2_exponential_bucket_histogram"),
    ];
    let rig = rig(&collector.url, &variables, &[]);
    let mut expected = BTreeMap::new();
    for _ in 0..4 {
        let seconds = rig.chat("m", &whole_reply())["ttft_ms"].as_f64().unwrap() / 1e3;
        *expected.entry((seconds.log2() * 16.0).ceil() as i32 - 1).or_insert(0) += 1;
        collector.wait_for("metrics", collector.exports("metrics").len() + 2);
    }
    rig.gauge.stop();

    let (mut found, mut last_end) = (BTreeMap::new(), 0);
    for metric in collector.metrics().into_iter().filter(|metric| metric.name == "streamgauge_ttft_seconds") {
        let Some(Data::ExponentialHistogram(mut histogram)) = metric.data else { panic!() };
        assert_eq!(histogram.aggregation_temporality(), AggregationTemporality::Delta);
        let point = histogram.data_points.remove(0);
        assert!(point.scale == 4 && point.count == 1 && point.start_time_unix_nano >= last_end);
        last_end = point.time_unix_nano;
        let buckets = point.positive.unwrap();
        for (index, count) in (buckets.offset..).zip(buckets.bucket_counts) {
            *found.entry(index).or_insert(0) += count;
        }
    }
    assert_eq!(found, expected);
}

#[test]
fn many_series_are_sent_in_messages_that_receivers_take() {
    let collector = Collector::new([]);
    let edges: Vec<_> = (1..10_000).map(|edge| edge.to_string()).collect();
    let rig = rig(&collector.url, &[], &["--buckets", &format!("ttft={}", edges.join(","))]);
    for number in 0..30 {
        rig.pass(&chat_request(&format!("m{number}")), &reply("200 OK", "text/event-stream", &whole_reply()));
    }
    rig.gauge.stop();
    let sizes: Vec<_> = collector.exports("metrics").iter().map(|export| export.message.len()).collect();
    assert!(sizes.iter().sum::<usize>() > 4 << 20 && sizes.iter().all(|&size| size < 2 << 20), "{sizes:?}");
    assert_eq!(histograms(&collector.metrics(), "streamgauge_ttft_seconds").len(), 30);
}

fn http(status: u16) -> Scripted {
    Scripted::Answer(status, vec![], b"no such token as private".into())
}

fn grpc(code: u8) -> Scripted {
    Scripted::Answer(200, vec![("grpc-status", code.to_string()), ("grpc-message", "not%20private".into())], vec![])
}

/// A `google.rpc.Status` with a `RetryInfo` of one second.
fn exhausted_for_a_second() -> Scripted {
    let type_url = "type.googleapis.com/google.rpc.RetryInfo".into();
    let detail = prost_types::Any { type_url, value: vec![0x0a, 2, 0x08, 1] }.encode_length_delimited_to_vec();
    let details = base64::engine::general_purpose::STANDARD.encode([&[0x08, 8, 0x1a], &detail[..]].concat());
    Scripted::Answer(200, vec![("grpc-status", "8".into()), ("grpc-status-details-bin", details)], vec![])
}

fn partial_success(rejected_spans: i64) -> Scripted {
    let partial_success = Some(ExportTracePartialSuccess { rejected_spans, error_message: "too private".into() });
    Scripted::Answer(200, vec![], ExportTraceServiceResponse { partial_success }.encode_to_vec())
}

#[test]
fn only_transient_failures_are_retried_and_the_rest_are_counted() {
    let [plain, rpc] = PROTOCOLS;
    let retried = [429, 502, 503, 504].map(|status| (plain, http(status), 2, 0));
    let others = [
        (plain, Scripted::Silence, 2, 0),
        (plain, http(400), 1, 1),
        (plain, http(401), 1, 1),
        (plain, http(500), 1, 1),
        (plain, partial_success(1), 1, 1),
        (plain, partial_success(0), 1, 0),
        (rpc, grpc(14), 2, 0),
        (rpc, grpc(8), 1, 1),
        (rpc, grpc(13), 1, 1),
        (rpc, partial_success(i64::MAX), 1, 1),
    ];
    for (case, (protocol, answer, attempts, lost)) in retried.into_iter().chain(others).enumerate() {
        let timeout = if matches!(answer, Scripted::Silence) { "1000" } else { "0" };
        let collector = Collector::new([answer]);
        let variables = [
            ("EXPORTER_OTLP_PROTOCOL", protocol),
            ("EXPORTER_OTLP_TIMEOUT", timeout),
            ("EXPORTER_OTLP_HEADERS", "authorization=Bearer private"),
        ];
        let rig = span_rig(&collector.url, &variables);
        rig.chat("first", DONE);
        rig.chat("second", DONE);
        let exports = collector.wait_for("trace", attempts + 1);
        assert_eq!(exports[attempts].spans()[0].name, "chat second", "case {case}");
        rig.gauge.expect("dropped_total", &["otlp_span_undelivered"], lost);
        let (_, log) = rig.gauge.stop();
        assert!(!log.contains("private") && log.contains("OTLP lost 1 ") == (lost == 1), "{log}");
        assert_eq!(log.contains("OTLP will retry traces"), attempts == 2, "{log}");
    }
}

const PAGE: &str = "\n<!doctype html><title>Sign in</title><input value=private>";

fn typed(status: u16, media_type: &str, body: &str) -> Scripted {
    Scripted::Answer(status, vec![("content-type", media_type.into())], body.into())
}

#[test]
fn only_a_collectors_answer_is_a_delivery() {
    let json = |body| typed(200, "application/json", body);
    let cases = [
        (typed(200, "application/x-protobuf", ""), 0),
        (typed(204, "text/plain", ""), 0),
        (Scripted::Answer(200, vec![], vec![0x0a, 0]), 0),
        (json("{}\n"), 0),
        (json(r#"{"partialSuccess":{},"error":null}"#), 0),
        (json(r#"{"name":"a-job","id":"7","data":{}}"#), 0),
        (json(r#"{"partialSuccess":{"rejectedSpans":"1"}}"#), 1),
        (json(r#"{"error":"private"}"#), 1),
        (typed(200, "text/html", PAGE), 1),
        (typed(200, "application/x-protobuf", PAGE), 1),
        (Scripted::Answer(200, vec![], PAGE.into()), 1),
        // As protobuf, this is a number in field 13.
        (typed(200, "text/plain", "hi"), 1),
        (typed(302, "text/html", PAGE), 1),
    ];
    for (case, (answer, lost)) in cases.into_iter().enumerate() {
        let collector = Collector::new([answer]);
        let rig = span_rig(&collector.url, &[]);
        rig.chat("first", DONE);
        rig.chat("second", DONE);
        assert_eq!(collector.wait_for("trace", 2)[1].spans()[0].name, "chat second", "case {case}");
        rig.gauge.expect("dropped_total", &["otlp_span_undelivered"], lost);
        let (_, log) = rig.gauge.stop();
        assert!(!log.contains("private") && log.contains("OTLP lost 1 ") == (lost == 1), "case {case}: {log}");
    }
}

#[test]
fn metrics_that_a_web_page_took_are_counted_as_lost() {
    let collector = Collector::new([typed(200, "text/html", PAGE)]);
    let rig = rig(&collector.url, &[("METRIC_EXPORT_INTERVAL", "20")], &[]);
    collector.wait_for("metrics", 2);
    assert!(rig.gauge.metric("dropped_total", &["otlp_point_undelivered"]).unwrap() > 0.0);
    let (_, log) = rig.gauge.stop();
    assert!(log.contains("not with an OTLP answer") && log.contains("text/html"), "{log}");
}

#[test]
fn a_refusal_is_quoted_legibly_and_without_the_key_in_the_query() {
    let collector = Collector::new([Scripted::Answer(404, vec![], b"no path /v1?key=private".into())]);
    let endpoint = format!("{}/v1?key=private", collector.url);
    let rig = span_rig("", &[("EXPORTER_OTLP_TRACES_ENDPOINT", &endpoint), ("EXPORTER_OTLP_HEADERS", "tenant=1")]);
    rig.chat("m", DONE);
    let (_, log) = rig.gauge.stop();
    assert!(log.contains("no path /v1?key=*") && !log.contains("private") && !log.contains("ignored"), "{log}");
}

#[test]
fn a_collector_that_asks_for_a_pause_gets_it() {
    let retry_after = Scripted::Answer(429, vec![("retry-after", "1".into())], vec![]);
    for (protocol, answer) in PROTOCOLS.into_iter().zip([retry_after, exhausted_for_a_second()]) {
        let collector = Collector::new([answer]);
        let rig = span_rig(&collector.url, &[("EXPORTER_OTLP_PROTOCOL", protocol)]);
        rig.chat("m", DONE);
        let exports = collector.wait_for("trace", 2);
        assert!(exports[1].at - exports[0].at >= Duration::from_secs(1));
    }
}

#[test]
fn a_hung_collector_costs_counted_spans_and_holds_up_neither_traffic_nor_the_exit() {
    let collector = Collector::new([Scripted::Silence]);
    let rig = span_rig(&collector.url, &[("BSP_MAX_QUEUE_SIZE", "3"), ("EXPORTER_OTLP_TIMEOUT", "0")]);
    rig.chat("m", DONE);
    collector.wait_for("trace", 1);
    for _ in 0..10 {
        assert_eq!(rig.chat("m", &whole_reply())["outcome"], "completed");
    }
    rig.gauge.expect("dropped_total", &["otlp_queue_full"], 7);
    rig.gauge.signal(rustix::process::Signal::INT);
    rig.gauge.logged("the last OTLP export is lost, with 4 spans");
}

#[test]
fn an_export_that_runs_out_of_time_is_counted() {
    let collector = Collector::new([Scripted::Silence]);
    let rig = rig(&collector.url, &[("METRIC_EXPORT_INTERVAL", "50"), ("METRIC_EXPORT_TIMEOUT", "200")], &[]);
    rig.gauge.logged("the export timed out");
    assert!(rig.gauge.metric("dropped_total", &["otlp_point_undelivered"]) > Some(0.0));
}

#[test]
fn tls_needs_a_trusted_collector_and_can_prove_the_client() {
    let identity = rcgen::generate_simple_self_signed(["client".into()]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let [certificate, key] = ["crt", "key"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    std::fs::write(&certificate, identity.cert.pem()).unwrap();
    std::fs::write(&key, format!("\u{feff}{}", identity.signing_key.serialize_pem())).unwrap();
    for (protocol, alpn) in PROTOCOLS.into_iter().zip(["http/1.1", "h2"]) {
        let collector = Collector::new([]);
        let front = Terminator::for_client(&collector.url, "127.0.0.1", alpn, Some(identity.cert.der()));
        let good = [
            ("EXPORTER_OTLP_PROTOCOL", protocol),
            ("EXPORTER_OTLP_CERTIFICATE", front.certificate_path()),
            ("EXPORTER_OTLP_CLIENT_CERTIFICATE", &certificate),
            ("EXPORTER_OTLP_CLIENT_KEY", &key),
        ];
        for (bad, complaint) in [
            (("EXPORTER_OTLP_CERTIFICATE", &*certificate), "OTLP lost 1 spans"),
            (("EXPORTER_OTLP_CLIENT_CERTIFICATE", ""), "OTLP lost 1 spans"),
            (("EXPORTER_OTLP_CLIENT_KEY", &certificate), "traces are off"),
        ] {
            let rig = span_rig(&front.url, &[&good[..], &[bad, ("BSP_EXPORT_TIMEOUT", "300")]].concat());
            rig.chat("m", DONE);
            rig.gauge.logged(complaint);
        }
        assert!(collector.exports("").is_empty());
        let rig = span_rig(&front.url, &good);
        rig.chat("m", DONE);
        collector.wait_for("trace", 1);
    }
}

#[test]
fn a_bad_variable_is_named_and_ignored_but_a_bad_flag_stops_the_start() {
    let collector = Collector::new([]);
    let own = format!("{}/my/traces/?key=private", collector.url);
    let bad = [
        ("EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("EXPORTER_OTLP_HEADERS", "Bearer private"),
        ("EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("TRACES_SAMPLER", "xray"),
        ("TRACES_EXPORTER", "zipkin"),
        ("BSP_MAX_QUEUE_SIZE", "0"),
        ("BSP_SCHEDULE_DELAY", "5s"),
        ("PROPAGATORS", "b3"),
    ];
    let variables = [&bad[..], &[("EXPORTER_OTLP_TRACES_ENDPOINT", &own)]].concat();
    let rig = rig("http://user:private@127.0.0.1", &variables, &[]);
    rig.chat("m", DONE);
    let (_, log) = rig.gauge.stop();
    for name in bad.map(|(name, _)| name).into_iter().chain(["EXPORTER_OTLP_ENDPOINT"]) {
        assert_eq!(log.matches(&format!("OTEL_{name}")).count(), 1, "{name} in {log}");
    }
    assert!(!log.contains("private"), "{log}");
    let targets: Vec<_> = collector.exports("").into_iter().map(|export| export.target).collect();
    assert_eq!(targets, ["/my/traces/?key=private"]);

    let error = command().args(["--upstream", &collector.url, "--otlp-endpoint", "private"]).run().failure(64);
    assert!(error.contains("--otlp-endpoint") && !error.contains("private"));
}

#[test]
fn the_flag_wins_and_nothing_is_sent_when_it_is_off() {
    let (flagged, other) = (Collector::new([]), Collector::new([]));
    let flag = format!("{}/api/otel/", flagged.url);
    for (endpoint, variable, flags) in [
        (&*other.url, ("EXPORTER_OTLP_TRACES_ENDPOINT", &*other.url), &["--otlp-endpoint", &flag][..]),
        (&other.url, ("SDK_DISABLED", "TRUE"), &[]),
        ("", ("TRACES_EXPORTER", "otlp"), &[]),
    ] {
        let rig = rig(endpoint, &[variable], flags);
        rig.chat("m", DONE);
        assert_eq!(rig.gauge.stop().1.contains("sending traces"), !flags.is_empty());
    }
    assert!(other.exports("").is_empty());
    assert_eq!(flagged.exports("/api/otel/v1/").len(), 2);
}
