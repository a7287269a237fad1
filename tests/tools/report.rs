//! `streamgauge report`, against logs whose figures were worked out by hand.

use std::io::Write;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use streamgauge::record::Record;

use crate::support::{Finished, Run, program};

/// | start | model | outcome | TTFT | last output | ITL | tokens |
/// |---|---|---|---|---|---|---|
/// | 0 s | alpha | completed | 100 | 1000 | 100 | 10 |
/// | 1 s | alpha | completed | 200 | 2000 | 50 | 37 |
/// | 3 s | alpha | http_error | | | | |
/// | 4 s | alpha | completed | 400 | 4000 | 200 | 19 |
/// | 5 s | bêta-世界 | completed, unstreamed, in 2000 | | | | 30 |
/// | 8 s | alpha | cancelled | 1000 | 2000 | | 4 |
const LOG: &str = include_str!("../data/requests.jsonl");

pub fn run(args: &[&str], stdin: &[u8]) -> Finished {
    program().arg("report").args(args).run_with_input(stdin)
}

pub fn text(args: &[&str], log: impl AsRef<[u8]>) -> String {
    run(args, log.as_ref()).success()
}

pub fn report(args: &[&str], log: impl AsRef<[u8]>) -> Value {
    serde_json::from_str(&text(&[args, &["--json"]].concat(), log)).unwrap()
}

