//! Reads Prometheus's text format and OpenMetrics, and tells which program a scrape is of.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use hyper::StatusCode;
use serde::Serialize;
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::support::client::RequestError;
use crate::tools::input::decode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumIter, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
pub enum ServerKind {
    #[strum(serialize = "vLLM")]
    Vllm,
    #[strum(serialize = "SGLang")]
    Sglang,
    #[strum(serialize = "TGI")]
    Tgi,
    #[strum(serialize = "llama.cpp")]
    Llamacpp,
}

impl ServerKind {
    pub fn title(self) -> &'static str {
        self.into()
    }

    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Vllm => "vllm_",
            Self::Sglang => "sglang_",
            Self::Tgi => "tgi_",
            Self::Llamacpp => "llamacpp_",
        }
    }

    /// The label that names the model. TGI and llama.cpp serve one model, and have none.
    pub(super) fn model_label(self) -> Option<&'static str> {
        matches!(self, Self::Vllm | Self::Sglang).then_some("model_name")
    }
}

pub(super) const PROXY_PREFIX: &str = "streamgauge_";

/// The plain counters that are compared, without their prefix.
const COUNTERS: [&str; 14] = [
    "requests",
    "prefill_legs",
    "further_prompts",
    "further_choices",
    "forked_prompts",
    "input_tokens",
    "output_tokens",
    "token_counts",
    "request_success",
    "num_requests",
    "prompt_tokens",
    "generation_tokens",
    "tokens_predicted",
    "tokens_predicted_seconds",
];

/// Whether this is a metric of the proxy or of a server that can only grow.
pub(super) fn is_cumulative(name: &str) -> bool {
    let mut prefixes = ServerKind::iter().map(ServerKind::prefix).chain([PROXY_PREFIX]);
    let own_name = prefixes.find_map(|prefix| name.strip_prefix(prefix));
    own_name.is_some_and(|name| COUNTERS.contains(&name) || name.ends_with("_sum") || name.ends_with("_bucket"))
}

const MAX_BYTES: u64 = 256 << 20;

pub type SeriesLabels = BTreeMap<String, String>;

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
         for other servers, compare a --request-log instead"
    )]
    UnknownServer,
}

/// Names are kept without `_total` and with `_` for `:`, since both depend on the exporter's format.
#[derive(Clone, Debug, Default)]
pub struct ParsedScrape {
    pub(super) metrics: BTreeMap<String, BTreeMap<SeriesLabels, f64>>,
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
            let is_compared = is_cumulative(&key);
            let series = scrape.metrics.entry(key).or_default();
            if !value.is_finite() {
                continue;
            }
            let earlier = series.insert(labels, value);
            if is_compared && earlier.is_some_and(|earlier| earlier != value) {
                return Err(ScrapeError::SecondValue { line: index + 1, name: name.into() });
            }
        }
        if scrape.metrics.is_empty() {
            return Err(ScrapeError::NoMetrics);
        }
        Ok(scrape)
    }

    pub(super) fn engine(&self) -> Option<ServerKind> {
        ServerKind::iter().find(|engine| self.has_prefix(engine.prefix()))
    }

    pub(super) fn check_is_proxy(&self) -> Result<(), ScrapeError> {
        if self.has_prefix(PROXY_PREFIX) {
            return Ok(());
        }
        Err(self.engine().map_or(ScrapeError::NotProxy, ScrapeError::ServerForProxy))
    }

    pub(super) fn check_is_server(&self) -> Result<(), ScrapeError> {
        match self.engine() {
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
