//! The open requests in `/page.json`, whose size is bounded however many they are.

use std::cmp::Reverse;

use serde::Serialize;

use crate::exchange::{OpenSample, Phase};
use crate::observe::Api;
use crate::record::{Labels, RequestClass, to_ms};

const STALLS_LISTED: usize = 20;
const REQUESTS_LISTED: usize = 100;

#[derive(Serialize)]
pub(super) struct OpenOverview<'a> {
    waiting: usize,
    generating: usize,
    stalled: usize,
    longest_silence_ms: Option<f64>,
    longest_stalls: Vec<OpenEntry<'a>>,
    requests: Vec<OpenEntry<'a>>,
}

#[derive(Serialize)]
struct OpenEntry<'a> {
    id: String,
    model: &'a str,
    api: Api,
    labels: &'a Labels,
    stream: bool,
    generating: bool,
    stalled: bool,
    age_ms: f64,
    ttft_ms: Option<f64>,
    longest_gap_at_ms: Option<f64>,
    longest_gap_ms: Option<f64>,
    silence_ms: f64,
}

impl<'a> OpenOverview<'a> {
    pub fn new(requests: &'a [OpenSample]) -> Self {
        let in_phase = |phase| requests.iter().filter(|request| request.phase == phase).count();
        let generation = requests.iter().filter(|request| request.class == RequestClass::Generation);
        // An unstreamed request is silent until it is whole, so a stream's stall says more, and goes first.
        let mut by_urgency: Vec<_> = requests.iter().collect();
        by_urgency.sort_unstable_by_key(|request| Reverse((is_stalled(request), request.stream, request.silence)));
        let stalled = by_urgency.iter().copied().filter(|request| is_stalled(request));
        Self {
            waiting: in_phase(Phase::Waiting),
            generating: in_phase(Phase::Generating),
            stalled: stalled.clone().count(),
            longest_silence_ms: generation.map(|request| request.silence).max().map(to_ms),
            longest_stalls: stalled.take(STALLS_LISTED).map(OpenEntry::new).collect(),
            requests: by_urgency.into_iter().take(REQUESTS_LISTED).map(OpenEntry::new).collect(),
        }
    }
}

/// A long transcription is silent by nature, so only generation can stall.
fn is_stalled(request: &OpenSample) -> bool {
    request.stalled && request.class == RequestClass::Generation
}

impl<'a> OpenEntry<'a> {
    fn new(request: &'a OpenSample) -> Self {
        Self {
            id: format!("{:016x}", request.id),
            model: request.model.as_deref().unwrap_or("unknown"),
            api: request.api,
            labels: &request.labels,
            stream: request.stream,
            generating: request.phase == Phase::Generating,
            stalled: is_stalled(request),
            age_ms: to_ms(request.age),
            ttft_ms: request.ttft.map(to_ms),
            longest_gap_at_ms: request.longest_gap.map(|(at, _)| to_ms(at)),
            longest_gap_ms: request.longest_gap.map(|(_, length)| to_ms(length)),
            silence_ms: to_ms(request.silence),
        }
    }
}
