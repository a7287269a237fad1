//! `streamgauge report --baseline` and `--fail-on`, on seeded runs of made-up servers.

use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use serde_json::{Value, json};
use streamgauge::record::{Outcome, Record};
use streamgauge::tools::report::baseline::{CheckResult, GateResult, GateRule, Runs, Side};
use streamgauge::tools::report::{Analysis, GroupKey};

use crate::support::{Run, program};

const TRIALS: u64 = 100;

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// A server and its traffic. Each spread is the standard deviation of a logarithm.
#[derive(Clone, Copy, Debug)]
struct Setup {
    requests: usize,
    models: usize,
    /// What the prompts' sizes add to TTFT, which a replay repeats.
    prompt_spread: f64,
    /// What the server adds anew in each run.
    jitter: f64,
    /// How much of one request's jitter the next one keeps.
    correlation: f64,
    /// The share of the time that the one prefill slot is busy. At 0, nothing queues.
    utilization: f64,
    failing: f64,
    slowdown: f64,
    is_replayed: bool,
}

const STEADY: Setup = Setup {
    requests: 300,
    models: 1,
    prompt_spread: 0.0,
    jitter: 0.2,
    correlation: 0.0,
    utilization: 0.0,
    failing: 0.0,
    slowdown: 1.0,
    is_replayed: false,
};
const MIXED: Setup = Setup { prompt_spread: 0.8, jitter: 0.05, ..STEADY };

impl Setup {
    fn run(self, traffic_seed: u64, server_seed: u64) -> Vec<Record> {
        let (mut traffic, mut server) = (Rng::with_seed(traffic_seed), Rng::with_seed(server_seed));
        let blank =
            json!({"started_at": "2027-01-01T00:00:00Z", "outcome": "completed", "duration_ms": 0, "api": "chat"});
        let blank: Record = serde_json::from_str(&blank.to_string()).unwrap();
        let mean_prefill_ms = 200.0 * ((self.prompt_spread.powi(2) + self.jitter.powi(2)) / 2.0).exp();
        let has_queue = self.utilization > 0.0;
        let mean_gap_ms = if has_queue { mean_prefill_ms / self.utilization } else { 500.0 };
        let (mut now_ms, mut free_at_ms, mut mood) = (0.0, 0.0_f64, normal(&mut server));
        let mut records = Vec::new();
        for _ in 0..self.requests {
            now_ms -= mean_gap_ms * (1.0 - traffic.f64()).ln();
            let size = (self.prompt_spread * normal(&mut traffic)).exp();
            mood = self.correlation * mood + (1.0 - self.correlation.powi(2)).sqrt() * normal(&mut server);
            let begins_ms = if has_queue { free_at_ms.max(now_ms) } else { now_ms };
            free_at_ms = begins_ms + 200.0 * size * (self.jitter * mood).exp() * self.slowdown;
            let ttft_ms = free_at_ms - now_ms;
            let itl_ms = 20.0 * (0.1 * normal(&mut server)).exp() * self.slowdown;
            let e2el_ms = ttft_ms + 49.0 * itl_ms;
            let mut record = Record {
                started_at: UNIX_EPOCH + Duration::from_secs(1_800_000_000) + Duration::from_secs_f64(now_ms / 1e3),
                model: Some(format!("m{}", traffic.usize(..self.models))),
                duration_ms: 1.0,
                outcome: Outcome::HttpError,
                status: Some(500),
                ..blank.clone()
            };
            if server.f64() >= self.failing {
                record = Record {
                    outcome: Outcome::Completed,
                    status: Some(200),
                    ttft_ms: Some(ttft_ms),
                    itl_ms: Some(itl_ms),
                    e2el_ms: Some(e2el_ms),
                    duration_ms: e2el_ms,
                    tokens_per_second: Some(50e3 / e2el_ms),
                    input_tokens: Some((500.0 * size) as u64),
                    output_tokens: Some(50),
                    ..record
                };
            }
            records.push(record);
        }
        records
    }

