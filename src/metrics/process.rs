//! The standard `process_*` metrics, from Linux's `/proc`. Elsewhere there are none.

use std::fs;
use std::sync::LazyLock;

use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

use super::exposition::{Family, MetricKind, ScrapeStep, ScrapeSteps, SeriesValue, deferred};

/// In seconds since the Unix epoch. `/proc/stat` is slow to read on a large machine, so it is read once.
static BOOT_TIME: LazyLock<Option<f64>> = LazyLock::new(|| {
    let stat = fs::read_to_string("/proc/stat").ok()?;
    stat.lines().find_map(|line| line.strip_prefix("btime ")?.trim().parse().ok())
});

/// Reading `/proc` takes about as long as a whole piece of a scrape may, so each read has pauses around it.
pub(super) fn steps() -> ScrapeSteps {
    let pause = || std::iter::once(ScrapeStep::Pause);
    Box::new(pause().chain(deferred(from_stat)).chain(pause()).chain(deferred(descriptors)))
}

fn from_stat() -> Vec<ScrapeStep> {
    let Ok(stat) = fs::read_to_string("/proc/self/stat") else { return Vec::new() };
    // Fields are numbered as in proc(5). The second is the program's name in brackets, which may hold
    // spaces, so the split starts after it, at the third.
    let fields: Vec<&str> = stat.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<f64>().ok();
    let seconds = |number| Some(field(number)? / clock_ticks_per_second() as f64);
    let cpu = seconds(14).zip(seconds(15)).map(|(user, system)| user + system);
    let resident = field(24).map(|pages| pages * page_size() as f64);
    let start = BOOT_TIME.zip(seconds(22)).map(|(boot, since_boot)| boot + since_boot);

    let mut steps = vec![ScrapeStep::Pause];
    steps.extend(metric("cpu_seconds", "User and system CPU time", MetricKind::Counter, cpu));
    steps.extend(metric("resident_memory_bytes", "Resident memory", MetricKind::Gauge, resident));
    steps.extend(metric("virtual_memory_bytes", "Virtual memory", MetricKind::Gauge, field(23)));
    steps.extend(metric("threads", "Operating system threads", MetricKind::Gauge, field(20)));
    steps.extend(metric(
        "start_time_seconds",
        "When the process started, since the Unix epoch",
        MetricKind::Gauge,
        start,
    ));
    steps
}

fn descriptors() -> Vec<ScrapeStep> {
    let Some(open) = open_descriptors() else { return Vec::new() };
    let limit = getrlimit(Resource::Nofile).current.map(|limit| limit as f64);
    let mut steps = metric("open_fds", "Open file descriptors", MetricKind::Gauge, Some(open as f64));
    steps.extend(metric("max_fds", "The limit on open file descriptors", MetricKind::Gauge, limit));
    steps
}

/// Listing thousands of descriptors takes milliseconds. Since Linux 6.2 the folder's size is their
/// number; before that it is 0, and they have to be listed.
fn open_descriptors() -> Option<u64> {
    const FOLDER: &str = "/proc/self/fd";
    match fs::metadata(FOLDER).ok()?.len() {
        0 => Some(fs::read_dir(FOLDER).ok()?.count() as u64),
        open => Some(open),
    }
}

fn metric(name: &str, help: &'static str, kind: MetricKind, value: Option<f64>) -> Vec<ScrapeStep> {
    let Some(value) = value else { return Vec::new() };
    let family = Family { name: format!("process_{name}"), help, kind };
    vec![ScrapeStep::Family(family), ScrapeStep::Series(Vec::new(), SeriesValue::Number(value))]
}
