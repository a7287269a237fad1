//! The standard `process_*` metrics, from Linux's `/proc`. Elsewhere there are none.

use std::fs;

use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

use super::snapshot::{Family, Sample};

pub(super) fn families() -> Vec<Family> {
    let Ok(stat) = fs::read_to_string("/proc/self/stat") else { return Vec::new() };
    // Numbered as in proc(5). The second field is the program's name, which may hold spaces.
    let fields: Vec<&str> = stat.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<f64>().ok();
    let seconds = |number| Some(field(number)? / clock_ticks_per_second() as f64);
    let cpu = seconds(14).zip(seconds(15)).map(|(user, system)| user + system);
    let start = boot_time().zip(seconds(22)).map(|(boot, since_boot)| boot + since_boot);
    let open_fds = fs::read_dir("/proc/self/fd").ok().map(|entries| entries.count() as f64);
    let max_fds = getrlimit(Resource::Nofile).current.map(|limit| limit as f64);

    [
        ("cpu_seconds", "User and system CPU time", cpu.map(Sample::Total)),
        ("resident_memory_bytes", "Resident memory", field(24).map(|pages| Sample::Gauge(pages * page_size() as f64))),
        ("virtual_memory_bytes", "Virtual memory", field(23).map(Sample::Gauge)),
        ("threads", "Operating system threads", field(20).map(Sample::Gauge)),
        ("open_fds", "Open file descriptors", open_fds.map(Sample::Gauge)),
        ("max_fds", "The limit on open file descriptors", max_fds.map(Sample::Gauge)),
        ("start_time_seconds", "When the process started, since the Unix epoch", start.map(Sample::Gauge)),
    ]
    .into_iter()
    .filter_map(|(name, help, sample)| {
        Some(Family { name: format!("process_{name}"), help, samples: vec![(Vec::new(), sample?)] })
    })
    .collect()
}

fn boot_time() -> Option<f64> {
    fs::read_to_string("/proc/stat").ok()?.lines().find_map(|line| line.strip_prefix("btime ")?.trim().parse().ok())
}
