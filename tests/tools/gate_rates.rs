//! How often the gate passes and fails, on seeded runs of made-up servers.
//!
//! The manual's table comes from `cargo test --test proxy gate_rates::table -- --ignored --nocapture`.

use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use serde_json::json;
use streamgauge::record::{Outcome, Record, format_id};
use streamgauge::tools::input::InputStats;
use streamgauge::tools::report::baseline::{GateResult, GateRule, Runs, Side};
use streamgauge::tools::report::{Analysis, GroupKey};

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// Places in a run are shares of its requests, from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    None,
    /// By this factor.
    Slower(f64),
    SlowerBetween {
        from: f64,
        to: f64,
        factor: f64,
    },
    /// By this factor, for a twelfth of the run early on and again late.
    TwoSpells(f64),
    /// Ever slower, up to this factor at the end.
    Ramp(f64),
    /// From here on, every client gives up.
    HangsAt(f64),
    /// Two clients give up here, and the load stops.
    StopsAt(f64),
    /// From here on, a reply has two tokens.
    TerseFrom(f64),
    /// From here on, no reply has a TTFT.
    UntimedFrom(f64),
    /// This share of the requests ends so, with this status.
    Ends(f64, Outcome, u16),
    /// This share of the log's lines is cut short.
    Damaged(f64),
}

impl Fault {
    fn slowdown(self, place: f64) -> f64 {
        match self {
            Self::Slower(factor) => factor,
            Self::SlowerBetween { from, to, factor } if (from..to).contains(&place) => factor,
            Self::TwoSpells(factor) if [2, 9].contains(&((place * 12.0) as u8)) => factor,
            Self::Ramp(factor) => 1.0 + (factor - 1.0) * place,
            _ => 1.0,
        }
    }

    fn ending(self, place: f64, rng: &mut Rng) -> Option<(Outcome, u16)> {
        match self {
            Self::HangsAt(from) | Self::StopsAt(from) if place >= from => Some((Outcome::Cancelled, 200)),
            Self::Ends(share, outcome, status) if rng.f64() < share => Some((outcome, status)),
            _ => None,
        }
    }
}

/// A server and its traffic. Each spread is the standard deviation of a logarithm.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub requests: usize,
    pub models: usize,
    /// What the prompts' sizes add to TTFT, which a replay repeats.
    pub prompt_spread: f64,
    /// What the server adds anew in each run.
    pub jitter: f64,
    /// How much of one request's jitter the next one keeps.
    pub correlation: f64,
    /// The share of the time that the one prefill slot is busy. At 0, nothing queues.
    pub utilization: f64,
    pub failing: f64,
    /// How many times slower the first twelfth of each run is.
    pub warm_up: f64,
    /// What the new run suffers from. The baseline never does.
    pub fault: Fault,
    pub is_replayed: bool,
}

pub const STEADY: Setup = Setup {
    requests: 300,
    models: 1,
    prompt_spread: 0.0,
    jitter: 0.2,
    correlation: 0.0,
    utilization: 0.0,
    failing: 0.0,
    warm_up: 1.0,
    fault: Fault::None,
    is_replayed: false,
};
pub const MIXED: Setup = Setup { prompt_spread: 0.8, jitter: 0.05, ..STEADY };

