//! The standard `process_*` metrics, from Linux's `/proc`. Elsewhere there are none.

use std::fs;
use std::sync::LazyLock;
use std::time::SystemTime;

use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

use super::family::{Family, MetricKind, SeriesValue};

/// In seconds since the Unix epoch. `/proc/stat` is slow to read on a large machine, so it is read once.
static BOOT_TIME: LazyLock<Option<f64>> = LazyLock::new(|| {
    let stat = fs::read_to_string("/proc/stat").ok()?;
    stat.lines().find_map(|line| line.strip_prefix("btime ")?.trim().parse().ok())
});

pub(super) fn families(created: SystemTime) -> Vec<Family> {
    let Ok(stat) = fs::read_to_string("/proc/self/stat") else { return Vec::new() };
    // Fields are numbered as in proc(5). The second is the program's name in brackets, which may hold
    // spaces, so the split starts after it, at the third.
    let fields: Vec<&str> = stat.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<f64>().ok();
    let seconds = |number| Some(field(number)? / clock_ticks_per_second() as f64);
    let cpu = seconds(14).zip(seconds(15)).map(|(user, system)| user + system);
    let resident = field(24).map(|pages| pages * page_size() as f64);
    let start = BOOT_TIME.zip(seconds(22)).map(|(boot, since_boot)| boot + since_boot);
    let open_fds = open_descriptors().map(|open| open as f64);
    let max_fds = getrlimit(Resource::Nofile).current.map(|limit| limit as f64);

    let cpu = cpu.map(|value| SeriesValue::Counter { value, created });
    let gauge = |name, help, value: Option<f64>| family(name, help, MetricKind::Gauge, value.map(SeriesValue::Gauge));
    vec![
        family("cpu_seconds", "User and system CPU time", MetricKind::Counter, cpu),
        gauge("resident_memory_bytes", "Resident memory", resident),
        gauge("virtual_memory_bytes", "Virtual memory", field(23)),
        gauge("threads", "Operating system threads", field(20)),
        gauge("start_time_seconds", "When the process started, since the Unix epoch", start),
        gauge("open_fds", "Open file descriptors", open_fds),
        gauge("max_fds", "The limit on open file descriptors", max_fds),
    ]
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

fn family(name: &str, help: &'static str, kind: MetricKind, value: Option<SeriesValue>) -> Family {
    Family::new(format!("process_{name}"), help, kind, value.map(|value| (Vec::new(), value)))
}
