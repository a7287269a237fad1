//! `streamgauge tap`: runs a capture to its end, and tells the user what it saw.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::input::decode::decompress;
use super::show::summary_line;
use crate::app::{MeasuringConfig, StartError, TappedPort, open_admin, prepare_process, start_tap};
use crate::capture::{CaptureError, FileError, LiveCapture, read_file};
use crate::diagnose::findings::FindingsBuilder;
use crate::exchange::{Finished, Sink};
use crate::record::Cause;
use crate::sink::live::Recent;
use crate::support::logging::flush_log;
use crate::support::runtime::{RuntimeError, block_on, stop_signal};
use crate::support::text::terminal_safe;
use crate::support::threads::lock;
use crate::tap::{Seen, Tap};

const BETWEEN_SUMMARIES: Duration = Duration::from_secs(5);
/// How long a live tap waits for a first request before it says what to check.
const PATIENCE: Duration = Duration::from_secs(10);
/// The packets of the last moments are still on their way to us when a signal comes.
const LAST_PACKETS: Duration = Duration::from_millis(150);
/// A file is read far faster than requests ever came, so the sinks are waited for after this many records.
const RECORDS_AT_A_TIME: u64 = 1000;

#[derive(Debug, thiserror::Error)]
pub enum TapError {
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Capture(#[from] CaptureError),
    #[error("--read {0:?}: {1}")]
    File(PathBuf, FileError),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
    #[error("the tap can't go on: {0}")]
    System(#[from] io::Error),
}

/// Watches the ports until a signal.
pub fn watch(config: MeasuringConfig, ports: Vec<TappedPort>) -> Result<(), TapError> {
    let numbers: Vec<u16> = ports.iter().map(|tapped| tapped.port).collect();
    let capture = LiveCapture::open(&numbers)?;
    block_on(async {
        let stop = stop_signal()?;
        prepare_process(&config)?;
        let tally = Arc::new(Tally::default());
        let (measuring, tap) = start_tap(&config, ports, tally.clone()).await?;
        let admin = open_admin(&measuring, config.admin_listen, numbers[0])?;
        tracing::info!("watching port {}; press Ctrl-C to stop", list(&numbers));
        tracing::info!("metrics on http://{admin}/metrics and the live page on http://{admin}/");

        let is_stopping = Arc::new(AtomicBool::new(false));
        let mut capturing = tokio::task::spawn_blocking({
            let is_stopping = is_stopping.clone();
            move || capture_until(&is_stopping, capture, tap, Advice::new(&numbers))
        });
        let result = tokio::select! {
            result = &mut capturing => result,
            () = print_summaries(&measuring.recent), if io::stderr().is_terminal() => capturing.await,
            () = stop => {
                tokio::time::sleep(LAST_PACKETS).await;
                is_stopping.store(true, Relaxed);
                capturing.await
            }
        };
        measuring.flush();
        tally.print();
        Ok(result.map_err(io::Error::other)??)
    })?
}

fn capture_until(
    is_stopping: &AtomicBool,
    mut capture: LiveCapture,
    mut tap: Tap,
    mut advice: Advice,
) -> io::Result<()> {
    let start = Instant::now();
    let mut result = Ok(());
    while result.is_ok() && !is_stopping.load(Relaxed) {
        result = capture.pass_on(&mut tap);
        advice.give(tap.seen(), start.elapsed() >= PATIENCE);
    }
    tap.finish();
    advice.give(tap.seen(), true);
    result
}

async fn print_summaries(recent: &Recent) {
    loop {
        tokio::time::sleep(BETWEEN_SUMMARIES).await;
        let summary = recent.summary(SystemTime::now());
        if summary.requests > 0 {
            tracing::info!("{}", summary_line(&summary));
        }
    }
}

/// Reads a capture file, or with `-` the standard input.
pub fn read(path: &Path, config: MeasuringConfig, ports: Vec<TappedPort>) -> Result<(), TapError> {
    let in_file = |error: FileError| TapError::File(path.into(), error);
    let source = open(path).and_then(decompress).map_err(|error| in_file(error.into()))?;
    let mut advice = Advice::new(&ports.iter().map(|tapped| tapped.port).collect::<Vec<_>>());
    let tally = Arc::new(Tally::default());
    let (measuring, mut tap) = block_on(async {
        prepare_process(&config)?;
        start_tap(&config, ports, tally.clone()).await
    })??;

    let mut caught_up_at = 0;
    let result = read_file(source, &mut tap, &mut || {
        if tally.records.load(Relaxed) >= caught_up_at + RECORDS_AT_A_TIME {
            measuring.catch_up();
            caught_up_at = tally.records.load(Relaxed);
        }
    });
    tap.finish();
    measuring.flush();
    match result {
        // That is how a file ends whose capture was killed, or is still running.
        Err(error @ FileError::CutShort) => tracing::warn!("{}", in_file(error)),
        result => result.map_err(in_file)?,
    }
    advice.give(tap.seen(), true);
    tally.print();
    Ok(())
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

fn list(ports: &[u16]) -> String {
    ports.iter().map(u16::to_string).collect::<Vec<_>>().join(", ")
}

/// Says once each why there may be nothing to show.
struct Advice {
    ports: String,
    said: Seen,
    has_said_none: bool,
}

impl Advice {
    fn new(ports: &[u16]) -> Self {
        Self { ports: list(ports), said: Seen::default(), has_said_none: false }
    }

    fn give(&mut self, seen: Seen, has_waited: bool) {
        let (said, ports) = (std::mem::replace(&mut self.said, seen), &self.ports);
        if seen.tls && !said.tls {
            tracing::warn!("a client speaks TLS, which the tap can't read; measuring that needs the proxy");
        }
        if seen.http2 && !said.http2 {
            tracing::warn!("a client speaks HTTP/2, which the tap can't read; measuring that needs the proxy");
        }
        if seen.cut_short && !said.cut_short {
            tracing::warn!(
                "some packets were captured only in part; leave out tcpdump's -s, so that it keeps them whole"
            );
        }
        let is_explained = seen.tls || seen.http2 || seen.cut_short;
        if !has_waited || seen.requests > 0 || is_explained || std::mem::replace(&mut self.has_said_none, true) {
            return;
        }
        if seen.packets == 0 {
            tracing::warn!(
                "no traffic has passed port {ports}; check that the server listens on that port, that it is on this host \
                 and in this network namespace (a container has its own), and that clients are calling it"
            );
        } else {
            tracing::warn!(
                "packets have passed port {ports}, but no HTTP/1 request has begun; check that the server listens on that \
                 port, and that its clients use neither TLS nor HTTP/2"
            );
        }
    }
}

/// Sums up the records, for the end.
#[derive(Default)]
struct Tally {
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
    /// The standard output may be the request log.
    fn print(&self) {
        flush_log();
        let mut lines = vec![match (self.records.load(Relaxed), self.missed.load(Relaxed)) {
            (records, 0) => format!("Inference requests seen: {records}."),
            (records, missed) => {
                format!("Inference requests seen: {records}. Seen only in part, and so unmeasured: {missed}.")
            }
        }];
        let findings = std::mem::take(&mut *lock(&self.findings)).finish();
        lines.extend(findings.list.iter().map(|finding| format!("- {}", terminal_safe(&finding.text))));
        lines.extend(findings.all_clear);
        let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
    }
}
