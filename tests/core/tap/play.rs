//! Gives packets to a tap that watches two ports.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use streamgauge::diagnose::hang::HangMonitor;
use streamgauge::diagnose::interference::InterferenceMonitor;
use streamgauge::exchange::*;
use streamgauge::observe::Loss;
use streamgauge::record::{Cause, Outcome, Record};
use streamgauge::tap::{Link, Stamp, Tap};

use super::packets::{PORT, Packet};

#[derive(Default)]
struct Records(Mutex<Vec<Record>>);

impl Sink for Records {
    fn finished(&self, finished: &Finished<'_>) {
        self.0.lock().unwrap().push(finished.record.clone());
    }
}

pub struct Watch {
    pub tap: Tap,
    pub ledger: Arc<Ledger>,
    pub hangs: HangMonitor,
    records: Arc<Records>,
    start: Instant,
}

impl Watch {
    pub fn new() -> Self {
        let (ledger, records) = (Ledger::new(Duration::MAX), Arc::new(Records::default()));
        let hangs = HangMonitor::new(Duration::from_secs(60), ledger.clone());
        let recorder = |port| {
            let settings = ExchangeSettings { engine_port: Some(port), ..Default::default() };
            let interference = Arc::new(InterferenceMonitor::new(ledger.clone()));
            let sinks: Vec<Arc<dyn Sink>> = vec![records.clone(), Arc::new(hangs.clone()), interference];
            (port, Arc::new(Recorder { settings, ledger: ledger.clone(), token_counter: None, sinks }))
        };
        Self { tap: Tap::new([PORT, PORT + 1].map(recorder).into()), ledger, hangs, records, start: Instant::now() }
    }

    pub fn at(&self, ms: u64) -> Instant {
        self.start + Duration::from_millis(ms)
    }

    pub fn give(&mut self, packets: &[Packet]) -> &mut Self {
        for packet in packets {
            let stamp = Stamp { at: self.at(packet.ms), wall_clock: UNIX_EPOCH + Duration::from_millis(packet.ms) };
            self.tap.packet(Link::Ip, &packet.bytes(), stamp);
        }
        self
    }

    /// Those that have ended, in the order of their starts, and without their random ids.
    pub fn records(&self) -> Vec<Record> {
        assert_eq!(self.ledger.losses(Loss::InternalError), 0);
        let mut records: Vec<_> =
            self.records.0.lock().unwrap().iter().map(|record| Record { id: None, ..record.clone() }).collect();
        records.sort_by_key(|record| record.started_at);
        records
    }

    pub fn finish(&mut self) -> Vec<Record> {
        self.tap.finish();
        self.records()
    }
}

pub fn records(packets: &[Packet]) -> Vec<Record> {
    Watch::new().give(packets).finish()
}

/// Whether it has the figures of `Connection::stream`.
pub fn is_whole(record: &Record) -> bool {
    let figures = (record.ttft_ms, record.itl_ms, record.e2el_ms, record.output_tokens);
    record.outcome == Outcome::Completed && figures == (Some(100.0), Some(20.0), Some(180.0), Some(5))
}

/// The first token's time may stay, if it was seen before the loss.
pub fn is_lost(record: &Record) -> bool {
    let has_no_figure = record.itl_ms.is_none() && record.e2el_ms.is_none() && record.output_tokens.is_none();
    let is_ttft_right = record.ttft_ms.is_none_or(|ms| ms == 100.0);
    record.cause == Some(Cause::CaptureLoss) && record.outcome == Outcome::Unmeasured && has_no_figure && is_ttft_right
}
