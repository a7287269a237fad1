//! `streamgauge compare`, against scrapes whose figures were worked out by hand.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::{Finished, Mock, Run, program, reply};

/// In between: 20 streams with 1000 input and 2020 output tokens, and 3 refused requests. The means
/// are TTFT 250, ITL 21 and E2EL 2350 ms at the proxy, and 200, 20 and 2200 ms at vLLM.
const PROXY: [&str; 2] = [include_str!("../data/proxy-before.prom"), include_str!("../data/proxy-after.prom")];
const VLLM: [&str; 2] = [include_str!("../data/vllm-before.prom"), include_str!("../data/vllm-after.prom")];
const LOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/requests.jsonl");

fn run(args: &[&str]) -> Finished {
    program().arg("compare").args(args).run()
}

fn run_on(proxy: &[&str], server: &[&str], args: &[&str]) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    let mut flags = Vec::new();
    for (side, scrapes) in [("proxy", proxy), ("server", server)] {
        for (index, scrape) in scrapes.iter().enumerate() {
            let path = folder.path().join(format!("{side}{index}"));
            std::fs::write(&path, scrape).unwrap();
            flags.push(format!("--{side}={}", path.display()));
        }
    }
    run(&flags.iter().map(String::as_str).chain(args.iter().copied()).collect::<Vec<_>>())
}

fn metrics(proxy: &[&str], server: &[&str]) -> Value {
    run_on(proxy, server, &["--json"]).expect_code(0).json()["metrics"].clone()
}

/// Each row's observed value, reported value and difference.
fn rows(metrics: &Value) -> Value {
    let figures = |row: &Value| json!([row["observed"], row["reported"], row["difference"]]);
    let rows = metrics["rows"].as_array().unwrap();
    rows.iter().map(|row| (row["quantity"].as_str().unwrap(), figures(row))).collect()
}

fn warnings(metrics: &Value) -> Vec<&str> {
    metrics["warnings"].as_array().unwrap().iter().map(|warning| warning["kind"].as_str().unwrap()).collect()
}

/// The window of `PROXY`, for a server that started as it opened.
fn beside(server: &str) -> Value {
    metrics(&PROXY, &[&format!("{}_idle 0", server.split([':', '_']).next().unwrap()), server])
}

fn llamacpp(tokens: u32) -> String {
    format!(
        "llamacpp:prompt_tokens_total 700\nllamacpp:tokens_predicted_total {tokens}\n\
         llamacpp:tokens_predicted_seconds_total 40.4\n"
    )
}

