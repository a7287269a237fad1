//! Sums up a capture, for its end.

use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::diagnose::findings::FindingsBuilder;
use crate::exchange::{Finished, OpenSample, Sink};
use crate::record::{Cause, to_ms};
use crate::support::logging::flush_log;
use crate::support::text::{latency, terminal_safe};
use crate::support::threads::lock;
use crate::tap::Seen;

#[derive(Default)]
pub struct Tally {
    records: AtomicU64,
    missed: AtomicU64,
    findings: Mutex<FindingsBuilder>,
}

impl Sink for Tally {
    fn finished(&self, Finished { record, .. }: &Finished<'_>) {
        self.records.fetch_add(1, Relaxed);
        self.missed.fetch_add(u64::from(record.cause == Some(Cause::CaptureLoss)), Relaxed);
        lock(&self.findings).add(record);
    }
}

impl Tally {
    pub fn records(&self) -> u64 {
        self.records.load(Relaxed)
    }

    /// `left_open` are the requests that were open when the capture ended.
    pub fn print(&self, seen: Seen, left_open: &[OpenSample]) {
        let mut counts = format!("Inference requests seen: {}.", self.records());
        if let missed @ 1.. = self.missed.load(Relaxed) {
            counts += &format!(" Seen only in part, and so unmeasured: {missed}.");
        }
        if self.records() == 0 && seen.requests > 0 {
            counts += &format!(" Requests to other paths: {}. If those are inference, add --route.", seen.requests);
        }
        let mut lines = vec![counts];
        if let dropped @ 1.. = seen.dropped_packets {
            lines.push(format!("Packets that the tap missed: {dropped}. Whole requests may be missing with them."));
        }

        let findings = std::mem::take(&mut *lock(&self.findings)).finish();
        lines.extend(findings.list.iter().map(|finding| format!("- {}", terminal_safe(&finding.text))));
        // Their records are unmeasured, so the findings can't know that these were waiting.
        let stalled = left_open.iter().filter(|request| request.stalled);
        match stalled.clone().map(|request| request.silence).max() {
            Some(longest) => lines.push(format!(
                "- Streams that were stalled at the end: {}. The longest had had no output for {}. Read the server's log.",
                stalled.count(),
                latency(to_ms(longest)),
            )),
            None => lines.extend(findings.all_clear),
        }

        flush_log();
        // The standard output may be the request log.
        let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
    }
}
