//! Reads Prometheus's text format and OpenMetrics, and tells which program a scrape is of.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use hyper::StatusCode;
use strum::IntoEnumIterator;

use super::engine::{self, ENGINE_COUNTERS, ServerKind};
use crate::support::client::RequestError;
use crate::tools::input::decode;

pub(super) const PROXY_PREFIX: &str = "streamgauge_";

/// The proxy's plain counters that are compared, without their prefix.
const PROXY_COUNTERS: [&str; 10] = [
    "requests",
    "prefill_legs",
    "further_prompts",
    "further_choices",
    "forked_prompts",
    "input_tokens",
    "cached_input_tokens",
    "cache_reported_input_tokens",
    "output_tokens",
    "token_counts",
];

/// Whether this is a metric of the proxy or of a server that can only grow.
pub(super) fn is_cumulative(name: &str) -> bool {
    let mut prefixes = ServerKind::iter().map(ServerKind::prefix).chain([PROXY_PREFIX]);
    let Some(name) = prefixes.find_map(|prefix| name.strip_prefix(prefix)) else { return false };
    let is_counter = PROXY_COUNTERS.contains(&name) || ENGINE_COUNTERS.contains(&name);
    is_counter || name.ends_with("_sum") || name.ends_with("_bucket")
}

const MAX_BYTES: u64 = 256 << 20;

pub type SeriesLabels = BTreeMap<String, String>;
pub(super) type ScrapedMetrics = BTreeMap<String, BTreeMap<SeriesLabels, f64>>;

#[derive(Debug, thiserror::Error)]
pub enum ScrapeError {
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error("it answered {0}; save the scrape with curl and a key, and give the file")]
    NeedsKey(StatusCode),
    #[error("it answered {0}; llama.cpp needs --metrics, SGLang needs --enable-metrics, and Ollama has no metrics")]
    MetricsOff(StatusCode),
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("it can't be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("it is larger than 256 MiB, which no scrape is")]
    TooLarge,
    #[error("line {line} gives {name} a second value; save each scrape in a file of its own")]
    SecondValue { line: usize, name: String },
    #[error("it has no metrics in Prometheus's text format; save them with curl URL/metrics")]
    NoMetrics,
    #[error("it has {}'s metrics, not streamgauge's; give it to --server", .0.title())]
    ServerForProxy(ServerKind),
    #[error("it has no streamgauge_ metrics; use /metrics on the proxy's admin port, 9800 by default")]
    NotProxy,
    #[error("it has streamgauge's metrics; give it to --proxy")]
    ProxyForServer,
    #[error(
        "it has no metrics of vLLM, SGLang (which needs --enable-metrics), TGI or llama.cpp (which needs --metrics); \
         under Ray, they may come only with the first request; for other servers, compare a --request-log instead"
    )]
    UnknownServer,
}

/// Names are kept without `_total` and with `_` for `:`, since both depend on the exporter's format. An engine's
/// are also kept under its own prefix, whatever a wrapper made of that.
#[derive(Clone, Debug, Default)]
pub struct ParsedScrape {
    pub(super) metrics: ScrapedMetrics,
    pub(super) engine: Option<ServerKind>,
    /// Whether the engine's metrics came through a wrapper that added to their names, as Ray does.
    pub(super) is_relayed: bool,
    /// The numbers of the lines that begin like a sample but are not one.
    pub(super) damaged_lines: Vec<usize>,
}

impl ParsedScrape {
    pub fn read(source: impl Read) -> Result<Self, ScrapeError> {
        let mut bytes = Vec::new();
        decode::text(source)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == MAX_BYTES {
            return Err(ScrapeError::TooLarge);
        }
        Self::parse(&String::from_utf8_lossy(&bytes))
    }

