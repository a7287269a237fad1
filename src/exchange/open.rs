//! An inference request that is open right now, as other threads see it.

use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use strum::{EnumCount, EnumIter, IntoStaticStr};

use crate::observe::{Api, Description, Owed, Progress, TraceContext};
use crate::record::{Labels, RequestClass};
use crate::support::threads::lock;

/// Written by the request's own exchange, and read by scrapes and the live page.
#[derive(Debug)]
pub struct OpenRequest {
    pub id: u64,
    pub engine_port: Option<u16>,
    pub arrived: Instant,
    pub caller: Option<TraceContext>,
    description: Mutex<Description>,
    ttft: OnceLock<Duration>,
    longest_gap: Mutex<Option<(Duration, Duration)>>,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Waiting,
    Generating,
}

/// An open request at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenSample {
    pub id: u64,
    pub model: Option<String>,
    pub api: Api,
    pub labels: Labels,
    /// Whether a stream was asked for.
    pub stream: bool,
    pub class: RequestClass,
    pub sequences: Option<u64>,
    pub phase: Phase,
    /// The time since it arrived.
    pub age: Duration,
    pub ttft: Option<Duration>,
    /// When the longest gap so far began, and its length. The present silence is not yet a gap.
    pub longest_gap: Option<(Duration, Duration)>,
    /// How long it has been owed something with no progress. An unstreamed request is silent by nature, and has none.
    pub silence: Duration,
    pub stalled: bool,
}

impl OpenRequest {
    pub(super) fn new(
        id: u64,
        engine_port: Option<u16>,
        arrived: Instant,
        caller: Option<TraceContext>,
        description: Description,
    ) -> Self {
        let description = Mutex::new(description);
        Self {
            id,
            engine_port,
            arrived,
            caller,
            description,
            ttft: OnceLock::new(),
            longest_gap: Mutex::new(None),
            progress: Mutex::default(),
        }
    }

    pub fn trace_id(&self) -> Option<&str> {
        Some(&self.caller.as_ref()?.trace_id)
    }

    /// What is known of the request so far. Its model is the requested one, or else the one that the reply
    /// named before its first output.
    pub fn description(&self) -> Description {
        lock(&self.description).clone()
    }

    /// It has every `--label`, but one from the body is unknown until the upload has passed its field.
    pub fn labels(&self) -> Labels {
        lock(&self.description).labels.clone()
    }

    pub(super) fn describe(&self, description: &Description) {
        let mut known = lock(&self.description);
        if *known != *description {
            known.clone_from(description);
        }
    }

    /// The reply named its model. Once there has been output, sinks have filed it under the name that the
    /// request had by then, so the name no longer changes.
    pub(super) fn name_model(&self, model: &str) {
        if self.ttft.get().is_none() {
            lock(&self.description).model.get_or_insert_with(|| model.into());
        }
    }

    pub(super) fn start_generating(&self, ttft: Duration) {
        self.ttft.get_or_init(|| ttft);
    }

    pub(super) fn set_longest_gap(&self, gap: Option<(Duration, Duration)>) {
        *lock(&self.longest_gap) = gap;
    }

    pub fn progress(&self) -> Progress {
        *lock(&self.progress)
    }

    pub(super) fn set_progress(&self, progress: Progress) {
        *lock(&self.progress) = progress;
    }

    pub(super) fn sample(&self, now: Instant, stall_after: Duration) -> OpenSample {
        let Description { model, api, labels, stream, prefill_only, sequences, .. } = self.description();
        let class = RequestClass::new(api.workload(), prefill_only);
        let age = now.saturating_duration_since(self.arrived);
        let silence = match self.progress().owed {
            Owed::Since(since) => age.saturating_sub(since),
            Owed::Nothing | Owed::Unseen => Duration::ZERO,
        };
        let ttft = self.ttft.get().copied();
        let phase = if ttft.is_some() { Phase::Generating } else { Phase::Waiting };
        OpenSample {
            id: self.id,
            model,
            api,
            labels,
            stream,
            class,
            sequences,
            phase,
            age,
            ttft,
            longest_gap: *lock(&self.longest_gap),
            silence,
            stalled: silence >= stall_after,
        }
    }
}