    /// In how many of `trials` pairs of runs the gate fails, where only the second has the slowdown.
    fn gate_failures(self, limits: &str, trials: u64) -> u64 {
        let rules: Vec<GateRule> = limits.split(',').map(|rule| rule.parse().unwrap()).collect();
        let analysis = Analysis { slo: None, slo_target: 0.95, window: None, warm_up: None, cool_down: None };
        let mut seeds = Rng::with_seed(1);
        let mut failures = 0;
        for _ in 0..trials {
            let old_traffic = seeds.u64(..);
            let new_traffic = if self.is_replayed { old_traffic } else { seeds.u64(..) };
            let mut runs = Runs::new(analysis, GroupKey::Model);
            for record in (Setup { slowdown: 1.0, ..self }).run(old_traffic, seeds.u64(..)) {
                runs.add(Side::Baseline, &record);
            }
            for record in self.run(new_traffic, seeds.u64(..)) {
                runs.add(Side::New, &record);
            }
            let gate = runs.finish(&rules, Default::default(), Default::default()).gate.unwrap();
            assert!(
                gate.checks.iter().all(|check| check.group.is_some() || check.result != CheckResult::TooFewSamples)
            );
            failures += u64::from(gate.result == GateResult::Failed);
        }
        failures
    }
}

struct Printed {
    code: i32,
    /// On one line, however it was wrapped.
    text: String,
    stderr: String,
    html: String,
}

impl Printed {
    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    fn expect(&self, code: i32, words: &str) {
        let has_words = self.text.contains(words) || self.stderr.contains(words);
        assert!(self.code == code && has_words, "{} {}{}", self.code, self.stderr, self.text);
    }
}

/// The runs are in the files `old` and `new`.
fn report(old: &[Record], new: &[Record], args: &str) -> Printed {
    let folder = tempfile::tempdir().unwrap();
    for (name, records) in [("old", old), ("new", new)] {
        std::fs::write(folder.path().join(name), records.iter().flat_map(Record::to_line).collect::<Vec<_>>()).unwrap();
    }
    let finished = program().current_dir(&folder).arg("report").args(args.split(' ')).run();
    Printed {
        code: finished.code,
        text: finished.stdout.split_whitespace().collect::<Vec<_>>().join(" "),
        stderr: finished.stderr,
        html: std::fs::read_to_string(folder.path().join("page.html")).unwrap_or_default(),
    }
}

fn gate(old: &[Record], new: &[Record], limits: &str) -> Printed {
    report(old, new, &format!("new --baseline old --fail-on {limits}"))
}

fn edited(records: &[Record], edit: impl Fn(usize, &mut Record)) -> Vec<Record> {
    let mut records = records.to_vec();
    records.iter_mut().enumerate().for_each(|(index, record)| edit(index, record));
    records
}

#[test]
fn a_difference_has_both_figures_and_an_interval_around_it() {
    let old = edited(&STEADY.run(1, 2), |index, record| record.ttft_ms = Some((index * 7 % 300 + 1) as f64));
    let new = edited(&old, |_, record| record.ttft_ms = record.ttft_ms.map(|ms| ms * 2.0));
    let printed = report(&old, &new, "new --baseline old --json");
    let json = printed.json();
    assert_eq!((printed.code, &json["gate"], &json["all"]["warnings"]), (0, &Value::Null, &json!([])));
    let rows = json["all"]["differences"].as_array().unwrap();
    let row = |figure: &str| rows.iter().find(|row| row["figure"] == figure).unwrap();
    for (figure, before) in [("ttft.mean", 150.5), ("ttft.p50", 150.0), ("ttft.p95", 285.0)] {
        let number = |key: &str| row(figure)[key].as_f64().unwrap();
        assert_eq!([number("baseline"), number("new"), number("difference")], [before, 2.0 * before, before]);
        assert!(0.0 < number("low") && number("low") <= before && before <= number("high"), "{figure}");
        assert_eq!(row(figure)["change"], "worse");
    }
    assert_eq!(row("ttft.p99")["change"], "too_few_samples");
    assert_eq!(row("itl.p50")["change"], "within_noise");
    assert_eq!(row("longest_gap.p50")["new"], Value::Null);
    assert_eq!(row("failed")["low"].to_string(), "0.0");

    let backwards: Vec<Record> = new.iter().rev().cloned().collect();
    assert_eq!(report(&old, &backwards, "new --baseline old --json").text, printed.text);
}

