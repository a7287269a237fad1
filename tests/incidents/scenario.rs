//! A fleet, its callers and at most one fault, all drawn from a seed.

use std::ops::Range;

use fastrand::Rng;
use strum::EnumIter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter)]
pub enum Fault {
    None,
    Surge,
    LongerPrompts,
    /// A timestamp in the prompt, seen by a proxy that does not follow conversations.
    ColderCache,
    Timestamp,
    RoundRobin,
    SmallCache,
    SlowEngines,
    SlowUnstreamed,
    SlowReplica,
    /// A delay before an engine that reports no timings.
    HiddenDelay,
    SlowHop,
    Lumps,
    Errors,
    ShortTimeout,
    ModelLoad,
    Neighbour,
    Stall,
}

/// What a server's replies report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    /// Counts, and timings that leave out the queue.
    LlamaCpp,
    /// Counts, and timings with the queue.
    Vllm,
    /// No timings, and no count of a stream's input.
    DefaultVllm,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub fault: Fault,
    /// When the fault is there, in milliseconds.
    pub window: Range<f64>,
    /// From 0 to 1.
    pub severity: f64,
    pub length_ms: f64,

    pub server: Server,
    pub follows_conversations: bool,
    pub replicas: usize,
    /// The share of new sessions that go to the first replica before the rest are spread evenly.
    pub skew: f64,
    pub slots: usize,
    pub step_ms: f64,
    /// What each stream in a step adds to it.
    pub stream_ms: f64,
    pub token_ms: f64,
    /// The most prompt tokens that one step reads.
    pub chunk: f64,
    /// How much the machine's speed wanders, as the deviation of its logarithm.
    pub drift: f64,

    /// Sessions begin at random this often, unless there is a fixed number of `users`.
    pub session_every_ms: f64,
    pub users: Option<usize>,
    pub agent_share: f64,
    pub unstreamed_share: f64,
    pub prompt: f64,
    pub reply: f64,
    /// The deviation of the logarithm of those two.
    pub spread: f64,
    pub error_share: f64,
    /// Of readers who stop a reply that is flowing.
    pub stop_share: f64,
}

pub const TURNS: usize = 6;

pub fn between(random: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.f64())
}

pub fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl Scenario {
    pub fn new(fault: Fault, random: &mut Rng) -> Self {
        use {Fault::*, Server::*};
        let is_cpu = random.bool();
        let step_ms = if is_cpu { between(random, 15.0, 50.0) } else { between(random, 8.0, 25.0) };
        let is_of_cache = matches!(fault, ColderCache | Timestamp | RoundRobin | SmallCache);
        let mut scenario = Self {
            fault,
            window: 0.0..0.0,
            severity: random.f64(),
            length_ms: 0.0,
            server: match fault {
                ColderCache | SmallCache => pick(random, &[LlamaCpp, Vllm]),
                ModelLoad => LlamaCpp,
                SlowHop => Vllm,
                HiddenDelay => DefaultVllm,
                _ => pick(random, &[LlamaCpp, Vllm, DefaultVllm]),
            },
            follows_conversations: fault != ColderCache && (is_of_cache || random.bool()),
            replicas: random.usize(if matches!(fault, SlowReplica | RoundRobin) { 2 } else { 1 }..=4),
            skew: pick(random, &[0.0, 0.0, 0.2, 0.4]),
            slots: if is_cpu { pick(random, &[2, 4, 8]) } else { pick(random, &[8, 16, 32]) },
            step_ms,
            stream_ms: step_ms * if is_cpu { between(random, 0.05, 0.4) } else { between(random, 0.01, 0.05) },
            token_ms: if is_cpu { between(random, 0.5, 2.0) } else { between(random, 0.08, 0.3) },
            chunk: pick(random, &[512.0, 2048.0, 8192.0]),
            drift: if is_cpu { between(random, 0.03, 0.2) } else { between(random, 0.01, 0.05) },
            session_every_ms: 0.0,
            users: Option::None,
            agent_share: if is_of_cache { pick(random, &[0.3, 1.0]) } else { pick(random, &[0.0, 0.0, 0.2, 1.0]) },
            unstreamed_share: if fault == SlowUnstreamed { 1.0 } else { pick(random, &[0.0, 0.0, 0.2]) },
            prompt: if is_cpu { between(random, 50.0, 200.0) } else { between(random, 200.0, 1000.0) },
            reply: between(random, 25.0, 100.0),
            spread: between(random, 0.1, 0.7),
            error_share: pick(random, &[0.0, 0.002, 0.01]),
            stop_share: pick(random, &[0.0, 0.03]),
        };

        // The busiest replica works at a fifth to a half of what it could.
        let busiest = scenario.skew + (1.0 - scenario.skew) / scenario.replicas as f64;
        let turns = 1.0 + scenario.agent_share * (TURNS - 1) as f64;
        let load = between(random, 0.2, 0.5);
        let request_every_ms = scenario.saturated_ms() * busiest / load;
        scenario.session_every_ms = request_every_ms * turns;
        if random.u8(..4) == 0 {
            scenario.users = Some(((load * scenario.slots as f64 / busiest).ceil() as usize).max(scenario.replicas));
        }
        let requests = between(random, 150.0, 2000.0);
        scenario.length_ms = (requests * request_every_ms).max(30.0 * scenario.lone_ms());

        let shows_from_start =
            is_of_cache || matches!(fault, SlowReplica | Lumps | Errors | ShortTimeout | Neighbour | ModelLoad);
        let start = scenario.length_ms * between(random, 0.25, 0.6);
        scenario.window = match fault {
            Stall => start..start + between(random, 10_000.0, 90_000.0),
            _ if shows_from_start && fault != ColderCache && random.u8(..3) == 0 => 0.0..f64::MAX,
            _ => start..start + scenario.length_ms * between(random, 0.15, 0.5),
        };
        scenario
    }

    /// The mean of a size whose median is 1.
    fn mean_size(&self) -> f64 {
        (self.spread.powi(2) / 2.0).exp()
    }

    /// The engine's time for one request while its slots are full.
    fn saturated_ms(&self) -> f64 {
        let decode_ms = self.reply * (self.step_ms / self.slots as f64 + self.stream_ms);
        self.mean_size() * (self.prompt * self.token_ms + decode_ms)
    }

    /// The time of a median request on an idle engine.
    pub fn lone_ms(&self) -> f64 {
        self.lone_ttft_ms() + self.reply * (self.step_ms + self.stream_ms)
    }

    pub fn lone_ttft_ms(&self) -> f64 {
        self.step_ms + self.prompt * self.token_ms
    }

    pub fn has(&self, fault: Fault, now: f64) -> bool {
        self.fault == fault && self.window.contains(&now)
    }

    /// A value from `low` to `high`, by the fault's severity.
    pub fn strength(&self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.severity)
    }
}
