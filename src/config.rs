//! The proxy's settings as plain data, checked once.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use hyper::Uri;
use hyper::http::uri::{Authority, Scheme};

use crate::observe::{Route, Slo};

#[derive(Clone, Debug)]
pub struct Config {
    pub upstream: BaseUrl,
    pub upstream_ca: Option<PathBuf>,
    pub upstream_http2: bool,
    /// Whether the upstream sees the client's `Host`, not its own.
    pub keep_host: bool,
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub threads: usize,
    pub max_connections: usize,
    pub routes: Vec<Route>,
    pub accept_missing_done: bool,
    pub request_timeout: Option<Duration>,
    pub idle_timeout: Duration,
    pub drain_delay: Duration,
    pub drain_timeout: Duration,
    pub tokenizers: Vec<TokenizerSetting>,
    pub tokenizer_key: Option<Secret>,
    pub request_log: Option<PathBuf>,
    pub metrics: MetricsConfig,
}

#[derive(Clone, Debug)]
pub struct MetricsConfig {
    pub max_models: usize,
    pub stall_after: Duration,
    pub slo: Option<Slo>,
    pub buckets: Vec<Buckets>,
}

/// Text that `Debug` does not show.
#[derive(Clone)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}

/// A server's address, and a prefix for every path on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BaseUrl {
    pub scheme: Scheme,
    pub authority: Authority,
    /// Empty, or starts with a slash and does not end with one.
    pub prefix: String,
}

impl BaseUrl {
    pub fn is_https(&self) -> bool {
        self.scheme == Scheme::HTTPS
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
    }

    /// The URL of `path_and_query`, which starts with a slash, under the prefix.
    pub fn join(&self, path_and_query: &str) -> Result<Uri, hyper::http::Error> {
        let builder = Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone());
        builder.path_and_query(format!("{}{path_and_query}", self.prefix)).build()
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.prefix)
    }
}

impl FromStr for BaseUrl {
    type Err = String;

    /// The errors never repeat `text`, which may hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        const EXAMPLE: &str = "write it like http://127.0.0.1:8000";
        let uri: Uri = text.trim().parse().map_err(|_| format!("it is not a URL; {EXAMPLE}"))?;
        let scheme = uri.scheme().filter(|&scheme| *scheme == Scheme::HTTP || *scheme == Scheme::HTTPS);
        let (Some(scheme), Some(authority)) = (scheme, uri.authority()) else {
            return Err(format!("it must start with http:// or https://; {EXAMPLE}"));
        };
        if authority.as_str().contains('@') {
            return Err("it holds a user name or password; remove that, and send credentials in a header".into());
        }
        if uri.query().is_some() || text.contains('#') {
            return Err("it has a query or fragment; remove all from ? or # on".into());
        }
        let has_port = authority.as_str().len() > authority.host().len();
        if authority.host().is_empty() || (has_port && authority.port_u16().is_none_or(|port| port == 0)) {
            return Err(format!("it needs a host, and any port must be from 1 to 65535; {EXAMPLE}"));
        }
        Ok(Self {
            scheme: scheme.clone(),
            authority: authority.clone(),
            prefix: uri.path().trim_end_matches('/').into(),
        })
    }
}

/// `[MODEL=]SOURCE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenizerSetting {
    pub model: Option<String>,
    pub source: String,
}

impl FromStr for TokenizerSetting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (model, source) = text.split_once('=').map_or((None, text), |(model, source)| (Some(model), source));
        if source.is_empty() || model == Some("") {
            return Err(
                "write SOURCE or MODEL=SOURCE, where SOURCE is a file, a folder, a Hugging Face model id or auto"
                    .into(),
            );
        }
        Ok(Self { model: model.map(Into::into), source: source.into() })
    }
}

/// `METRIC=S,S,...`.
#[derive(Clone, Debug, PartialEq)]
pub struct Buckets {
    pub metric: String,
    pub edges: Vec<f64>,
}

impl FromStr for Buckets {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXAMPLE: &str = "write it like ttft_seconds=0.1,0.5,1,5";
        let (metric, edges) = text.split_once('=').ok_or(EXAMPLE)?;
        let edge = |text: &str| {
            let edge = text.trim().parse().ok().filter(|edge: &f64| edge.is_finite() && *edge >= 0.0);
            edge.ok_or_else(|| format!("{text:?} is not a plain number of zero or more; {EXAMPLE}"))
        };
        let edges = edges.split(',').map(edge).collect::<Result<Vec<f64>, String>>()?;
        if !edges.is_sorted_by(|a, b| a < b) {
            return Err(format!("each edge must be larger than the one before; {EXAMPLE}"));
        }
        Ok(Self { metric: metric.trim().into(), edges })
    }
}
