//! What `/proc` says that a process and its descendants use.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::thread::CapabilitySet;

/// A process and its descendants, as they were when it was made. Empty by default.
#[derive(Default)]
pub struct Family {
    pub pids: Vec<u32>,
}

/// CPU time used so far, user and system together.
#[derive(Clone, Copy, Default)]
pub struct CpuTime {
    /// The scheduler's count for the threads now alive, in nanoseconds.
    living: Duration,
    /// The count that keeps threads that have exited, in clock ticks, and how far off it may be.
    coarse: Duration,
    coarse_error: Duration,
}

impl CpuTime {
    /// The exact count, unless the coarse one shows that an exited thread took time with it.
    pub fn since(self, earlier: Self) -> Duration {
        let living = self.living.saturating_sub(earlier.living);
        let coarse = self.coarse.saturating_sub(earlier.coarse);
        if coarse > living + self.coarse_error { coarse } else { living }
    }
}

impl Family {
    pub fn alone(pid: u32) -> Self {
        Self { pids: vec![pid] }
    }

    pub fn of(root: u32) -> Self {
        let parents: Vec<(u32, u32)> = entries("/proc".into())
            .filter_map(|folder| {
                let pid = folder.file_name()?.to_str()?.parse().ok()?;
                Some((pid, stat_field(&folder, 4)?.parse().ok()?))
            })
            .collect();
        let mut pids = vec![root];
        let mut next = 0;
        while let Some(&pid) = pids.get(next) {
            let children = parents.iter().filter(|(_, parent)| *parent == pid);
            pids.extend(children.map(|(child, _)| child));
            next += 1;
        }
        Self { pids }
    }

    pub fn cpu_time(&self) -> CpuTime {
        let nanoseconds = self.threads().filter_map(|thread| {
            let schedstat = fs::read_to_string(thread.join("schedstat")).ok()?;
            schedstat.split(' ').next()?.parse::<u64>().ok()
        });
        let ticks =
            self.folders().flat_map(|folder| [14, 15].map(|field| stat_field(&folder, field)?.parse::<u32>().ok()));
        CpuTime {
            living: Duration::from_nanos(nanoseconds.sum()),
            coarse: tick() * ticks.flatten().sum(),
            coarse_error: tick() * 3 * self.pids.len() as u32,
        }
    }

    /// Whether any thread is running, waiting for a core, or waiting for the disk.
    pub fn is_busy(&self) -> bool {
        let mut states = self.threads().filter_map(|thread| stat_field(&thread, 3));
        states.any(|state| state == "R" || state == "D")
    }

    /// Resident memory. Pages that the processes share count once for each.
    pub fn resident_mib(&self) -> Option<f64> {
        self.mib("status", "VmRSS:")
    }

    /// The most that resident memory has been.
    pub fn peak_mib(&self) -> Option<f64> {
        self.mib("status", "VmHWM:")
    }

    /// Resident memory, with each shared page divided among all the processes that map it.
    pub fn proportional_mib(&self) -> Option<f64> {
        self.mib("smaps_rollup", "Pss:")
    }

    fn mib(&self, file: &str, key: &str) -> Option<f64> {
        let sizes = self.folders().filter_map(|folder| {
            let text = fs::read_to_string(folder.join(file)).ok()?;
            let value = text.lines().find_map(|line| line.strip_prefix(key))?;
            value.split_whitespace().next()?.parse::<f64>().ok()
        });
        sizes.reduce(|sum, kib| sum + kib).map(|kib| kib / 1024.0)
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.pids.iter().map(|pid| format!("/proc/{pid}").into())
    }

    fn threads(&self) -> impl Iterator<Item = PathBuf> {
        (self.folders()).flat_map(|folder| entries(folder.join("task")))
    }
}

/// Whether this process has `CAP_NET_RAW`, which root's programs then get too.
pub fn may_capture() -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::NET_RAW))
}

/// How long these cores have been idle or waiting for the disk, summed.
pub fn idle_time(cpus: &[usize]) -> Duration {
    core_time(cpus, 4) + core_time(cpus, 5)
}

/// How long these cores had work while the hypervisor ran something else, summed.
pub fn steal_time(cpus: &[usize]) -> Duration {
    core_time(cpus, 8)
}

/// A column of `/proc/stat`, numbered as in proc(5).
fn core_time(cpus: &[usize], column: usize) -> Duration {
    let stat = fs::read_to_string("/proc/stat").unwrap_or_default();
    let lines = stat.lines().filter_map(|line| line.split_once(' '));
    let ticks = lines
        .filter(|(name, _)| cpus.iter().any(|cpu| *name == format!("cpu{cpu}")))
        .filter_map(|(_, figures)| figures.split(' ').nth(column - 1)?.parse::<u32>().ok());
    tick() * ticks.sum()
}

fn tick() -> Duration {
    Duration::from_secs(1) / rustix::param::clock_ticks_per_second() as u32
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// A field of `stat`, numbered as in proc(5). The second, a name in brackets, may hold spaces.
fn stat_field(folder: &Path, number: usize) -> Option<String> {
    let stat = fs::read_to_string(folder.join("stat")).ok()?;
    let (_, fields) = stat.rsplit_once(") ")?;
    fields.split(' ').nth(number - 3).map(str::to_owned)
}