    fn parse(text: &str) -> Result<Self, ScrapeError> {
        let mut scrape = Self::default();
        let mut second_values = BTreeMap::new();
        // A lone CR may be part of a label, so it ends lines only where nothing else does.
        for (index, line) in text.split(if text.contains('\n') { '\n' } else { '\r' }).enumerate() {
            let line = line.trim_start_matches('\u{feff}').trim();
            let (name, rest) = line.split_at(line.find(|c| !is_name(c)).unwrap_or(line.len()));
            // A metric's name has `_` or `:` inside it. Comments, and the headers that `curl -i` saves, do not.
            if !name.contains('_') && !name.trim_end_matches(':').contains(':') {
                continue;
            }
            let Some((labels, value)) = sample(rest) else {
                scrape.damaged_lines.push(index + 1);
                continue;
            };
            let key = name.trim_end_matches("_total").replace(':', "_");
            let series = scrape.metrics.entry(key.clone()).or_default();
            if !value.is_finite() {
                continue;
            }
            // Ray gives each counter twice, with and without `_total`, but with one value.
            if series.insert(labels, value).is_some_and(|earlier| earlier != value) {
                second_values.entry(key).or_insert((index + 1, name));
            }
        }
        if scrape.metrics.is_empty() {
            return Err(ScrapeError::NoMetrics);
        }
        if let Some((engine, prefix)) = engine::find(&scrape.metrics) {
            scrape.engine = Some(engine);
            scrape.is_relayed = prefix.len() > engine.prefix().len();
            copy_under_own_prefix(&mut scrape.metrics, engine, &prefix);
            copy_under_own_prefix(&mut second_values, engine, &prefix);
        }
        match second_values.iter().filter(|(key, _)| is_cumulative(key)).map(|(_, place)| place).min() {
            Some(&(line, name)) => Err(ScrapeError::SecondValue { line, name: name.into() }),
            None => Ok(scrape),
        }
    }

    pub(super) fn check_is_proxy(&self) -> Result<(), ScrapeError> {
        if self.has_prefix(PROXY_PREFIX) {
            return Ok(());
        }
        Err(self.engine.map_or(ScrapeError::NotProxy, ScrapeError::ServerForProxy))
    }

    pub(super) fn check_is_server(&self) -> Result<(), ScrapeError> {
        match self.engine {
            Some(_) => Ok(()),
            None if self.has_prefix(PROXY_PREFIX) => Err(ScrapeError::ProxyForServer),
            None => Err(ScrapeError::UnknownServer),
        }
    }

    /// Every value that this label has, in any metric.
    pub(super) fn label_values(&self, label: &str) -> BTreeSet<String> {
        let series = self.metrics.values().flat_map(BTreeMap::keys);
        series.filter_map(|labels| labels.get(label).cloned()).collect()
    }

    fn has_prefix(&self, prefix: &str) -> bool {
        self.metrics.keys().any(|name| name.starts_with(prefix))
    }
}

fn copy_under_own_prefix<T: Clone>(by_name: &mut BTreeMap<String, T>, engine: ServerKind, prefix: &str) {
    if prefix == engine.prefix() {
        return;
    }
    let own_name = |name: &str| Some(format!("{}{}", engine.prefix(), name.strip_prefix(prefix)?));
    let copies: Vec<_> = by_name.iter().filter_map(|(name, value)| Some((own_name(name)?, value.clone()))).collect();
    by_name.extend(copies);
}

fn is_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | ':')
}

/// What follows the name. A timestamp or an exemplar may follow the value.
fn sample(text: &str) -> Option<(SeriesLabels, f64)> {
    let (labels, rest) = match text.trim_start().strip_prefix('{') {
        Some(text) => labels(text)?,
        None => (SeriesLabels::new(), text),
    };
    Some((labels, rest.split_whitespace().next()?.parse().ok()?))
}

fn labels(mut text: &str) -> Option<(SeriesLabels, &str)> {
    let mut labels = SeriesLabels::new();
    loop {
        text = text.trim_start_matches([' ', '\t', ',']);
        if let Some(rest) = text.strip_prefix('}') {
            return Some((labels, rest));
        }
        let (name, rest) = text.split_once('=')?;
        let mut characters = rest.trim_start().strip_prefix('"')?.chars();
        let mut value = String::new();
        loop {
            value.push(match characters.next()? {
                '"' => break,
                '\\' => characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?,
                other => other,
            });
        }
        labels.insert(name.trim().into(), value);
        text = characters.as_str();
    }
}