#[test]
fn the_gate_fails_only_beyond_the_limit() {
    let (old, new) = (STEADY.run(1, 2), Setup { slowdown: 1.5, ..STEADY }.run(1, 3));
    for limit in ["ttft.p95=+10%", "ttft.p50=+50ms", "e2el.mean=+0.1s", "tps.p50=-10%", "tps.mean=-5"] {
        gate(&old, &new, limit).expect(3, &format!("FAILED: {limit}"));
        gate(&new, &old, limit).expect(0, &format!("Passed: {limit}"));
    }
    gate(&old, &new, "ttft.p95=+90%,ttft.p50=+1s,tps.p50=-50%").expect(0, "Gate passed");
    gate(&old, &new, "ttft.p50=+10% --since 2027-01-15T08:01:00Z").expect(3, "Gate failed");
}

#[test]
fn a_rise_over_the_limit_that_noise_explains_passes_and_says_so() {
    let old = edited(&STEADY.run(1, 2), |_, record| record.ttft_ms = Some(100.0));
    let new = edited(&old, |index, record| record.ttft_ms = Some(if index == 7 { 9000.0 } else { 100.0 }));
    gate(&old, &new, "ttft.mean=+10%").expect(0, "1 check over the limit but within the noise");
}

#[test]
fn a_doubled_figure_that_noise_explains_is_no_pass() {
    let old = edited(&STEADY.run(1, 2), |_, record| record.ttft_ms = Some(100.0));
    let new = edited(&old, |index, record| record.ttft_ms = Some(if index < 30 { 5000.0 } else { 100.0 }));
    gate(&old, &new, "ttft.mean=+10%").expect(4, "too large to pass");
    gate(&old, &new, "ttft.mean=+1s").expect(0, "Gate passed");
    let split = |run| edited(run, |index, record| record.model = Some(format!("m{}", index % 2)));
    let in_one_group = edited(&split(&new), |index, record| {
        if index % 2 == 0 {
            record.ttft_ms = Some(100.0)
        }
    });
    gate(&split(&old), &in_one_group, "ttft.mean=+300ms").expect(4, "Not judged: ttft.mean=+300ms for m1");
}

#[test]
fn too_few_samples_is_no_pass() {
    let run = STEADY.run(1, 2);
    gate(&run, &run[..99], "ttft.p50=+10%,ttft.p95=+10%").expect(4, "ttft.p95=+10% needs 100 samples in each run");
    gate(&run, &run, "longest_gap.p50=+10%").expect(4, "Gate not judged");
    let with_rare_model =
        edited(&run, |index, record| record.model = Some(if index < 5 { "rare" } else { "m" }.into()));
    gate(&with_rare_model, &with_rare_model, "ttft.p50=+10%").expect(0, "Gate passed; 1 check not judged");
}

#[test]
fn a_run_that_fails_fast_is_never_faster() {
    let old = STEADY.run(1, 2);
    let failing = |failing| Setup { failing, slowdown: 0.5, ..STEADY }.run(1, 3);
    gate(&old, &failing(1.0), "ttft.p95=+10%").expect(3, "over half of the requests failed");
    gate(&failing(0.6), &failing(0.6), "ttft.p50=+10%").expect(3, "over half of the requests failed");
    gate(&old, &failing(0.2), "ttft.p95=+10%").expect(3, "FAILED: failed=+5% (a default)");
    gate(&old, &failing(0.2), "ttft.p95=+10%,failed=+30%").expect(0, "Gate passed");
    let with_outage = [&old[..240], &failing(1.0)[240..]].concat();
    gate(&old, &with_outage, "ttft.p95=+10%").expect(3, "never put down to noise");
    let refused = edited(&failing(0.7), |_, record| record.status = Some(404));
    report(&old, &refused, "new --slo ttft=9s --fail-on slo").expect(3, "over half of the requests failed");
    let given_up = edited(&old, |_, record| {
        if record.ttft_ms > Some(220.0) {
            record.outcome = Outcome::Cancelled;
            record.ttft_ms = None;
        }
    });
    gate(&old, &given_up, "ttft.p95=+10%").expect(3, "FAILED: cancelled=+5% (a default)");
}