pub fn error(args: &[&str], log: impl AsRef<[u8]>, code: i32) -> String {
    run(args, log.as_ref()).failure(code)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn long_window_zstd(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(28).unwrap();
    encoder.write_all(bytes).unwrap();
    // Until the first flush, the encoder could still fit the window to the length.
    encoder.flush().unwrap();
    encoder.finish().unwrap()
}

fn skippable_frame(length: u32) -> Vec<u8> {
    [&0x184d_2a50_u32.to_le_bytes()[..], &length.to_le_bytes(), &vec![0; length as usize]].concat()
}

fn docker(line: &str) -> String {
    json!({"log": format!("{line}\n"), "stream": "stdout"}).to_string()
}

/// A completed request that waits a tenth of its time for the first token.
pub fn request(start_ms: u64, duration_ms: u64, tokens: u64, concurrency: u64) -> Value {
    let started_at = UNIX_EPOCH + Duration::from_millis(1_800_000_000_000 + start_ms);
    json!({
        "v": 1, "started_at": humantime::format_rfc3339_micros(started_at).to_string(), "model": "m",
        "outcome": "completed", "ttft_ms": duration_ms / 10, "e2el_ms": duration_ms, "duration_ms": duration_ms,
        "output_tokens": tokens, "concurrency": concurrency,
    })
}

pub fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

/// Four rounds of 100-token requests at each level, on a server that shares `slots` times 100 tokens/s.
pub fn sweep(levels: &[u64], slots: u64) -> Vec<Value> {
    let (mut records, mut now) = (Vec::new(), 0);
    for &level in levels {
        let duration = 1000 * level.max(slots) / slots;
        for _ in 0..4 {
            records.extend((0..level).map(|_| request(now, duration, 100, level)));
            now += duration;
        }
    }
    records
}

fn rates(summary: &Value) -> Vec<f64> {
    let levels = summary["by_concurrency"].as_array().unwrap();
    levels.iter().map(|level| level["system_tokens_per_second"].as_f64().unwrap()).collect()
}

#[test]
fn a_small_log_gives_exact_figures() {
    let report = report(&[], LOG);
    let alpha = &report["models"]["alpha"];
    assert_eq!(alpha["outcomes"], json!({"completed": 3, "http_error": 1, "cancelled": 1}));
    let stats = |count, p50, top, mean| json!({"count": count, "p50": p50, "p90": top, "p95": top, "p99": top, "mean": mean, "max": top});
    assert_eq!(alpha["ttft_ms"], stats(4, 200.0, 1000.0, 425.0));
    assert_eq!(alpha["itl_ms"], stats(3, 100.0, 200.0, 116.667));
    assert_eq!(alpha["e2el_ms"], stats(3, 2000.0, 4000.0, 2333.333));
    assert_eq!(alpha["user_tokens_per_second"], stats(3, 10.0, 18.5, 11.083));
    assert_eq!(alpha["system"]["tokens_per_second"], 7.0);
    assert_eq!(alpha["system"]["requests_per_second"], 0.5);

    let unstreamed = &report["models"]["bêta-世界"];
    assert_eq!((&unstreamed["ttft_ms"]["count"], &unstreamed["ttft_ms"]["p50"]), (&json!(0), &Value::Null));
    assert_eq!(unstreamed["system"]["tokens_per_second"], 15.0);

    let all = &report["all"];
    assert_eq!(all["last_response"], "2026-01-31T12:00:10.000000Z");
    assert_eq!(all["system"]["tokens_per_second"], 10.0);
    // From 1 s to 9 s: 37 + 19 + 30 tokens. The best second has 15 of one request and 19 / 3.6 of
    // another, or 37 / 1.8; the worst, from 3 s, has none.
    let steady = &all["system"]["steady"];
    assert_eq!(steady["tokens_per_second"], 10.75);
    assert_eq!((&steady["window_min"], &steady["window_max"]), (&json!(0.0), &json!(20.556)));
}

#[test]
fn percentiles_are_nearest_rank() {
    let report = report(&[], lines((1..=200).map(|n| request(0, n * 10, 1, 1))));
    let expected =
        json!({"count": 200, "p50": 100.0, "p90": 180.0, "p95": 190.0, "p99": 198.0, "mean": 100.5, "max": 200.0});
    assert_eq!(report["all"]["ttft_ms"], expected);
}

#[test]
fn the_window_and_its_margins_can_be_set() {
    let steady = |args| report(args, LOG)["all"]["system"]["steady"].clone();
    let first_three_seconds = steady(&["--warm-up", "0s", "--cool-down", "7s", "--window", "3s"]);
    assert_eq!(first_three_seconds["tokens_per_second"], 15.667);
    assert_eq!(first_three_seconds["window_max"], 15.667);
    assert_eq!(steady(&["--warm-up", "1m"]), Value::Null);
}

#[test]
fn a_large_log_is_within_the_stated_precision_in_any_order() {
    // One request every 100 ms, each at 10 tokens a request, so 100 tokens/s once under way.
    let mut records: Vec<Value> = (0..20_000).map(|n| request(n * 100, 10 * (1 + n * 7919 % 2000), 10, 1)).collect();
    let ordered = report(&[], lines(records.clone()));
    fastrand::Rng::with_seed(1).shuffle(&mut records);
    assert_eq!(report(&[], lines(records)), ordered);

    let e2el = &ordered["all"]["e2el_ms"];
    for (key, exact) in [("p50", 10_000.0), ("p90", 18_000.0), ("p99", 19_800.0)] {
        assert!((e2el[key].as_f64().unwrap() / exact - 1.0).abs() < 0.001, "{e2el}");
    }
    assert_eq!((&e2el["mean"], &e2el["max"]), (&json!(10_005.0), &json!(20_000.0)));
    let steady = &ordered["all"]["system"]["steady"];
    for key in ["tokens_per_second", "window_min", "window_max"] {
        assert!((steady[key].as_f64().unwrap() - 100.0).abs() < 0.5, "{steady}");
    }
}

#[test]
fn unknown_tokens_are_not_zero() {
    let mut records = sweep(&[1, 2], 4);
    records.iter_mut().for_each(|record| record["output_tokens"] = Value::Null);
    let all = &report(&[], lines(records))["all"];
    assert_eq!(all["system"]["tokens_per_second"], Value::Null);
    assert_eq!(all["system"]["requests_without_token_count"], 12);
    assert_eq!(all["capacity"]["finding"], "no_token_counts");
}

#[test]
fn capacity_is_where_throughput_stops_rising() {
    let all = &report(&[], lines(sweep(&[1, 2, 4, 8, 16, 32], 8)))["all"];
    assert_eq!(all["by_concurrency_basis"], "measured");
    assert_eq!(rates(all), [100.0, 200.0, 400.0, 800.0, 800.0, 800.0]);
    assert_eq!(
        all["capacity"]["saturation"],
        json!({"concurrency": 8, "concurrency_at_least": 8, "system_tokens_per_second": 800.0, "may_be_lower": false})
    );
    assert_eq!(all["capacity"]["recommended"], json!({"concurrency_min": 4, "concurrency_max": 5}));

    // Ten slots lie between two of the levels, and the advice must not exceed them.
    let between = &report(&[], lines(sweep(&[1, 2, 4, 8, 16, 32], 10)))["all"]["capacity"];
    assert_eq!([&between["saturation"]["concurrency_at_least"], &between["saturation"]["concurrency"]], [10, 16]);
    assert_eq!(between["recommended"], json!({"concurrency_min": 5, "concurrency_max": 7}));

    assert!(words(&[], lines(sweep(&[4, 8], 2))).contains("sweep from concurrency 1"));
    assert_eq!(report(&[], lines(sweep(&[1, 2, 4], 1)))["all"]["capacity"]["saturation"]["concurrency"], 1);
    let fine: Vec<u64> = (1..=16).chain([20, 24]).collect();
    assert_eq!(report(&[], lines(sweep(&fine, 16)))["all"]["capacity"]["saturation"]["concurrency"], 16);
}

#[test]
fn without_saturation_there_is_no_figure() {
    let fine: Vec<u64> = (1..=16).collect();
    for (levels, finding) in [(&[1, 2, 4, 8][..], "not_saturated"), (&fine, "not_saturated"), (&[4], "too_few_levels")]
    {
        let log = lines(sweep(levels, 16));
        let capacity = &report(&[], &log)["all"]["capacity"];
        assert_eq!((&capacity["finding"], &capacity["recommended"]), (&json!(finding), &Value::Null));
        assert_eq!(words(&[], &log).contains("still rising"), finding == "not_saturated");
    }
}

#[test]
fn replicas_add_to_the_system_but_not_to_one_replicas_capacity() {
    let log = |name| lines(sweep(&[1, 2, 4, 8], 4).into_iter().map(|it| with(it, json!({"instance": name}))));
    let (alone, three) = (report(&[], log("a")), report(&["--by", "instance"], ["a", "b", "c"].map(log).concat()));
    assert_eq!(
        (&alone["all"]["system"]["tokens_per_second"], &three["all"]["system"]["tokens_per_second"]),
        (&json!(300.0), &json!(900.0))
    );
    assert_eq!(rates(&three["groups"]["b"]), [100.0, 200.0, 400.0, 400.0]);
    assert_eq!(three["groups"]["b"]["capacity"], alone["all"]["capacity"]);
    assert_eq!(three["all"]["capacity"]["saturation"], Value::Null);
}

/// Four minutes of arrivals, about four a second, on a server that never queues. `reply` gives a request's duration and
/// outcome by when it arrives.
fn open_traffic(is_regular: bool, reply: impl Fn(u64) -> (u64, &'static str)) -> String {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut now, mut ends) = (0, Vec::new());
    lines((0..960).map(|_| {
        now += if is_regular { 250 } else { (-(1.0 - random.f64()).ln() * 250.0) as u64 };
        let (duration, outcome) = reply(now);
        ends.retain(|&end| end > now);
        ends.push(now + duration);
        with(request(now, duration, 100, ends.len() as u64), json!({"outcome": outcome}))
    }))
}

#[test]
fn a_slow_spell_or_an_outage_is_not_put_down_to_the_load() {
    let nothing = json!({
        "finding": "too_few_levels", "saturation": null, "levels_off": null, "recommended": null, "failing_from": null,
        "slo": {"target": 0.95, "concurrency": null, "missed_at": null},
    });
    for spell in [80_000..160_000, 120_000..u64::MAX, 0..60_000] {
        for fault in
            [(1500, "completed"), (2000, "completed"), (6000, "completed"), (2, "upstream_error"), (10_000, "timeout")]
        {
            for is_regular in [false, true] {
                let log =
                    open_traffic(is_regular, |now| if spell.contains(&now) { fault } else { (1000, "completed") });
                let capacity = &report(&["--slo", "e2el=1400ms"], log)["all"]["capacity"];
                assert_eq!(capacity, &nothing, "{spell:?} {fault:?} {is_regular}");
            }
        }
    }
}

#[test]
fn a_sweep_that_a_proxy_saw_fill_up_gives_the_same_capacity() {
    let of_probe = sweep(&[1, 2, 4, 8, 16], 4);
    let of_proxy = of_probe.iter().zip(0..).map(|(record, n)| {
        let level = record["concurrency"].as_u64().unwrap();
        with(record.clone(), json!({"concurrency": 1 + n % level, "peak_concurrency": level}))
    });
    let capacity = |log| report(&[], log)["all"]["capacity"].clone();
    let seen = capacity(lines(of_proxy));
    assert_eq!((&seen["finding"], &seen), (&json!("saturated"), &capacity(lines(of_probe))));
}

#[test]
fn an_outage_within_a_sweep_is_not_put_down_to_the_load() {
    let fail = |it: Value| if it["concurrency"] == 4 { with(it, json!({"outcome": "upstream_error"})) } else { it };
    let log = lines(sweep(&[1, 2, 4, 8], 8).into_iter().map(fail));
    assert_eq!(report(&[], log)["all"]["capacity"]["failing_from"], Value::Null);
}

#[test]
fn the_recommended_load_never_misses_the_slo() {
    // Throughput stops rising at 16, and TTFT grows by 10 ms with each user.
    let slower = |it: Value| with(it.clone(), json!({"ttft_ms": it["concurrency"].as_u64().unwrap() * 10}));
    let log = lines(sweep(&[1, 2, 4, 8, 16, 32], 16).into_iter().map(slower));
    let advice = |slo| report(&["--slo", slo], &log)["all"]["capacity"]["recommended"].clone();
    let load = |min, max| json!({"concurrency_min": min, "concurrency_max": max});
    assert_eq!(["ttft=1s", "ttft=85ms", "ttft=45ms"].map(advice), [load(8, 11), load(8, 8), load(4, 4)]);
    assert_eq!(["ttft=5ms", "itl=1s"].map(advice), [Value::Null, Value::Null]);
}

#[test]
fn quick_refusals_are_not_throughput() {
    let mut records = sweep(&[1, 2, 4, 8], 8);
    for record in records.iter_mut().filter(|record| record["concurrency"] == 8).step_by(2) {
        (record["outcome"], record["output_tokens"]) = (json!("http_error"), Value::Null);
    }
    let all = &report(&[], lines(records))["all"];
    assert_eq!((&all["by_concurrency"][3]["reliable"], &all["capacity"]["failing_from"]), (&json!(false), &json!(8)));
}

#[test]
fn the_slo_gives_the_highest_load_that_meets_it() {
    let log = lines(sweep(&[1, 2, 4, 8, 16], 4));
    let limit = |slo| report(&["--slo", slo], &log)["all"]["capacity"]["slo"].clone();
    assert_eq!(limit("ttft=200ms"), json!({"target": 0.95, "concurrency": 8, "missed_at": 16}));
    assert_eq!(limit("ttft=1s"), json!({"target": 0.95, "concurrency": 16, "missed_at": null}));
    assert_eq!(limit("e2el=1ms"), json!({"target": 0.95, "concurrency": null, "missed_at": 1}));
    let goodput = json!({"good": 2, "slow": 2, "failed": 1, "unknown": 1, "good_share": 0.333333});
    assert_eq!(report(&["--slo", "ttft=300ms"], LOG)["all"]["slo"], goodput);
}

#[test]
fn logs_as_people_have_them_give_the_same_result() {
    let each = |change: &dyn Fn(&str) -> String| LOG.lines().map(change).collect::<String>().into_bytes();
    let utf16 = |bom: &str, unit: fn(u16) -> [u8; 2]| format!("{bom}{LOG}").encode_utf16().flat_map(unit).collect();
    let (head, tail) = LOG.as_bytes().split_at(1000);
    let cases: Vec<(&str, Vec<u8>, u64)> = vec![
        ("CRLF", each(&|line| format!("{line}\r\n")), 0),
        ("BOM", format!("\u{feff}{LOG}").into(), 0),
        ("blank lines", each(&|line| format!("\n{line}\n  \n")), 0),
        ("no last line break", LOG.trim_end().into(), 0),
        ("reversed", LOG.lines().rev().flat_map(|line| [line, "\n"]).collect::<String>().into(), 0),
        ("gzip", gzip(LOG.as_bytes()), 0),
        ("two gzip members", [gzip(head), gzip(tail)].concat(), 0),
        ("zstd", zstd::encode_all(LOG.as_bytes(), 1).unwrap(), 0),
        ("gzip twice", gzip(&gzip(LOG.as_bytes())), 0),
        ("zstd in gzip", gzip(&zstd::encode_all(LOG.as_bytes(), 1).unwrap()), 0),
        ("UTF-16 LE", utf16("\u{feff}", u16::to_le_bytes), 0),
        ("UTF-16 BE", utf16("\u{feff}", u16::to_be_bytes), 0),
        ("two zstd frames", [head, tail].map(|part| zstd::encode_all(part, 1).unwrap()).concat(), 0),
        ("zstd with a long window", long_window_zstd(LOG.as_bytes()), 0),
        ("a skippable frame", [&skippable_frame(1000)[..], &zstd::encode_all(LOG.as_bytes(), 1).unwrap()].concat(), 0),
        ("Docker", each(&|line| format!("{}\n{}\n", docker(line), docker("INFO listening"))), 6),
        ("CRI", each(&|line| format!("2026-01-31T12:00:00.123456789Z stdout F {line}\n")), 0),
        ("journald", each(&|line| format!("{}\n", json!({"__CURSOR": "s=1", "MESSAGE": line}))), 0),
        ("logcli", each(&|line| format!("2026-01-31T12:00:00Z {{pod=\"a\"}} {line}\n")), 0),
        ("Docker's lines in Loki", each(&|line| format!("{}\n", json!({"labels": {}, "line": docker(line)}))), 0),
        (
            "Loki's API",
            json!({"values": LOG.lines().map(|line| ["1", line]).collect::<Vec<_>>()}).to_string().into(),
            0,
        ),
        ("kubectl", each(&|line| format!("[pod/vllm-0/streamgauge] 2026-01-31T12:00:00.123456789Z {line}\n")), 0),
        ("stderr", each(&|line| format!("2026-01-31T12:00:00Z  WARN span{{a=1}}: slow\n{{\"a\":1}}\n{line}\n")), 12),
        ("a cut last line", format!("{LOG}{}", &LOG[..200]).into(), 1),
        ("a cut line that was appended to", format!("{}{LOG}", &LOG[..200]).into(), 1),
        ("an endless line", format!("{}\n{LOG}", "{".repeat(3 << 20)).into(), 1),
        ("bytes that are no text", [b"\xc3\x28\x00\xff\n", LOG.as_bytes()].concat(), 1),
        ("a time zone", LOG.replace("T12:00", "T17:30").replace("Z\"", "+05:30\"").into(), 0),
        ("another, without a colon", LOG.replace("T12:00", " 04:00").replace("Z\"", "-0800\"").into(), 0),
        ("counts as floats", LOG.replace("\"output_tokens\":10,", "\"output_tokens\":10.0,").into(), 0),
        ("a status as a float", LOG.replace("\"status\":200", "\"status\":200.0").into(), 0),
        (
            "a log shipper's own keys",
            LOG.replace("\"api\":\"chat\"", "\"id\":7,\"instance\":{},\"api\":null").into(),
            0,
        ),
        ("later keys and APIs", LOG.replace("\"api\":\"chat\"", "\"api\":\"new\",\"more\":{\"a\":[1]}").into(), 0),
    ];
    let clean = report(&[], LOG);
    for (name, log, skipped) in cases {
        let messy = report(&[], log);
        assert_eq!((&messy["all"], &messy["models"]), (&clean["all"], &clean["models"]), "{name}");
        assert_eq!(messy["input"]["skipped_lines"], skipped, "{name}");
    }
}

#[test]
fn damage_is_named() {
    let warnings = |log: &[u8]| report(&[], log)["input"]["warnings"].to_string();
    assert!(warnings(format!("{LOG}{}", &LOG[..200]).as_bytes()).contains("line 7: the record is cut short"));
    assert!(warnings(LOG.replacen("\"v\":1", "\"v\":2", 1).as_bytes()).contains("needs a later streamgauge"));
    assert!(warnings(LOG.replacen(":100.0", ":-1", 1).as_bytes()).contains("-1.0 can't be a time"));
    assert!(warnings(LOG.replacen(":100.0", ":1e300", 1).as_bytes()).contains("1e300 can't be a time"));
    assert!(warnings(format!("{LOG}{}", &docker(LOG)[..200]).as_bytes()).contains("line 7: the record is cut short"));
    let compressed = gzip(LOG.as_bytes());
    assert!(warnings(&compressed[..compressed.len() - 4]).contains("cut short after line 6"));
}

#[test]
fn an_outcome_from_a_later_release_is_counted_but_not_judged() {
    let all = &report(&["--slo", "ttft=1m"], LOG.replace("http_error", "shed"))["all"];
    assert_eq!((&all["outcomes"]["shed"], &all["slo"]["failed"]), (&json!(1), &json!(0)));
}

#[test]
fn a_record_without_an_api_is_not_given_one() {
    let record: Record = serde_json::from_value(request(0, 10, 1, 1)).unwrap();
    assert_eq!(record.api, "unknown");
}

#[test]
fn extreme_times_do_not_overflow() {
    let mut records: Vec<Value> = (0..1100).map(|n| request(n, 0, 999_999_999_999, 999_999_999_999)).collect();
    records[7] = with(request(7, 9, 1, 1), json!({"longest_gap_ms": 1e300, "longest_gap_at_ms": 1}));
    records[5]["started_at"] = json!("1970-01-01T00:00:00Z");
    records[1050] = request(0, 999_999_999_999, 0, 1);
    records[1050]["started_at"] = json!("9999-12-30T00:00:00Z");
    assert_eq!(report(&[], lines(records))["all"]["requests"], 1100);
    assert_eq!(report(&[], lines([request(0, 0, 5, 1)]))["all"]["system"]["tokens_per_second"], Value::Null);
}

#[test]
fn refused_names_do_not_crowd_out_real_models() {
    let junk = (0..500).map(|n| {
        let mut record = request(0, 10, 0, 1);
        (record["model"], record["outcome"]) = (json!(format!("typo{n}")), json!("http_error"));
        record
    });
    let models = &report(&[], lines(junk) + LOG)["models"];
    assert_eq!((&models["other"]["requests"], &models["alpha"]["requests"]), (&json!(400), &json!(5)));
}

#[test]
fn a_file_with_no_records_is_an_error() {
    assert!(error(&[], "", 1).contains("stdin has no records: it is empty"));
    assert!(error(&[], "one\ntwo\n", 1).contains("has no records: it has 2 lines of other text"));
    assert!(error(&[], format!("{:#}", request(0, 1, 1, 1)), 1).contains("spread over several lines"));
    assert!(error(&[], b"BZh91AY&SY", 1).contains("it is in bz2 format"));
    assert!(error(&[], b"PK\x03\x04\x14\x00", 1).contains("it is in zip format"));
    let unmarked: Vec<u8> = LOG.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(error(&[], unmarked, 1).contains("byte order mark"));
    assert!(error(&["no-such.jsonl"], "", 1).contains("no-such.jsonl can't be read"));
    assert!(error(&["--slo", "ttft=fast"], LOG, 64).contains("--slo"));
}

#[test]
fn several_files_are_one_log_and_none_is_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a.jsonl", "b.jsonl.gz"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let (first, rest) = LOG.split_once('\n').unwrap();
    std::fs::write(&paths[0], first).unwrap();
    std::fs::write(&paths[1], gzip(rest.as_bytes())).unwrap();
    assert_eq!(report(&[&paths[1], &paths[0], &paths[1]], "")["all"], report(&[], LOG)["all"]);
    let with_empty = report(&["-", &paths[0], &paths[1]], "");
    assert_eq!(
        (&with_empty["all"]["requests"], &with_empty["input"]["warnings"]),
        (&json!(6), &json!(["stdin is empty"]))
    );
    let with_idle = report(&["-", &paths[0], &paths[1]], "INFO listening on http://127.0.0.1:8800\n");
    assert_eq!(with_idle["input"]["warnings"], json!(["stdin has no records"]));
    assert!(error(&["--html", &paths[0], &paths[1]], "", 64).contains("would replace a request log"));
}

#[test]
fn model_names_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.html");
    let log = lines(sweep(&[1, 2, 4], 2)).replace("\"m\"", r#""<script>\u001b[2J\u202e""#);
    let text = text(&["--details", "--html", path.to_str().unwrap()], log);
    assert!(text.contains(r"Model <script>\u{1b}[2J\u{202e}") && !text.contains('\x1b'), "{text}");
    let html = std::fs::read_to_string(path).unwrap();
    assert!(html.contains("&lt;script&gt;") && !html.contains("<script"));
    assert_eq!(html.matches("<svg").count(), 7);
    assert!(!html.contains("http://") && !html.contains("https://") && !html.contains("NaN"));
}

#[test]
fn tables_are_aligned_and_have_units() {
    let alpha: String = LOG.split_inclusive('\n').filter(|line| line.contains("alpha")).collect();
    let details = text(&["--slo", "ttft=300ms", "--details"], alpha);
    insta::assert_snapshot!(details[details.find("Summary").unwrap()..], @r"
    Summary
    =======

    5 requests to alpha in 10.0 s, from 2026-01-31T12:00:00Z: 3 completed, 1 cancelled, 1 http_error.
    System TPS was 7.00.

      Latency     p50     p95     p99     max
      TTFT     200 ms  1.00 s  1.00 s  1.00 s
      ITL      100 ms  200 ms  200 ms  200 ms
      E2EL     2.00 s  4.00 s  4.00 s  4.00 s

    - SLO: 2 good (40.0%), 2 slow, 1 failed. A good request has TTFT within 300ms, and no failure.

    Read 5 records.

    Model alpha
    ===========

    5 requests in 10.0 s, from 2026-01-31T12:00:00Z.

      Outcome     requests  share
      completed          3  60.0%
      cancelled          1  20.0%
      http_error         1  20.0%

    SLO: 2 good (40.0%), 2 slow, 1 failed.

      One user         samples     p50     p90     p95     p99    mean     max
      TTFT, ms               4   200.0  1000.0  1000.0  1000.0   425.0  1000.0
      ITL, ms                3   100.0   200.0   200.0   200.0   116.7   200.0
      longest gap, ms        3   100.0   200.0   200.0   200.0   116.7   200.0
      E2EL, ms               3  2000.0  4000.0  4000.0  4000.0  2333.3  4000.0
      tokens/s               3    10.0    18.5    18.5    18.5    11.1    18.5

      The system, all users together
      requests/s                                            0.50
      system TPS, overall                                   7.00
      system TPS, without the first 1.00 s and last 1.00 s  7.00
        lowest in a sliding 1.00 s window                   0.00
        median in a sliding 1.00 s window                   5.28
        highest in a sliding 1.00 s window                  20.6

      Concurrency  requests  failed  TTFT p50   TTFT p95   ITL p50   E2EL p95  in SLO
      1                   5       1  200.0 ms  1000.0 ms  100.0 ms  4000.0 ms   40.0%

    Terms
    =====

    - TTFT: time to first token, from a request's arrival to its first output.
    - ITL: inter-token latency, one reply's mean time between tokens. Its longest gap is its longest
      pause.
    - E2EL: end-to-end latency, from a request's arrival to its last output.
    - System TPS: output tokens a second, of all users together.
    - Concurrency: the requests open in one proxy when a request arrived. A replica is one engine with
      its proxy.
    - p50, p95: half, and 95%, of the requests were at or below this.
    - SLO: service level objective, the limits that a good request stays within.
    ");
}

#[test]
fn a_closed_stdout_is_not_an_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let log = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/requests.jsonl");
    let output = program().args(["report", log]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_wide_character_takes_two_columns() {
    assert!(text(&["--details"], LOG).contains("Model bêta-世界\n===============\n"));
}

pub fn with(mut record: Value, changes: Value) -> Value {
    record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    record
}

fn other_workloads() -> Vec<Value> {
    let embedding = json!({"api": "embeddings", "ttft_ms": null, "output_tokens": null, "input_tokens": 30});
    vec![
        with(request(0, 4, 0, 1), embedding.clone()),
        with(request(992, 8, 0, 2), embedding),
        json!({"started_at": "2027-01-15T08:00:00Z", "model": "m", "api": "rerank", "outcome": "timeout", "duration_ms": 9}),
        with(request(0, 90_000, 5000, 1), json!({"api": "transcription"})),
        with(request(0, 700, 0, 1), json!({"api": "speech", "output_tokens": null})),
        with(request(0, 50, 1, 2), json!({"prefill_only": true, "ttft_ms": null})),
    ]
}

#[test]
fn other_workloads_and_prefill_legs_change_no_figure_of_generation() {
    let generation = sweep(&[1, 2, 4, 8], 2);
    let slo = ["--slo", "e2el=3s"];
    let alone = report(&slo, lines(generation.clone()))["all"].clone();
    let mixed = report(&slo, lines([generation, other_workloads()].concat()))["all"].clone();
    for key in ["ttft_ms", "itl_ms", "e2el_ms", "user_tokens_per_second", "system", "slo", "by_concurrency", "capacity"]
    {
        assert_eq!(mixed[key], alone[key], "{key}");
    }
    assert_eq!((&mixed["requests"], &mixed["outcomes"]), (&json!(65), &json!({"completed": 64, "timeout": 1})));

    let workloads = &mixed["workloads"];
    let pooling = &workloads["pooling"];
    assert_eq!(pooling["outcomes"], json!({"completed": 2, "timeout": 1}));
    assert_eq!((&pooling["e2el_ms"]["mean"], &pooling["input_tokens_per_second"]), (&json!(6.0), &json!(60.0)));
    assert_eq!(workloads["transcription"]["slo"]["slow"], 1);
    assert_eq!(workloads["speech"]["ttft_ms"]["p50"], 70.0);
    assert_eq!(workloads["prefill_leg"]["requests"], 1);
}

#[test]
fn a_sweep_of_another_workload_shows_each_levels_rate_and_slo() {
    let speech = json!({"api": "speech", "output_tokens": null});
    let log = lines(sweep(&[1, 2, 4], 2).into_iter().map(|record| with(record, speech.clone())));
    let levels = &report(&[], &log)["all"]["workloads"]["speech"]["by_concurrency"];
    assert_eq!([0, 1, 2].map(|index| levels[index]["requests_per_second"].as_f64()), [1.0, 2.0, 2.0].map(Some));

    let shown = text(&["--slo", "e2el=1500ms"], &log).split_whitespace().collect::<Vec<_>>().join(" ");
    for part in ["first audio p95", "4 16 2.00 200.0 ms 2000.0 ms 2000.0 ms 0.0%", "for generation only"] {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
    assert!(!shown.contains("Only failures count"), "{shown}");
    assert!(text(&["--slo", "ttft=1ms", "--details"], &log).contains("Only failures count"));
}

#[test]
fn a_log_with_no_generation_shows_each_workload_and_no_capacity() {
    let text = text(&["--details"], lines(other_workloads()));
    for part in [
        "5 requests in",
        "Embeddings, rerank and classify: 3 requests in 1.00 s, 3.00 a second, with 60.0 input tokens/s.",
        "Transcription: 1 request",
        "first audio, ms",
        "Prefill legs, which no other figure includes: 1 request",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert!(!text.contains("Capacity") && !text.contains("--tokenizer"), "{text}");
}

/// The text on one line, with single spaces.
pub fn words(args: &[&str], log: impl AsRef<[u8]>) -> String {
    text(args, log).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_plateau_without_enough_load_beyond_it_asks_for_more() {
    let log = lines(sweep(&[1, 2, 4, 8, 10, 11], 8));
    let levels_off = json!({"concurrency": 8, "system_tokens_per_second": 800.0, "confirm_with": 12});
    assert_eq!(report(&[], &log)["all"]["capacity"]["levels_off"], levels_off);
    assert!(
        words(&[], &log)
            .contains("levels off at about concurrency 8, with 800.0 tokens/s. Confirm it with a load of 12")
    );
}

#[test]
fn a_request_counts_once_and_another_with_its_id_counts_too() {
    let first = |id: u64| with(request(id, 1000, 10, 1), json!({"id": format!("{id:016x}"), "instance": "a"}));
    let log = lines((0..5000).map(first));
    let (once, overlapping) = (report(&[], &log), report(&[], lines((2000..5000).rev().map(first)) + &log));
    assert_eq!((&overlapping["all"], &once["all"]["requests"]), (&once["all"], &json!(5000)));
    assert_eq!([&overlapping["input"]["records"], &overlapping["input"]["repeated_records"]], [5000, 3000]);

    let others = [json!({}), json!({"instance": "b"}), json!({"started_at": "2027-01-15T09:00:00Z"})];
    assert_eq!(report(&[], lines(others.map(|change| with(first(1), change))))["all"]["requests"], 3);
}

#[test]
fn a_pool_gets_no_capacity_and_no_figure_of_interference() {
    let log = |scope: &str| {
        let keys = json!({"scope": scope, "interrupted_ms": 0.0, "interrupted_others_ms": 0.0});
        lines(sweep(&[2, 4, 8], 4).into_iter().map(|record| with(record, keys.clone())))
    };
    assert!(words(&[], log("engine")).contains("Run a replica at"));
    let text = words(&["--by", "api", "--slo", "ttft=1s"], log("pool"));
    assert!(text.contains("These records are of a pool"), "{text}");
    assert!(["Run a replica", "one replica's", "lost", "meets"].iter().all(|claim| !text.contains(claim)), "{text}");
    let pool = report(&["--slo", "ttft=1s"], log("pool"));
    for group in [&pool["all"], &pool["models"]["m"]] {
        assert_has_no_capacity(group, "pool");
        assert_eq!(group["interruptions"], Value::Null);
    }
}

#[track_caller]
fn assert_has_no_capacity(group: &Value, finding: &str) {
    let none = json!({
        "finding": finding, "saturation": null, "levels_off": null, "recommended": null, "failing_from": null, "slo": null,
    });
    assert_eq!(group["capacity"], none);
    assert_eq!(group["by_concurrency"][0]["system_tokens_per_second"], Value::Null);
}

#[test]
fn a_load_that_the_slo_cannot_judge_neither_meets_it_nor_misses_it() {
    let log = lines(sweep(&[2, 4, 8], 4));
    let all = &report(&["--slo", "itl=50ms"], &log)["all"];
    assert_eq!(all["slo"], json!({"good": 0, "slow": 0, "failed": 0, "unknown": 56, "good_share": null}));
    assert_eq!(all["capacity"]["slo"], json!({"target": 0.95, "concurrency": null, "missed_at": null}));
}

#[test]
fn models_that_share_a_proxy_get_no_capacity_of_their_own() {
    let log = |instances: [&str; 2]| {
        let records = sweep(&[2, 4, 8], 4).into_iter().enumerate();
        lines(
            records
                .map(|(n, record)| with(record, json!({"model": format!("m{}", n % 2), "instance": instances[n % 2]}))),
        )
    };
    let shared = words(&[], log(["a", "a"]));
    assert!(shared.contains("several backends"), "{shared}");
    assert_has_no_capacity(&report(&[], log(["a", "a"]))["models"]["m0"], "shared_proxy");
    let teams = log(["a", "a"]).replace(r#""model":"m0""#, r#""labels":{"team":"x"},"model":"m1""#);
    let by_team = report(&["--by", "team"], teams);
    assert_has_no_capacity(&by_team["groups"]["x"], "shared_proxy");
    assert_eq!(by_team["models"]["m1"]["capacity"]["finding"], "saturated");
    assert_eq!(report(&[], log(["a", "b"]))["proxy_sharing"], json!({"m0": "alone", "m1": "alone"}));
}

#[test]
fn no_sentence_is_about_a_figure_that_is_not_there() {
    let record = |model| {
        with(
            request(0, 1000, 10, 1),
            json!({"model": model, "instance": "a", "interrupted_ms": 0, "interrupted_others_ms": 0}),
        )
    };
    let words = words(&["--details"], lines(["m0", "m1"].map(record)));
    assert!(["Capacity", "Caution", "0 streams", "unknown"].iter().all(|part| !words.contains(part)), "{words}");
}

fn teams() -> String {
    let chat = json!({
        "labels": {"team": "chat"}, "input_tokens": 300, "cached_tokens": 240, "longest_gap_ms": 700,
        "interrupted_ms": 650, "interrupted_others_ms": 0,
    });
    let batch = json!({"labels": {"team": "batch"}, "input_tokens": 2000, "interrupted_others_ms": 650});
    lines([with(request(0, 1000, 9, 1), chat), with(request(100, 2000, 9, 2), batch), request(5000, 1000, 9, 1)])
}

#[test]
fn requests_can_be_grouped_by_a_label_or_another_key() {
    let by_team = report(&["--by", "team"], teams());
    let groups = &by_team["groups"];
    assert_eq!((&by_team["by"], &by_team["models"]["m"]["requests"]), (&json!("team"), &json!(3)));
    assert_eq!((&groups["chat"]["cache"]["cached_share"], &groups["batch"]["cache"]), (&json!(0.8), &Value::Null));
    assert_eq!((&by_team["all"]["cache"]["cached_share"], &groups["unknown"]["requests"]), (&json!(0.8), &json!(1)));
    let shown = words(&["--by", "team"], teams());
    assert!(shown.contains("chat 1 100 ms 100 ms 1.00 s 1.00 s 80.0% 650 ms -"), "{shown}");

    let by_input = words(&["--by", "input"], teams());
    assert!(by_input.find("1024-4095").unwrap() < by_input.find("256-1023").unwrap(), "the slower comes first");
    let by_both = report(&["--by", "team", "--by", "input"], teams());
    assert_eq!((&by_both["by"], &by_both["groups"]["chat, 256-1023"]["requests"]), (&json!("team, input"), &json!(1)));
    assert!(error(&["--by", "team", "--by", "taem"], teams(), 1).contains("--by taem: no record"));
    let by_model = report(&[], LOG);
    assert_eq!((&by_model["by"], &by_model["groups"]), (&json!("model"), &by_model["models"]));
    assert!(error(&["--by", "taem"], teams(), 1).contains(
        "--by taem: no record has that label; use model, api, instance, input or one of the logs' labels: team"
    ));
    assert!(error(&["--by", "instance"], teams(), 1).contains("no record has that key"));
}

#[test]
fn endless_label_values_make_few_groups_with_short_names() {
    let log = lines(
        (0..400).map(|n| with(request(n, 1, 1, 1), json!({"labels": {"team": format!("{n}{}", "é".repeat(999))}}))),
    );
    let groups = report(&["--by", "team"], log)["groups"].as_object().unwrap().clone();
    assert_eq!((groups.len(), &groups["other"]["requests"]), (251, &json!(150)));
    assert!(groups.keys().all(|name| name.len() < 520));
}

#[test]
fn a_range_keeps_the_requests_that_arrived_in_it() {
    let part = report(&["--since", "2026-01-31T13:00:01+01:00", "--until", "2026-01-31T12:00:05Z"], LOG);
    assert_eq!((&part["all"]["requests"], &part["records_outside_range"]), (&json!(3), &json!(3)));

    let ago = |seconds| humantime::format_rfc3339(SystemTime::now() - Duration::from_secs(seconds)).to_string();
    let log = lines([60, 7200].map(|age| with(request(0, 10, 1, 1), json!({"started_at": ago(age)}))));
    assert_eq!(report(&["--since", "1h"], &log)["all"]["requests"], 1);
    assert!(error(&["--until", "2020-01-01T00:00:00Z"], LOG, 1).contains("the logs run from 2026-01-31T12:00:00Z"));
    assert!(error(&["--since", "1h", "--until", "2h"], LOG, 64).contains("earlier than"));
    assert!(error(&["--since", "yesterday"], LOG, 64).contains("or an age such as"));
}

#[test]
fn a_break_in_the_records_is_neither_averaged_nor_drawn() {
    let week = 7 * 86_400_000;
    let log =
        lines([0, week].into_iter().flat_map(|start| (0..100).map(move |n| request(start + n * 1000, 1000, 50, 1))));
    let busy = &report(&[], &log)["all"]["system"]["without_breaks"];
    assert_eq!(busy["breaks"], json!([{"from": "2027-01-15T08:01:40.000000Z", "to": "2027-01-22T08:00:00.000000Z"}]));
    assert_eq!([&busy["seconds"], &busy["tokens_per_second"], &busy["steady"]["window_min"]], [200.0, 50.0, 50.0]);

    let page = tempfile::NamedTempFile::new().unwrap();
    assert!(words(&["--html", page.path().to_str().unwrap()], &log).contains("System TPS was 50.0"));
    let html = std::fs::read_to_string(page).unwrap();
    // TTFT and E2EL have two lines each, and failures and system TPS one. Each is in two pieces.
    assert_eq!(html.matches("<polyline").count(), 12);
    assert!(html.contains(">01-22 08:00"), "{html}");
}

#[test]
fn clients_that_finish_one_by_one_make_no_sweep() {
    let falling = sweep(&[16, 8, 4, 2, 1], 4);
    let finding = |log| report(&[], log)["all"]["capacity"]["finding"].clone();
    assert_eq!(finding(lines(falling.clone())), "too_few_levels");
    assert_eq!(finding(lines(falling.into_iter().map(|record| with(record, json!({"source": "probe"}))))), "saturated");
}
