//! The HTTP client of the tools, the OTLP exporter and the search for tokenizers. It follows no redirect and uses no proxy.
//!
//! Forwarded traffic shares only its connector. Downloads from the Hub need redirects and proxies, so they use `ureq`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, vec};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::{GaiResolver, Name};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use super::cause::{DnsError, classify, describe};
use super::net::localhost;
use super::tls::{Trust, TrustError};
use super::url::BaseUrl;
use crate::record::Cause;

/// uvicorn and llama.cpp close a connection that has been idle for 5 s, and gunicorn after 2 s. A request
/// that crosses such a close can't safely be sent again, so we retire our connections sooner.
pub const POOL_IDLE_TIMEOUT: Duration = Duration::from_millis(1500);
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// With these, TCP keep-alive finds a peer that vanished without closing in about a minute.
pub const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);
pub const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
pub const KEEPALIVE_PROBES: u32 = 3;

pub type TcpConnector = HttpConnector<BoxCloneSyncService<Name, vec::IntoIter<SocketAddr>, DnsError>>;

/// A server, and how to speak to it.
#[derive(Clone, Debug)]
pub struct Origin {
    pub url: BaseUrl,
    pub ca_file: Option<PathBuf>,
    /// What its certificate must name, if that is not the URL's host.
    pub server_name: Option<ServerName<'static>>,
    pub http2: bool,
}

impl Origin {
    pub fn trust(&self) -> Trust<'_> {
        Trust::new(self.url.is_https(), self.ca_file.as_deref())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("{}", describe(&**.0))]
    Network(Box<dyn std::error::Error + Send + Sync>),
    #[error("no whole answer within {}", humantime::format_duration(*.0))]
    Timeout(Duration),
}

impl RequestError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Network(error) => classify(&**error),
            Self::Timeout(_) => Cause::RequestTimeout,
        }
    }
}

async fn resolve(name: Name) -> Result<vec::IntoIter<SocketAddr>, DnsError> {
    let addresses: Vec<_> = if name.as_str().eq_ignore_ascii_case("localhost") {
        // The connector fills in the port.
        localhost().iter().map(|&address| SocketAddr::new(address, 0)).collect()
    } else {
        GaiResolver::new().oneshot(name).await.map_err(DnsError)?.collect()
    };
    Ok(addresses.into_iter())
}

/// Looks a name up, and tries its addresses in turn.
pub fn tcp_connector() -> TcpConnector {
    let resolver = BoxCloneSyncService::new(tower::service_fn(resolve));
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE_IDLE));
    tcp.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
    tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
    tcp
}

/// Adds no header but `Host`.
#[derive(Clone)]
pub struct Client(legacy::Client<HttpsConnector<TcpConnector>, Full<Bytes>>);

impl Client {
    /// A client that speaks HTTP/1.1.
    pub fn new(trust: Trust<'_>) -> Result<Self, TrustError> {
        Ok(Self::with_tls(trust.client_config()?, None, false))
    }

    /// A client that speaks to `origin` as forwarded traffic does.
    pub fn for_origin(origin: &Origin) -> Result<Self, TrustError> {
        Ok(Self::with_tls(origin.trust().client_config()?, origin.server_name.clone(), origin.http2))
    }

    pub fn with_tls(config: ClientConfig, server_name: Option<ServerName<'static>>, http2: bool) -> Self {
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http();
        if let Some(name) = server_name {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let connector = if http2 {
            tls.enable_http2().wrap_connector(tcp_connector())
        } else {
            tls.enable_http1().wrap_connector(tcp_connector())
        };
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.pool_idle_timeout(POOL_IDLE_TIMEOUT).pool_timer(TokioTimer::new()).timer(TokioTimer::new());
        Self(builder.http2_only(http2).build(connector))
    }

    /// Returns once the response's head has arrived.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, RequestError> {
        self.0.request(request.map(Full::new)).await.map_err(|error| RequestError::Network(error.into()))
    }

    /// Returns the whole response, of any status, if it comes within both limits. Trailers join the headers.
    pub async fn fetch(
        &self,
        request: Request<Bytes>,
        max_bytes: usize,
        timeout: Duration,
    ) -> Result<Response<Bytes>, RequestError> {
        let whole = async {
            let (mut head, body) = self.send(request).await?.into_parts();
            let body = Limited::new(body, max_bytes).collect().await.map_err(RequestError::Network)?;
            head.headers.extend(body.trailers().cloned().unwrap_or_default());
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        tokio::time::timeout(timeout, whole).await.unwrap_or(Err(RequestError::Timeout(timeout)))
    }
}

/// Keeps a credential out of `Debug` output.
#[derive(Clone)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}