impl Setup {
    pub fn run(self, traffic_seed: u64, server_seed: u64) -> Vec<Record> {
        let (mut traffic, mut server) = (Rng::with_seed(traffic_seed), Rng::with_seed(server_seed));
        let blank = json!({"started_at": "2027-01-01T00:00:00Z", "outcome": "completed", "duration_ms": 0, "api": "chat", "stream": true});
        let blank: Record = serde_json::from_str(&blank.to_string()).unwrap();
        let mean_prefill_ms = 200.0 * ((self.prompt_spread.powi(2) + self.jitter.powi(2)) / 2.0).exp();
        let has_queue = self.utilization > 0.0;
        let mean_gap_ms = if has_queue { mean_prefill_ms / self.utilization } else { 500.0 };
        let (mut now_ms, mut free_at_ms, mut mood) = (0.0, 0.0_f64, normal(&mut server));
        let mut records = Vec::new();
        let sent = match self.fault {
            Fault::StopsAt(place) => (place * self.requests as f64) as usize + 2,
            _ => self.requests,
        };
        for index in 0..sent {
            let place = index as f64 / self.requests as f64;
            let slowdown = self.fault.slowdown(place) * if place < 1.0 / 12.0 { self.warm_up } else { 1.0 };
            let tokens = if matches!(self.fault, Fault::TerseFrom(from) if place >= from) { 2 } else { 50 };
            let is_timed = !matches!(self.fault, Fault::UntimedFrom(from) if place >= from);
            now_ms -= mean_gap_ms * (1.0 - traffic.f64()).ln();
            let size = (self.prompt_spread * normal(&mut traffic)).exp();
            mood = self.correlation * mood + (1.0 - self.correlation.powi(2)).sqrt() * normal(&mut server);
            let begins_ms = if has_queue { free_at_ms.max(now_ms) } else { now_ms };
            free_at_ms = begins_ms + 200.0 * size * (self.jitter * mood).exp() * slowdown;
            let ttft_ms = free_at_ms - now_ms;
            let itl_ms = 20.0 * (0.1 * normal(&mut server)).exp() * slowdown;
            let e2el_ms = ttft_ms + (tokens - 1) as f64 * itl_ms;
            let mut record = Record {
                started_at: UNIX_EPOCH + Duration::from_secs(1_800_000_000) + Duration::from_secs_f64(now_ms / 1e3),
                model: Some(format!("m{}", traffic.usize(..self.models))),
                duration_ms: 1.0,
                id: Some(format_id(server.u64(..))),
                ..blank.clone()
            };
            let failure = (server.f64() < self.failing).then_some((Outcome::HttpError, 500));
            if let Some((outcome, status)) = failure.or(self.fault.ending(place, &mut server)) {
                record = Record { outcome, status: Some(status), ..record };
            } else {
                record = Record {
                    outcome: Outcome::Completed,
                    status: Some(200),
                    ttft_ms: is_timed.then_some(ttft_ms),
                    itl_ms: Some(itl_ms),
                    e2el_ms: Some(e2el_ms),
                    duration_ms: e2el_ms,
                    tokens_per_second: Some(tokens as f64 * 1e3 / e2el_ms),
                    input_tokens: Some((500.0 * size) as u64),
                    output_tokens: Some(tokens),
                    ..record
                };
            }
            records.push(record);
        }
        records
    }

    pub const fn with(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }

    fn rates(self, limits: &str, trials: u64) -> Rates {
        let rules: Vec<GateRule> = limits.split(',').map(|rule| rule.parse().unwrap()).collect();
        let analysis = Analysis { slo: None, slo_target: 0.95, window: None, warm_up: None, cool_down: None };
        let mut seeds = Rng::with_seed(1);
        let mut results = Vec::new();
        for _ in 0..trials {
            let old_traffic = seeds.u64(..);
            let new_traffic = if self.is_replayed { old_traffic } else { seeds.u64(..) };
            let mut runs = Runs::new(analysis, GroupKey::Model);
            for record in self.with(Fault::None).run(old_traffic, seeds.u64(..)) {
                runs.add(Side::Baseline, &record);
            }
            let mut input = InputStats::default();
            for record in self.run(new_traffic, seeds.u64(..)) {
                match self.fault {
                    Fault::Damaged(share) if seeds.f64() < share => input.damaged_records += 1,
                    _ => runs.add(Side::New, &record),
                }
            }
            results.push(runs.gate(&rules, &InputStats::default(), &input).result);
        }
        let percent = |result| 100.0 * results.iter().filter(|&&it| it == result).count() as f64 / trials as f64;
        Rates { passed: percent(GateResult::Passed), failed: percent(GateResult::Failed) }
    }
}

/// In percent of the trials.
#[derive(Debug)]
struct Rates {
    passed: f64,
    failed: f64,
}

const REPLAYED: Setup = Setup { is_replayed: true, ..MIXED };
const DRIFTING: Setup = Setup { correlation: 0.8, ..STEADY };
const QUEUED: Setup = Setup { utilization: 0.6, ..REPLAYED };

const COLD: Setup = Setup { warm_up: 3.0, ..STEADY };

