//! The sink that judges the engine's health.
//!
//! It costs an event nothing. It takes note of each request as that ends, and looks at the open ones only when asked.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::lane::{Lane, Wait};
use crate::exchange::{Ending, Ledger, OpenRequest, Sink, Update, Watcher};
use crate::observe::Owed;
use crate::record::{Cause, Outcome, UNKNOWN_LABEL, Workload};
use crate::support::threads::lock;

/// A stream may be queued behind long replies that show nothing until they end. It then waits this many times longer.
const QUEUED_WAIT_FACTOR: u32 = 5;
/// One stream that is passed over may just have a long prompt.
const SEVERAL: usize = 3;
/// Clients choose the names of models.
const MAX_LANES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// Nothing shows that it has stopped, which is also true of an idle engine.
    Well,
    /// The requests for this model, or some of them, make no progress while others do.
    Stuck(String),
    /// With the port of the engine, if a tap is watching it.
    Hung(Option<u16>),
}

impl Health {
    pub fn is_hung(&self) -> bool {
        matches!(self, Self::Hung(_))
    }
}

/// Clones share one state.
#[derive(Clone, Debug)]
pub struct HangMonitor {
    ledger: Arc<Ledger>,
    lanes: Arc<Mutex<Lanes>>,
}

impl HangMonitor {
    pub fn new(hang_after: Duration, ledger: Arc<Ledger>) -> Self {
        let lanes = Lanes { hang_after, by_key: BTreeMap::new(), passed_over_and_left: VecDeque::new() };
        Self { ledger, lanes: Arc::new(Mutex::new(lanes)) }
    }

    /// Ask often, since this is also how the monitor learns of the open requests' progress.
    pub fn health(&self, now: Instant) -> Health {
        // The forwarding threads need the lock too, so the open requests are summed up outside it.
        let hang_after = lock(&self.lanes).hang_after;
        let mut open = OpenRequests::default();
        for request in self.ledger.open_now() {
            open.add(Request::of(&request), hang_after, now);
        }
        lock(&self.lanes).judge(&open, now)
    }
}

impl Sink for HangMonitor {
    fn watch(&self, request: &Arc<OpenRequest>) -> Option<Box<dyn Watcher>> {
        Some(Box::new(EndWatcher { lanes: self.lanes.clone(), request: request.clone() }))
    }
}

struct EndWatcher {
    lanes: Arc<Mutex<Lanes>>,
    request: Arc<OpenRequest>,
}

impl Watcher for EndWatcher {
    fn update(&mut self, update: Update<'_>, now: Instant) {
        if let Update::Ended(ending) = update {
            let request = Request::of(&self.request);
            lock(&self.lanes).leave(&request, ending, now);
        }
    }
}

/// One engine's workload. A tap tells engines apart by their ports.
type EngineWorkload = (Option<u16>, Workload);
/// That, and one of its models, or with `None` all of them.
type LaneKey = (EngineWorkload, Option<String>);

struct Request {
    workload: EngineWorkload,
    model: String,
    arrived: Instant,
    last_work: Option<Instant>,
    wait: Option<Wait>,
    is_unseen: bool,
}

impl Request {
    fn of(open: &OpenRequest) -> Self {
        let (description, progress) = (open.description(), open.progress());
        let wait = match progress.owed {
            Owed::Since(since) => Some(Wait { since: open.arrived + since, has_begun: progress.last_work.is_some() }),
            Owed::Nothing | Owed::Unseen => None,
        };
        Self {
            workload: (open.engine_port, description.api.workload()),
            model: description.model.unwrap_or_else(|| UNKNOWN_LABEL.into()),
            arrived: open.arrived,
            last_work: progress.last_work.map(|at| open.arrived + at),
            wait,
            is_unseen: progress.owed == Owed::Unseen,
        }
    }

    fn model_lane(&self) -> LaneKey {
        (self.workload, Some(self.model.clone()))
    }

    fn lanes(&self) -> [LaneKey; 2] {
        [(self.workload, None), self.model_lane()]
    }

    /// Its wait, if that is long enough for it to count as passed over. Many clients give up before `hang_after`.
    fn long_wait(&self, hang_after: Duration, now: Instant) -> Option<Wait> {
        self.wait.filter(|wait| now.saturating_duration_since(wait.since) >= hang_after / 2)
    }
}

#[derive(Default)]
struct OpenRequests {
    by_lane: BTreeMap<LaneKey, OpenLane>,
    /// The earliest arrival among the requests that the engine may be busy with unseen.
    unseen_since: BTreeMap<EngineWorkload, Instant>,
}

#[derive(Default)]
struct OpenLane {
    /// The newest arrival among the requests that have shown progress, and the latest such progress.
    work: Option<(Instant, Instant)>,
    wait: Option<Wait>,
    long_waits: Vec<Wait>,
}

