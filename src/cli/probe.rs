use std::env;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use hyper::Uri;
use serde_json::{Map, Value};

use super::report::Output;
use super::{Failure, parse_positive_duration, runtime};
use crate::observe::Api;
use crate::record::Record;
use crate::support::client::Client;
use crate::support::tls::Trust;
use crate::tools::probe::view::{self, Answer};
use crate::tools::probe::{DEFAULT_PROMPT, Probe, Probed, Prompts, Sweep, Target, headers};
use crate::tools::report::log::Input;
use crate::tools::report::{Builder, decode};
use crate::tools::show::{self, Progress};
use crate::tools::sim::{self, Scenario};

/// The exit status when a request was neither `completed` nor `empty`.
const REQUEST_FAILED: u8 = 2;
const KEY_VARIABLE: &str = "STREAMGAUGE_API_KEY";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// A level of one or two users still gets this many requests for each round.
const MIN_ROUND: u64 = 2;

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub(super) struct Args {
    /// The server's base URL, with or without /v1, or the whole URL of one endpoint
    #[arg(required_unless_present = "scenario", conflicts_with = "scenario")]
    url: Option<String>,
    /// Probe a built-in simulated server that plays this scenario
    #[arg(long, value_name = "NAME", conflicts_with = "concurrency")]
    scenario: Option<Scenario>,
    /// The API to speak [default: by the URL's path, else chat; delta for --scenario]
    #[arg(long, value_parser = PossibleValuesParser::new(Api::ALL.iter().map(|api| api.name())).try_map(|name| name.parse::<Api>()))]
    api: Option<Api>,
    /// Send to the URL as it is, although its path is not a known endpoint's
    #[arg(long, conflicts_with = "scenario")]
    exact_url: bool,
    /// The model to ask for [default: the first that the server lists]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// What to ask. In a sweep, each request puts a different number before it
    #[arg(long, value_name = "TEXT", default_value = DEFAULT_PROMPT)]
    prompt: String,
    /// Read the prompt from this file; - is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// The limit on each reply's tokens
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..))]
    max_tokens: u32,
    /// Ask for the whole reply at once
    #[arg(long)]
    no_stream: bool,
    /// A JSON object to merge into the request's body, such as {"ignore_eos":true}; null removes a key
    #[arg(long, value_name = "JSON", value_parser = parse_object)]
    body: Option<Map<String, Value>>,
    /// One more request header. Repeatable
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The environment variable that holds the API key [default: STREAMGAUGE_API_KEY, if it is set]
    #[arg(long, value_name = "VARIABLE")]
    api_key_env: Option<String>,
    /// Trust the CA certificates in this PEM file instead of the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The deadline for each request, body included [default: 5m; 250ms for --scenario timeout]
    #[arg(long, value_name = "D", value_parser = parse_positive_duration)]
    timeout: Option<Duration>,
    /// Count a finish reason and a clean end as the done signal
    #[arg(long)]
    accept_missing_done: bool,
    /// Sweep these numbers of simultaneous users, such as 1,2,4,8,16, and end with a report
    #[arg(long, value_name = "N,N,...", value_delimiter = ',', value_parser = parse_users)]
    concurrency: Vec<u64>,
    /// How many requests each user makes at each level of a sweep; a lone user makes twice as many
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u64).range(2..=100_000))]
    rounds: u64,
    /// Append each request's record to this file
    #[arg(long, value_name = "PATH")]
    request_log: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: Args) -> Result<ExitCode, Failure> {
    if args.concurrency.is_empty() && (args.output.slo.is_some() || args.output.html.is_some()) {
        return Err(Failure::Usage("--slo and --html are for a sweep; add --concurrency 1,2,4,8,16".into()));
    }
    args.output.check(args.request_log.as_slice())?;
    let prompt = args.prompt_file.as_deref().map_or(Ok(args.prompt.clone()), read_prompt)?;
    let mut log = RequestLog::open(&args)?;
    let runtime = runtime()?;
    let succeeded = runtime.block_on(async {
        let mut probe = prepare(&args)?;
        find_model(&mut probe).await;
        let uri = probe.endpoint().map_err(|why| Failure::Usage(format!("--model: {why}")))?;
        if args.concurrency.is_empty() {
            once(&args, &probe, &uri, &prompt, &mut log).await
        } else {
            sweep(&args, probe, uri, prompt, &mut log).await
        }
    });
    // A name lookup that hangs can't be cancelled, and must not outlast the deadline.
    runtime.shutdown_background();
    Ok(if succeeded? { ExitCode::SUCCESS } else { REQUEST_FAILED.into() })
}

