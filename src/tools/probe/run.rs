//! Sends one request, a sweep or an open loop, and shows the result.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::Uri;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::body::Message;
use super::error::ProbeError;
use super::exchange::{Probe, ProbeResult};
use super::open_loop::OpenLoop;
use super::options::{Arrivals, ProbeOptions};
use super::prompts::NumberedPrompts;
use super::schedule::Schedule;
use super::setup::{self, KEY_VARIABLE};
use super::text::{SyntheticText, warm_up};
use super::view::{self, Answer};
use crate::record::{Outcome, Record, Workload};
use crate::support::log_file::LogFile;
use crate::support::net;
use crate::support::runtime::{block_on, stop_signal};
use crate::support::text::{counted, seconds};
use crate::tools::input::InputStats;
use crate::tools::report::{self, ReportBuilder};
use crate::tools::show::{self, Progress};
use crate::tools::traffic::{self, Traffic};

/// A round is one request for each user. That is too few for a single user, so it has at least this many.
const MIN_ROUND: u64 = 2;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// Returns whether every request succeeded.
pub fn run(options: &ProbeOptions) -> Result<bool, ProbeError> {
    let is_load = !options.levels.is_empty() || options.arrivals.is_some();
    if !is_load && (options.analysis.slo.is_some() || options.output.html.is_some()) {
        return Err(ProbeError::NoLoad);
    }
    report::check_output(&options.output, options.request_log.as_slice())?;
    let prompt = setup::prompt(options)?;
    let log = setup::request_log(options)?;
    if is_load {
        net::make_room_for_descriptors();
    }
    block_on(async {
        let probe = setup::probe(options).await?;
        let mut run = ProbeRun { options, uri: probe.endpoint()?, log };
        match &options.arrivals {
            Some(Arrivals::Replay { logs, range, speed }) => {
                let span =
                    options.limits.duration.and_then(|due| Duration::try_from_secs_f64(due.as_secs_f64() * speed).ok());
                run.replay(probe, &traffic::read(logs, *range, span)?, *speed).await
            }
            Some(Arrivals::Poisson { rate, seed }) => run.poisson(probe, prompt, *rate, *seed).await,
            None if is_load => run.sweep(probe, prompt).await,
            None => run.once(&probe, prompt).await,
        }
    })?
}

struct ProbeRun<'a> {
    options: &'a ProbeOptions,
    uri: Uri,
    log: Option<LogFile>,
}

/// What a sweep or an open loop has seen so far.
struct LoadResults {
    report: ReportBuilder,
    input: InputStats,
    failures: BTreeSet<Outcome>,
    interrupted: bool,
    progress: Progress,
}

