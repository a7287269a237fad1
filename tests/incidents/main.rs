//! Scores the findings on simulated logs, each of which has one known cause or none.
//!
//! `cargo test --test incidents -- --ignored --nocapture` prints the score. `SEEDS=0..20` chooses other seeds, and
//! `SHOW=1` prints each log that was got wrong.

mod composed;
mod engine;
mod proxy;
mod scenario;
mod world;

use std::ops::Range;

use fastrand::Rng;
use scenario::{Fault, Scenario};
use streamgauge::diagnose::findings::{Finding, FindingsBuilder, Kind};
use strum::IntoEnumIterator;

fn findings(fault: Fault, seed: u64) -> (Scenario, Vec<Finding>) {
    let mut random = Rng::with_seed(seed * 100 + fault as u64);
    let scenario = Scenario::new(fault, &mut random);
    let mut builder = FindingsBuilder::default();
    world::simulate(&scenario, random).iter().for_each(|record| builder.add(record));
    (scenario, builder.finish().list)
}

fn is_right(finding: &Finding, scenario: &Scenario) -> bool {
    let is_miss = |reason: &str| finding.kind == Kind::CacheMiss && finding.details["reason"] == reason;
    let is_on_last_replica = finding.instance == Some(format!("r{}", scenario.replicas));
    match scenario.fault {
        Fault::None => false,
        Fault::Surge => finding.kind == Kind::Queueing,
        Fault::LongerPrompts => finding.kind == Kind::LongerPrompts,
        Fault::ColderCache => finding.kind == Kind::ColderCache,
        Fault::Timestamp => is_miss("prompt_changed"),
        Fault::RoundRobin => is_miss("served_elsewhere"),
        Fault::SmallCache => is_miss("not_kept"),
        Fault::SlowEngines => finding.kind == Kind::ItlRise,
        Fault::SlowUnstreamed => finding.kind == Kind::E2elRise,
        Fault::SlowReplica => finding.kind == Kind::SlowReplica && is_on_last_replica,
        Fault::HiddenDelay => finding.kind == Kind::TtftRise,
        Fault::SlowHop | Fault::Lumps => finding.kind == Kind::Buffering,
        Fault::Errors => finding.kind == Kind::Failures,
        Fault::ShortTimeout => finding.kind == Kind::Abandoned,
        Fault::ModelLoad => finding.kind == Kind::ModelLoad,
        Fault::Neighbour => finding.kind == Kind::Interference && finding.labels["team"] == "batch",
        Fault::Stall => finding.kind == Kind::Stall && is_on_last_replica,
    }
}

/// A finding that blames nothing is no wrong cause, and nor are the clients who really left a stall.
fn is_wrong(finding: &Finding, scenario: &Scenario) -> bool {
    let blames_nothing = finding.text.contains("The log does not show the cause");
    let follows = scenario.fault == Fault::Stall && finding.kind == Kind::Abandoned;
    scenario.fault == Fault::None || !(is_right(finding, scenario) || blames_nothing || follows)
}

/// The shares of faulty logs with the right cause first and with a wrong one anywhere, and of healthy logs with a finding.
fn score(seeds: Range<u64>) -> [f64; 3] {
    let (mut faulty, mut all_right, mut all_wrong, mut alarms) = (0.0, 0.0, 0.0, 0.0);
    println!("{:16} {:>5} {:>12} {:>12}", "fault", "logs", "right first", "wrong named");
    for fault in Fault::iter() {
        // False alarms are rare, so it takes more logs to count them.
        let each = if fault == Fault::None { 8 } else { 1 };
        let (mut logs, mut right, mut wrong) = (0.0, 0.0, 0.0);
        for seed in seeds.start * each..seeds.end * each {
            let (scenario, found) = findings(fault, seed);
            let comes_first = found.first().is_some_and(|first| is_right(first, &scenario));
            let has_wrong = found.iter().any(|finding| is_wrong(finding, &scenario));
            logs += 1.0;
            right += f64::from(comes_first);
            wrong += f64::from(has_wrong);
            if std::env::var_os("SHOW").is_some() && (has_wrong || (!comes_first && fault != Fault::None)) {
                println!("seed {seed}: {scenario:.2?}");
                found.iter().for_each(|finding| println!("  - {}", finding.text));
            }
        }
        println!("{:16} {logs:>5} {right:>12} {wrong:>12}", format!("{fault:?}"));
        if fault == Fault::None {
            alarms = wrong / logs;
        } else {
            (faulty, all_right, all_wrong) = (faulty + logs, all_right + right, all_wrong + wrong);
        }
    }
    let shares = [all_right / faulty, all_wrong / faulty, alarms];
    let [right, wrong, alarms] = shares.map(|share| 100.0 * share);
    println!(
        "right cause first: {right:.1}%; a wrong one named: {wrong:.1}%; healthy logs with a finding: {alarms:.1}%"
    );
    shares
}

#[track_caller]
fn assert_targets(seeds: Range<u64>) {
    let [right, wrong, alarms] = score(seeds);
    assert!(right >= 0.9 && wrong < 0.03 && alarms < 0.02);
}

#[test]
fn a_few_logs_of_each_fault_meet_the_targets() {
    assert_targets(0..3);
}

#[test]
#[ignore = "takes a few minutes"]
fn many_logs_meet_the_targets() {
    let seeds = std::env::var("SEEDS").unwrap_or("1000..1150".into());
    let (from, to) = seeds.split_once("..").unwrap();
    assert_targets(from.parse().unwrap()..to.parse().unwrap());
}
