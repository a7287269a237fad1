//! Configures, starts and stops the proxies.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;

use crate::Result;
use crate::collector::Collector;
use crate::generator::wire;
use crate::process::Family;

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    None,
    Nginx,
    Haproxy,
    Envoy,
    Litellm,
    Streamgauge,
    Tap,
}

impl Kind {
    /// Whether it is our binary, whose metrics and request log are checked.
    pub fn measures(self) -> bool {
        matches!(self, Self::Streamgauge | Self::Tap)
    }
}

/// Ends the name of an entrant that exports.
pub const WITH_OTLP: &str = "+otlp";

/// One row of the results: a program and the cores that it gets, with a thread for each.
#[derive(Clone)]
pub struct Entrant {
    pub name: String,
    pub kind: Kind,
    /// Absent when clients talk straight to the server.
    pub program: Option<PathBuf>,
    pub cpus: Vec<usize>,
    pub has_otlp: bool,
}

impl Entrant {
    /// The program's own word on its version.
    pub fn version(&self) -> Option<String> {
        let mut command = Command::new(self.program.as_ref()?);
        match self.kind {
            Kind::Nginx | Kind::Haproxy => command.arg("-v"),
            _ => command.arg("--version").envs(LITELLM_SETTINGS),
        };
        let output = command.output().ok()?;
        let text = String::from_utf8([output.stdout, output.stderr].concat()).ok()?;
        let mut words = text.split(|c: char| c.is_whitespace() || c == '/');
        let version = words.find(|word| word.contains('.') && word.starts_with(char::is_numeric));
        version.map(str::to_owned)
    }
}

/// As LiteLLM advises for production, and with nothing fetched from the network.
const LITELLM_SETTINGS: [(&str, &str); 5] = [
    ("LITELLM_MODE", "PRODUCTION"),
    ("LITELLM_LOG", "ERROR"),
    ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
    ("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True"),
    ("LITELLM_LOCAL_BLOG_POSTS", "True"),
];

/// What a proxy needs to know for one trial.
pub struct Setup {
    pub upstream: SocketAddr,
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    pub streams: usize,
    pub tokenizer: Option<PathBuf>,
    pub collector: Option<Collector>,
    /// How long the trial is measured.
    pub window: Duration,
    /// For its configuration and logs.
    pub folder: PathBuf,
}

impl Setup {
    pub fn request_log(&self) -> PathBuf {
        self.folder.join("requests.jsonl")
    }

    /// Fills in one of the templates in `peers/`.
    fn write_config(&self, name: &str, template: &str) -> Result<PathBuf> {
        let values = [
            ("{listen}", self.listen.port().to_string()),
            ("{upstream}", self.upstream.port().to_string()),
            ("{streams}", self.streams.to_string()),
            ("{clients}", (self.streams + 64).to_string()),
            ("{sockets}", (self.streams * 9 / 4 + 64).to_string()),
            ("{folder}", self.folder.display().to_string()),
            ("{model}", wire::model_name(0)),
            ("{key}", wire::API_KEY.to_owned()),
        ];
        let fill = |text: String, (key, value): &(&str, String)| text.replace(key, value);
        let path = self.folder.join(name);
        fs::write(&path, values.iter().fold(template.to_owned(), fill))?;
        Ok(path)
    }

