//! Callers, a router and the engines, on a made-up clock.

use std::collections::BTreeMap;

use fastrand::Rng;
use streamgauge::record::{Outcome, Record};

use crate::engine::{Engine, Progress, Request, Turn};
use crate::proxy::Proxy;
use crate::scenario::{Fault, Scenario, TURNS, between, normal};

enum Event {
    NewSession,
    /// A user who is there only for a surge.
    ExtraUser,
    BatchJob,
    Send(Turn),
    Reach(usize, Request),
    StepEnds(usize),
    /// The client leaves if it has had no output for this long.
    Timer {
        replica: usize,
        id: usize,
        patience_ms: f64,
    },
}

struct World<'a> {
    scenario: &'a Scenario,
    random: Rng,
    now: f64,
    /// By their time in microseconds, and then by their serial number.
    events: BTreeMap<(u64, usize), Event>,
    serial: usize,
    engines: Vec<Engine>,
    proxies: Vec<Proxy>,
    log: Vec<Record>,
}

pub fn simulate(scenario: &Scenario, random: Rng) -> Vec<Record> {
    let mut world = World {
        scenario,
        random,
        now: 0.0,
        events: BTreeMap::new(),
        serial: 0,
        engines: (0..scenario.replicas).map(|_| Engine::default()).collect(),
        proxies: (0..scenario.replicas).map(Proxy::new).collect(),
        log: Vec::new(),
    };
    for _ in 0..scenario.users.unwrap_or(1) {
        let start_ms = scenario.lone_ms() * world.random.f64();
        world.after(start_ms, Event::NewSession);
    }
    if scenario.fault == Fault::Surge && scenario.users.is_some() {
        for _ in 0..(scenario.strength(1.5, 4.0) * (scenario.slots * scenario.replicas) as f64) as usize {
            world.after(scenario.window.start, Event::ExtraUser);
        }
    }
    if scenario.fault == Fault::Neighbour {
        world.after(scenario.window.start + scenario.lone_ms(), Event::BatchJob);
    }
    while let Some(((micros, _), event)) = world.events.pop_first() {
        world.now = micros as f64 / 1e3;
        world.handle(event);
    }
    world.log
}

