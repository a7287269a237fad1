//! The race from start to end: each round, load and entrant in turn.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{SystemTime, UNIX_EPOCH};

use clap::Parser;
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::Result;
use crate::load::Load;
use crate::options::Options;
use crate::proxy::{Entrant, Kind};
use crate::report::{Report, TWO_THREADS, number};
use crate::trial::Trial;

pub fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too.
    if cfg!(debug_assertions) {
        eprintln!("race: not run, because this build is not optimised; use benches/run");
        return ExitCode::SUCCESS;
    }
    match race(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("race: {error}");
            ExitCode::FAILURE
        }
    }
}

fn race(options: &Options) -> Result<()> {
    let mut skipped = Vec::new();
    let loads = options.loads(&mut skipped);
    let entrants = options.entrants(&mut skipped)?;
    let mut report = Report::new(options, &entrants, skipped);
    prepare_process(options.load_cpu)?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
    let folder = std::path::absolute(options.cache.join(format!("results/{now}")))?;
    fs::create_dir_all(&folder)?;

    for round in 1..=options.rounds {
        for &load in &loads {
            let mut field = field(load, &entrants, options);
            // A trial of LiteLLM takes most of a minute.
            field.retain(|entrant| round == 1 || entrant.kind != Kind::Litellm);
            // Another proxy goes first in each round, so that drift favours none.
            let first = (round as usize - 1) % field.len().max(1);
            field.rotate_left(first);
            for entrant in &field {
                let folder = folder.join(format!("trial-{}", report.trials.len() + 1));
                let trial = Trial::run(options, load, entrant, round, &folder);
                print_progress(&trial, &folder);
                report.trials.push(trial);
            }
        }
    }

    print!("{report}");
    let raw = folder.join("results.json");
    fs::write(&raw, serde_json::to_string_pretty(&report)?)?;
    eprintln!("Raw results: {}", raw.display());
    if report.trials.is_empty() {
        return Err("none of these proxies runs any of these loads".into());
    }
    if report.trials.iter().any(|trial| !trial.faults.is_empty()) {
        return Err("some checks failed".into());
    }
    Ok(())
}

/// Pins this process to its core, and lets it and the proxies open two sockets a stream.
fn prepare_process(cpu: usize) -> Result<()> {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;
    let output = Command::new("taskset")
        .args(["--pid", "--cpu-list"])
        .args([cpu.to_string(), std::process::id().to_string()])
        .output()
        .map_err(|error| format!("can't run taskset: {error}"))?;
    if !output.status.success() {
        return Err(format!("can't run on CPU {cpu}; choose another with --load-cpu").into());
    }
    Ok(())
}

/// Who runs a load.
fn field(load: Load, entrants: &[Entrant], options: &Options) -> Vec<Entrant> {
    let mut field = Vec::new();
    for entrant in entrants.iter().filter(|entrant| load.admits(entrant.kind)) {
        field.push(entrant.clone());
        if load == Load::SecondCore {
            field.push(Entrant {
                name: format!("{}{}", entrant.name, TWO_THREADS),
                cpus: vec![options.proxy_cpu, options.second_cpu()],
                ..entrant.clone()
            });
        }
    }
    field
}

fn print_progress(trial: &Trial, folder: &Path) {
    let figures = &trial.figures;
    eprintln!(
        "round {} {:<15} {:<15} {:>9} events/s, CPU {:>5} µs, delay p99 {:>6} µs, other work {}%",
        trial.round,
        trial.load.name(),
        trial.proxy,
        number(figures.events_per_second),
        number(figures.cpu_us_per_event),
        number(figures.delay_p99_us),
        number(figures.other_cpu_percent),
    );
    for fault in &trial.faults {
        eprintln!("  FAILED: {fault} (see {})", folder.display());
    }
}