    fn add_arguments(&self, entrant: &Entrant, command: &mut Command) -> Result<()> {
        match entrant.kind {
            Kind::None => {}
            Kind::Nginx => {
                let config = self.write_config("nginx.conf", include_str!("../peers/nginx.conf"))?;
                command.args(["-e", "stderr", "-c"]).arg(config);
            }
            Kind::Haproxy => {
                let template = include_str!("../peers/haproxy.cfg");
                let config = self.write_config("haproxy.cfg", template)?;
                command.args(["-db", "-f"]).arg(config);
            }
            Kind::Envoy => {
                let config = self.write_config("envoy.yaml", include_str!("../peers/envoy.yaml"))?;
                command.args(["--concurrency", "1", "--disable-hot-restart"]);
                command.args(["--log-level", "error", "-c"]).arg(config);
            }
            Kind::Litellm => {
                let template = include_str!("../peers/litellm.yaml");
                let config = self.write_config("litellm.yaml", template)?;
                command.envs(LITELLM_SETTINGS).arg("--config").arg(config);
                command.args(["--num_workers", "1", "--host", "127.0.0.1"]);
                command.args(["--port", &self.listen.port().to_string()]);
            }
            Kind::Streamgauge | Kind::Tap => {
                if entrant.kind == Kind::Tap {
                    command.args(["tap", "--port", &self.upstream.port().to_string()]);
                } else {
                    command.args(["--upstream", &format!("http://{}", self.upstream)]);
                    command.args(["--listen", &self.listen.to_string()]);
                    command.args(["--threads", &entrant.cpus.len().to_string()]);
                }
                command.args(["--admin-listen", &self.admin.to_string()]);
                command.args(["--max-models", "1000"]);
                command.args(["--slo", "ttft=500ms,itl=50ms,e2el=30s"]);
                command.arg("--request-log").arg(self.request_log());
                if let Some(collector) = &self.collector {
                    command.args(["--otlp-endpoint", &format!("http://{}", collector.address)]);
                    // By default, the work of exporting could all come after so short a window.
                    command.env("OTEL_BSP_SCHEDULE_DELAY", "500");
                    command.env("OTEL_METRIC_EXPORT_INTERVAL", self.window.as_millis().to_string());
                }
                if let Some(tokenizer) = &self.tokenizer {
                    command.arg("--tokenizer").arg(tokenizer);
                }
            }
        }
        Ok(())
    }
}

/// Two loopback addresses on which nothing listens.
pub fn free_addresses() -> Result<(SocketAddr, SocketAddr)> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (first, second) = (bind()?, bind()?);
    Ok((first.local_addr()?, second.local_addr()?))
}

/// A running proxy, which stops when dropped.
pub struct Proxy {
    child: Child,
    /// From launch until it listened and had no more work to do, such as loading a tokenizer.
    pub start_time: Duration,
}

impl Proxy {
    pub fn start(program: &Path, entrant: &Entrant, setup: &Setup) -> Result<Self> {
        let cpus: Vec<String> = entrant.cpus.iter().map(usize::to_string).collect();
        let output = File::create(setup.folder.join("output.log"))?;
        // setpriv ends the proxy even if the benchmark is killed.
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "INT", "taskset", "--cpu-list"]);
        command.arg(cpus.join(",")).arg(program);
        setup.add_arguments(entrant, &mut command)?;
        command.stdin(Stdio::null());
        command.stdout(output.try_clone()?).stderr(output);
        let mut proxy = Self { child: command.spawn()?, start_time: Duration::ZERO };
        proxy.wait_until_idle(if entrant.kind == Kind::Tap { setup.admin } else { setup.listen })?;
        Ok(proxy)
    }

    pub fn family(&self) -> Family {
        Family::of(self.child.id())
    }

    fn wait_until_idle(&mut self, address: SocketAddr) -> Result<()> {
        let launched = Instant::now();
        let mut listening = false;
        while launched.elapsed() < self.start_time + Duration::from_millis(100) {
            sleep(Duration::from_millis(5));
            if let Some(status) = self.child.try_wait()? {
                return Err(format!("the proxy ended at its start, with {status}").into());
            }
            if launched.elapsed() > Duration::from_secs(120) {
                return Err("the proxy did not finish starting".into());
            }
            listening = listening || TcpStream::connect(address).is_ok();
            if !listening || self.family().is_busy() || self.start_time.is_zero() {
                self.start_time = launched.elapsed();
            }
        }
        Ok(())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.child), Signal::INT);
        }
        let deadline = Instant::now() + Duration::from_secs(2);
        while matches!(self.child.try_wait(), Ok(None)) {
            if Instant::now() > deadline {
                let pids = self.family().pids.into_iter();
                for pid in pids.filter_map(|pid| Pid::from_raw(pid.cast_signed())) {
                    let _ = kill_process(pid, Signal::KILL);
                }
            }
            sleep(Duration::from_millis(5));
        }
    }
}
