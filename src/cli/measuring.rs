//! The flags that the proxy and the tap share, and the settings that they make.

use std::ffi::OsString;
use std::fmt::Display;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use tracing::Level;

use super::error::CommandError;
use super::values::{parse_address, parse_positive_duration};
use crate::app::MeasuringConfig;
use crate::exchange::ExchangeSettings;
use crate::metrics::{MetricsDetail, MetricsSettings};
use crate::observe::{LabelRule, LabelRules};
use crate::record::{Scope, Slo, Source};
use crate::sink::otlp::OtlpSettings;
use crate::support::client::{Origin, Secret};
use crate::support::url::BaseUrl;
use crate::tokens;

#[derive(clap::Args)]
pub(super) struct MeasuringArgs {
    /// Where /metrics, /healthz, /readyz, /upstreamz, /drain and the live page are served
    #[arg(long, env = "STREAMGAUGE_ADMIN_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9800", value_parser = parse_address)]
    admin_listen: SocketAddr,
    /// How much is logged on stderr; debug says of each request what it was taken for, and why it was or wasn't measured
    #[arg(long, env = "STREAMGAUGE_LOG_LEVEL", value_name = "LEVEL", default_value = "info", ignore_case = true, value_parser = log_levels())]
    log_level: Level,

    /// How to count a reply that has no usage: server (ask the upstream), auto (and download), none, a tokenizer.json, its folder, or a Hugging Face model id; repeatable
    #[arg(
        long,
        env = "STREAMGAUGE_TOKENIZER",
        value_name = "[MODEL=]SOURCE",
        default_value = "server",
        help_heading = "Measuring"
    )]
    tokenizer: Vec<String>,
    /// Wait for a tokenizer file that is missing or bad, instead of refusing to start
    #[arg(long, env = "STREAMGAUGE_TOKENIZER_OPTIONAL", value_parser = BoolishValueParser::new(), help_heading = "Measuring")]
    tokenizer_optional: bool,
    /// The API key for the requests that --tokenizer server and auto make to the upstream
    #[arg(
        long,
        env = "STREAMGAUGE_TOKENIZER_KEY",
        value_name = "KEY",
        hide_env_values = true,
        help_heading = "Measuring"
    )]
    tokenizer_key: Option<String>,
    /// Append one JSON record for each request to this file; - is stdout
    #[arg(long, env = "STREAMGAUGE_REQUEST_LOG", value_name = "PATH", help_heading = "Measuring")]
    request_log: Option<PathBuf>,
    /// Send spans and metrics to this OpenTelemetry collector; the standard OTEL_* variables apply too
    #[arg(
        long,
        env = "STREAMGAUGE_OTLP_ENDPOINT",
        value_name = "URL",
        hide_env_values = true,
        help_heading = "Measuring"
    )]
    otlp_endpoint: Option<String>,
    /// The name in records and OTLP [default: the host's name, and :PORT unless that is 8800]
    #[arg(long, env = "STREAMGAUGE_INSTANCE", value_name = "NAME", value_parser = NonEmptyStringValueParser::new(), help_heading = "Measuring")]
    instance: Option<String>,
    /// Whether the upstream is one engine whose traffic all passes here [default: engine for a loopback upstream, else pool]
    #[arg(long, env = "STREAMGAUGE_SCOPE", value_name = "SCOPE", value_parser = scopes(), help_heading = "Measuring")]
    scope: Option<Scope>,
    /// Hash no prompts, so that turns are not linked and cache misses get no reason
    #[arg(long, env = "STREAMGAUGE_NO_CONVERSATIONS", value_parser = BoolishValueParser::new(), help_heading = "Measuring")]
    no_conversations: bool,
    /// Measure more paths, such as /stream=delta; * matches any text, and the API none turns measuring off; repeatable
    #[arg(long, env = "STREAMGAUGE_ROUTE", value_name = "PATTERN=API", help_heading = "Measuring")]
    route: Vec<String>,
    /// Latency limits for goodput, any subset
    #[arg(long, env = "STREAMGAUGE_SLO", value_name = "ttft=D,itl=D,e2el=D", help_heading = "Measuring")]
    slo: Option<Slo>,
    /// Silence after which a stream counts as stalled
    #[arg(long, env = "STREAMGAUGE_STALL_AFTER", value_name = "D", default_value = "30s", value_parser = parse_positive_duration, help_heading = "Measuring")]
    stall_after: Duration,
    /// How long the engine may owe output and show no progress before /upstreamz answers 503
    #[arg(long, env = "STREAMGAUGE_HANG_AFTER", value_name = "D", default_value = "60s", value_parser = parse_positive_duration, help_heading = "Measuring")]
    hang_after: Duration,
    /// Further model names are labelled other
    #[arg(long, env = "STREAMGAUGE_MAX_MODELS", value_name = "N", default_value_t = 100, help_heading = "Measuring")]
    max_models: usize,
    /// Label each request from header:NAME, baggage:KEY, body:DOTTED.PATH or api-key (a fingerprint), such as team=header:X-Team; repeatable
    #[arg(long, env = "STREAMGAUGE_LABEL", value_name = "NAME=SOURCE", help_heading = "Measuring")]
    label: Vec<String>,
    /// Further values of each label are other in metrics
    #[arg(
        long,
        env = "STREAMGAUGE_MAX_LABEL_VALUES",
        value_name = "N",
        default_value_t = 50,
        help_heading = "Measuring"
    )]
    max_label_values: usize,
    /// With compact, a model has at most 150 series: fewer histograms, with fewer edges
    #[arg(long, env = "STREAMGAUGE_METRICS", value_name = "SET", default_value = "full", help_heading = "Measuring")]
    metrics: MetricsDetail,
    /// Replace one histogram's classic edges, such as ttft_seconds=0.1,0.5,1; repeatable
    #[arg(long, env = "STREAMGAUGE_BUCKETS", value_name = "METRIC=S,S,...", help_heading = "Measuring")]
    buckets: Vec<String>,
    /// For servers that send no done signal: a finish reason and a clean end count as one
    #[arg(long, env = "STREAMGAUGE_ACCEPT_MISSING_DONE", value_parser = BoolishValueParser::new(), help_heading = "Measuring")]
    accept_missing_done: bool,
}

