//! `/page.json`. `types.d.ts` describes it for the scripts.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use serde::Serialize;
use strum::IntoEnumIterator;

use super::open::OpenOverview;
use crate::diagnose::engine::EngineMonitor;
use crate::exchange::Ledger;
use crate::proxy::Drain;
use crate::record::{Cause, Record, to_ms};
use crate::sink::live::{Breakdown, KeptRecords, Overview, Recent, STEP};

pub struct Feed {
    pub recent: Arc<Recent>,
    pub ledger: Arc<Ledger>,
    pub engine: EngineMonitor,
    pub drain: Arc<Drain>,
    pub listen: SocketAddr,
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
            hung: self.engine.is_hung(instant),
            step_seconds: STEP.as_secs(),
            summary: self.recent.summary(now),
            groups: self.recent.breakdown(now),
            open: OpenOverview::new(&open),
            latest: latest.iter().map(Arc::as_ref).collect(),
            kept: KeptUpdate::new(&kept, after),
            causes: Cause::iter().map(|cause| (cause.to_string(), cause.explanation())).collect(),
        };
        // Writing plain data to memory has no way to fail.
        serde_json::to_vec(&body).unwrap_or_default()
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
