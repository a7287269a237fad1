//! The proxy itself: its flags, and the settings that they make.

use std::ffi::OsString;
use std::fmt::Display;
use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{ValueEnum, value_parser};
use rustls::pki_types::ServerName;
use tracing::Level;

use super::error::CommandError;
use super::values::{parse_address, parse_duration, parse_positive_duration, parse_server_name};
use crate::app::{Config, Serving, StartError};
use crate::exchange::ExchangeSettings;
use crate::metrics::{MetricsDetail, MetricsSettings};
use crate::observe::LabelRules;
use crate::proxy::ProxySettings;
use crate::record::{Scope, Slo, Source};
use crate::sink::otlp::OtlpSettings;
use crate::support::client::{Origin, Secret};
use crate::support::memory::container_limit;
use crate::support::runtime::block_on;
use crate::support::url::BaseUrl;
use crate::tokens;

/// One thread forwards far more than one inference server makes, so a large node's cores go unused.
const MOST_DEFAULT_THREADS: usize = 4;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The inference server, http or https, with a path prefix if it needs one
    #[arg(long, env = "STREAMGAUGE_UPSTREAM", value_name = "URL", hide_env_values = true)]
    pub upstream: Option<String>,
    /// Where clients connect, with :PORT for every IPv4 and IPv6 address; every path here is the upstream's
    #[arg(long, env = "STREAMGAUGE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8800", value_parser = parse_address)]
    listen: SocketAddr,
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
    /// This proxy's name in records and OTLP [default: the host's name, and :PORT unless that is 8800]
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

    /// Which Host the upstream sees [default: keep for a loopback upstream, else upstream]
    #[arg(long, env = "STREAMGAUGE_HOST_HEADER", value_name = "WHOSE", help_heading = "Forwarding")]
    host_header: Option<HostHeader>,
    /// Trust only the CA certificates in this PEM file for an https upstream
    #[arg(long, env = "STREAMGAUGE_UPSTREAM_CA", value_name = "FILE", help_heading = "Forwarding")]
    upstream_ca: Option<PathBuf>,
    /// The name that an https upstream's certificate must have [default: the host of --upstream]
    #[arg(long, env = "STREAMGAUGE_UPSTREAM_SERVER_NAME", value_name = "NAME", value_parser = parse_server_name, help_heading = "Forwarding")]
    upstream_server_name: Option<ServerName<'static>>,
    /// Speak HTTP/2 to the upstream, as gRPC needs
    #[arg(long, env = "STREAMGAUGE_UPSTREAM_HTTP2", value_parser = BoolishValueParser::new(), help_heading = "Forwarding")]
    upstream_http2: bool,
    /// Open a new connection to the upstream for each request, for a server that closes them unannounced
    #[arg(long, env = "STREAMGAUGE_NO_UPSTREAM_REUSE", value_parser = BoolishValueParser::new(), help_heading = "Forwarding")]
    no_upstream_reuse: bool,
    /// A deadline for the whole request, body included [default: none]
    #[arg(long, env = "STREAMGAUGE_REQUEST_TIMEOUT", value_name = "D", value_parser = parse_positive_duration, help_heading = "Forwarding")]
    request_timeout: Option<Duration>,
    /// End a stream that has waited this long for its first or next output [default: none]
    #[arg(long, env = "STREAMGAUGE_SILENCE_TIMEOUT", value_name = "D", value_parser = parse_positive_duration, help_heading = "Forwarding")]
    silence_timeout: Option<Duration>,
    /// How long a client may stop sending its body, or stop reading its reply
    #[arg(long, env = "STREAMGAUGE_CLIENT_TIMEOUT", value_name = "D", default_value = "60s", value_parser = parse_positive_duration, help_heading = "Forwarding")]
    client_timeout: Duration,
    /// How long a client may stay idle, or take to send a request's head
    // Above the 600 s of the most patient cloud load balancers: they must be the ones to close.
    #[arg(long, env = "STREAMGAUGE_IDLE_TIMEOUT", value_name = "D", default_value = "620s", value_parser = parse_positive_duration, help_heading = "Forwarding")]
    idle_timeout: Duration,
    /// How long new connections are still served after SIGTERM
    #[arg(long, env = "STREAMGAUGE_DRAIN_DELAY", value_name = "D", default_value = "5s", value_parser = parse_duration, help_heading = "Forwarding")]
    drain_delay: Duration,
    /// How long open requests may run on after SIGTERM
    #[arg(long, env = "STREAMGAUGE_DRAIN_TIMEOUT", value_name = "D", default_value = "5m", value_parser = parse_duration, help_heading = "Forwarding")]
    drain_timeout: Duration,
    /// Further clients are answered 503 [default: 50000, or 8 for each MiB of the container's memory limit if that is fewer]
    #[arg(long, env = "STREAMGAUGE_MAX_CONNECTIONS", value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000), help_heading = "Forwarding")]
    max_connections: Option<u32>,
    /// Forwarding threads [default: one for each CPU that the process may use, at most 4]
    #[arg(long, env = "STREAMGAUGE_THREADS", value_name = "N", value_parser = value_parser!(u16).range(1..=256), help_heading = "Forwarding")]
    threads: Option<u16>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum HostHeader {
    Keep,
    Upstream,
}

