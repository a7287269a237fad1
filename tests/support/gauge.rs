use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process};
use serde_json::Value;

use super::{PATIENCE, Peer, eventually};

/// The running binary. Its records come through stdout, unless a test gives `--request-log`.
pub struct Gauge {
    child: Child,
    pub listen: String,
    pub admin: String,
    records: Receiver<String>,
    log: Arc<Mutex<String>>,
}

pub fn command() -> Command {
    command_for(env!("CARGO_BIN_EXE_streamgauge"))
}

pub fn command_for(binary: &str) -> Command {
    let mut command = Command::new(binary);
    command.env_clear().envs([
        ("STREAMGAUGE_LISTEN", "127.0.0.1:0"),
        ("STREAMGAUGE_ADMIN_LISTEN", "127.0.0.1:0"),
        ("STREAMGAUGE_REQUEST_LOG", "-"),
        ("STREAMGAUGE_THREADS", "1"),
        ("HF_HUB_OFFLINE", "1"),
    ]);
    command
}

impl Gauge {
    pub fn start(upstream: &str, flags: &[&str]) -> Self {
        Self::spawn(command().args(["--upstream", upstream]).args(flags))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        if let Ok(group) = std::env::var("STRESS_CGROUP") {
            std::fs::write(format!("{group}/cgroup.procs"), child.id().to_string()).unwrap();
        }
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let (sender, records) = mpsc::channel();
        thread::spawn(move || BufReader::new(stdout).lines().try_for_each(|line| sender.send(line.unwrap())));
        let log = Arc::new(Mutex::new(String::new()));
        let written = log.clone();
        thread::spawn(move || {
            BufReader::new(stderr).lines().for_each(|line| *written.lock().unwrap() += &(line.unwrap() + "\n"))
        });

        let mut gauge = Self { child, listen: String::new(), admin: String::new(), records, log };
        let log = gauge.logged("metrics on");
        let after = |marker| log.split(marker).nth(1).unwrap().split([' ', '/']).next().unwrap().to_owned();
        (gauge.listen, gauge.admin) = (after("listening on http://"), after("metrics on http://"));
        gauge
    }

    pub fn connect(&self) -> Peer {
        Peer::connect(&self.listen)
    }

    #[track_caller]
    pub fn record(&self) -> Value {
        serde_json::from_str(&self.records.recv_timeout(PATIENCE).expect("a record")).unwrap()
    }

    /// All of stderr, once it has `text`.
    #[track_caller]
    pub fn logged(&self, text: &str) -> String {
        eventually(text, || self.log.lock().unwrap().contains(text));
        self.log.lock().unwrap().clone()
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

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("an exit", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    /// Stops it, and returns the records that were not yet taken, and all of stderr.
    pub fn stop(mut self) -> (Vec<String>, String) {
        self.signal(Signal::INT);
        assert_eq!(self.exit_code(), Some(0));
        (self.records.iter().collect(), self.logged("draining"))
    }

    /// Stops reading stderr until the result is dropped.
    pub fn neglect_stderr(&self) -> impl Drop {
        self.log.lock().unwrap()
    }
}

#[cfg(target_os = "linux")]
impl Gauge {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn pause(&self) -> super::Pause {
        super::Pause::new(self.pid())
    }

    pub fn proc_path(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.child.id())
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
        rustix::process::prlimit(Some(Pid::from_child(&self.child)), resource, limit).unwrap().current
    }
}

impl Drop for Gauge {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("{}", self.log.lock().unwrap());
        }
    }
}
