//! Races streamgauge against other proxies, and checks its figures against the truth.
//!
//! Start it with `benches/run`, which fetches the peers. It shares no code with the proxy, so one
//! mistake can't sit on both sides of a check. It needs epoll, CPU affinity and `/proc`, and so Linux.

#![forbid(unsafe_code)]

#[cfg(target_os = "linux")]
mod audit;
#[cfg(target_os = "linux")]
mod collector;
#[cfg(target_os = "linux")]
mod generator;
#[cfg(target_os = "linux")]
mod http;
#[cfg(target_os = "linux")]
mod lateness;
#[cfg(target_os = "linux")]
mod load;
#[cfg(target_os = "linux")]
mod options;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod proxy;
#[cfg(target_os = "linux")]
mod report;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
mod stats;
#[cfg(target_os = "linux")]
mod trial;

#[cfg(target_os = "linux")]
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    run::main()
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("race: not run, because it needs Linux");
}