impl OpenRequests {
    fn add(&mut self, request: Request, hang_after: Duration, now: Instant) {
        for key in request.lanes() {
            let lane = self.by_lane.entry(key).or_default();
            if let Some(at) = request.last_work {
                let (arrived, latest) = lane.work.unwrap_or((request.arrived, at));
                lane.work = Some((arrived.max(request.arrived), latest.max(at)));
            }
            lane.wait = lane.wait.into_iter().chain(request.wait).reduce(Wait::join);
            lane.long_waits.extend(request.long_wait(hang_after, now));
        }
        if request.is_unseen {
            let since = self.unseen_since.entry(request.workload).or_insert(request.arrived);
            *since = request.arrived.min(*since);
        }
    }
}

#[derive(Debug)]
struct Lanes {
    hang_after: Duration,
    by_key: BTreeMap<LaneKey, Lane>,
    /// The latest few streams that were passed over until their clients gave up, with the time of that.
    passed_over_and_left: VecDeque<(LaneKey, Instant)>,
}

impl Lanes {
    fn lane(&mut self, key: LaneKey) -> Option<&mut Lane> {
        let has_room = self.by_key.len() < MAX_LANES || key.1.is_none() || self.by_key.contains_key(&key);
        has_room.then(|| self.by_key.entry(key).or_insert_with(|| Lane::new(self.hang_after)))
    }

    fn leave(&mut self, request: &Request, ending: Ending, now: Instant) {
        let was_left_waiting = match ending {
            // The process that hung is gone, and the next one must not be restarted for it.
            Ending::Failed(Cause::ConnectionRefused) => return self.by_key.values_mut().for_each(Lane::forget_waits),
            Ending::Failed(cause) => cause.outcome() == Outcome::Timeout || cause == Cause::ConnectTimeout,
            Ending::ClientLeft | Ending::Clean => true,
        };
        for key in request.lanes() {
            let Some(lane) = self.lane(key) else { continue };
            if let Some(at) = request.last_work {
                lane.work(request.arrived, at);
            }
            if let Some(wait) = request.wait.filter(|_| was_left_waiting) {
                lane.give_up(wait, now);
            }
        }
        if let Some(wait) = request.long_wait(self.hang_after, now).filter(|_| was_left_waiting)
            && self.by_key.get(&request.model_lane()).is_some_and(|lane| lane.has_passed_over(wait))
        {
            self.passed_over_and_left.push_front((request.model_lane(), now));
            self.passed_over_and_left.truncate(SEVERAL);
        }
    }

    fn judge(&mut self, open: &OpenRequests, now: Instant) -> Health {
        self.by_key.retain(|key, lane| !lane.is_idle(now) || open.by_lane.contains_key(key));
        for (key, open_lane) in &open.by_lane {
            if let (Some(lane), Some((arrived, at))) = (self.lane(key.clone()), open_lane.work) {
                lane.work(arrived, at);
            }
        }

        let mut health = Health::Well;
        for (key, lane) in &self.by_key {
            let has_stopped = self.has_stopped(key, lane, open, now);
            let (workload, Some(model)) = key else {
                if has_stopped {
                    return Health::Hung(key.0.0);
                }
                continue;
            };
            let others_work = self.by_key.get(&(*workload, None)).is_some_and(|all| all.is_working(now));
            if others_work && (has_stopped || self.passed_over(key, lane, open, now) >= SEVERAL) {
                health = Health::Stuck(model.clone());
            }
        }
        health
    }

    fn has_stopped(&self, key: &LaneKey, lane: &Lane, open: &OpenRequests, now: Instant) -> bool {
        let Some(silence) = lane.silence(open.by_lane.get(key).and_then(|open| open.wait), now) else { return false };
        let is_behind_unseen_work = open.unseen_since.get(&key.0).is_some_and(|&at| at <= silence.wait.since);
        let may_be_queued = is_behind_unseen_work && !silence.wait.has_begun;
        silence.total >= self.hang_after.saturating_mul(if may_be_queued { QUEUED_WAIT_FACTOR } else { 1 })
    }

    fn passed_over(&self, key: &LaneKey, lane: &Lane, open: &OpenRequests, now: Instant) -> usize {
        let long_waits = open.by_lane.get(key).map_or(&[][..], |open| &open.long_waits);
        let is_recent = |at: &Instant| now.saturating_duration_since(*at) < self.hang_after;
        let left = self.passed_over_and_left.iter().filter(|(of, at)| of == key && is_recent(at));
        long_waits.iter().filter(|&&wait| lane.has_passed_over(wait)).count() + left.count()
    }
}
