//! What a proxy beside one engine would write down.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;
use streamgauge::record::{CacheMiss, Cause, Outcome, PromptPart, Record, ServerTimings, format_id};

use crate::engine::Request;
use crate::scenario::{Fault, Scenario, Server};

const BYTES_PER_TOKEN: f64 = 3.3;

pub struct Proxy {
    pub open: usize,
    blank: Record,
    /// The number, the prompt and the id of each session's latest turn here.
    seen: HashMap<usize, (usize, f64, usize)>,
}

impl Proxy {
    pub fn new(index: usize) -> Self {
        let blank = json!({
            "started_at": "2027-01-15T08:00:00Z", "outcome": "completed", "duration_ms": 0, "api": "chat",
            "model": "llama", "instance": format!("r{}", index + 1), "scope": "engine", "source": "proxy",
        });
        Self { open: 0, blank: serde_json::from_value(blank).unwrap(), seen: HashMap::new() }
    }

    pub fn record(&mut self, request: &Request, outcome: Outcome, now: f64, scenario: &Scenario) -> Record {
        let Request { turn, progress, arrived, .. } = request;
        self.open -= 1;
        let mut record = Record {
            started_at: self.blank.started_at + Duration::from_secs_f64(arrived / 1e3),
            id: Some(format_id(request.id as u64)),
            labels: [("team".into(), turn.team.into())].into(),
            stream: turn.is_stream,
            outcome,
            duration_ms: now - arrived,
            concurrency: request.open as u64,
            request_bytes: Some(80 + (BYTES_PER_TOKEN * turn.prompt) as u64),
            interrupted_ms: turn.is_stream.then_some(progress.lost_ms),
            interrupted_others_ms: Some(progress.cost_ms),
            ..self.blank.clone()
        };
        if outcome == Outcome::HttpError {
            (record.status, record.cause) = (Some(503), Some(Cause::HttpStatus));
        }

        let itl_ms = (progress.tokens > 1).then(|| (progress.last - progress.first) / (progress.tokens - 1) as f64);
        if turn.is_stream && progress.tokens > 0 {
            record.output_events = Some(progress.tokens as u64);
            record.last_output_ms = Some(progress.last - arrived);
            record.ttft_ms = record.last_output_ms;
            if !scenario.has(Fault::Lumps, *arrived) {
                record.ttft_ms = Some(progress.first - arrived);
                record.itl_ms = itl_ms;
                record.longest_gap_at_ms = itl_ms.map(|_| progress.gap.0 - arrived);
                record.longest_gap_ms = itl_ms.map(|_| progress.gap.1);
            }
        }
        if outcome == Outcome::Completed {
            record.status = Some(200);
            record.e2el_ms = Some(record.duration_ms);
            record.output_tokens = Some(progress.tokens as u64);
            let is_counted = scenario.server != Server::DefaultVllm || !turn.is_stream;
            record.input_tokens = is_counted.then_some(turn.prompt as u64);
            record.cached_tokens = (scenario.server != Server::DefaultVllm).then_some(progress.cached as u64);
            let is_vllm = scenario.server == Server::Vllm;
            let start = if is_vllm { progress.reached } else { progress.admitted };
            record.server = (scenario.server != Server::DefaultVllm).then(|| ServerTimings {
                ttft_ms: Some(progress.first - start),
                queue_ms: is_vllm.then_some(progress.admitted - start),
                itl_ms,
                e2el_ms: Some(progress.last - start),
                load_ms: (scenario.fault == Fault::ModelLoad).then_some(30.0 + progress.load_ms),
            });
        }
        if scenario.follows_conversations {
            self.link(request, &mut record);
        }
        record
    }

    fn link(&mut self, request: &Request, record: &mut Record) {
        let turn = &request.turn;
        let earlier = self.seen.insert(turn.session, (turn.number, turn.prompt, request.id));
        let reusable = if request.has_timestamp { 0.0 } else { earlier.map_or(turn.system, |(_, prompt, _)| prompt) };
        record.prompt_bytes = Some((BYTES_PER_TOKEN * turn.prompt) as u64);
        record.reusable_share = Some(reusable / turn.prompt);
        let Some((number, prompt, id)) = earlier else { return };
        if number == turn.number {
            record.repeats = Some(format_id(id as u64));
            return;
        }
        record.continues = Some(format_id(id as u64));
        let skipped = (turn.number - number - 1) as f64;
        let (reason, reread) = match record.cached_tokens.map(|cached| cached as f64) {
            _ if request.has_timestamp => (CacheMiss::PromptChanged, prompt),
            _ if skipped > 0.0 => (CacheMiss::ServedElsewhere, (turn.prompt - prompt) * skipped / (skipped + 1.0)),
            Some(cached) if cached < 0.9 * prompt => (CacheMiss::NotKept, prompt - cached),
            _ => return,
        };
        record.cache_miss = Some(reason);
        record.changed_part = request.has_timestamp.then_some(PromptPart::System);
        record.reread_share = Some(reread / turn.prompt);
    }
}
