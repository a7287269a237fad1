//! An engine with slots, a queue, a prefix cache and continuous batching. It knows nothing of findings.

use std::collections::{HashMap, VecDeque};

use fastrand::Rng;

use crate::scenario::{Fault, Scenario, normal};

/// One turn of a session, as its client sends it. Sizes are tokens.
#[derive(Clone, Debug)]
pub struct Turn {
    pub session: usize,
    pub team: &'static str,
    pub home: usize,
    pub number: usize,
    pub turns: usize,
    /// All of the team's prompts begin with this much.
    pub system: f64,
    pub prompt: f64,
    pub reply: usize,
    pub is_stream: bool,
    pub attempt: usize,
}

/// Times are milliseconds since the log began.
#[derive(Clone, Debug)]
pub struct Request {
    pub id: usize,
    pub turn: Turn,
    pub arrived: f64,
    pub open: usize,
    pub has_timestamp: bool,
    pub progress: Progress,
}

#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub reached: f64,
    pub admitted: f64,
    pub load_ms: f64,
    pub cached: f64,
    pub unread: f64,
    pub tokens: usize,
    pub first: f64,
    pub last: f64,
    /// The start and the length of its longest pause.
    pub gap: (f64, f64),
    pub lost_ms: f64,
    pub cost_ms: f64,
}

#[derive(Default)]
pub struct Engine {
    pub queue: VecDeque<Request>,
    pub running: Vec<Request>,
    pub is_stepping: bool,
    /// The tokens that it holds of each session.
    cache: HashMap<usize, f64>,
    has_system_prompt: bool,
    /// The logarithm of the machine's slowness, and when that was last drawn.
    drift: (f64, f64),
    loaded_at: Option<f64>,
}

impl Engine {
    /// Begins a step, and returns when it will end.
    pub fn begin_step(&mut self, index: usize, now: f64, scenario: &Scenario, random: &mut Rng) -> f64 {
        let is_last = index + 1 == scenario.replicas;
        if is_last && scenario.has(Fault::ModelLoad, now) && self.loaded_at.is_none() && !self.queue.is_empty() {
            self.loaded_at = Some(now + scenario.strength(2000.0, 30_000.0));
        }
        let start = now.max(self.loaded_at.unwrap_or(0.0));
        while self.running.len() < scenario.slots
            && let Some(request) = self.queue.pop_front()
        {
            self.admit(request, start, scenario, random);
        }

        // The machine's speed wanders, and forgets its past in about 20 s.
        let memory = (-(now - self.drift.1) / 20_000.0).exp();
        self.drift = (memory * self.drift.0 + (1.0 - memory * memory).sqrt() * scenario.drift * normal(random), now);
        let is_slow = scenario.has(Fault::SlowEngines, now)
            || scenario.has(Fault::SlowUnstreamed, now)
            || (is_last && scenario.has(Fault::SlowReplica, now));
        let slowness =
            (self.drift.0 + 0.1 * normal(random)).exp() * if is_slow { scenario.strength(2.0, 5.0) } else { 1.0 };

        let is_streaming = |request: &Request| request.progress.tokens > 0 && request.turn.is_stream;
        let streams = self.running.iter().filter(|request| is_streaming(request)).count() as f64;
        let decode_ms = slowness * (scenario.step_ms + scenario.stream_ms * self.running.len() as f64);
        let read = self.running.iter().map(|request| request.progress.unread).sum::<f64>().min(scenario.chunk);
        let token_ms = slowness * scenario.token_ms;
        // A proxy can see only the steps that are far slower than usual.
        let seen_ms = if read * token_ms > 2.0 * decode_ms { token_ms } else { 0.0 };
        let mut budget = scenario.chunk;
        for request in &mut self.running {
            let own = request.progress.unread.min(budget);
            budget -= own;
            request.progress.unread -= own;
            request.progress.cost_ms += own * seen_ms * streams;
            request.progress.lost_ms += if is_streaming(request) { read * seen_ms } else { 0.0 };
        }
        let end = start + decode_ms + read * token_ms;
        let is_stopped =
            is_last && scenario.fault == Fault::Stall && now < scenario.window.end && end > scenario.window.start;
        if is_stopped { scenario.window.end + decode_ms } else { end }
    }

    fn admit(&mut self, mut request: Request, now: f64, scenario: &Scenario, random: &mut Rng) {
        let turn = &request.turn;
        let shared = if self.has_system_prompt { turn.system } else { 0.0 };
        let is_evicted =
            random.f64() < if scenario.has(Fault::SmallCache, now) { scenario.strength(0.5, 1.0) } else { 0.01 };
        let own = self.cache.insert(turn.session, turn.prompt + turn.reply as f64).filter(|_| !is_evicted);
        self.has_system_prompt |= turn.system > 0.0;
        let progress = &mut request.progress;
        progress.cached = if request.has_timestamp { 0.0 } else { own.unwrap_or(shared).min(turn.prompt - 1.0) };
        progress.unread = turn.prompt - progress.cached;
        progress.admitted = now;
        progress.load_ms = (self.loaded_at.unwrap_or(0.0) - progress.reached).max(0.0);
        self.running.push(request);
    }

    /// Gives a token to each request whose prompt is read, and returns those that are done.
    pub fn end_step(&mut self, now: f64) -> Vec<Request> {
        for Request { progress, .. } in self.running.iter_mut().filter(|request| request.progress.unread == 0.0) {
            if progress.tokens == 0 {
                progress.first = now;
            } else if now - progress.last > progress.gap.1 {
                progress.gap = (progress.last, now - progress.last);
            }
            progress.last = now;
            progress.tokens += 1;
        }
        self.running.extract_if(.., |request| request.progress.tokens >= request.turn.reply).collect()
    }

    pub fn cancel(&mut self, id: usize) -> Option<Request> {
        let queued = self.queue.iter().position(|request| request.id == id).and_then(|at| self.queue.remove(at));
        queued.or_else(|| self.running.extract_if(.., |request| request.id == id).next())
    }
}