impl Args {
    pub(super) fn into_config(self) -> Result<Config, CommandError> {
        const MISSING: &str = "--upstream is missing; give the inference server's URL, as in \
            `streamgauge --upstream http://127.0.0.1:8000`, or try `streamgauge demo`";
        // Parsed here and not by clap, whose error would repeat a password in the URL.
        let upstream = self.upstream.ok_or_else(|| CommandError::Usage(MISSING.into()))?;
        let upstream: BaseUrl =
            upstream.parse().map_err(|error| CommandError::Usage(format!("--upstream: {error}")))?;
        let tls_flags = [
            ("--upstream-ca", self.upstream_ca.is_some()),
            ("--upstream-server-name", self.upstream_server_name.is_some()),
        ];
        for (flag, is_given) in tls_flags {
            if is_given && !upstream.is_https() {
                let message = format!("{flag} needs an https:// --upstream; change the one or remove the other");
                return Err(CommandError::Usage(message));
            }
        }
        // The standard library reads the cgroup's CPU quota and the affinity mask.
        let cpus = std::thread::available_parallelism().map_or(1, NonZero::get);
        let keep_host = self.host_header.map_or(upstream.is_loopback(), |whose| whose == HostHeader::Keep);
        let scope = self.scope.unwrap_or(if upstream.is_loopback() { Scope::Engine } else { Scope::Pool });
        let upstream = Origin {
            url: upstream,
            ca_file: self.upstream_ca,
            server_name: self.upstream_server_name,
            http2: self.upstream_http2,
        };
        let labels = LabelRules::new(parse_each("--label", &self.label)?)
            .map_err(|error| CommandError::Usage(format!("--label: {error}")))?;
        Ok(Config {
            admin_listen: self.admin_listen,
            log_level: self.log_level,
            request_log: self.request_log,
            stall_after: self.stall_after,
            hang_after: self.hang_after,
            exchange: ExchangeSettings {
                routes: parse_each("--route", &self.route)?,
                labels,
                path_prefix: upstream.url.prefix.clone(),
                accept_missing_done: self.accept_missing_done,
                hashes_prompts: !self.no_conversations,
                instance: self.instance,
                source: Source::Proxy,
                scope: Some(scope),
            },
            metrics: MetricsSettings {
                max_models: self.max_models,
                labels: labels.names(),
                max_label_values: self.max_label_values,
                detail: self.metrics,
                slo: self.slo,
                buckets: parse_each("--buckets", &self.buckets)?,
            },
            otlp: otlp_settings(self.otlp_endpoint)?,
            tokens: tokens::Settings {
                tokenizers: parse_each("--tokenizer", &self.tokenizer)?,
                is_optional: self.tokenizer_optional,
                upstream: upstream.clone(),
                key: self.tokenizer_key.map(|key| Secret(key.trim().into())),
            },
            proxy: ProxySettings {
                upstream,
                listen: self.listen,
                keep_host,
                reuses_connections: !self.no_upstream_reuse,
                threads: self.threads.map_or(cpus.min(MOST_DEFAULT_THREADS), usize::from),
                max_connections: self.max_connections.map_or_else(default_max_connections, |most| most as usize),
                request_timeout: self.request_timeout,
                silence_timeout: self.silence_timeout,
                client_timeout: self.client_timeout,
                idle_timeout: self.idle_timeout,
                drain_delay: self.drain_delay,
                drain_timeout: self.drain_timeout,
            },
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

/// A request holds up to about 100 KiB while the engine takes none of its upload, or the client none of its reply. The
/// rest of the memory is left for tokenizers, metrics, queues and the kernel's socket buffers.
fn default_max_connections() -> usize {
    const MOST: u64 = 50_000;
    const BYTES_FOR_EACH: u64 = 128 << 10;
    container_limit().map_or(MOST, |bytes| (bytes / BYTES_FOR_EACH).clamp(1, MOST)) as usize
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

pub(super) fn run(args: Args) -> Result<ExitCode, CommandError> {
    let config = args.into_config()?;
    block_on(async { Ok(Serving::start(config).await?.wait().await) })?
}

impl From<StartError> for CommandError {
    fn from(error: StartError) -> Self {
        match error {
            StartError::System(_) => Self::Other(error.to_string()),
            _ => Self::Usage(error.to_string()),
        }
    }
}
