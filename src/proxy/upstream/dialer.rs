//! New connections to the upstream, plain or TLS. Its name is looked up anew for each.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use tower::ServiceExt;

use super::error::UpstreamError;
use super::loopback;
use super::own_address::leads_to_listener;
use crate::proxy::settings::ProxySettings;
use crate::proxy::socket::{Socket, SocketIo};
use crate::support::client::{CONNECT_TIMEOUT, TcpConnector, tcp_connector};
use crate::support::tls::TrustError;

pub(in crate::proxy) type UpstreamStream = Either<SocketIo<Rc<Socket>>, Box<TlsStream<SocketIo<Rc<Socket>>>>>;

#[derive(Clone)]
pub(in crate::proxy) struct Dialer {
    pub(super) settings: Arc<ProxySettings>,
    tcp: TcpConnector,
    loopback_targets: Option<Vec<SocketAddr>>,
    tls_for_http1: TlsConnector,
    tls_for_http2: TlsConnector,
}

impl Dialer {
    pub fn new(settings: Arc<ProxySettings>) -> Result<Self, TrustError> {
        let for_http1 = settings.upstream.trust().client_config()?;
        let mut for_http2 = for_http1.clone();
        for_http2.alpn_protocols = vec![b"h2".into()];
        let (tls_for_http1, tls_for_http2) = (Arc::new(for_http1).into(), Arc::new(for_http2).into());
        let loopback_targets = loopback::targets(&settings);
        Ok(Self { settings, tcp: tcp_connector(), loopback_targets, tls_for_http1, tls_for_http2 })
    }

    /// Returns the stream to speak HTTP on, and the socket under it.
    pub(super) async fn dial(&self, http2: bool) -> Result<(UpstreamStream, Rc<Socket>), UpstreamError> {
        tokio::time::timeout(CONNECT_TIMEOUT, self.connect(http2)).await.unwrap_or(Err(UpstreamError::ConnectTimeout))
    }

    async fn connect(&self, http2: bool) -> Result<(UpstreamStream, Rc<Socket>), UpstreamError> {
        let url = &self.settings.upstream.url;
        let connected = match &self.loopback_targets {
            Some(targets) => loopback::connect(targets).await.map_err(Into::into),
            None => self.tcp.clone().oneshot(url.join("/")?).await.map(TokioIo::into_inner).map_err(Into::into),
        };
        let tcp = connected.map_err(UpstreamError::Connect)?.into_std()?;
        // This was checked at the start too, but a name can come to mean another address.
        if leads_to_listener(tcp.peer_addr()?, self.settings.listen) {
            return Err(UpstreamError::Loop);
        }
        loopback::warn_if_trusted(&self.settings, tcp.local_addr()?.ip());
        let socket = Rc::new(Socket::new(tcp)?);
        if !url.is_https() {
            return Ok((Either::Left(SocketIo(socket.clone())), socket));
        }
        let name = match &self.settings.upstream.server_name {
            Some(name) => name.clone(),
            None => {
                ServerName::try_from(url.host().to_owned()).map_err(|error| UpstreamError::Connect(error.into()))?
            }
        };
        let tls = if http2 { &self.tls_for_http2 } else { &self.tls_for_http1 };
        let stream = tls.connect(name, SocketIo(socket.clone())).await?;
        Ok((Either::Right(Box::new(stream)), socket))
    }
}
