//! One request to the Hub or its storage, through an HTTP proxy if the environment names one.
//! No other request uses a proxy.

use bytes::Bytes;
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::http::uri::Scheme;
use hyper::rt::{Read, Write};
use hyper::{Request, Response, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use rustls::ClientConfig;
use tower::{BoxError, ServiceExt};

use crate::support::client::tcp_connector;

/// Returns once the response's head has arrived.
pub(super) async fn send(
    mut request: Request<Empty<Bytes>>,
    proxy: Option<&Intercept>,
    tls: &ClientConfig,
) -> Result<Response<Incoming>, BoxError> {
    let target = request.uri().clone();
    if let Some(authority) = target.authority() {
        request.headers_mut().insert(HOST, authority.as_str().parse()?);
    }
    let direct = with_tls(tcp_connector(), tls);
    match proxy {
        None => send_on(direct.oneshot(target).await?, with_path_only(request)).await,
        Some(proxy) if target.scheme() == Some(&Scheme::HTTPS) => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            send_on(with_tls(tunnel, tls).oneshot(target).await?, with_path_only(request)).await
        }
        // Many proxies open tunnels only to port 443, so plain HTTP is handed to them with its whole URL.
        Some(proxy) => {
            if let Some(credentials) = proxy.basic_auth() {
                request.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
            }
            send_on(direct.oneshot(proxy.uri().clone()).await?, request).await
        }
    }
}

fn with_tls<C>(connector: C, tls: &ClientConfig) -> HttpsConnector<C> {
    HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1().wrap_connector(connector)
}

fn with_path_only<B>(mut request: Request<B>) -> Request<B> {
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    request
}

async fn send_on(
    stream: impl Read + Write + Unpin + Send + 'static,
    request: Request<Empty<Bytes>>,
) -> Result<Response<Incoming>, BoxError> {
    let (mut sender, connection) = http1::handshake(stream).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?)
}
