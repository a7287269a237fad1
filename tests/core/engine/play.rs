//! Plays planned requests through exchanges that share the monitors of one engine.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use streamgauge::diagnose::hang::{HangMonitor, Health};
use streamgauge::diagnose::interference::InterferenceMonitor;
use streamgauge::exchange::*;
use streamgauge::record::Record;

use crate::support::{CHAT, DONE, SSE, content, read_late, sse};

pub const HANG_AFTER_MS: u64 = 60_000;
const WHOLE: &str = r#"{"choices":[{"index":0,"message":{"content":"a"},"finish_reason":"stop"}]}"#;

#[derive(Clone, Copy, Debug)]
pub enum Act {
    Arrive,
    EndUpload,
    Output,
    Ping,
    /// These bytes of a reply with status 200.
    Body(&'static str),
    UploadBlocked,
    UploadResumed,
    Finish,
    Refuse(u16),
    End(Ending),
    Block,
    Resume,
    /// The proxy has not run for this many milliseconds.
    Paused(u64),
}

#[derive(Clone, Debug)]
pub struct Plan {
    bytes: usize,
    stream: bool,
    path: &'static str,
    model: &'static str,
    acts: Vec<(u64, Act)>,
}

impl Plan {
    pub fn stream(sent: u64, bytes: usize) -> Self {
        Self::uploading(sent, bytes).at(sent, Act::EndUpload)
    }

    pub fn uploading(arrived: u64, bytes: usize) -> Self {
        Self { bytes, stream: true, path: CHAT, model: "m", acts: vec![(arrived, Act::Arrive)] }
    }

    pub fn unstreamed(sent: u64, bytes: usize) -> Self {
        Self { stream: false, ..Self::stream(sent, bytes) }
    }

    pub fn to(self, path: &'static str, model: &'static str) -> Self {
        Self { path, model, ..self }
    }

    pub fn at(mut self, ms: u64, act: Act) -> Self {
        self.acts.push((ms, act));
        self
    }

    pub fn outputs(self, times: impl IntoIterator<Item = u64>) -> Self {
        times.into_iter().fold(self, |plan, ms| plan.at(ms, Act::Output))
    }

    /// An output at `from`, and then every `gap` up to `to`.
    pub fn every(self, gap: u64, from: u64, to: u64) -> Self {
        self.outputs((from..=to).step_by(gap as usize))
    }

    /// It ends with its last act.
    pub fn done(self) -> Self {
        let last = self.acts.last().unwrap().0;
        self.at(last, Act::Finish)
    }
}

#[derive(Default)]
struct Records(Mutex<Vec<Record>>);

impl Sink for Records {
    fn finished(&self, finished: &Finished<'_>) {
        self.0.lock().unwrap().push(finished.record.clone());
    }
}

pub struct Played {
    /// In the order of the plans, for those that ended.
    pub records: Vec<Record>,
    /// At each whole second.
    pub health: Vec<Health>,
}

/// Acts of the same millisecond come in the order of their plans.
pub fn play(plans: &[Plan], watched_seconds: usize) -> Played {
    let sink = Arc::new(Records::default());
    let ledger = Ledger::new(Duration::MAX);
    let hangs = HangMonitor::new(Duration::from_millis(HANG_AFTER_MS), ledger.clone());
    let recorder = Arc::new(Recorder {
        settings: ExchangeSettings::default(),
        ledger: ledger.clone(),
        token_counter: None,
        sinks: vec![sink.clone(), Arc::new(hangs.clone()), Arc::new(InterferenceMonitor::new(ledger))],
    });
    let start = Instant::now();
    let mut acts: Vec<_> =
        plans.iter().enumerate().flat_map(|(i, plan)| plan.acts.iter().map(move |&(ms, act)| (ms, i, act))).collect();
    acts.sort_by_key(|&(ms, i, _)| (ms, i));

    let mut exchanges: Vec<Option<Exchange>> = plans.iter().map(|_| None).collect();
    let mut has_head = vec![false; plans.len()];
    let mut health = Vec::new();
    let mut watch_until = |ms: u64| {
        while health.len() < watched_seconds && (health.len() as u64) * 1000 < ms {
            health.push(hangs.health(start + Duration::from_secs(health.len() as u64)));
        }
    };
    for (ms, i, act) in acts {
        watch_until(ms);
        let (plan, now) = (&plans[i], start + Duration::from_millis(ms));
        let exchange = exchanges[i].get_or_insert_with(|| {
            let start = RequestStart {
                method: "POST",
                path: plan.path,
                query: None,
                header: &|_| None,
                at: now,
                wall_clock: UNIX_EPOCH + Duration::from_secs(i as u64),
            };
            Exchange::begin(&recorder, &start)
        });
        if matches!(act, Act::Output | Act::Ping | Act::Body(_) | Act::Finish)
            && !std::mem::replace(&mut has_head[i], true)
        {
            let content_type = if plan.stream { SSE } else { "application/json" };
            exchange.response_head(200, &|name| (name == "content-type").then_some(content_type), now);
        }
        match act {
            Act::Arrive => {
                let body = format!(r#"{{"model":"{}","stream":{}}}"#, plan.model, plan.stream);
                exchange.request_body((" ".repeat(plan.bytes - body.len()) + &body).as_bytes());
            }
            Act::EndUpload => exchange.request_body_ended(now),
            Act::Output => exchange.response_body(sse(&content("a")).as_bytes(), now),
            Act::Ping => exchange.response_body(b": ping\n\n", now),
            Act::Body(bytes) => exchange.response_body(bytes.as_bytes(), now),
            Act::UploadBlocked => exchange.upload_blocked(now),
            Act::UploadResumed => exchange.upload_resumed(now),
            Act::Finish => {
                exchange.response_body(if plan.stream { DONE } else { WHOLE }.as_bytes(), now);
                exchange.finish(Ending::Clean, now);
            }
            Act::Refuse(status) => {
                exchange.response_head(status, &|_| None, now);
                exchange.response_body(b"no", now);
                exchange.finish(Ending::Clean, now);
            }
            Act::End(ending) => exchange.finish(ending, now),
            Act::Block => exchange.client_blocked(now),
            Act::Resume => exchange.client_resumed(now),
            Act::Paused(ms) => exchange.response_body(b"", read_late(now, 0, ms)),
        }
    }
    watch_until(u64::MAX);
    let mut records = sink.0.lock().unwrap().clone();
    // Each plan's wall clock is its index.
    records.sort_by_key(|record| record.started_at);
    Played { records, health }
}

pub fn records(plans: &[Plan]) -> Vec<Record> {
    play(plans, 0).records
}
