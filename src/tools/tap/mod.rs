//! `streamgauge tap`: runs a capture to its end, and tells the user what it saw.

mod advice;
mod tally;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use self::advice::Advice;
use self::tally::Tally;
use super::input::decode::decompress;
use super::show::summary_line;
use crate::app::{MeasuringConfig, StartError, TappedPort, open_admin, prepare_process, start_tap};
use crate::capture::{CaptureError, FileError, LiveCapture, read_file};
use crate::sink::live::Recent;
use crate::support::runtime::{RuntimeError, block_on, stop_signal};
use crate::tap::Tap;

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
            move || capture_until(&is_stopping, capture, tap, Advice::new(list(&numbers), false))
        });
        let ended = tokio::select! {
            result = &mut capturing => result,
            () = print_summaries(&measuring.recent), if io::stderr().is_terminal() => capturing.await,
            () = stop => {
                tokio::time::sleep(LAST_PACKETS).await;
                is_stopping.store(true, Relaxed);
                capturing.await
            }
        };
        let (mut tap, result) = ended.map_err(io::Error::other)?;
        let left_open = tap.finish();
        measuring.flush();
        tally.print(tap.seen(), &left_open);
        Ok(result?)
    })?
}

fn capture_until(
    is_stopping: &AtomicBool,
    mut capture: LiveCapture,
    mut tap: Tap,
    mut advice: Advice,
) -> (Tap, io::Result<()>) {
    let start = Instant::now();
    let mut result = Ok(());
    while result.is_ok() && !is_stopping.load(Relaxed) {
        result = capture.pass_on(&mut tap);
        advice.give(tap.seen(), start.elapsed() >= PATIENCE);
    }
    advice.give(tap.seen(), true);
    (tap, result)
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
    let mut advice = Advice::new(list(&ports.iter().map(|tapped| tapped.port).collect::<Vec<_>>()), true);
    let tally = Arc::new(Tally::default());
    let (measuring, mut tap) = block_on(async {
        prepare_process(&config)?;
        start_tap(&config, ports, tally.clone()).await
    })??;

    let mut caught_up_at = 0;
    let result = read_file(source, &mut tap, &mut || {
        if tally.records() >= caught_up_at + RECORDS_AT_A_TIME {
            measuring.catch_up();
            caught_up_at = tally.records();
        }
    });
    let left_open = tap.finish();
    measuring.flush();
    match result {
        // That is how a file ends whose capture was killed, or is still running.
        Err(error @ FileError::CutShort(_)) => tracing::warn!("{}", in_file(error)),
        result => result.map_err(in_file)?,
    }
    advice.give(tap.seen(), true);
    tally.print(tap.seen(), &left_open);
    Ok(())
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(stdin_until_signal()?) } else { Box::new(File::open(path)?) })
}

/// A capture that comes through a pipe is ended with Ctrl-C, which must not cost what has been read of it.
///
/// A read of the standard input can't be woken, but one of a socket can.
fn stdin_until_signal() -> io::Result<UnixStream> {
    let (reader, mut writer) = UnixStream::pair()?;
    let stopper = writer.try_clone()?;
    let copy = move || {
        if let Err(error) = io::copy(&mut io::stdin(), &mut writer) {
            tracing::warn!("the standard input was not read to its end: {error}");
        }
        writer.shutdown(Shutdown::Write)
    };
    std::thread::spawn(move || {
        block_on(async {
            let stop = stop_signal()?;
            std::thread::spawn(copy);
            stop.await;
            tokio::time::sleep(LAST_PACKETS).await;
            stopper.shutdown(Shutdown::Write)
        })
    });
    Ok(reader)
}

fn list(ports: &[u16]) -> String {
    ports.iter().map(u16::to_string).collect::<Vec<_>>().join(", ")
}
