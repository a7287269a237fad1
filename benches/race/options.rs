//! The command line, and the entrants that it names.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

use crate::Result;
use crate::load::Load;
use crate::process;
use crate::proxy::{Entrant, Kind, WITH_OTLP};

/// Races streamgauge against other proxies, and checks its figures against the truth.
///
/// Prints Markdown to stdout and progress to stderr. Exits 1 if a check fails; a missed target is
/// only reported.
#[derive(Parser)]
#[command(name = "race", bin_name = "benches/run")]
pub struct Options {
    /// The loads to run [default: all]
    #[arg(long = "load", value_name = "LOAD", value_delimiter = ',')]
    loads: Vec<Load>,

    /// The proxies to race [default: all]
    #[arg(long = "proxy", value_name = "PROXY", value_delimiter = ',')]
    proxies: Vec<Kind>,

    /// A streamgauge binary; repeat to race several [default: the one that cargo built]
    #[arg(long = "binary", value_name = "[NAME=]PATH")]
    binaries: Vec<String>,

    /// Race each streamgauge a second time, with spans and metrics going to a receiver that discards them
    #[arg(long)]
    otlp: bool,

    /// How many times each proxy runs each load
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u64).range(1..=100))]
    pub rounds: u64,

    /// How long each trial is measured, after its warm-up
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u64).range(1..=300))]
    pub seconds: u64,

    /// The core for the simulated server and clients
    #[arg(long, value_name = "CPU", default_value_t = 0)]
    pub load_cpu: usize,

    /// The core for the proxy
    #[arg(long, value_name = "CPU", default_value_t = 1)]
    pub proxy_cpu: usize,

    /// The proxy's other core under `second-core`; give it a free one if there is one
    /// [default: the load's]
    #[arg(long, value_name = "CPU")]
    second_cpu: Option<usize>,

    /// The folder that holds the peers and tokenizers, and gets the raw results
    #[arg(long, value_name = "FOLDER", default_value_os_t = default_cache())]
    pub cache: PathBuf,

    /// `cargo bench` passes this.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

fn default_cache() -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let home = || PathBuf::from(variable("HOME").unwrap_or_default()).join(".cache");
    let base = variable("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    base.join("streamgauge/race")
}

impl Options {
    pub fn window(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    pub fn second_cpu(&self) -> usize {
        self.second_cpu.unwrap_or(self.load_cpu)
    }

    pub fn tokenizer(&self, model: &str) -> PathBuf {
        let folder = self.cache.join("tokenizers").join(model);
        folder.join("tokenizer.json")
    }

    /// The chosen loads that can run. Each of the others adds a line to `skipped`.
    pub fn loads(&self, skipped: &mut Vec<String>) -> Vec<Load> {
        let mut loads = chosen(&self.loads);
        loads.retain(|load| match load.traffic().tokenizer {
            Some(model) if !self.tokenizer(model).exists() => {
                skipped.push(format!("`{}`: no tokenizer for {model}", load.name()));
                false
            }
            _ => true,
        });
        loads
    }

    /// The chosen proxies that are installed. Each of the others adds a line to `skipped`.
    pub fn entrants(&self, skipped: &mut Vec<String>) -> Result<Vec<Entrant>> {
        let mut entrants = Vec::new();
        for kind in chosen(&self.proxies) {
            for (name, program) in self.programs(kind)? {
                if entrants.iter().any(|other: &Entrant| other.name == name) {
                    return Err(format!("two proxies are named {name}; use NAME=PATH").into());
                }
                match program {
                    Some(path) if !path.is_file() && kind.measures() => {
                        return Err(format!("there is no binary at {}", path.display()).into());
                    }
                    Some(path) if !path.is_file() => skipped.push(format!("{name}: not installed")),
                    _ if kind == Kind::Tap && !process::may_capture() => {
                        skipped.push(format!("{name}: it needs CAP_NET_RAW"));
                    }
                    program => entrants.push(Entrant {
                        name,
                        kind,
                        program: program.map(std::path::absolute).transpose()?,
                        cpus: vec![self.proxy_cpu],
                        has_otlp: false,
                    }),
                }
            }
        }
        if self.otlp {
            let own = entrants.iter().filter(|entrant| entrant.kind == Kind::Streamgauge);
            let twin = |entrant: &Entrant| Entrant {
                name: format!("{}{WITH_OTLP}", entrant.name),
                has_otlp: true,
                ..entrant.clone()
            };
            entrants.extend(own.map(twin).collect::<Vec<_>>());
        }
        Ok(entrants)
    }

    fn programs(&self, kind: Kind) -> Result<Vec<(String, Option<PathBuf>)>> {
        let named = |name: &str, path: PathBuf| (name.to_owned(), Some(path));
        let peer = |name: &str| named(name, self.cache.join("bin").join(name.to_lowercase()));
        Ok(match kind {
            Kind::None => vec![("no proxy".to_owned(), None)],
            Kind::Nginx => vec![peer("nginx")],
            Kind::Haproxy => vec![peer("HAProxy")],
            Kind::Envoy => vec![peer("Envoy")],
            Kind::Litellm => vec![peer("LiteLLM")],
            Kind::Streamgauge if self.binaries.is_empty() => {
                let built = option_env!("CARGO_BIN_EXE_streamgauge");
                vec![named("streamgauge", built.ok_or("give --binary")?.into())]
            }
            Kind::Streamgauge => (self.binaries.iter())
                .map(|binary| binary.split_once('=').unwrap_or(("streamgauge", binary)))
                .map(|(name, path)| named(name, path.into()))
                .collect(),
            Kind::Tap => (self.programs(Kind::Streamgauge)?.into_iter())
                .map(|(name, path)| (format!("{name} tap"), path))
                .collect(),
        })
    }
}

/// The values given, in their declared order, or all if none was.
fn chosen<T: ValueEnum + PartialEq>(given: &[T]) -> Vec<T> {
    let all = T::value_variants().iter().cloned();
    all.filter(|value| given.is_empty() || given.contains(value)).collect()
}