#[test]
fn a_missed_slo_fails_only_a_gate() {
    let run = STEADY.run(1, 2);
    report(&run, &run, "new --slo ttft=200ms").expect(0, "SLO");
    report(&run, &run, "new --slo ttft=200ms --fail-on slo").expect(3, "the SLO is missed");
    report(&run, &run, "new --slo ttft=200ms --slo-target 30 --fail-on slo").expect(0, "the SLO is met");
    report(&run, &run[..19], "new --slo ttft=9s --fail-on slo").expect(4, "the SLO needs 20 requests");
    assert_eq!(report(&run, &run, "new --slo ttft=9s --fail-on slo --json").json()["gate"]["result"], "passed");
    gate(&run, &run, "ttft.p50=+10% --slo ttft=200ms").expect(3, "the SLO is missed");
    let slower = Setup { slowdown: 1.3, ..STEADY }.run(1, 3);
    gate(&run, &slower, "goodput=-5% --slo ttft=280ms --slo-target 20").expect(3, "FAILED: goodput=-5%");
}

#[test]
fn one_slower_group_fails_the_gate_and_its_name_stays_text() {
    let old = edited(&STEADY.run(1, 2), |index, record| {
        record.instance = Some(if index % 5 == 0 { "<b>\x1b" } else { "a" }.into());
    });
    let new = edited(&old, |index, record| {
        record.ttft_ms = record.ttft_ms.map(|ms| if index % 5 == 0 { ms * 1.4 } else { ms })
    });
    gate(&old, &new, "ttft.mean=+20%").expect(0, "Gate passed");
    let printed = gate(&old, &new, "ttft.mean=+20% --by instance --html page.html");
    printed.expect(3, r"FAILED: ttft.mean=+20% for <b>\u{1b}");
    assert!(printed.html.contains("By instance: &lt;b&gt;") && !printed.html.contains("<b>"));
}

#[test]
fn the_only_model_may_have_a_new_name() {
    let old = STEADY.run(1, 2);
    let new = edited(&old, |_, record| record.model = Some("next".into()));
    let json = report(&old, &new, "new --baseline old --json").json();
    assert_eq!(json["baseline_model"], "m0");
    assert_eq!(json["groups"], json!({"next": json["all"]}));
    let two_models = Setup { models: 2, ..STEADY }.run(1, 2);
    report(&two_models, &old, "new --baseline old").expect(0, "these are in only one run: m1.");
}

#[test]
fn embeddings_are_compared_only_where_nothing_generates() {
    let embed = |record: &mut Record| {
        record.api = "embeddings".into();
        record.e2el_ms = record.e2el_ms.map(|ms| ms * 9.0);
    };
    let run = STEADY.run(1, 2);
    let slower = Setup { slowdown: 1.5, ..STEADY }.run(1, 3);
    let all = |run| edited(run, |_, record| embed(record));
    gate(&all(&run), &all(&slower), "e2el.p50=+10%").expect(3, "Gate failed");
    let some = edited(&run, |index, record| {
        if index % 2 == 0 {
            embed(record)
        }
    });
    gate(&run, &some, "e2el.mean=+10%").expect(0, "Passed: e2el.mean");
}

#[test]
fn each_difference_in_the_load_is_a_warning() {
    let old = edited(&MIXED.run(1, 2), |_, record| record.cached_tokens = Some(0));
    let kinds = |edit: &dyn Fn(usize, &mut Record)| -> Vec<Value> {
        let json = report(&old, &edited(&old, edit), "new --baseline old --json").json();
        json["all"]["warnings"].as_array().unwrap().iter().map(|warning| warning["kind"].clone()).collect()
    };
    let start = old[0].started_at;
    let hurry = |_, record: &mut Record| record.started_at -= record.started_at.duration_since(start).unwrap() / 5;
    assert_eq!(kinds(&hurry), ["arrival_rate"]);
    assert_eq!(kinds(&|_, record| record.input_tokens = record.input_tokens.map(|n| n * 5 / 4)), ["prompt_size"]);
    assert_eq!(kinds(&|_, record| record.output_tokens = Some(40)), ["reply_length"]);
    assert_eq!(kinds(&|_, record| record.cached_tokens = Some(200)), ["cached_share"]);
    assert!(kinds(&|_, record| record.concurrency = 50).is_empty());
    report(&old, &old, "new old --baseline ./old").expect(0, "old is in both runs");
}