#[test]
fn vllm_over_a_window() {
    let metrics = metrics(&PROXY, &VLLM);
    assert_eq!((&metrics["server"], warnings(&metrics)), (&json!("vllm"), vec![]));
    let expected = json!({
        "requests": [20.0, 20.0, 0.0],
        "input_tokens": [1000.0, 1000.0, 0.0],
        "output_tokens": [2020.0, 2020.0, 0.0],
        "ttft_ms": [250.0, 200.0, 50.0],
        "itl_ms": [21.0, 20.0, 1.0],
        "event_gap_ms": [21.0, 20.0, 1.0],
        "e2el_ms": [2350.0, 2200.0, 150.0],
    });
    assert_eq!(rows(&metrics), expected);
    let shared_edges = json!([
        {"le_ms": 100.0, "observed_share": 0.25, "reported_share": 0.5},
        {"le_ms": 1000.0, "observed_share": 1.0, "reported_share": 1.0},
    ]);
    assert_eq!(metrics["rows"][3]["buckets"], shared_edges);

    insta::assert_snapshot!(run_on(&PROXY, &VLLM, &[]).success(), @r"
    The proxy beside vLLM, between two scrapes
    ==========================================

                            observed   reported  difference              samples
      successful requests         20         20           0   +0.0%
      input tokens              1000       1000           0   +0.0%
      output tokens             2020       2020           0   +0.0%
      mean TTFT             250.0 ms   200.0 ms    +50.0 ms  +25.0%      20 / 20
      mean ITL               21.0 ms    20.0 ms    +1.00 ms   +5.0%      20 / 20
      mean event gap         21.0 ms    20.0 ms    +1.00 ms   +5.0%  2000 / 2000
      mean E2EL            2350.0 ms  2200.0 ms   +150.0 ms   +6.8%      20 / 20

    - mean TTFT: vLLM leaves out reading the request and writing the reply, and times a first token that
      has no text.
    - mean ITL: This is vLLM's request_time_per_output_token_seconds, which records 0 for a one-token
      reply.
    - mean event gap: This is vLLM's inter_token_latency_seconds: one sample for each step, even one
      that sends no text.

      Share of samples  within  observed  reported
      TTFT              100 ms     25.0%     50.0%
    ");
}

#[test]
fn old_vllms_time_per_output_token_is_a_gap_not_an_itl() {
    let old = VLLM.map(|scrape| {
        scrape.replace("request_time_per_output", "unused").replace("inter_token_latency", "time_per_output_token")
    });
    let rows = rows(&metrics(&PROXY, &[&old[0], &old[1]]));
    assert_eq!((&rows["itl_ms"], &rows["event_gap_ms"]), (&json!([21.0, null, null]), &json!([21.0, 20.0, 1.0])));
}

#[test]
fn unstreamed_requests_make_ttft_unlike_unless_the_server_tells_them_apart() {
    let unstreamed = "streamgauge_requests_total{model=\"m\",stream=\"false\",outcome=\"completed\"} 2\n\
                      streamgauge_token_counts_total{model=\"m\",source=\"usage\"} 2\n";
    let proxy = [PROXY[0], &format!("{unstreamed}{}", PROXY[1])];
    assert_eq!(rows(&metrics(&proxy, &VLLM))["ttft_ms"], json!([250.0, 200.0, null]));

    let sglang = "sglang:num_requests_total{is_streaming=\"true\"} 20\nsglang:num_requests_total{is_streaming=\"false\"} 2\n\
        sglang:time_to_first_token_seconds_sum{is_streaming=\"true\"} 4.4\n\
        sglang:time_to_first_token_seconds_count{is_streaming=\"true\"} 20\n\
        sglang:time_to_first_token_seconds_sum{is_streaming=\"false\"} 90\n\
        sglang:time_to_first_token_seconds_count{is_streaming=\"false\"} 2\n\
        sglang:inter_token_latency_seconds_sum 38\nsglang:inter_token_latency_seconds_count 2000\n";
    let rows = rows(&metrics(&proxy, &["sglang:num_running_reqs 0", sglang]));
    assert_eq!(rows["requests"], json!([22.0, 22.0, 0.0]));
    assert_eq!(rows["ttft_ms"], json!([250.0, 220.0, 30.0]));
    assert_eq!(rows["itl_ms"], json!([21.0, 19.0, null]));
}

#[test]
fn tgi_has_no_ttft_and_another_itl() {
    let rows = rows(&beside(
        "tgi_request_success 20\ntgi_request_generated_tokens_sum 2020\ntgi_request_input_length_sum 1000\n\
         tgi_request_duration_sum 46\ntgi_request_duration_count 20\n\
         tgi_request_mean_time_per_token_duration_sum 0.46\ntgi_request_mean_time_per_token_duration_count 20\n",
    ));
    let expected = json!({
        "requests": [20.0, 20.0, 0.0],
        "input_tokens": [1000.0, 1000.0, 0.0],
        "output_tokens": [2020.0, 2020.0, 0.0],
        "ttft_ms": [250.0, null, null],
        "itl_ms": [21.0, 23.0, null],
        "e2el_ms": [2350.0, 2300.0, 50.0],
    });
    assert_eq!(rows, expected);
}

#[test]
fn llamacpp_is_compared_by_its_counters() {
    let agreeing = beside(&llamacpp(2020));
    let expected = json!({
        "requests": [20.0, null, null],
        "input_tokens": [1000.0, 700.0, null],
        "output_tokens": [2020.0, 2020.0, 0.0],
        "ttft_ms": [250.0, null, null],
        "itl_ms": [21.0, 20.0, null],
        "generating_ms": [42000.0, 40400.0, 1600.0],
        "e2el_ms": [2350.0, null, null],
    });
    assert_eq!((rows(&agreeing), warnings(&agreeing)), (expected, vec![]));
    assert_eq!(warnings(&beside(&llamacpp(2500))), ["bypass"]);

    let real = metrics(&PROXY[..1], &[include_str!("../fixtures/llamacpp-metrics.txt")]);
    assert_eq!((&real["server"], &rows(&real)["output_tokens"][1]), (&json!("llamacpp"), &json!(357.0)));
}

#[test]
fn tokens_that_the_proxy_could_not_count_are_unknown_and_no_sign_of_bypass() {
    let proxy = PROXY[1].replace("source=\"usage\"", "source=\"none\"").replace("} 3020", "} 0");
    let metrics = metrics(&[&proxy], &[&llamacpp(3020)]);
    assert_eq!((&rows(&metrics)["output_tokens"], warnings(&metrics)), (&json!([null, 3020.0, null]), vec![]));
}

#[test]
fn several_choices_are_one_request_and_no_sign_of_bypass() {
    let proxy = format!("streamgauge_further_choices_total{{model=\"m\",outcome=\"completed\"}} 9\n{}", PROXY[1]);
    let server = VLLM[1].replace("75.0", "84.0");
    let (with_choices, without) = (metrics(&[PROXY[0], &proxy], &[VLLM[0], &server]), metrics(&PROXY, &VLLM));
    assert_eq!((&rows(&with_choices)["requests"], warnings(&with_choices)), (&rows(&without)["requests"], vec![]));
}

#[test]
fn counts_reveal_other_traffic_unless_open_requests_explain_them() {
    let with_requests = |proxy: &str, count| metrics(&[PROXY[0], proxy], &[VLLM[0], &VLLM[1].replace("75.0", count)]);
    assert_eq!(warnings(&with_requests(PROXY[1], "77")), ["bypass"]);
    assert_eq!(warnings(&with_requests(PROXY[1], "65")), ["other_server"]);
    assert!(warnings(&with_requests(&PROXY[1].replace("\"waiting\"} 0", "\"waiting\"} 2"), "77")).is_empty());
    assert_eq!(warnings(&metrics(&[PROXY[0]; 2], &[VLLM[0]; 2])), ["no_traffic"]);
    assert!(metrics(&PROXY[1..], &VLLM[1..])["warnings"].to_string().contains("running for longer"));
}

#[test]
fn labels_and_an_expired_series_change_nothing() {
    let [before, after] = PROXY.map(|scrape| scrape.replace("api=\"chat\"", "api=\"chat\",team=\"a\""));
    let before = format!("streamgauge_output_tokens_total{{model=\"m\",api=\"chat\",team=\"idle\"}} 9\n{before}");
    assert_eq!(metrics(&[&before, &after], &VLLM), metrics(&PROXY, &VLLM));
}

#[test]
fn a_reset_withholds_every_difference() {
    let restarted = PROXY[1].replace("1800000000", "1800000500");
    for metrics in [metrics(&PROXY, &[VLLM[1], VLLM[0]]), metrics(&[PROXY[0], &restarted], &VLLM)] {
        assert_eq!(warnings(&metrics), ["reset"]);
        for row in metrics["rows"].as_array().unwrap() {
            assert!(row["difference"].is_null() && row["reported"].as_f64().unwrap() > 0.0, "{row}");
        }
    }
}

#[test]
fn one_model_can_be_chosen() {
    let busier = format!("{}vllm:request_success_total{{finished_reason=\"stop\",model_name=\"lora\"}} 9\n", VLLM[1]);
    let chosen = run_on(&PROXY, &[VLLM[0], &busier], &["--json", "--model", "m"]).expect_code(0).json();
    assert_eq!(chosen["metrics"], metrics(&PROXY, &VLLM));
    assert!(run_on(&PROXY, &VLLM, &["--model", "n"]).failure(1).contains(r#"{"m", "other"}"#));
}

/// A scrape from lines such as `requests_total outcome=completed 2`. The model is `m` unless a line says.
fn scrape_of(prefix: &str, model_label: &str, lines: &[&str]) -> String {
    let sample = |line: &&str| {
        let words: Vec<&str> = line.split(' ').collect();
        let [name, pairs @ .., value] = &words[..] else { panic!("{line}") };
        let mut labels = BTreeMap::from([(model_label, "m")]);
        labels.extend(pairs.iter().map(|pair| pair.split_once('=').unwrap()));
        let labels: Vec<_> = labels.iter().map(|(name, value)| format!("{name}=\"{value}\"")).collect();
        format!("{prefix}{name}{{{}}} {value}\n", labels.join(","))
    };
    lines.iter().map(sample).collect()
}

/// One stream with 10 input and 12 output tokens.
const ONE_STREAM: [&str; 10] = [
    "requests_total api=completions stream=true outcome=completed 1",
    "token_counts_total source=usage 1",
    "input_tokens_total 10",
    "output_tokens_total 12",
    "ttft_seconds_sum 0.2",
    "ttft_seconds_count 1",
    "itl_seconds_sum 0.02",
    "itl_seconds_count 1",
    "e2el_seconds_sum 1",
    "e2el_seconds_count 1",
];
const IDLE: &str = "sequences_in_flight phase=waiting 0";

/// What vLLM or SGLang has counted, with `started` samples of TTFT and `finished` of the rest.
fn engine(name: &str, started: u32, finished: u32, [input, output]: [u32; 2]) -> String {
    let counter = if name == "vllm" { "request_success_total" } else { "num_requests_total is_streaming=true" };
    let mut lines = vec![
        format!("{counter} {finished}"),
        format!("prompt_tokens_total {input}"),
        format!("generation_tokens_total {output}"),
    ];
    for (histogram, count) in [
        ("time_to_first_token", started),
        ("request_time_per_output_token", finished),
        ("e2e_request_latency", finished),
    ] {
        lines.push(format!("{histogram}_seconds_count {count}"));
        lines.push(format!("{histogram}_seconds_sum {}", f64::from(count) / 100.0));
    }
    scrape_of(&format!("{name}:"), "model_name", &lines.iter().map(String::as_str).collect::<Vec<_>>())
}

fn compared(proxy: &[&str], server: &str, flags: &[&str]) -> Value {
    let proxy = scrape_of("streamgauge_", "model", proxy);
    run_on(&[&proxy], &[server], &[flags, &["--json"]].concat()).expect_code(0).json()["metrics"].clone()
}

fn one_stream_and(more: &[&str], server: &str) -> Value {
    compared(&[&ONE_STREAM, &[IDLE][..], more].concat(), server, &[])
}

/// The rows that have a difference. There must be no warning, and counts that have one must agree.
#[track_caller]
fn alike(metrics: &Value) -> Vec<&str> {
    assert_eq!(warnings(metrics), [""; 0]);
    let mut names = Vec::new();
    for row in metrics["rows"].as_array().unwrap().iter().filter(|row| !row["difference"].is_null()) {
        let name = row["quantity"].as_str().unwrap();
        assert!(name.ends_with("_ms") || row["difference"] == 0.0, "{row}");
        names.push(name);
    }
    names
}

#[test]
fn split_requests_are_counted_as_each_engine_counts_them() {
    let batch = ["further_prompts_total outcome=completed 2"];
    let choices = ["further_choices_total outcome=completed 1", "forked_prompts_total outcome=completed 1"];
    let both = [batch[0], "further_choices_total outcome=completed 3", "forked_prompts_total outcome=completed 3"];
    let with_input = ["requests", "input_tokens", "output_tokens"];
    let without_input = ["requests", "output_tokens"];
    for (name, split, sequences, input, expected) in [
        ("vllm", &batch[..], 3, 10, &with_input[..]),
        ("sglang", &batch, 3, 10, &with_input),
        ("vllm", &choices, 2, 20, &without_input),
        ("sglang", &choices, 3, 30, &without_input),
        ("vllm", &both, 6, 20, &without_input),
        ("sglang", &both, 9, 30, &without_input),
    ] {
        let with = |count| one_stream_and(split, &engine(name, count, count, [input, 12]));
        assert_eq!(alike(&with(sequences)), expected, "{name} {split:?}");
        assert_eq!(warnings(&with(sequences + 1)), ["bypass"], "{name} {split:?}");
        assert_eq!(warnings(&with(sequences - 1)), ["other_server"], "{name} {split:?}");
    }
    assert_eq!(alike(&one_stream_and(&[batch[0], both[1]], "tgi_request_success 3")), ["requests"]);
}

#[test]
fn an_open_batch_explains_as_many_requests_as_it_holds() {
    let open = ["requests_in_flight phase=generating 1", "sequences_in_flight phase=generating 8"];
    assert!(warnings(&one_stream_and(&open, &engine("vllm", 9, 7, [90, 90]))).is_empty());
    assert_eq!(warnings(&one_stream_and(&open, &engine("vllm", 10, 7, [90, 90]))), ["bypass"]);
}

#[test]
fn an_abort_gives_no_difference_where_only_the_server_counts_it_and_hides_no_bypass() {
    let aborted = [
        "requests_total stream=true outcome=cancelled 1",
        "ttft_seconds_sum api=chat 0.2",
        "ttft_seconds_count api=chat 1",
    ];
    let vllm = one_stream_and(&aborted, &engine("vllm", 2, 1, [20, 15]));
    assert_eq!(alike(&vllm), ["requests", "ttft_ms", "itl_ms", "e2el_ms"]);
    assert_eq!(warnings(&one_stream_and(&aborted, &engine("vllm", 3, 2, [30, 27]))), ["bypass"]);
    assert_eq!(alike(&one_stream_and(&aborted, &engine("sglang", 2, 2, [20, 15]))), ["ttft_ms"]);
    assert_eq!(warnings(&one_stream_and(&aborted, &engine("sglang", 3, 3, [30, 27]))), ["bypass"]);

    let unstreamed =
        one_stream_and(&["requests_total stream=false outcome=cancelled 1"], &engine("vllm", 2, 1, [20, 15]));
    assert_eq!(alike(&unstreamed), ["requests", "e2el_ms"]);
}

#[test]
fn a_request_that_the_engine_failed_is_no_bypass() {
    let server = engine("vllm", 2, 1, [10, 12]) + "vllm:request_success_total{finished_reason=\"error\"} 1\n";
    assert!(warnings(&one_stream_and(&["requests_total outcome=http_error code=500 1"], &server)).is_empty());
}

#[test]
fn an_adapter_is_counted_under_the_base_model() {
    let proxy = [&ONE_STREAM[..], &[IDLE, "requests_total model=tuned stream=true outcome=completed 2"]].concat();
    for name in ["vllm", "sglang"] {
        for model in ["m", "tuned"] {
            let with = |count| compared(&proxy, &engine(name, count, count, [30, 36]), &["--model", model]);
            assert_eq!((&rows(&with(3))["requests"], warnings(&with(3))), (&json!([3.0, 3.0, 0.0]), vec![]));
            assert!(with(3)["rows"][0]["notes"].to_string().contains("LoRA"));
            assert_eq!(warnings(&with(4)), ["bypass"]);
        }
        // Here `tuned` is served somewhere else.
        let apart = compared(&proxy, &engine(name, 1, 1, [10, 12]), &["--model", "m"]);
        assert_eq!((&rows(&apart)["requests"], warnings(&apart)), (&json!([1.0, 1.0, 0.0]), vec![]));
    }
}

#[test]
fn embeddings_are_compared_by_their_own_latency() {
    let proxy = [
        IDLE,
        "requests_total api=embeddings stream=false outcome=completed 2",
        "input_tokens_total 40",
        "pooling_input_tokens_count 2",
        "pooling_e2el_seconds_count 2",
        "pooling_e2el_seconds_sum 0.03",
    ];
    let with = |count, input| compared(&proxy, &engine("vllm", count, count, [input, 0]), &[]);
    assert_eq!(alike(&with(2, 40)), ["requests", "input_tokens", "output_tokens", "e2el_ms"]);
    assert_eq!(rows(&with(2, 40))["e2el_ms"], json!([15.0, 10.0, 5.0]));
    // The server cut a long text into pieces.
    assert_eq!(alike(&with(5, 40)), ["input_tokens", "output_tokens"]);
    assert_eq!(warnings(&with(3, 55)), ["bypass"]);
}

#[test]
fn prefill_legs_and_long_audio_are_no_bypass() {
    let legs = ["prefill_legs_total outcome=completed 2", "prefill_leg_seconds_count 2", "prefill_leg_seconds_sum 1"];
    assert_eq!(alike(&one_stream_and(&legs, &engine("vllm", 3, 3, [30, 14]))), ["requests", "e2el_ms"]);
    assert_eq!(warnings(&one_stream_and(&legs, &engine("vllm", 4, 4, [40, 26]))), ["bypass"]);

    let audio = ["requests_total api=transcription stream=true outcome=completed 1"];
    assert_eq!(alike(&one_stream_and(&audio, &engine("vllm", 5, 5, [30, 90]))), [""; 0]);
    assert_eq!(warnings(&one_stream_and(&audio, &engine("vllm", 121, 121, [30, 90]))), [""; 0]);
    assert_eq!(warnings(&one_stream_and(&audio, &engine("vllm", 122, 122, [30, 90]))), ["bypass"]);
}

#[test]
fn itls_have_a_difference_if_their_sample_counts_are_within_a_percent() {
    for (samples, has_difference) in [(199, true), (197, false)] {
        let proxy = [
            "requests_total api=chat stream=true outcome=completed 200",
            "token_counts_total source=usage 200",
            "input_tokens_total 10",
            "output_tokens_total 12",
            "itl_seconds_sum 4",
            &format!("itl_seconds_count {samples}"),
        ];
        let metrics = compared(&proxy, &engine("vllm", 200, 200, [10, 12]), &[]);
        assert_eq!(rows(&metrics)["itl_ms"][2].is_number(), has_difference, "{metrics}");
    }
}

#[test]
fn itls_of_different_replies_have_no_difference() {
    let one_token_reply =
        ["requests_total api=chat stream=true outcome=completed 1", "token_counts_total api=chat source=usage 1"];
    let metrics = one_stream_and(&one_token_reply, &engine("vllm", 2, 2, [10, 12]));
    let itl = &rows(&metrics)["itl_ms"];
    assert!(itl[0].is_number() && itl[1].is_number() && itl[2].is_null(), "{metrics}");
    assert!(metrics.to_string().contains("timed different replies"), "{metrics}");
}

/// As Ray shows a scrape of vLLM: each counter under two names, beside Ray's own metrics, with a worker for each engine.
fn under_ray(scrape: &str) -> String {
    let scrape = scrape.replace("vllm:", "ray_vllm_").replace("engine=", "Component=\"core_worker\",WorkerId=");
    let gauges = scrape.lines().filter(|line| line.contains("_total{")).map(|line| line.replace("_total{", "{") + "\n");
    format!("ray_serve_vllm_replicas 2\nray_tasks 5\n{}{scrape}", gauges.collect::<String>())
}

fn under_nim(scrape: &str) -> String {
    scrape.replace("vllm:", "")
}

#[test]
fn vllm_is_known_under_a_wrappers_prefix_or_under_none() {
    for wrap in [under_ray, under_nim, |scrape: &str| scrape.replace("vllm:", "ray_vllm:")] {
        let [before, after] = VLLM.map(wrap);
        assert_eq!(metrics(&PROXY, &[&before, &after]), metrics(&PROXY, &VLLM));
        assert_eq!(warnings(&metrics(&PROXY, &[&after, &before])), ["reset"]);
        assert!(run_on(&PROXY[..1], &[&(before + &after)], &[]).failure(1).contains("a file of its own"));
    }
    let lagging = metrics(&PROXY, &[&under_ray(VLLM[0]), &under_ray(&VLLM[1].replace("75.0", "70.0"))]);
    assert!(lagging["warnings"].to_string().contains("counts lag"), "{lagging}");
}

#[test]
fn another_programs_metrics_are_not_taken_for_vllms() {
    for scrape in [
        scrape_of("", "model_name", &["prompt_tokens_total 5", "generation_tokens_total 5", "num_requests_running 1"]),
        under_nim(VLLM[1]).replace("model_name", "model"),
        VLLM[1].replace("vllm:", "trtllm_"),
        VLLM[1].replace("vllm:", "notvllm_"),
    ] {
        assert!(run_on(&PROXY[..1], &[&scrape], &[]).failure(1).contains("no metrics of vLLM"), "{scrape}");
    }
}

#[test]
fn a_time_per_token_with_one_sample_for_each_request_is_no_gap() {
    let nim = VLLM.map(|scrape| {
        under_nim(scrape).replace("request_time_per_output", "time_per_output").replace("inter_token", "unused")
    });
    assert_eq!(rows(&metrics(&PROXY, &[&nim[0], &nim[1]]))["event_gap_ms"], json!([21.0, null, null]));
}

#[test]
fn a_server_with_no_metrics_at_the_root_is_asked_under_v1() {
    let nim = Mock::new(|path: &str, _: &str| match path {
        "/v1/metrics" => reply("200 OK", "text/plain", &under_nim(VLLM[1])),
        _ => reply("404 Not Found", "text/plain", ""),
    });
    let found = run(&["--proxy", &serve(PROXY), "--server", &nim.url, "--json"]).expect_code(0).json();
    assert_eq!(found["metrics"], metrics(&PROXY[..1], &VLLM[1..]));
}

/// Of `ONE_STREAM`'s 10 input tokens, 4 were cached.
const CACHED: [&str; 2] = ["cached_input_tokens_total 4", "cache_reported_input_tokens_total 10"];

fn with_counters(name: &str, counters: &[&str]) -> String {
    engine(name, 1, 1, [10, 12]) + &scrape_of(&format!("{name}:"), "model_name", counters)
}

fn cache_rows(metrics: &Value) -> Value {
    json!([rows(metrics)["cached_tokens"], rows(metrics)["cached_share"]])
}

#[test]
fn each_servers_cache_hits_stand_beside_ours() {
    let lookups = ["prefix_cache_queries_total 10", "prefix_cache_hits_total 3", "external_prefix_cache_hits_total 1"];
    for server in [
        with_counters("vllm", &["prompt_tokens_cached_total 4", "prefix_cache_queries_total 20", lookups[1]]),
        with_counters("vllm", &lookups),
        with_counters(
            "sglang",
            &["cached_tokens_total cache_source=device 3", "cached_tokens_total cache_source=host 1"],
        ),
        llamacpp(12).replace("700", "6") + "llamacpp:prompt_tokens_cached_total 4\n",
    ] {
        let metrics = one_stream_and(&CACHED, &server);
        assert_eq!(cache_rows(&metrics), json!([[4.0, 4.0, 0.0], [0.4, 0.4, 0.0]]), "{server}");
        assert_eq!(rows(&metrics)["input_tokens"], json!([10.0, 10.0, 0.0]), "{server}");
    }
    let blocks = with_counters("vllm", &["gpu_prefix_cache_queries_total 2", "gpu_prefix_cache_hits_total 1"]);
    assert_eq!(cache_rows(&one_stream_and(&CACHED, &blocks)), json!([[4.0, null, null], [0.4, 0.5, -0.1]]));
    let partial = one_stream_and(&[CACHED[0], "cache_reported_input_tokens_total 5"], &with_counters("vllm", &lookups));
    assert_eq!(cache_rows(&partial), json!([[4.0, 4.0, null], [0.8, 0.4, null]]));
}

#[test]
fn the_servers_cache_hits_show_alone_with_the_flag_that_gives_ours() {
    for (server, cached, flag) in [
        (with_counters("vllm", &["prompt_tokens_cached_total 4"]), 4.0, "--enable-prompt-tokens-details"),
        (with_counters("vllm", &["prefix_cache_queries_total 10"]), 0.0, "--enable-prompt-tokens-details"),
        (with_counters("sglang", &[]), 0.0, "--enable-cache-report"),
    ] {
        let expected = json!([[null, cached, null], [null, cached / 10.0, null]]);
        assert_eq!(cache_rows(&one_stream_and(&[], &server)), expected);
        let text = run_on(&[&scrape_of("streamgauge_", "model", &ONE_STREAM)], &[&server], &[]).success();
        let share = text.lines().find(|line| line.contains("cached share")).unwrap();
        assert!(share.ends_with(&format!(" {:.1}%", cached * 10.0)) && text.contains(flag), "{text}");
    }
}

#[test]
fn sglangs_warm_up_is_no_bypass_and_hides_none() {
    let sglang = |streamed: u32, unstreamed: u32, ranks: u32| {
        let mut lines: Vec<_> = (0..ranks).map(|rank| format!("num_running_reqs dp_rank={rank} 0")).collect();
        for (counter, each, own) in [("num_requests", 1, 1), ("prompt_tokens", 10, 6), ("generation_tokens", 12, 8)] {
            lines.push(format!("{counter}_total is_streaming=true {}", streamed * each));
            lines.push(format!("{counter}_total is_streaming=false {}", unstreamed * own));
        }
        scrape_of("sglang:", "model_name", &lines.iter().map(String::as_str).collect::<Vec<_>>())
    };
    for server in [sglang(1, 1, 0), sglang(1, 4, 4)] {
        assert_eq!(alike(&one_stream_and(&[], &server)), ["requests", "input_tokens", "output_tokens"]);
    }
    for server in [sglang(2, 0, 0), sglang(2, 1, 0), sglang(1, 2, 0), sglang(1, 5, 4)] {
        assert_eq!(warnings(&one_stream_and(&[], &server)), ["bypass"]);
    }
    // An older version has the warm-up in every figure.
    let mixed = engine("sglang", 2, 2, [16, 20]).replace("is_streaming=\"true\",", "");
    assert_eq!(alike(&one_stream_and(&[], &mixed)), ["requests"]);
    assert_eq!(warnings(&compared(&[IDLE], &sglang(0, 1, 0), &[])), ["no_traffic"]);

    let proxy = [&[IDLE][..], &ONE_STREAM].map(|lines| scrape_of("streamgauge_", "model", lines));
    assert_eq!(warnings(&metrics(&[&proxy[0], &proxy[1]], &[&sglang(0, 1, 0), &sglang(1, 2, 0)])), ["bypass"]);
}

#[test]
fn a_missing_token_counter_is_unknown() {
    for traffic in [
        "requests_total api=chat stream=true outcome=completed 1",
        "requests_total api=chat stream=true outcome=cancelled 1",
        "requests_in_flight phase=generating 1",
    ] {
        let metrics = compared(&[traffic], &llamacpp(12), &[]);
        assert_eq!((&rows(&metrics)["output_tokens"], warnings(&metrics)), (&json!([null, 12.0, null]), vec![]));
        assert_eq!(rows(&metrics)["input_tokens"], json!([null, 700.0, null]));
    }
}

#[test]
fn the_tokens_of_an_open_reply_are_no_sign_of_other_traffic() {
    let open = ["requests_in_flight phase=generating 1", "output_tokens_total api=chat 5000"];
    let with_histogram = [open[0], open[1], "request_output_tokens_sum 12"];
    for (proxy, expected) in [(&open[..], json!([5012.0, 12.0, null])), (&with_histogram, json!([12.0, 12.0, 0.0]))] {
        let metrics = one_stream_and(proxy, &llamacpp(12));
        assert_eq!((&rows(&metrics)["output_tokens"], warnings(&metrics)), (&expected, vec![]));
    }
    assert_eq!(warnings(&one_stream_and(&with_histogram, &llamacpp(500))), ["bypass"]);
    let vllm = one_stream_and(&open, &engine("vllm", 1, 1, [20, 5020]));
    assert_eq!(rows(&vllm)["output_tokens"], json!([5012.0, 5020.0, null]));
}

#[test]
fn scrapes_as_people_save_them_give_the_same_result() {
    let changes: [fn(&str) -> String; 5] = [
        |scrape| format!("\u{feff}{}", scrape.replace('\n', "\r\n")),
        |scrape| format!("HTTP/1.1 200 OK\r\ncontent-length: 12\r\nAge: 0\r\n\r\n{scrape}"),
        |scrape| scrape.replace('\n', " 1800000000000\n"),
        |scrape| scrape.replace("vllm:", "vllm_"),
        |scrape| scrape.replace("\"}", "\",}").trim_end().into(),
    ];
    for change in changes {
        assert_eq!(metrics(&PROXY, &[VLLM[0], &change(VLLM[1])]), metrics(&PROXY, &VLLM));
    }
    let cut = format!("{}vllm:num_requests_running{{eng", VLLM[1]);
    assert_eq!(warnings(&metrics(&PROXY, &[VLLM[0], &cut])), ["damaged_scrape"]);
}

#[test]
fn wrong_input_is_explained() {
    assert!(run_on(&VLLM, &PROXY, &[]).failure(1).contains("give it to --server"));
    assert!(run_on(&PROXY[..1], &["go_goroutines 3"], &[]).failure(1).contains("no metrics of vLLM"));
    assert!(run_on(&PROXY[..1], &["<html>"], &[]).failure(1).contains("text format"));
    assert!(run_on(&PROXY[..1], &[&VLLM.concat()], &[]).failure(1).contains("a file of its own"));
    assert!(run_on(&PROXY, &VLLM[..1], &[]).failure(64).contains("two each"));
    assert!(run_on(&PROXY[..1], &VLLM[..1], &["--window", "1s"]).failure(64).contains("--window needs one URL"));
    assert!(run(&["--json"]).failure(64).contains("--request-log"));
}

/// Answers one request for `/metrics` with each scrape in turn.
fn serve(scrapes: [&'static str; 2]) -> String {
    let served = AtomicUsize::new(0);
    let answer = move |path: &str, _: &str| {
        assert_eq!(path, "/metrics");
        reply("200 OK", "text/plain", scrapes[served.fetch_add(1, Relaxed)])
    };
    Mock::new(answer).url
}

#[test]
fn urls_are_scraped_at_both_ends_of_the_window() {
    let (proxy, server) = (serve(PROXY), serve(VLLM) + "/metrics");
    let live = run(&["--proxy", &proxy, "--server", &server, "--window", "10ms", "--json"]).expect_code(0).json();
    assert_eq!(live["metrics"]["rows"], metrics(&PROXY, &VLLM)["rows"]);
    assert_eq!(live["metrics"]["window_seconds"], 0.01);
}

/// Observed and reported: TTFT 100 and 90, 200 and 150, 400 and 410; ITL 100 and 99, 50 and 51, 200 and 198.
#[test]
fn a_log_is_compared_request_by_request() {
    let requests = &run(&["--request-log", LOG, "--json"]).expect_code(0).json()["requests"];
    assert_eq!((&requests["requests"], &requests["with_server_timings"]), (&json!(6), &json!(3)));
    let stats =
        |p50, top, mean| json!({"count": 3, "p50": p50, "p90": top, "p95": top, "p99": top, "mean": mean, "max": top});
    assert_eq!(requests["ttft_ms"]["observed"], stats(200.0, 400.0, 233.333));
    assert_eq!(requests["ttft_ms"]["difference"], stats(10.0, 50.0, 20.0));
    assert_eq!(requests["ttft_reported_longer"], 1);
    assert_eq!(requests["itl_ms"]["difference"], stats(1.0, 2.0, 0.667));
    assert_eq!(requests["e2el_ms"]["difference"], stats(19.0, 26.0, 19.667));
    assert_eq!(requests["largest_ttft_residuals"][0]["id"], "a2");
    assert!(run(&["--request-log", LOG, "--model", "bêta-世界"]).success().contains("replies to 0 of 1 request."));
}

#[test]
fn a_logs_tables_explain_the_residual() {
    insta::assert_snapshot!(run(&["--request-log", LOG]).success(), @r"
    Request by request
    ==================

    Read 6 records. The server put its timings in the replies to 3 of 6 requests.

                    samples     p50     p90     p95     p99    mean     max
      TTFT, ms
        observed          3   200.0   400.0   400.0   400.0   233.3   400.0
        reported          3   150.0   410.0   410.0   410.0   216.7   410.0
        residual          3    10.0    50.0    50.0    50.0    20.0    50.0
      ITL, ms
        observed          3   100.0   200.0   200.0   200.0   116.7   200.0
        reported          3    99.0   198.0   198.0   198.0   116.0   198.0
        difference        3    1.00    2.00    2.00    2.00    0.67    2.00
      E2EL, ms
        observed          3  2000.0  4000.0  4000.0  4000.0  2333.3  4000.0
        reported          3  1986.0  3974.0  3974.0  3974.0  2313.7  3974.0
        difference        3    19.0    26.0    26.0    26.0    19.7    26.0

    The residual is the part of each request's TTFT that the server's own figure does not cover: HTTP, a
    hop that buffers, and any queueing and tokenizing that its clock leaves out. It counts as 0 for 1
    request whose reported TTFT is the longer one.

      Largest residuals, ms        concurrency  observed  reported  residual  id
      2026-01-31T12:00:01.000000Z            1     200.0     150.0      50.0  a2
      2026-01-31T12:00:00.000000Z            1     100.0      90.0      10.0  a1
      2026-01-31T12:00:04.000000Z            1     400.0     410.0      0.00  a3
    ");
}

#[test]
fn a_stream_that_arrives_in_one_lump_has_a_residual_unless_the_server_held_it_back() {
    let compared = |events: u64, flags: &[&str]| {
        let lump = json!({
            "started_at": "2026-01-31T12:00:00Z", "outcome": "completed", "duration_ms": 1000, "ttft_ms": 1000,
            "last_output_ms": 1000, "output_events": events, "output_tokens": 40, "server": {"ttft_ms": 150},
        });
        program().args(["compare", "--request-log", "-"]).args(flags).run_with_input(lump.to_string().as_bytes())
    };
    for (events, residual, held_back) in
        [(40, json!(850.0), 0), (14, json!(850.0), 0), (1, Value::Null, 1), (3, Value::Null, 1)]
    {
        let requests = &compared(events, &["--json"]).json()["requests"];
        assert_eq!(
            (&requests["ttft_ms"]["difference"]["p50"], &requests["ttft_held_back"]),
            (&residual, &json!(held_back))
        );
    }
    assert!(compared(1, &[]).success().contains("TTFT leaves out 1 stream"));
}
