//! `/page.json`. `types.d.ts` describes it for the scripts.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use serde::Serialize;
use strum::IntoEnumIterator;

use crate::diagnose::hang::HangMonitor;
use crate::exchange::{Ledger, OpenSample, Phase};
use crate::observe::Api;
use crate::proxy::Drain;
use crate::record::{Cause, Labels, Record, RequestClass, to_ms};
use crate::sink::live::{Breakdown, KeptRecords, Overview, Recent, RecentFindings, STEP};
use crate::support::threads::lock;

const STALLS_LISTED: usize = 20;
const REQUESTS_LISTED: usize = 100;
/// However many pages are open, the findings are worked out at most this often.
const FINDINGS_LAST: Duration = Duration::from_secs(3);

pub struct Feed {
    pub recent: Arc<Recent>,
    pub ledger: Arc<Ledger>,
    pub hangs: HangMonitor,
    pub drain: Arc<Drain>,
    pub listen: SocketAddr,
    /// The latest findings, and when they were worked out.
    pub findings: Mutex<Option<(Instant, RecentFindings)>>,
}

#[derive(Serialize)]
struct FeedBody<'a> {
    /// Since the epoch. The browser's clock may differ from the one that dated the records.
    now_ms: f64,
    listen: SocketAddr,
    draining: bool,
    hung: bool,
    step_seconds: u64,
    summary: Overview,
    groups: Breakdown,
    findings: RecentFindings,
    open: OpenOverview<'a>,
    latest: Vec<&'a Record>,
    kept: KeptUpdate<'a>,
    causes: BTreeMap<String, &'static str>,
}

/// Hundreds of records are kept, and the page polls every second. So it gets only those that it lacks.
#[derive(Serialize)]
struct KeptUpdate<'a> {
    ids: Vec<&'a str>,
    added: Vec<KeptRecord<'a>>,
    /// The `after` of the next poll.
    last: u64,
    complete_since_ms: u64,
}

#[derive(Serialize)]
struct KeptRecord<'a> {
    #[serde(flatten)]
    record: &'a Record,
    failed: bool,
}

impl Feed {
    pub(super) fn to_json(&self, after: u64) -> Vec<u8> {
        let (instant, now) = (Instant::now(), SystemTime::now());
        let open = self.ledger.open_requests(instant);
        let latest = self.recent.latest();
        let kept = self.recent.kept();
        let body = FeedBody {
            now_ms: to_ms(now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()),
            listen: self.listen,
            draining: self.drain.has_begun(),
            hung: self.hangs.health(instant).is_hung(),
            step_seconds: STEP.as_secs(),
            summary: self.recent.summary(now),
            groups: self.recent.breakdown(now),
            findings: self.findings(instant, now),
            open: OpenOverview::new(&open),
            latest: latest.iter().map(Arc::as_ref).collect(),
            kept: KeptUpdate::new(&kept, after),
            causes: Cause::iter().map(|cause| (cause.to_string(), cause.explanation())).collect(),
        };
        // Writing plain data to memory has no way to fail.
        serde_json::to_vec(&body).unwrap_or_default()
    }

    fn findings(&self, instant: Instant, now: SystemTime) -> RecentFindings {
        let mut latest = lock(&self.findings);
        latest.take_if(|(at, _)| instant.saturating_duration_since(*at) >= FINDINGS_LAST);
        latest.get_or_insert_with(|| (instant, self.recent.findings(now))).1.clone()
    }
}

impl<'a> KeptUpdate<'a> {
    fn new(KeptRecords { records, complete_since }: &'a KeptRecords, after: u64) -> Self {
        let added = records.iter().filter(|kept| kept.number > after);
        Self {
            ids: records.iter().filter_map(|kept| kept.record.id.as_deref()).collect(),
            added: added.map(|kept| KeptRecord { record: &kept.record, failed: kept.record.is_failure() }).collect(),
            last: records.last().map_or(0, |kept| kept.number),
            complete_since_ms: complete_since / 1000,
        }
    }
}

/// The open requests. Its size is bounded, however many they are.
#[derive(Serialize)]
struct OpenOverview<'a> {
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
    fn new(requests: &'a [OpenSample]) -> Self {
        let in_phase = |phase| requests.iter().filter(|request| request.phase == phase).count();
        let generation = requests.iter().filter(|request| request.class == RequestClass::Generation);
        let mut by_urgency: Vec<_> = requests.iter().collect();
        by_urgency.sort_unstable_by_key(|request| Reverse((is_stalled(request), request.silence, request.age)));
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