fn prepare(args: &Args) -> Result<Probe, Failure> {
    let (url, api) = match args.scenario {
        Some(scenario) => (start_sim(scenario)?, args.api.or(Some(Api::Delta))),
        None => (args.url.clone().unwrap_or_default(), args.api),
    };
    let target = Target::new(&url, api, args.exact_url).map_err(|why| Failure::Usage(format!("URL: {why}")))?;
    let client = Client::new(Trust::new(target.root.is_https(), args.ca.as_deref()));
    let deadline = if args.scenario == Some(Scenario::Timeout) { Scenario::DEADLINE } else { DEFAULT_TIMEOUT };
    let key = api_key(args).map_err(|why| Failure::Usage(why.into()))?;
    Ok(Probe {
        client: client.map_err(|why| Failure::Usage(format!("--ca: {why}")))?,
        headers: headers(&args.header, key, &target).map_err(Failure::Usage)?,
        model: args.model.clone(),
        target,
        stream: !args.no_stream,
        max_tokens: args.max_tokens,
        extra_body: args.body.clone().unwrap_or_default(),
        timeout: args.timeout.unwrap_or(deadline),
        accept_missing_done: args.accept_missing_done,
    })
}

fn start_sim(scenario: Scenario) -> Result<String, Failure> {
    let failure = |error| Failure::Other(format!("can't start the simulated server: {error}"));
    let listener = sim::bind((Ipv4Addr::LOCALHOST, 0).into()).map_err(failure)?;
    let address = listener.local_addr().map_err(failure)?;
    tokio::spawn(sim::serve(listener, sim::Settings { scenario: Some(scenario), ..sim::Settings::default() }));
    Ok(format!("http://{address}"))
}

/// No other tool's variable is read unasked: its key would go to whatever server is probed.
fn api_key(args: &Args) -> Result<Option<String>, &'static str> {
    let key = env::var(args.api_key_env.as_deref().unwrap_or(KEY_VARIABLE)).unwrap_or_default();
    match key.trim() {
        "" if args.api_key_env.is_some() => {
            Err("--api-key-env: that variable is not set; give its name, such as OPENAI_API_KEY, and export it")
        }
        "" => Ok(None),
        key => Ok(Some(key.into())),
    }
}

async fn find_model(probe: &mut Probe) {
    if probe.model.is_some() || probe.target.model().is_some() {
        return;
    }
    let models = probe.list_models().await;
    match &models[..] {
        [first, _, ..] => {
            show::remark(&format!("The server lists {} models. Using {first}; --model picks another.", models.len()))
        }
        [] if probe.target.needs_model_in_path() => show::remark("Found no list of models; name one with --model."),
        _ => {}
    }
    probe.model = models.into_iter().next();
}

async fn once(args: &Args, probe: &Probe, uri: &Uri, prompt: &str, log: &mut RequestLog) -> Result<bool, Failure> {
    let mut answer = Answer::default();
    let mut show_answer = |text: &[u8]| {
        if !args.output.json {
            // If stdout is broken, printing the timeline will say so.
            let _ = show::print(&answer.push(text));
        }
    };
    let exchange = probe.send(uri, prompt, 1, &mut show_answer).await;
    let record = &exchange.record;
    let text = if args.output.json {
        String::from_utf8_lossy(&record.to_line()).into_owned()
    } else {
        format!("{}{}", answer.finish(), view::timeline(record))
    };
    show::print(&text).map_err(Failure::Other)?;
    explain(args, uri, &exchange);
    log.append(record)?;
    Ok(record.outcome.is_success())
}