const ORDINARY: [(&str, Setup); 6] = [
    ("The same server", STEADY),
    ("The same, with mixed prompts, replayed", REPLAYED),
    ("The same, 60% busy with a queue, replayed", QUEUED),
    ("The same, with slow and fast spells", DRIFTING),
    ("The same, started cold", COLD),
    ("The same, with 3 models and 3% failing", Setup { models: 3, failing: 0.03, ..STEADY }),
];
const NOISY: [(&str, Setup); 3] = [
    ("The same, with mixed prompts, not replayed", MIXED),
    ("The same, 60% busy with a queue, not replayed", Setup { is_replayed: false, ..QUEUED }),
    ("The same, 90% busy with a queue, replayed", Setup { utilization: 0.9, ..REPLAYED }),
];
const FAULTS: [(&str, Setup); 19] = [
    ("20% slower", STEADY.with(Fault::Slower(1.2))),
    ("85% slower after the first fifth", STEADY.with(Fault::SlowerBetween { from: 0.2, to: 1.0, factor: 1.85 })),
    ("50% slower in the last fifth", STEADY.with(Fault::SlowerBetween { from: 0.8, to: 1.0, factor: 1.5 })),
    (
        "50% slower in the last fifth, both started cold",
        COLD.with(Fault::SlowerBetween { from: 0.8, to: 1.0, factor: 1.5 }),
    ),
    ("Twice as slow for a tenth, midway", STEADY.with(Fault::SlowerBetween { from: 0.5, to: 0.6, factor: 2.0 })),
    ("Twice as slow in two short spells", STEADY.with(Fault::TwoSpells(2.0))),
    ("Ever slower, up to 40%", STEADY.with(Fault::Ramp(1.4))),
    ("Hangs after the first fifth", STEADY.with(Fault::HangsAt(0.2))),
    ("Hangs for the last twentieth", STEADY.with(Fault::HangsAt(0.95))),
    (
        "Hangs for the last twentieth, where 10% always fail",
        Setup { failing: 0.1, ..STEADY }.with(Fault::HangsAt(0.95)),
    ),
    ("Hangs for the last 3 requests", STEADY.with(Fault::HangsAt(0.99))),
    ("Hangs halfway, and the load stops", STEADY.with(Fault::StopsAt(0.5))),
    ("Replies of 2 tokens in the last quarter", STEADY.with(Fault::TerseFrom(0.75))),
    ("No TTFT in the last tenth", STEADY.with(Fault::UntimedFrom(0.9))),
    ("5% fail", STEADY.with(Fault::Ends(0.05, Outcome::HttpError, 500))),
    ("5% get a 404", STEADY.with(Fault::Ends(0.05, Outcome::HttpError, 404))),
    ("5% come back empty", STEADY.with(Fault::Ends(0.05, Outcome::Empty, 200))),
    ("5% can't be read", STEADY.with(Fault::Ends(0.05, Outcome::Unmeasured, 200))),
    ("5% of the records are damaged", STEADY.with(Fault::Damaged(0.05))),
];
const LIMITS: [&str; 3] = ["ttft.mean=+10%", "ttft.p50=+10%", "ttft.p95=+10%"];

#[test]
#[ignore = "prints the manual's table"]
fn table() {
    println!("| The new run | `{}` |\n|---|---|---|---|", LIMITS.join("` | `"));
    for (name, setup) in ORDINARY.into_iter().chain(NOISY).chain(FAULTS) {
        let cells = LIMITS.map(|limit| {
            let Rates { passed, failed } = setup.rates(limit, 500);
            format!("{passed:.0} / {:.0} / {failed:.0}", (100.0 - passed - failed).abs())
        });
        println!("| {name} | {} |", cells.join(" | "));
    }
}

#[test]
fn the_same_server_passes_9_times_in_10() {
    for (name, setup) in ORDINARY {
        for limit in &LIMITS[..2] {
            let rates = setup.rates(limit, 60);
            assert!(rates.passed >= 90.0, "{name}, {limit}: {rates:?}");
        }
    }
}

#[test]
fn the_same_server_fails_at_most_once_in_20_however_noisy_and_strict() {
    let many_limits = "ttft.mean=+0%,ttft.p50=+0%,ttft.p95=+0%,e2el.p90=+0ms,tps.p50=-0%,failed=+0%";
    let noisy = [
        REPLAYED,
        Setup { models: 3, failing: 0.05, ..MIXED },
        Setup { correlation: 0.9, ..STEADY },
        Setup { utilization: 0.9, ..MIXED },
    ];
    for setup in noisy {
        for limits in ["ttft.mean=+0%", many_limits] {
            let rates = setup.rates(limits, 100);
            assert!(rates.failed <= 5.0, "{setup:?}, {limits}: {rates:?}");
        }
    }
}

#[test]
fn each_fault_is_stopped_19_times_in_20() {
    for (name, setup) in FAULTS {
        let rates = setup.rates("ttft.p50=+10%", 40);
        assert!(rates.passed <= 5.0, "{name}: {rates:?}");
    }
}

#[test]
fn a_slowdown_of_a_fifth_fails_19_times_in_20() {
    for setup in [STEADY, Setup { prompt_spread: 0.5, ..REPLAYED }] {
        for limit in LIMITS {
            let rates = setup.with(Fault::Slower(1.2)).rates(limit, 60);
            assert!(rates.failed >= 95.0, "{setup:?}, {limit}: {rates:?}");
        }
    }
}

#[test]
fn a_server_many_times_slower_fails_even_in_a_short_or_drifting_run() {
    let short = Setup { requests: 24, ..STEADY }.with(Fault::Slower(3.0));
    let drifting = Setup { requests: 40, ..DRIFTING }.with(Fault::Slower(10.0));
    for setup in [short, drifting] {
        assert_eq!(setup.rates("ttft.p50=+10%", 20).failed, 100.0, "{setup:?}");
    }
}

#[test]
fn a_queue_that_grows_without_end_is_no_noise() {
    assert_eq!(QUEUED.with(Fault::Slower(2.5)).rates("ttft.p95=+10%", 20).failed, 100.0);
}