impl MeasuringArgs {
    /// `own_label` comes after those of `--label`.
    pub fn exchange_settings(
        &self,
        source: Source,
        default_scope: Scope,
        own_label: Option<LabelRule>,
    ) -> Result<ExchangeSettings, CommandError> {
        let mut rules = parse_each("--label", &self.label)?;
        rules.extend(own_label);
        Ok(ExchangeSettings {
            routes: parse_each("--route", &self.route)?,
            labels: LabelRules::new(rules).map_err(|error| CommandError::Usage(format!("--label: {error}")))?,
            accept_missing_done: self.accept_missing_done,
            hashes_prompts: !self.no_conversations,
            instance: self.instance.clone(),
            source,
            scope: Some(self.scope.unwrap_or(default_scope)),
            ..ExchangeSettings::default()
        })
    }

    pub fn token_settings(&self, upstream: Origin) -> Result<tokens::Settings, CommandError> {
        Ok(tokens::Settings {
            tokenizers: parse_each("--tokenizer", &self.tokenizer)?,
            is_optional: self.tokenizer_optional,
            upstream,
            key: self.tokenizer_key.as_ref().map(|key| Secret(key.trim().into())),
        })
    }

    pub fn config(self, exchange: &ExchangeSettings) -> Result<MeasuringConfig, CommandError> {
        Ok(MeasuringConfig {
            admin_listen: self.admin_listen,
            log_level: self.log_level,
            request_log: self.request_log,
            stall_after: self.stall_after,
            hang_after: self.hang_after,
            metrics: MetricsSettings {
                max_models: self.max_models,
                labels: exchange.labels.names(),
                max_label_values: self.max_label_values,
                detail: self.metrics,
                slo: self.slo,
                buckets: parse_each("--buckets", &self.buckets)?,
            },
            otlp: otlp_settings(self.otlp_endpoint)?,
        })
    }
}

fn otlp_settings(endpoint: Option<String>) -> Result<OtlpSettings, CommandError> {
    let endpoint = endpoint.map(|url| url.parse::<BaseUrl>()).transpose();
    let endpoint = endpoint.map_err(|error| CommandError::Usage(format!("--otlp-endpoint: {error}")))?;
    let text = |text: OsString| text.to_string_lossy().into_owned();
    let environment = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
    Ok(OtlpSettings::read(endpoint.as_ref(), environment))
}

fn log_levels() -> impl TypedValueParser<Value = Level> {
    PossibleValuesParser::new(["error", "warn", "info", "debug"]).try_map(|level| level.parse::<Level>())
}

fn scopes() -> impl TypedValueParser<Value = Scope> {
    PossibleValuesParser::new(["engine", "pool"]).try_map(|scope| scope.parse::<Scope>())
}

/// A variable can't be repeated, so one value may hold several, parted by `;` or line ends.
fn parse_each<T: FromStr<Err: Display>>(flag: &str, values: &[String]) -> Result<Vec<T>, CommandError> {
    let values =
        values.iter().flat_map(|value| value.split([';', '\n'])).map(str::trim).filter(|value| !value.is_empty());
    values
        .map(|value| value.parse().map_err(|error| CommandError::Usage(format!("{flag} {value:?}: {error}"))))
        .collect()
}
