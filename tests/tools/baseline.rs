//! `streamgauge report --baseline` and `--fail-on`, on seeded runs of made-up servers.

use serde_json::{Value, json};
use streamgauge::record::{Outcome, Record, format_id};

use super::gate_rates::{Fault, MIXED, STEADY, Setup};
use crate::support::{Run, program};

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
    // A test often makes one run from the other, and they must not be taken for the same requests.
    let new = edited(new, |index, record| record.id = Some(format_id(index as u64)));
    report_of_logs(&log(old), &log(&new), args)
}

fn log(records: &[Record]) -> String {
    String::from_utf8(records.iter().flat_map(Record::to_line).collect()).unwrap()
}

fn report_of_logs(old: &str, new: &str, args: &str) -> Printed {
    let folder = tempfile::tempdir().unwrap();
    for (name, log) in [("old", old), ("new", new)] {
        std::fs::write(folder.path().join(name), log).unwrap();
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
    let (old, new) = (STEADY.run(1, 2), STEADY.with(Fault::Slower(1.5)).run(1, 3));
    for limit in ["ttft.p95=+10%", "ttft.p50=+50ms", "e2el.mean=+0.1s", "tps.p50=-10%", "tps.mean=-5"] {
        gate(&old, &new, limit).expect(3, &format!("FAILED: {limit}"));
        gate(&new, &old, limit).expect(0, &format!("Passed: {limit}"));
    }
    gate(&old, &new, "ttft.p95=+90%,ttft.p50=+1s,tps.p50=-50%").expect(0, "Gate passed");
    gate(&old, &new, "ttft.p50=+10% --since 2027-01-15T08:01:00Z").expect(3, "Gate failed");
}

#[test]
fn a_rise_over_the_limit_that_noise_explains_is_no_pass_and_says_what_would_decide() {
    let old = edited(&STEADY.run(1, 2), |_, record| record.ttft_ms = Some(100.0));
    let new = edited(&old, |index, record| record.ttft_ms = Some(if index == 7 { 9000.0 } else { 100.0 }));
    gate(&old, &new, "ttft.mean=+10%").expect(4, "within the noise. About");
    gate(&old, &new, "ttft.p50=+10%").expect(0, "Gate passed");
}

#[test]
fn a_slowdown_in_any_part_of_the_run_fails_on_any_figure() {
    let old = STEADY.run(1, 2);
    for (from, to) in [(0.0, 0.25), (0.4, 0.6), (0.25, 1.0), (0.9, 1.0)] {
        let new = STEADY.with(Fault::SlowerBetween { from, to, factor: 2.0 }).run(1, 3);
        for limit in ["ttft.p50=+20%", "itl.mean=+20%", "e2el.p90=+200ms", "tps.p50=-20%"] {
            gate(&old, &new, limit).expect(3, &format!("FAILED: {limit}"));
        }
        gate(&old, &new, "ttft.p50=+150%").expect(0, "Gate passed");
        gate(&new, &old, "ttft.p50=+20%").expect(0, "Gate passed");
    }
    let late = STEADY.with(Fault::SlowerBetween { from: 0.75, to: 1.0, factor: 2.0 });
    gate(&old, &late.run(1, 3), "itl.p50=+20%").expect(3, "between 75% and 100% of the way through");
    gate(&late.run(1, 2), &late.run(1, 3), "itl.p50=+20%").expect(0, "Gate passed");
}

#[test]
fn no_slow_spell_hides_another() {
    let old = STEADY.run(1, 2);
    for factor in [3.0, 10.0] {
        gate(&old, &STEADY.with(Fault::TwoSpells(factor)).run(1, 3), "ttft.p50=+10%").expect(3, "of the way through");
        let cold = Setup { warm_up: factor, ..STEADY }.run(1, 2);
        let late = STEADY.with(Fault::SlowerBetween { from: 0.7, to: 1.0, factor: 1.85 }).run(1, 3);
        for limit in ["ttft.p50=+10%", "ttft.mean=+10%"] {
            gate(&cold, &late, limit).expect(3, "FAILED");
        }
    }
}

#[test]
fn a_run_may_be_shorter_but_may_not_end_in_a_hang() {
    let (old, limit) = (STEADY.run(1, 2), "ttft.p50=+10%");
    gate(&old, &STEADY.run(1, 3)[..100], limit).expect(0, "Gate passed");
    let stopped = STEADY.with(Fault::StopsAt(0.5)).run(1, 3);
    gate(&old, &stopped, limit).expect(4, "ends in 2 requests with no answer");
    gate(&old, &stopped[..151], limit).expect(4, "ends in 1 request with no answer");
    report(&old, &stopped, "new --slo ttft=9s --fail-on slo").expect(4, "ends in 2 requests");
    // A load that the clock stops ends so every time.
    let cut_off = |place, seed| STEADY.with(Fault::HangsAt(place)).run(1, seed);
    gate(&cut_off(0.99, 2), &cut_off(0.985, 3), limit).expect(0, "Gate passed");
}

#[test]
fn runs_that_both_go_mostly_unanswered_are_no_pass() {
    for (share, outcome, status) in
        [(0.9, Outcome::Cancelled, 200), (1.0, Outcome::Empty, 200), (1.0, Outcome::HttpError, 404)]
    {
        let run = |seed| STEADY.with(Fault::Ends(share, outcome, status)).run(1, seed);
        gate(&run(2), &run(3), "failed=+1%").expect(4, "got no answer, which is over half");
    }
    let empty = with_rare_model(2, 10, |record| record.outcome = Outcome::Empty);
    gate(&empty, &empty, "failed=+1%").expect(4, "30 requests for rare got no answer");
    let typo = with_rare_model(2, 10, |record| (record.outcome, record.status) = (Outcome::HttpError, Some(404)));
    gate(&typo, &typo, "failed=+1%").expect(0, "Gate passed");
}

#[test]
fn lighter_work_is_no_pass_but_heavier_work_may_be() {
    let (old, terse) = (STEADY.run(1, 2), STEADY.with(Fault::TerseFrom(0.0)).run(1, 3));
    let uncounted =
        |run| edited(run, |_, record| (record.output_events, record.output_tokens) = (record.output_tokens, None));
    let brief = edited(&old, |_, record| record.input_tokens = Some(50));
    for (old, new) in [(&old, &terse), (&uncounted(&old), &uncounted(&terse)), (&old, &brief)] {
        gate(old, new, "e2el.mean=+10%").expect(4, "prompts or replies are shorter");
        gate(new, old, "ttft.mean=+10%").expect(0, "Gate passed");
    }
}

#[test]
fn damage_is_weighed_by_its_size() {
    let (old, new) = (log(&STEADY.run(1, 2)), log(&STEADY.run(1, 3)));
    let gate = |new: &str| report_of_logs(&old, new, "new --baseline old --fail-on ttft.p50=+10%");
    let line_start = |line| new.match_indices('\n').nth(line).unwrap().0 + 1;
    for (filler, from, to) in [("\0", 9, 9), ("\0", 0, 0), ("\0", 0, 9), ("x", 9, 9)] {
        let (from, to) = (line_start(100) + from, line_start(200) + to);
        gate(&[&new[..from], &filler.repeat(to - from), &new[to..]].concat()).expect(4, "could not be read");
    }
    gate(&(new + &"some other text\n".repeat(9000))).expect(0, "Gate passed");
}

#[test]
fn every_kind_of_unanswered_request_counts_whatever_the_limits() {
    let old = STEADY.run(1, 2);
    for (outcome, status, name, code, code_alone) in [
        (Outcome::HttpError, 429, "failed", 3, 3),
        (Outcome::HttpError, 400, "refused", 3, 4),
        (Outcome::Cancelled, 200, "cancelled", 3, 4),
        (Outcome::Empty, 200, "empty", 3, 4),
        (Outcome::Unmeasured, 200, "could not be read", 4, 4),
    ] {
        let run = |seed| STEADY.with(Fault::Ends(0.3, outcome, status)).run(1, seed);
        gate(&old, &run(3), "itl.p50=+10%").expect(code, name);
        gate(&old, &run(3), "slo --slo e2el=9s --slo-target 50").expect(code, name);
        report(&old, &run(3), "new --slo e2el=9s --fail-on slo").expect(code_alone, "Gate");
        gate(&run(3), &run(3), "itl.p50=+10%").expect(0, "Gate passed");
    }
    let refused = STEADY.with(Fault::Ends(0.3, Outcome::HttpError, 404)).run(1, 3);
    gate(&old, &refused, "failed=+1%").expect(3, "FAILED: refused");
    gate(&old, &refused, "failed=+1%,refused=+40%").expect(0, "Passed: failed=+1%: from 0.0% to 0.0%");
}

#[test]
fn most_of_both_runs_must_be_readable() {
    let (old, new) = (log(&STEADY.run(1, 2)), log(&STEADY.run(1, 3)));
    let gate = |old: &str, new: &str| report_of_logs(old, new, "new --baseline old --fail-on ttft.p50=+10%");
    let spoilers: [fn(&str) -> String; 4] = [
        |line| line[..200].into(),
        |line| line[60..].into(),
        |line| line.replace(r#""v":1"#, r#""v":2"#),
        |line| line.replace("completed", "vaporised"),
    ];
    for spoil in spoilers {
        let spoiled = |log: &str, is_spoiled: fn(usize) -> bool| -> String {
            let line = |(index, line)| if is_spoiled(index) { spoil(line) } else { String::from(line) } + "\n";
            log.lines().enumerate().map(line).collect()
        };
        gate(&old, &spoiled(&new, |index| index % 5 == 0)).expect(4, "20.0% of the requests could not be read");
        gate(&spoiled(&old, |index| index % 5 > 0), &new).expect(4, "80.0% of the baseline's");
        gate(&old, &spoiled(&new, |index| index == 299)).expect(0, "Gate passed");
    }
}

#[test]
fn a_figure_that_more_requests_lack_is_no_pass() {
    let old = STEADY.run(1, 2);
    let new = edited(&old, |index, record| record.itl_ms = record.itl_ms.filter(|_| index % 5 == 0));
    gate(&old, &new, "itl.p50=+10%").expect(4, "lack the figures");
    gate(&old, &STEADY.with(Fault::UntimedFrom(0.9)).run(1, 3), "ttft.mean=+10%").expect(4, "lack the figures");
    gate(&old, &new, "goodput=-2% --slo itl=1s --slo-target 10").expect(4, "lack the figures");
    report(&old, &new, "new --slo itl=1s --fail-on slo").expect(4, "unknown for 240 of 300 requests");
    report(&old, &new, "new --slo itl=1s").expect(0, "60 good (20.0%), 0 slow, 0 failed, 240 unknown");
    report(&old, &new, "new --slo itl=1s,ttft=1ms --fail-on slo").expect(3, "the SLO is missed");
}

/// The first `count` of every hundred requests are for the model `rare`.
fn with_rare_model(seed: u64, count: usize, edit: impl Fn(&mut Record)) -> Vec<Record> {
    edited(&STEADY.run(1, seed), |index, record| {
        if index % 100 < count {
            record.model = Some("rare".into());
            edit(record);
        }
    })
}

#[test]
fn a_small_group_is_excused_unless_it_is_gone_or_plainly_worse() {
    let old = with_rare_model(2, 3, |_| {});
    let gate = |new: &[Record]| gate(&old, new, "ttft.p50=+10%");
    gate(&with_rare_model(3, 3, |_| {})).expect(0, "Too small to judge, except as part of the whole run: rare.");
    gate(&STEADY.run(1, 3)).expect(4, "the new run has no request for rare");
    gate(&STEADY.run(1, 3)[..100]).expect(0, "Gate passed");
    let slower = with_rare_model(3, 3, |record| record.ttft_ms = record.ttft_ms.map(|ms| ms * 3.0));
    gate(&slower).expect(4, "for rare needs 20 samples");
    report(&old, &slower, "new --slo ttft=400ms --fail-on slo").expect(4, "the SLO for rare needs 20");
    report(&old, &old, "new --slo ttft=400ms --fail-on slo").expect(0, "Too small to judge");
}

#[test]
fn any_other_group_must_pass_by_itself() {
    let old = with_rare_model(2, 10, |_| {});
    gate(&old, &old, "ttft.p95=+10%").expect(4, "for rare needs 100 samples");
    gate(&STEADY.run(1, 3), &old, "ttft.p50=+10%").expect(4, "for rare needs 20 samples");
    let slower = with_rare_model(3, 10, |record| record.ttft_ms = Some(900.0));
    report(&old, &slower, "new --slo ttft=500ms --slo-target 80 --fail-on slo").expect(3, "the SLO for rare is missed");
    let embeddings = with_rare_model(2, 10, |record| (record.api, record.ttft_ms) = ("embeddings".into(), None));
    gate(&embeddings, &embeddings, "ttft.p50=+10%").expect(0, "Gate passed");
}

#[test]
fn a_record_counts_once_and_the_baselines_only_there() {
    let args = "new --baseline old --fail-on ttft.p50=+10%";
    let old = Setup { requests: 1000, ..STEADY }.run(1, 2);
    let slower = log(&Setup { requests: 30, ..STEADY }.with(Fault::Slower(3.0)).run(4, 3));
    for old in [log(&old), log(&edited(&old, |_, record| record.id = None))] {
        let printed = report_of_logs(&old, &(old.clone() + &slower), args);
        printed.expect(3, "repeat 1000 records of the baseline");
        printed.expect(3, "requests 1000 30");
        report_of_logs(&old, &old, args).expect(4, "and the new run 0");
    }
    report_of_logs(&log(&old), &log(&STEADY.run(1, 3)[..5]).repeat(4), args).expect(4, "and the new run 5");
}

#[test]
fn too_few_samples_is_no_pass() {
    let run = STEADY.run(1, 2);
    gate(&run, &run[..99], "ttft.p50=+10%,ttft.p95=+10%").expect(4, "ttft.p95=+10% needs 100 samples in each run");
    gate(&run, &run, "longest_gap.p50=+10%").expect(4, "Gate not judged");
}

#[test]
fn a_run_that_fails_fast_is_never_faster() {
    let old = STEADY.run(1, 2);
    let failing = |failing| Setup { failing, fault: Fault::Slower(0.5), ..STEADY }.run(1, 3);
    gate(&old, &failing(1.0), "ttft.p95=+10%").expect(3, "over half of the requests failed");
    gate(&failing(0.6), &failing(0.6), "ttft.p50=+10%").expect(3, "over half of the requests failed");
    gate(&old, &failing(0.2), "ttft.p95=+10%").expect(3, "FAILED: failed=+");
    gate(&old, &failing(0.2), "ttft.p95=+10%,failed=+30%").expect(0, "Gate passed");
    let with_outage = [&old[..240], &failing(1.0)[240..]].concat();
    gate(&old, &with_outage, "ttft.p95=+10%").expect(3, "FAILED: failed=+");
    let given_up = edited(&old, |_, record| {
        if record.ttft_ms > Some(220.0) {
            record.outcome = Outcome::Cancelled;
            record.ttft_ms = None;
        }
    });
    gate(&old, &given_up, "ttft.p95=+10%").expect(3, "FAILED: cancelled=+5.0% (a default)");
}

#[test]
fn a_missed_slo_fails_only_a_gate() {
    let run = STEADY.run(1, 2);
    report(&run, &run, "new --slo ttft=200ms").expect(0, "SLO");
    report(&run, &run, "new --slo ttft=200ms --fail-on slo").expect(3, "the SLO is missed");
    report(&run, &run, "new --slo ttft=200ms --slo-target 30 --fail-on slo").expect(0, "the SLO is met");
    let just_under = edited(&run, |index, record| record.ttft_ms = Some(if index < 18 { 900.0 } else { 100.0 }));
    report(&run, &just_under, "new --slo ttft=200ms --fail-on slo").expect(4, "missed, but within the noise");
    report(&run, &run[..19], "new --slo ttft=9s --fail-on slo").expect(4, "the SLO needs 20 requests");
    assert_eq!(report(&run, &run, "new --slo ttft=9s --fail-on slo --json").json()["gate"]["result"], "passed");
    gate(&run, &run, "ttft.p50=+10% --slo ttft=200ms").expect(3, "the SLO is missed");
    let slower = STEADY.with(Fault::Slower(1.3)).run(1, 3);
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
    let slower = STEADY.with(Fault::Slower(1.5)).run(1, 3);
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
    report(&old, &old, "new old --baseline ./old").expect(0, "repeat 300 records of the baseline");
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

#[test]
fn a_sentence_says_whether_the_new_run_is_slower_and_both_files_are_named() {
    let old = STEADY.run(1, 2);
    let scaled = |factor: f64| edited(&old, |_, record| record.ttft_ms = record.ttft_ms.map(|ms| ms * factor));
    let says = |new: &[Record], words: &str| {
        let printed = report(&old, new, "new --baseline old --html page.html");
        for shown in [&printed.text, &printed.html] {
            assert!(shown.contains(words) && shown.contains("is new, and the baseline is old."), "{shown}");
            assert!(!shown.contains("too few:"), "{shown}");
        }
        printed.html
    };
    assert!(says(&scaled(1.5), "The new run is slower").contains("<tr class=\"bad\">"));
    assert!(!says(&scaled(0.5), "The new run is faster").contains("class=\"bad\""));
    says(&old, "The new run is no slower");
    says(&old[..5], "compared");
    let one_outlier =
        edited(&old, |index, record| record.ttft_ms = record.ttft_ms.map(|ms| if index == 9 { 9e3 } else { ms }));
    says(&one_outlier, "The new run may be slower");
    let failing = edited(&old, |index, record| {
        if index % 3 == 0 {
            record.outcome = Outcome::UpstreamError;
        }
    });
    says(&failing, "The new run leaves more requests unanswered");
}
