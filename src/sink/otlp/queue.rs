//! Requests whose spans wait to be sent. This is all of the sink that runs on a forwarding thread.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::sampler::Sampler;
use super::settings::SpanSettings;
use super::span::SampledRequest;
use crate::exchange::{Ledger, OpenRequest, Watcher};
use crate::observe::{Loss, TraceContext};
use crate::record::Record;
use crate::support::threads::lock;

/// A channel would wake the exporter for every request. This wakes it once for a batch.
pub(super) struct SpanQueue {
    requests: Mutex<VecDeque<SampledRequest>>,
    has_full_batch: Notify,
    /// The size of the batch that is being sent.
    on_the_way: AtomicUsize,
    sampler: Sampler,
    max_queued: usize,
    max_batch: usize,
    ledger: Arc<Ledger>,
}

impl SpanQueue {
    pub fn new(settings: &SpanSettings, ledger: Arc<Ledger>) -> Arc<Self> {
        let &SpanSettings { sampler, max_queued, max_batch, .. } = settings;
        let (requests, on_the_way) = Default::default();
        Arc::new(Self { requests, on_the_way, has_full_batch: Notify::new(), sampler, max_queued, max_batch, ledger })
    }

    /// `None` if the request is not sampled.
    pub fn watch(self: &Arc<Self>, request: &Arc<OpenRequest>) -> Option<Box<dyn Watcher>> {
        let trace_id = request.trace_id().and_then(|hex| u128::from_str_radix(hex, 16).ok());
        let trace_id = trace_id.unwrap_or_else(|| fastrand::u128(1..));
        let caller = request.caller.as_ref().filter(|caller| caller.span_id != 0);
        if !self.sampler.samples(trace_id, caller.map(|caller| caller.flags & TraceContext::SAMPLED != 0)) {
            return None;
        }
        Some(Box::new(OpenSpan { queue: self.clone(), request: request.clone(), trace_id, caller: caller.cloned() }))
    }

    pub async fn full_batch(&self) {
        while lock(&self.requests).len() < self.max_batch {
            self.has_full_batch.notified().await;
        }
    }

    pub fn take_batch(&self) -> Vec<SampledRequest> {
        let mut requests = lock(&self.requests);
        let count = requests.len().min(self.max_batch);
        self.on_the_way.store(count, Relaxed);
        requests.drain(..count).collect()
    }

    /// Call this once the batch has been delivered, or counted as lost.
    pub fn end_batch(&self) {
        self.on_the_way.store(0, Relaxed);
    }

    pub fn unconfirmed_spans(&self) -> usize {
        let requests = lock(&self.requests);
        requests.len() + self.on_the_way.load(Relaxed)
    }

    fn push(&self, request: SampledRequest) {
        let mut requests = lock(&self.requests);
        if requests.len() >= self.max_queued {
            return self.ledger.count_loss(Loss::OtlpQueueFull);
        }
        requests.push_back(request);
        if requests.len() == self.max_batch {
            self.has_full_batch.notify_one();
        }
    }
}

struct OpenSpan {
    queue: Arc<SpanQueue>,
    request: Arc<OpenRequest>,
    trace_id: u128,
    caller: Option<TraceContext>,
}

impl Watcher for OpenSpan {
    fn finish(self: Box<Self>, record: &Record) {
        let api = self.request.description().api;
        self.queue.push(SampledRequest { record: record.clone(), api, trace_id: self.trace_id, caller: self.caller });
    }
}
