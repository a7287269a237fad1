//! The proxy itself: its flags, and the settings that they make.

use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{ValueEnum, value_parser};
use rustls::pki_types::ServerName;

use super::error::CommandError;
use super::measuring::MeasuringArgs;
use super::values::{parse_address, parse_duration, parse_positive_duration, parse_server_name};
use crate::app::{Config, Serving, StartError};
use crate::proxy::ProxySettings;
use crate::record::{Scope, Source};
use crate::support::client::Origin;
use crate::support::memory::container_limit;
use crate::support::runtime::block_on;
use crate::support::url::BaseUrl;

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
    #[command(flatten)]
    measuring: MeasuringArgs,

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
        let scope = if upstream.is_loopback() { Scope::Engine } else { Scope::Pool };
        let upstream = Origin {
            url: upstream,
            ca_file: self.upstream_ca,
            server_name: self.upstream_server_name,
            http2: self.upstream_http2,
        };
        let mut exchange = self.measuring.exchange_settings(Source::Proxy, scope, None)?;
        exchange.path_prefix.clone_from(&upstream.url.prefix);
        Ok(Config {
            tokens: self.measuring.token_settings(upstream.clone())?,
            measuring: self.measuring.config(&exchange)?,
            exchange,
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

/// A request holds up to about 100 KiB while the engine takes none of its upload, or the client none of its reply. The
/// rest of the memory is left for tokenizers, metrics, queues and the kernel's socket buffers.
fn default_max_connections() -> usize {
    const MOST: u64 = 50_000;
    const BYTES_FOR_EACH: u64 = 128 << 10;
    container_limit().map_or(MOST, |bytes| (bytes / BYTES_FOR_EACH).clamp(1, MOST)) as usize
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