impl ProbeRun<'_> {
    async fn once(&mut self, probe: &Probe, prompt: String) -> Result<bool, ProbeError> {
        let json = self.options.output.json;
        let mut answer = Answer::default();
        let mut show_answer = |text: &[u8]| {
            if !json {
                // If stdout is broken, printing the timeline will say so.
                let _ = show::print(&answer.push(text));
            }
        };
        let result = probe.send(&self.uri, &[Message::user(prompt)], 1, &mut show_answer).await;
        let record = &result.record;
        if json {
            show::print(&String::from_utf8_lossy(&record.to_line()))?;
        } else {
            show::print(&format!("{}{}", answer.finish(), view::timeline(record)))?;
        }
        if !record.outcome.is_success() {
            self.explain_failure(&result);
        }
        self.log(record)?;
        Ok(record.outcome.is_success())
    }

    async fn sweep(&mut self, probe: Probe, prompt: String) -> Result<bool, ProbeError> {
        let mut prompts = NumberedPrompts::new(prompt);
        // This request loads the model, and shows a wrong setting before any load is applied.
        let first = probe.send(&self.uri, &[Message::user(prompts.next_prompt())], 1, &mut |_| {}).await;
        if !first.record.outcome.is_success() {
            return self.give_up(first);
        }
        let mut results = self.empty_results();
        tokio::select! {
            held = self.hold_each_level(Arc::new(probe), prompts, &mut results) => held?,
            _ = tokio::signal::ctrl_c() => results.interrupted = true,
        }
        if results.interrupted {
            results.input.warnings.push("the sweep was interrupted, and its open requests are left out".into());
        }
        self.report(results)
    }

    /// A closed loop: at each level, that many users start together, and each asks again as soon as it has an answer.
    async fn hold_each_level(
        &mut self,
        probe: Arc<Probe>,
        mut prompts: NumberedPrompts,
        results: &mut LoadResults,
    ) -> Result<(), ProbeError> {
        let levels: BTreeSet<u64> = self.options.levels.iter().copied().collect();
        for (index, &users) in levels.iter().enumerate() {
            let requests = self.options.rounds * users.max(MIN_ROUND);
            let mut open = JoinSet::new();
            let (mut sent, mut ended) = (0, 0);
            while ended < requests {
                while sent < requests && sent - ended < users {
                    let (probe, uri, prompt) = (probe.clone(), self.uri.clone(), prompts.next_prompt());
                    open.spawn(async move { probe.send(&uri, &[Message::user(prompt)], users, &mut |_| {}).await });
                    sent += 1;
                }
                results.progress.update(|| {
                    format!("concurrency {users} ({} of {}): {ended} of {requests} requests", index + 1, levels.len())
                });
                // The timeout only keeps the progress line moving.
                if let Ok(Some(result)) = timeout(PROGRESS_INTERVAL, open.join_next()).await {
                    ended += 1;
                    if let Ok(result) = result {
                        self.add(result, results)?;
                    }
                }
            }
        }
        Ok(())
    }

    async fn replay(&mut self, mut probe: Probe, traffic: &Traffic, speed: f64) -> Result<bool, ProbeError> {
        if probe.target.api.workload() != Workload::Generation {
            return Err(ProbeError::NotGeneration(probe.target.api));
        }
        let models = setup::replayed_models(&mut probe, traffic).await;
        self.uri = probe.endpoint()?;
        let first = warm_up(&mut probe, &self.uri).await;
        if !first.record.outcome.is_success() {
            return self.give_up(first);
        }
        let text = SyntheticText::calibrate(&probe, &self.uri, traffic).await;
        self.open_loop(Schedule::replay(traffic, speed, text, self.options.limits), probe, models).await
    }

    async fn poisson(&mut self, mut probe: Probe, prompt: String, rate: f64, seed: u64) -> Result<bool, ProbeError> {
        let first = warm_up(&mut probe, &self.uri).await;
        if !first.record.outcome.is_success() {
            return self.give_up(first);
        }
        let schedule =
            Schedule::poisson(rate, seed, NumberedPrompts::new(prompt), probe.max_tokens, self.options.limits);
        self.open_loop(schedule, probe, BTreeSet::new()).await
    }

    async fn open_loop(
        &mut self,
        schedule: Schedule<'_>,
        probe: Probe,
        models: BTreeSet<String>,
    ) -> Result<bool, ProbeError> {
        let mut stop = pin!(stop_signal().map_err(ProbeError::Signal)?);
        let requests = counted(schedule.count as u64, "request");
        show::remark(&format!("Sending {requests} over {}.", seconds(schedule.span.as_secs_f64())));
        let mut results = self.empty_results();
        let mut load = OpenLoop::start(probe, models, schedule, self.options.limits.max_open);
        while !results.interrupted {
            results.progress.update(|| load.progress());
            tokio::select! {
                result = load.next() => {
                    let Some(result) = result? else { break };
                    self.add(result, &mut results)?;
                }
                () = &mut stop => results.interrupted = true,
                () = tokio::time::sleep(PROGRESS_INTERVAL) => {}
            }
        }
        results.input.warnings.extend(load.finish());
        self.report(results)
    }

    fn empty_results(&self) -> LoadResults {
        LoadResults {
            report: ReportBuilder::new(self.options.analysis),
            input: InputStats::default(),
            failures: BTreeSet::new(),
            interrupted: false,
            progress: Progress::default(),
        }
    }

    fn give_up(&mut self, first: ProbeResult) -> Result<bool, ProbeError> {
        let mut results = self.empty_results();
        self.add(first, &mut results)?;
        show::remark("The first request failed, so no load was applied.");
        self.report(results)
    }

    fn report(&self, mut results: LoadResults) -> Result<bool, ProbeError> {
        results.progress.clear();
        report::write(&results.report.finish(results.input), &self.options.output)?;
        Ok(results.failures.is_empty() && !results.interrupted)
    }

    /// A failing server fails many requests alike, so only the first of each outcome is explained.
    fn add(&mut self, result: ProbeResult, results: &mut LoadResults) -> Result<(), ProbeError> {
        let outcome = result.record.outcome;
        if !outcome.is_success() && results.failures.insert(outcome) {
            results.progress.clear();
            self.explain_failure(&result);
        }
        self.log(&result.record)?;
        results.input.records += 1;
        results.report.add(&result.record.into());
        Ok(())
    }

    fn log(&mut self, record: &Record) -> Result<(), ProbeError> {
        let Some(log) = &mut self.log else { return Ok(()) };
        log.append(&mut &record.to_line()[..]).map_err(ProbeError::WriteLog)
    }

    fn explain_failure(&self, ProbeResult { record, problem }: &ProbeResult) {
        let hint = match record.status {
            Some(401 | 403) => format!(" (put a key in {KEY_VARIABLE}, or name its variable with --api-key-env)"),
            Some(400 | 404 | 422) if record.model.is_none() => " (check --api, and name a model with --model)".into(),
            Some(404 | 405) => " (check the URL, --api and --model)".into(),
            _ => String::new(),
        };
        let mut problem = problem.as_ref().map_or(String::new(), |problem| format!(": {problem}"));
        // Some servers repeat a key that they refuse, so it is masked. A placeholder such as `x` is no
        // secret, and masking it would garble the message.
        if let Ok(Some(key)) = setup::api_key(self.options)
            && key.len() > 4
        {
            problem = problem.replace(&key, "(the key)");
        }
        let server = self.uri.authority().map_or("", |authority| authority.as_str());
        show::remark(&format!("{} from {server}{}{problem:.400}{hint}", record.outcome, self.uri.path()));
    }
}
