use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::ACCEPT;
use hyper::{Request, Uri};
use tokio::time::{Instant, sleep_until};

use super::report::{open, read_logs};
use super::{Failure, parse_positive_duration, runtime};
use crate::support::client::Client;
use crate::support::tls::Trust;
use crate::support::url::BaseUrl;
use crate::tools::compare::{self, COMPARISON_VERSION, Comparison, Metrics, Pairs, Scrape, Window, view};
use crate::tools::show::{self, Progress};

const MAX_SCRAPE_BYTES: usize = 64 << 20;
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub(super) struct Args {
    /// The proxy's /metrics, as a URL or a saved file. Give two, the earlier first, for what came between
    #[arg(long, value_name = "URL|FILE", num_args = 1..=2, requires = "server")]
    proxy: Vec<String>,
    /// The server's /metrics, likewise
    #[arg(long, value_name = "URL|FILE", num_args = 1..=2, requires = "proxy")]
    server: Vec<String>,
    /// Scrape both URLs now and again after this long [default: totals since each one started]
    #[arg(long, value_name = "D", value_parser = parse_positive_duration, requires = "proxy")]
    window: Option<Duration>,
    /// Compare request by request, with the timings that the server put in its replies. - is stdin
    #[arg(long, value_name = "LOG", num_args = 1.., required_unless_present = "proxy")]
    request_log: Vec<PathBuf>,
    /// Count only this model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Trust the CA certificates in this PEM file instead of the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<ExitCode, Failure> {
    let sides = (!args.proxy.is_empty()).then(|| sides(&args)).transpose()?;
    let metrics = sides.map(|sides| runtime()?.block_on(metrics(&args, sides))).transpose()?;
    let requests = (!args.request_log.is_empty()).then(|| requests(&args)).transpose()?;
    let comparison = Comparison { v: COMPARISON_VERSION, metrics, requests };
    show::print(&if args.json { show::json(&comparison) } else { view::text(&comparison) }).map_err(Failure::Other)?;
    Ok(ExitCode::SUCCESS)
}

fn requests(args: &Args) -> Result<compare::ByRequest, Failure> {
    let mut pairs = Pairs::default();
    let input = read_logs(&args.request_log, &mut |entry| {
        if args.model.as_ref().is_none_or(|model| model == entry.model()) {
            pairs.add(entry);
        }
    })?;
    Some(pairs.finish(input)).filter(|found| found.requests > 0).ok_or_else(|| {
        Failure::Other("no record is of that --model; `streamgauge report LOG` lists the log's models".into())
    })
}

#[derive(Clone)]
enum Source {
    Url(Uri, Box<Client>),
    File(PathBuf),
}

struct Side {
    flag: &'static str,
    /// One, or an earlier and a later one.
    sources: Vec<Source>,
    check: fn(&Scrape) -> Result<(), String>,
}

fn sides(args: &Args) -> Result<[Side; 2], Failure> {
    if args.proxy.len() != args.server.len() || args.proxy.len() > 2 {
        return Err(Failure::Usage("give --proxy and --server one scrape each, or two each for a window".into()));
    }
    let side = |flag, texts: &[String], check| {
        let sources =
            texts.iter().map(|text| source(text, args).map_err(|why| Failure::Usage(format!("{flag}: {why}"))));
        let mut sources = sources.collect::<Result<Vec<_>, _>>()?;
        match (args.window, &sources[..]) {
            (None, _) => {}
            (Some(_), [url @ Source::Url(..)]) => sources.push(url.clone()),
            (Some(_), _) => {
                let fix = "for saved scrapes, leave it out and give two files to each, the earlier first";
                return Err(Failure::Usage(format!("--window needs one URL for {flag}; {fix}")));
            }
        }
        Ok(Side { flag, sources, check })
    };
    Ok([
        side("--proxy", &args.proxy, compare::check_proxy as _)?,
        side("--server", &args.server, compare::check_server as _)?,
    ])
}

fn source(text: &str, args: &Args) -> Result<Source, String> {
    if !text.contains("://") {
        return Ok(Source::File(text.into()));
    }
    // llama.cpp's router needs `?model=`.
    let (address, query) = text.split_at(text.find('?').unwrap_or(text.len()));
    let base: BaseUrl = address.parse::<BaseUrl>().map_err(|error| error.to_string())?;
    let path = if base.prefix.is_empty() { "/metrics" } else { "" };
    let uri = base.join(&format!("{path}{query}")).map_err(|_| "its query is not valid in a URL")?;
    let client = Client::new(Trust::new(base.is_https(), args.ca.as_deref())).map_err(|error| error.to_string())?;
    Ok(Source::Url(uri, Box::new(client)))
}

async fn metrics(args: &Args, [proxy, server]: [Side; 2]) -> Result<Metrics, Failure> {
    // Both at once, so that few requests end between the two scrapes.
    let scrape_both = async |index| tokio::try_join!(proxy.scrape(index), server.scrape(index));
    let opened = Instant::now();
    let first = scrape_both(0).await?;
    if let Some(window) = args.window {
        wait_until(opened + window).await;
    }
    let (proxy, server) = if proxy.sources.len() == 1 {
        (Window::new(None, first.0), Window::new(None, first.1))
    } else {
        let second = scrape_both(1).await?;
        (Window::new(Some(first.0), second.0), Window::new(Some(first.1), second.1))
    };
    let metrics = Metrics::new(&proxy, &server, args.model.as_deref()).map_err(Failure::Other)?;
    Ok(Metrics { window_seconds: args.window.map(|window| window.as_secs_f64()), ..metrics })
}

async fn wait_until(end: Instant) {
    let mut progress = Progress::default();
    while let Some(left) = end.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
        progress.update(|| format!("the second scrape is in {} s", left.as_secs() + 1));
        sleep_until(end.min(Instant::now() + Duration::from_millis(250))).await;
    }
}

impl Side {
    async fn scrape(&self, index: usize) -> Result<Scrape, Failure> {
        let (name, scrape) = match &self.sources[index] {
            Source::File(path) => open(path).map(|(name, file)| (name, Scrape::read(file)))?,
            Source::Url(uri, client) => {
                // A query may hold a key.
                let name = uri.to_string().split('?').take(1).collect();
                (name, fetch(client, uri).await.and_then(|body| Scrape::read(&body[..])))
            }
        };
        let scrape = scrape.and_then(|scrape| (self.check)(&scrape).map(|()| scrape));
        scrape.map_err(|why| Failure::Other(format!("{} {name}: {why}", self.flag)))
    }
}

async fn fetch(client: &Client, uri: &Uri) -> Result<Bytes, String> {
    let request = Request::get(uri).header(ACCEPT, "text/plain").body(Bytes::new());
    let response = client
        .fetch(request.map_err(|error| error.to_string())?, MAX_SCRAPE_BYTES, SCRAPE_TIMEOUT)
        .await
        .map_err(|error| error.to_string())?;
    let status = response.status();
    match status.as_u16() {
        200 => Ok(response.into_body()),
        401 | 403 => Err(format!("it answered {status}; save the scrape with curl and a key, and give the file")),
        404 | 501 => Err(format!(
            "it answered {status}; llama.cpp needs --metrics, SGLang needs --enable-metrics, and Ollama has no metrics"
        )),
        _ => Err(format!("it answered {status}")),
    }
}
