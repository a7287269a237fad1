use std::ops::{Deref, DerefMut};
use std::process::Command;

use rustix::process::{Resource, Rlimit, Signal, getrlimit};
use serde_json::Value;

use super::{BINARY, Peer, Process, eventually};

/// The running proxy. Its records come through stdout, unless a test gives `--request-log`.
pub struct Gauge {
    process: Process,
    pub listen: String,
    pub admin: String,
}

/// The binary as a test's proxy: on free ports, with one thread, and with its records on stdout.
///
/// A scripted upstream expects only the test's own requests, so nothing is counted unless a test gives `--tokenizer`.
pub fn command() -> Command {
    command_for(BINARY)
}

pub fn command_for(binary: &str) -> Command {
    let mut command = Command::new(binary);
    command.env_clear().envs([
        ("STREAMGAUGE_LISTEN", "127.0.0.1:0"),
        ("STREAMGAUGE_ADMIN_LISTEN", "127.0.0.1:0"),
        ("STREAMGAUGE_REQUEST_LOG", "-"),
        ("STREAMGAUGE_THREADS", "1"),
        ("STREAMGAUGE_TOKENIZER", "none"),
        ("HF_HUB_OFFLINE", "1"),
    ]);
    command
}

impl Gauge {
    pub fn start(upstream: &str, flags: &[&str]) -> Self {
        Self::spawn(command().args(["--upstream", upstream]).args(flags))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let process = Process::spawn(command);
        if let Ok(group) = std::env::var("STRESS_CGROUP") {
            std::fs::write(format!("{group}/cgroup.procs"), process.pid().as_raw_nonzero().to_string()).unwrap();
        }
        let log = process.logged("metrics on");
        let after = |marker| log.split(marker).nth(1).unwrap().split([' ', '/']).next().unwrap().to_owned();
        Self { process, listen: after("listening on http://"), admin: after("metrics on http://") }
    }

    pub fn connect(&self) -> Peer {
        Peer::connect(&self.listen)
    }

    #[track_caller]
    pub fn record(&self) -> Value {
        serde_json::from_str(&self.next_line()).unwrap()
    }

    pub fn admin_get(&self, path: &str, accept: &str) -> (String, Vec<u8>) {
        Peer::connect(&self.admin).send(format!("GET {path} HTTP/1.1\r\nHost: a\r\nAccept: {accept}\r\n\r\n")).message()
    }

    pub fn admin_status(&self, path: &str) -> String {
        self.admin_get(path, "*/*").0[9..12].into()
    }

    pub fn scrape(&self) -> String {
        String::from_utf8(self.admin_get("/metrics", "*/*").1).unwrap()
    }

    /// The sum of the series of `name` whose labels include each of `labels`, if there are any.
    pub fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let (scrape, start) = (self.scrape(), format!("streamgauge_{name}{{"));
        let series =
            scrape.lines().filter(|line| line.starts_with(&start) && labels.iter().all(|label| line.contains(label)));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).reduce(|a, b| a + b)
    }

    #[track_caller]
    pub fn expect(&self, name: &str, labels: &[&str], value: u64) {
        eventually(&format!("{name}{labels:?} = {value}"), || self.metric(name, labels) == Some(value as f64));
    }

    /// Stops it, and returns the records that were not yet taken, and all of stderr.
    pub fn stop(self) -> (Vec<String>, String) {
        self.signal(Signal::INT);
        let finished = self.process.finish().expect_code(0);
        assert!(finished.stderr.contains("draining"), "{}", finished.stderr);
        (finished.stdout.lines().map(String::from).collect(), finished.stderr)
    }
}

#[cfg(target_os = "linux")]
impl Gauge {
    pub fn pause(&self) -> super::Pause {
        super::Pause::new(self.pid())
    }

    pub fn proc_path(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.pid().as_raw_nonzero())
    }

    pub fn is_asleep(&self) -> bool {
        let mut threads = std::fs::read_dir(self.proc_path("task")).unwrap().flatten();
        threads.all(|thread| std::fs::read_to_string(thread.path().join("stat")).unwrap().contains(") S "))
    }

    /// `field` is `VmRSS` for the present figure, or `VmHWM` for the peak.
    pub fn memory_kib(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(self.proc_path("status")).unwrap();
        status.split(field).nth(1).unwrap().split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(self.proc_path("fd")).unwrap().count()
    }

    /// Sets the soft limit, or with `None` raises it to the hard one. Returns what it was.
    pub fn limit(&self, resource: Resource, soft: Option<u64>) -> Option<u64> {
        let maximum = getrlimit(resource).maximum;
        let limit = Rlimit { current: soft.or(maximum), maximum };
        rustix::process::prlimit(Some(self.pid()), resource, limit).unwrap().current
    }
}

impl Deref for Gauge {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Gauge {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
