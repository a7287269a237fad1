//! Takes the scrapes from URLs or saved files, reads the logs, and prints the comparison.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{ACCEPT, HeaderValue};
use hyper::{Request, Uri};
use tokio::time::{Instant, sleep_until};

use super::comparison::{ByMetrics, COMPARISON_VERSION, Comparison, SelectionError};
use super::requests::{ByRequest, ByRequestBuilder};
use super::scrape::{ParsedScrape, ScrapeError};
use super::view;
use super::window::Window;
use crate::support::client::Client;
use crate::support::runtime::{RuntimeError, block_on};
use crate::support::tls::{Trust, TrustError};
use crate::support::url::{BaseUrl, UrlError};
use crate::tools::input::{InputError, open, read_logs};
use crate::tools::show::{self, PrintError, Progress};

#[derive(Debug)]
pub struct CompareOptions {
    /// URLs or paths: none, one, or an earlier and a later one.
    pub proxy: Vec<String>,
    pub server: Vec<String>,
    pub window: Option<Duration>,
    pub request_logs: Vec<PathBuf>,
    pub model: Option<String>,
    pub ca: Option<PathBuf>,
    pub json: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum CompareError {
    #[error("give --proxy and --server one scrape each, or two each for a window")]
    UnevenScrapes,
    #[error("{flag}: {error}")]
    Url { flag: &'static str, error: ScrapeUrlError },
    #[error(
        "--window needs one URL for {flag}; for saved scrapes, leave it out and give two files to each, the earlier first"
    )]
    WindowWithoutUrl { flag: &'static str },
    #[error("{flag} {name}: {error}")]
    Scrape { flag: &'static str, name: String, error: ScrapeError },
    #[error("no record is of that --model; `streamgauge report LOG` lists the log's models")]
    ModelNotInLog,
    #[error(transparent)]
    Selection(#[from] SelectionError),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Print(#[from] PrintError),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
}

impl CompareError {
    /// Whether the command line is at fault.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::UnevenScrapes | Self::Url { .. } | Self::WindowWithoutUrl { .. })
    }
}

pub fn run(options: &CompareOptions) -> Result<(), CompareError> {
    let mut comparison = Comparison { v: COMPARISON_VERSION, metrics: None, requests: None };
    if !options.proxy.is_empty() {
        comparison.metrics = Some(block_on(by_metrics(options))??);
    }
    if !options.request_logs.is_empty() {
        comparison.requests = Some(by_request(options)?);
    }
    Ok(show::print(&if options.json { show::json(&comparison) } else { view::text(&comparison) })?)
}

fn by_request(options: &CompareOptions) -> Result<ByRequest, CompareError> {
    let mut builder = ByRequestBuilder::default();
    let input = read_logs(&options.request_logs, &mut |entry| {
        if options.model.as_ref().is_none_or(|model| model == entry.record.model_name()) {
            builder.add(&entry.record);
        }
    })?;
    let comparison = builder.finish(input);
    if comparison.requests == 0 {
        return Err(CompareError::ModelNotInLog);
    }
    Ok(comparison)
}

async fn by_metrics(options: &CompareOptions) -> Result<ByMetrics, CompareError> {
    if options.proxy.len() != options.server.len() || options.proxy.len() > 2 {
        return Err(CompareError::UnevenScrapes);
    }
    let proxy = Scraper::new("--proxy", &options.proxy, ParsedScrape::check_is_proxy, options)?;
    let server = Scraper::new("--server", &options.server, ParsedScrape::check_is_server, options)?;

    // A request that ends between the two sides' scrapes counts on one side only, so both are taken at once.
    let scrape_both = async |index| tokio::try_join!(proxy.scrape(index), server.scrape(index));
    let opened = Instant::now();
    let (proxy_first, server_first) = scrape_both(0).await?;
    if let Some(window) = options.window {
        wait_until(opened + window).await;
    }
    let (proxy, server) = if proxy.sources.len() == 1 {
        (Window::new(None, proxy_first), Window::new(None, server_first))
    } else {
        let (proxy_second, server_second) = scrape_both(1).await?;
        (Window::new(Some(proxy_first), proxy_second), Window::new(Some(server_first), server_second))
    };
    let mut comparison = ByMetrics::new(&proxy, &server, options.model.as_deref())?;
    comparison.window_seconds = options.window.map(|window| window.as_secs_f64());
    Ok(comparison)
}

async fn wait_until(end: Instant) {
    let mut progress = Progress::default();
    while Instant::now() < end {
        progress.update(|| format!("the second scrape is in {} s", (end - Instant::now()).as_secs() + 1));
        sleep_until(end.min(Instant::now() + Duration::from_millis(250))).await;
    }
}

/// Refuses a scrape of the wrong program.
type ScrapeCheck = fn(&ParsedScrape) -> Result<(), ScrapeError>;

/// Scrapes one side: the proxy or the server.
struct Scraper {
    flag: &'static str,
    /// One, or an earlier and a later one.
    sources: Vec<ScrapeSource>,
    check: ScrapeCheck,
}

impl Scraper {
    fn new(
        flag: &'static str,
        given: &[String],
        check: ScrapeCheck,
        options: &CompareOptions,
    ) -> Result<Self, CompareError> {
        let mut sources = Vec::new();
        for text in given {
            let source = ScrapeSource::new(text, options.ca.as_deref());
            sources.push(source.map_err(|error| CompareError::Url { flag, error })?);
        }
        if options.window.is_some() {
            let [url @ ScrapeSource::Url { .. }] = &sources[..] else {
                return Err(CompareError::WindowWithoutUrl { flag });
            };
            sources.push(url.clone());
        }
        Ok(Self { flag, sources, check })
    }

    async fn scrape(&self, index: usize) -> Result<ParsedScrape, CompareError> {
        let (name, scrape) = match &self.sources[index] {
            ScrapeSource::File(path) => {
                let (name, file) = open(path)?;
                (name, ParsedScrape::read(file))
            }
            ScrapeSource::Url { uri, fallback, client } => {
                // A query may hold a key, so messages leave it out.
                let name = uri.to_string().split('?').take(1).collect();
                let scrape = match (fetch(client, uri).await, fallback) {
                    (Err(error @ ScrapeError::MetricsOff(_)), Some(uri)) => fetch(client, uri).await.or(Err(error)),
                    (scrape, _) => scrape,
                };
                (name, scrape)
            }
        };
        let failed = |error| CompareError::Scrape { flag: self.flag, name: name.clone(), error };
        let scrape = scrape.map_err(failed)?;
        (self.check)(&scrape).map_err(failed)?;
        Ok(scrape)
    }
}

const MAX_BYTES: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum ScrapeUrlError {
    #[error(transparent)]
    Url(#[from] UrlError),
    #[error("its query is not valid in a URL")]
    Query,
    #[error(transparent)]
    Trust(#[from] TrustError),
}

#[derive(Clone)]
enum ScrapeSource {
    Url { uri: Uri, fallback: Option<Uri>, client: Box<Client> },
    File(PathBuf),
}

impl ScrapeSource {
    fn new(text: &str, ca: Option<&Path>) -> Result<Self, ScrapeUrlError> {
        if !text.contains("://") {
            return Ok(Self::File(text.into()));
        }
        // A base URL may have no query, but llama.cpp's router needs `?model=`.
        let (address, query) = text.split_at(text.find('?').unwrap_or(text.len()));
        let base: BaseUrl = address.parse()?;
        let at = |path| base.join(&format!("{path}{query}")).map_err(|_| ScrapeUrlError::Query);
        // NIM has its metrics under its API's path.
        let (uri, fallback) =
            if base.prefix.is_empty() { (at("/metrics")?, Some(at("/v1/metrics")?)) } else { (at("")?, None) };
        let client = Client::new(Trust::new(base.is_https(), ca))?;
        Ok(Self::Url { uri, fallback, client: Box::new(client) })
    }
}

async fn fetch(client: &Client, uri: &Uri) -> Result<ParsedScrape, ScrapeError> {
    let mut request = Request::new(Bytes::new());
    *request.uri_mut() = uri.clone();
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static("text/plain"));
    let response = client.fetch(request, MAX_BYTES, TIMEOUT).await?;
    let status = response.status();
    match status.as_u16() {
        200 => ParsedScrape::read(&response.body()[..]),
        401 | 403 => Err(ScrapeError::NeedsKey(status)),
        404 | 501 => Err(ScrapeError::MetricsOff(status)),
        _ => Err(ScrapeError::Status(status)),
    }
}