impl World<'_> {
    fn after(&mut self, ms: f64, event: Event) {
        self.serial += 1;
        self.events.insert((((self.now + ms) * 1e3).ceil() as u64, self.serial), event);
    }

    fn has(&self, fault: Fault) -> bool {
        self.scenario.has(fault, self.now)
    }

    fn size(&mut self, median: f64) -> f64 {
        (median * (self.scenario.spread * normal(&mut self.random)).exp()).ceil().max(2.0)
    }

    fn handle(&mut self, event: Event) {
        let scenario = self.scenario;
        match event {
            Event::NewSession | Event::ExtraUser | Event::BatchJob if self.now > scenario.length_ms => {}
            Event::NewSession => {
                let is_agent = self.random.f64() < scenario.agent_share;
                let turn = self.first_turn(if is_agent { "agents" } else { "chat" });
                self.send(turn);
                if scenario.users.is_none() {
                    // Demand rises and falls by a fifth in the course of any log.
                    let tide = 1.0 + 0.2 * (5.0 * self.now / scenario.length_ms).sin();
                    let rate = tide * if self.has(Fault::Surge) { scenario.strength(5.0, 8.0) } else { 1.0 };
                    let wait_ms = -scenario.session_every_ms / rate * (1.0 - self.random.f64()).ln();
                    self.after(wait_ms, Event::NewSession);
                }
            }
            Event::ExtraUser if self.now < scenario.window.end => {
                let turn = self.first_turn("search");
                self.send(turn);
            }
            Event::BatchJob if self.now < scenario.window.end => {
                let prompt = (scenario.strength(2000.0, 6000.0) / scenario.token_ms).max(40.0 * scenario.prompt).ceil();
                let turn = Turn { prompt, reply: 3, ..self.first_turn("batch") };
                self.send(turn);
                let wait_ms = (scenario.length_ms / 25.0).max(3.0 * prompt * scenario.token_ms);
                self.after(wait_ms, Event::BatchJob);
            }
            Event::ExtraUser | Event::BatchJob => {}
            Event::Send(turn) => self.send(turn),
            Event::Reach(replica, mut request) => {
                request.progress.reached = self.now;
                self.engines[replica].queue.push_back(request);
                self.step(replica);
            }
            Event::StepEnds(replica) => {
                self.engines[replica].is_stepping = false;
                for request in self.engines[replica].end_step(self.now) {
                    let was_stopped = request.turn.is_stream && self.random.f64() < scenario.stop_share;
                    self.end(replica, &request, if was_stopped { Outcome::Cancelled } else { Outcome::Completed });
                    self.go_on(request.turn);
                }
                self.step(replica);
            }
            Event::Timer { replica, id, patience_ms } => self.check_timer(replica, id, patience_ms),
        }
    }

    fn first_turn(&mut self, team: &'static str) -> Turn {
        let scenario = self.scenario;
        self.serial += 1;
        let system = if team == "agents" { (2.0 * scenario.prompt).ceil() } else { 0.0 };
        Turn {
            session: self.serial,
            team,
            home: if self.random.f64() < scenario.skew { 0 } else { self.random.usize(..scenario.replicas) },
            number: 0,
            turns: if team == "agents" { TURNS } else { 1 },
            system,
            prompt: system + self.new_text(),
            reply: self.size(scenario.reply) as usize,
            is_stream: self.random.f64() >= scenario.unstreamed_share,
            attempt: 0,
        }
    }

    fn new_text(&mut self) -> f64 {
        let factor = if self.has(Fault::LongerPrompts) { self.scenario.strength(4.0, 10.0) } else { 1.0 };
        self.size(factor * self.scenario.prompt)
    }

    fn send(&mut self, turn: Turn) {
        let scenario = self.scenario;
        let replica = (turn.home + if self.has(Fault::RoundRobin) { turn.number } else { 0 }) % scenario.replicas;
        self.serial += 1;
        self.proxies[replica].open += 1;
        let request = Request {
            id: self.serial,
            arrived: self.now,
            open: self.proxies[replica].open,
            has_timestamp: turn.team == "agents" && (self.has(Fault::Timestamp) || self.has(Fault::ColderCache)),
            progress: Progress::default(),
            turn,
        };
        let error_share = if self.has(Fault::Errors) { scenario.strength(0.25, 1.0) } else { scenario.error_share };
        if self.random.f64() < error_share {
            self.end(replica, &request, Outcome::HttpError);
            self.go_on(request.turn);
            return;
        }
        let patience_ms = match scenario.fault {
            Fault::ShortTimeout if self.has(Fault::ShortTimeout) => Some((0.9 * scenario.lone_ms()).max(600.0)),
            Fault::Stall if scenario.severity > 0.5 => Some(20_000.0),
            _ => None,
        };
        if let Some(patience_ms) = patience_ms {
            let late_ms = 5.0 * self.random.f64();
            self.after(patience_ms + late_ms, Event::Timer { replica, id: request.id, patience_ms });
        }
        let is_delayed = self.has(Fault::SlowHop) || self.has(Fault::HiddenDelay);
        let delay_ms = if is_delayed { scenario.strength(3.0, 10.0) * scenario.lone_ttft_ms() } else { 2.0 };
        let delay_ms = delay_ms * between(&mut self.random, 0.8, 1.25);
        self.after(delay_ms, Event::Reach(replica, request));
    }

    fn step(&mut self, replica: usize) {
        let engine = &mut self.engines[replica];
        if !engine.is_stepping && engine.queue.len() + engine.running.len() > 0 {
            engine.is_stepping = true;
            let end = engine.begin_step(replica, self.now, self.scenario, &mut self.random);
            self.after(end - self.now, Event::StepEnds(replica));
        }
    }

    /// A short timeout is on the whole reply. The others are on silence.
    fn check_timer(&mut self, replica: usize, id: usize, patience_ms: f64) {
        let running = self.engines[replica].running.iter().find(|request| request.id == id);
        let left_ms = running.map_or(0.0, |request| request.progress.last + patience_ms - self.now);
        if left_ms > 0.0 && self.scenario.fault != Fault::ShortTimeout {
            self.after(left_ms, Event::Timer { replica, id, patience_ms });
        } else if let Some(request) = self.engines[replica].cancel(id) {
            self.end(replica, &request, Outcome::Cancelled);
            let attempt = request.turn.attempt + 1;
            if attempt < 3 {
                self.after(400.0, Event::Send(Turn { attempt, ..request.turn }))
            } else {
                self.go_on(request.turn)
            }
        }
    }

    fn end(&mut self, replica: usize, request: &Request, outcome: Outcome) {
        self.log.push(self.proxies[replica].record(request, outcome, self.now, self.scenario));
    }

    /// The caller thinks for a moment, and sends its next turn or begins anew.
    fn go_on(&mut self, turn: Turn) {
        let think_ms = self.scenario.lone_ms() * between(&mut self.random, 0.02, 0.5);
        if turn.number + 1 < turn.turns {
            let prompt = turn.prompt + turn.reply as f64 + self.new_text();
            let reply = self.size(self.scenario.reply) as usize;
            self.after(think_ms, Event::Send(Turn { number: turn.number + 1, prompt, reply, attempt: 0, ..turn }));
        } else if turn.team == "search" {
            self.after(think_ms, Event::ExtraUser);
        } else if turn.team != "batch" && self.scenario.users.is_some() {
            self.after(think_ms, Event::NewSession);
        }
    }
}