async fn sweep(args: &Args, probe: Probe, uri: Uri, prompt: String, log: &mut RequestLog) -> Result<bool, Failure> {
    let mut prompts = Prompts::new(prompt);
    // This one loads the model, and shows a wrong setting before any load is applied.
    let warm_up = probe.send(&uri, &prompts.next_prompt(), 1, &mut |_| {}).await;
    let mut levels = args.concurrency.clone();
    levels.sort_unstable();
    levels.dedup();

    let (mut report, mut input, mut failures) = (Builder::new(args.output.options()), Input::default(), Vec::new());
    let mut take = |exchange: Probed, progress: &mut Progress| {
        let outcome = exchange.record.outcome;
        if !outcome.is_success() && !failures.contains(&outcome) {
            failures.push(outcome);
            progress.clear();
            explain(args, &uri, &exchange);
        }
        log.append(&exchange.record)?;
        input.records += 1;
        report.add(&exchange.record.into());
        Ok::<_, Failure>(())
    };
    let mut progress = Progress::default();
    if !warm_up.record.outcome.is_success() {
        take(warm_up, &mut progress)?;
        show::remark("The first request failed, so no load was applied.");
        levels.clear();
    }

    raise_open_file_limit();
    let (mut sweep, mut interrupt, mut interrupted) =
        (Sweep::new(probe, uri.clone(), prompts), pin!(tokio::signal::ctrl_c()), false);
    'levels: for (index, &users) in levels.iter().enumerate() {
        let (requests, mut ended) = (args.rounds * users.max(MIN_ROUND), 0);
        sweep.start_level(users, requests);
        loop {
            progress.update(|| {
                format!("concurrency {users} ({} of {}): {ended} of {requests} requests", index + 1, levels.len())
            });
            tokio::select! {
                exchange = sweep.next() => {
                    let Some(exchange) = exchange else { break };
                    take(exchange, &mut progress)?;
                    ended += 1;
                }
                () = tokio::time::sleep(Duration::from_millis(250)) => {}
                _ = &mut interrupt => {
                    interrupted = true;
                    break 'levels;
                }
            }
        }
    }
    drop((sweep, progress));
    input.warnings.extend(interrupted.then(|| "the sweep was interrupted, and its open requests are left out".into()));
    args.output.write(&report.finish(input))?;
    Ok(failures.is_empty() && !interrupted)
}

/// Each user needs a socket, and the usual soft limit is 1024.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

fn explain(args: &Args, uri: &Uri, Probed { record, problem }: &Probed) {
    if record.outcome.is_success() {
        return;
    }
    let hint = match record.status {
        Some(401 | 403) => format!(" (put a key in {KEY_VARIABLE}, or name its variable with --api-key-env)"),
        Some(400 | 404 | 422) if record.model.is_none() => " (check --api, and name a model with --model)".into(),
        Some(404 | 405) => " (check the URL, --api and --model)".into(),
        _ => String::new(),
    };
    let mut problem = problem.as_ref().map_or(String::new(), |problem| format!(": {problem}"));
    // Some servers repeat a key that they refuse. A placeholder such as `x` is no secret.
    if let Some(key) = api_key(args).ok().flatten().filter(|key| key.len() > 4) {
        problem = problem.replace(&key, "(the key)");
    }
    let server = uri.authority().map_or("", |authority| authority.as_str());
    show::remark(&format!("{} from {server}{}{problem:.400}{hint}", record.outcome, uri.path()));
}

struct RequestLog(Option<File>);

impl RequestLog {
    fn open(args: &Args) -> Result<Self, Failure> {
        let Some(path) = &args.request_log else { return Ok(Self(None)) };
        if path == Path::new("-") {
            return Err(Failure::Usage("--request-log: stdout carries the result; name a file".into()));
        }
        let file = OpenOptions::new().append(true).create(true).open(path);
        let fix = "name a file in a folder that can be written to";
        Ok(Self(Some(file.map_err(|error| Failure::Usage(format!("--request-log {path:?}: {error}; {fix}")))?)))
    }

    fn append(&mut self, record: &Record) -> Result<(), Failure> {
        let written = self.0.as_mut().map_or(Ok(()), |file| file.write_all(&record.to_line()));
        written.map_err(|error| Failure::Other(format!("can't write to --request-log: {error}")))
    }
}

fn read_prompt(path: &Path) -> Result<String, Failure> {
    let source: io::Result<Box<dyn Read>> =
        if path == Path::new("-") { decode::text(io::stdin()) } else { File::open(path).and_then(decode::text) };
    let prompt = source.and_then(io::read_to_string);
    let prompt =
        prompt.map_err(|error| Failure::Usage(format!("--prompt-file {path:?}: {error}; name a text file")))?;
    Ok(prompt.trim_start_matches('\u{feff}').into())
}

fn parse_object(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text).map_err(|error| format!("{error}; write a JSON object, such as '{{\"temperature\":0}}'"))
}

fn parse_users(text: &str) -> Result<u64, String> {
    let users = text.trim().parse().ok().filter(|users| (1..=10_000).contains(users));
    users.ok_or_else(|| "write numbers from 1 to 10000, such as 1,2,4,8,16".into())
}