#[test]
fn a_bad_gate_is_refused_with_its_cause() {
    let run = Setup { requests: 1, ..STEADY }.run(1, 2);
    for (limits, words) in [
        ("ttft.p95", "write limits such as"),
        ("ttft.p95=+1%,", "write limits such as"),
        ("ttft.p42=+1%", "\"ttft.p42\" is not a figure"),
        ("ttft.p95=500ms", "may rise, with its sign"),
        ("ttft.p95=+10", "such as +10% or +50ms"),
        ("ttft.p95=+NaN%", "such as +10% or +50ms"),
        ("ttft.p95=+-5%", "such as +10% or +50ms"),
        ("tps.p50=+10%", "may fall"),
        ("tps.p50=-100%", "under 100%"),
        ("failed=+5ms", "percentage points"),
        ("slo", "as in --slo"),
        ("goodput=-1%", "as in --slo"),
    ] {
        gate(&run, &run, limits).expect(64, words);
    }
    report(&run, &run, "new --fail-on ttft.p95=+10%").expect(64, "add --baseline");
    report(&run, &run, "--baseline old new").expect(1, "stdin");
    report(&run, &run, "- --baseline -").expect(64, "only one run can come from stdin");
    report(&run, &run, "new --baseline old --html old").expect(64, "would replace a request log");
    report(&run, &run, "new --baseline old --by team").expect(1, "no record has that label");
}

const REPLAYED: Setup = Setup { is_replayed: true, ..MIXED };
const MANY_LIMITS: &str = "ttft.mean=+0%,ttft.p50=+0%,ttft.p95=+0%,e2el.p90=+0ms,tps.p50=-0%,failed=+0%";

#[track_caller]
fn assert_few_false_alarms(setup: Setup) {
    for limits in ["ttft.mean=+0%", "ttft.p95=+0%", MANY_LIMITS] {
        let failures = setup.gate_failures(limits, TRIALS);
        assert!(failures <= TRIALS / 20, "{failures} failures of {limits} for {setup:?}");
    }
}

#[test]
fn the_same_server_fails_at_most_once_in_20() {
    assert_few_false_alarms(REPLAYED);
    assert_few_false_alarms(Setup { models: 3, failing: 0.05, ..MIXED });
}

#[test]
fn the_same_server_fails_at_most_once_in_20_when_latencies_are_correlated() {
    assert_few_false_alarms(Setup { correlation: 0.9, ..STEADY });
    assert_few_false_alarms(Setup { utilization: 0.9, ..MIXED });
}

#[test]
fn a_slowdown_of_a_fifth_fails_19_times_in_20() {
    for setup in [STEADY, Setup { prompt_spread: 0.5, ..REPLAYED }] {
        for limit in ["ttft.p95=+10%", "ttft.p50=+10%", "ttft.mean=+10%"] {
            let failures = Setup { slowdown: 1.2, ..setup }.gate_failures(limit, TRIALS);
            assert!(failures >= TRIALS * 19 / 20, "{failures} failures of {limit} for {setup:?}");
        }
    }
}

#[test]
fn a_server_many_times_slower_fails_even_in_a_short_or_drifting_run() {
    let short = Setup { requests: 24, slowdown: 3.0, ..STEADY };
    let drifting = Setup { requests: 40, correlation: 0.8, slowdown: 10.0, ..STEADY };
    for setup in [short, drifting] {
        assert_eq!(setup.gate_failures("ttft.p50=+10%", 20), 20, "{setup:?}");
    }
}

#[test]
fn a_queue_that_grows_without_end_is_no_noise() {
    assert_eq!(Setup { utilization: 0.6, slowdown: 2.5, ..REPLAYED }.gate_failures("ttft.p95=+10%", 20), 20);
}
