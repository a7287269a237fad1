//! The sink itself, and the thread that sends for it.

use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant, SystemTime};

use tokio::time::{MissedTickBehavior, interval_at, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::attributes::resource;
use super::delivery::Delivery;
use super::points::PointEncoder;
use super::queue::SpanQueue;
use super::settings::{Destination, OtlpSettings};
use super::span::SpanEncoder;
use crate::exchange::{Ledger, OpenRequest, Sink, Watcher};
use crate::metrics::Metrics;
use crate::support::threads::{Priority, lock, spawn_background};
use crate::support::url::BaseUrl;

pub struct Otlp {
    spans: Option<Arc<SpanQueue>>,
    exiting: CancellationToken,
    all_sent: Mutex<mpsc::Receiver<()>>,
}

impl Otlp {
    /// `None`, with no thread, if there is nothing to export.
    pub fn start(
        mut settings: OtlpSettings,
        instance: &str,
        upstream: BaseUrl,
        metrics: Arc<Metrics>,
        ledger: &Arc<Ledger>,
    ) -> io::Result<Option<Self>> {
        for warning in &settings.warnings {
            tracing::warn!("{warning}");
        }
        let spans = settings.spans.and_then(|spans| Some((delivery_to(&spans.destination, ledger)?, spans)));
        let points = settings.metrics.and_then(|points| Some((delivery_to(&points.destination, ledger)?, points)));
        if spans.is_none() && points.is_none() {
            return Ok(None);
        }

        // Without it, the series of two replicas would be one.
        settings.resource.entry("service.instance.id".into()).or_insert_with(|| instance.into());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (tasks, exiting) = (TaskTracker::new(), CancellationToken::new());
        let spans = spans.map(|(delivery, spans)| {
            let queue = SpanQueue::new(&spans, ledger.clone());
            let encoder = SpanEncoder { resource: resource(&settings.resource), upstream };
            tasks
                .spawn_on(send_spans(queue.clone(), encoder, delivery, spans.delay, exiting.clone()), runtime.handle());
            queue
        });
        if let Some((delivery, points)) = points {
            let encoder = PointEncoder::new(&points, &settings.resource, SystemTime::now());
            metrics.keep_gen_ai();
            tasks.spawn_on(send_points(metrics, encoder, delivery, points.interval, exiting.clone()), runtime.handle());
        }
        tasks.close();
        let (sent, all_sent) = mpsc::channel();
        spawn_background("otlp", Priority::Normal, move || {
            runtime.block_on(tasks.wait());
            let _ = sent.send(());
        })?;
        Ok(Some(Self { spans, exiting, all_sent: Mutex::new(all_sent) }))
    }
}

impl Sink for Otlp {
    fn watch(&self, request: &Arc<OpenRequest>) -> Option<Box<dyn Watcher>> {
        self.spans.as_ref()?.watch(request)
    }

    fn flush(&self, timeout: Duration) {
        self.exiting.cancel();
        if lock(&self.all_sent).recv_timeout(timeout).is_err() {
            // No scrape will follow, so only the log can count them.
            let spans = self.spans.as_ref().map_or(0, |queue| queue.unconfirmed_spans());
            tracing::warn!(
                "the last OTLP export is lost, with {spans} spans, as the collector did not take it in time"
            );
        }
    }
}

/// A certificate that can't be used turns its signal off: traffic comes first, and trust is never widened.
fn delivery_to(destination: &Destination, ledger: &Arc<Ledger>) -> Option<Delivery> {
    let Destination { signal, shown, protocol, .. } = destination;
    let delivery = Delivery::new(destination.clone(), ledger.clone());
    match &delivery {
        Ok(_) => tracing::info!("sending {signal} to {shown} ({protocol})"),
        Err(error) => tracing::warn!("OTLP {signal} are off, as TLS can't be set up: {error}"),
    }
    delivery.ok()
}

async fn send_spans(
    queue: Arc<SpanQueue>,
    encoder: SpanEncoder,
    mut delivery: Delivery,
    delay: Duration,
    exiting: CancellationToken,
) {
    loop {
        tokio::select! {
            () = queue.full_batch() => {}
            () = sleep(delay) => {}
            () = exiting.cancelled() => {}
        }
        let is_exiting = exiting.is_cancelled();
        let mut batch = queue.take_batch().into_iter();
        if is_exiting && batch.len() == 0 {
            return;
        }
        delivery.export(std::iter::from_fn(|| encoder.next_payload(&mut batch))).await;
        queue.end_batch();
    }
}

async fn send_points(
    metrics: Arc<Metrics>,
    mut encoder: PointEncoder,
    mut delivery: Delivery,
    interval: Duration,
    exiting: CancellationToken,
) {
    let mut ticks = interval_at(tokio::time::Instant::now() + interval, interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        exiting.run_until_cancelled(ticks.tick()).await;
        let is_last = exiting.is_cancelled();
        let families = metrics.read(Instant::now()).chain(metrics.read_gen_ai());
        let payloads = encoder.payloads(families, SystemTime::now());
        delivery.export(payloads.into_iter()).await;
        if is_last {
            return;
        }
    }
}
