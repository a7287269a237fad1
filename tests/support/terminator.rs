use std::sync::Arc;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tempfile::NamedTempFile;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::{Upstream, in_background};

/// Puts TLS in front of a plain server. Like many servers, it sends no close_notify.
pub struct Terminator {
    pub url: String,
    pub certificate: NamedTempFile,
}

impl Terminator {
    /// Has a certificate for `name`, and agrees only to `protocol` in ALPN.
    pub fn new(plain_url: &str, name: &str, protocol: &str) -> Self {
        Self::for_client(plain_url, name, protocol, None)
    }

    /// With `client`, it serves only who has that certificate.
    pub fn for_client(plain_url: &str, name: &str, protocol: &str, client: Option<&CertificateDer<'static>>) -> Self {
        let identity = rcgen::generate_simple_self_signed([name.into()]).unwrap();
        let certificate = NamedTempFile::new().unwrap();
        std::fs::write(&certificate, identity.cert.pem().replace('\n', "\r\n")).unwrap();
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        #[expect(deprecated, reason = "the same provider as the proxy's")]
        let builder = ServerConfig::builder();
        let builder = match client {
            Some(client) => {
                let mut roots = RootCertStore::empty();
                roots.add(client.clone()).unwrap();
                #[expect(deprecated, reason = "the same provider as the proxy's")]
                let verifier = WebPkiClientVerifier::builder(roots.into());
                builder.with_client_cert_verifier(verifier.build().unwrap())
            }
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
        config.alpn_protocols = vec![protocol.into()];
        let acceptor = TlsAcceptor::from(Arc::new(config));

        let front = Upstream::new();
        let url = front.url().replace("http:", "https:");
        let plain = plain_url.trim_start_matches("http://").to_owned();
        in_background(async move {
            let listener = TcpListener::from_std(front.0).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                in_background(relay(socket, acceptor.clone(), plain.clone()));
            }
        });
        Self { url, certificate }
    }

    pub fn certificate_path(&self) -> &str {
        self.certificate.path().to_str().unwrap()
    }
}

async fn relay(socket: TcpStream, acceptor: TlsAcceptor, plain: String) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let (from_proxy, to_proxy) = tokio::io::split(acceptor.accept(socket).await?);
    let server = TcpStream::connect(plain).await?;
    server.set_nodelay(true)?;
    let (from_server, mut to_server) = server.into_split();
    let upload = async {
        let _ = copy(from_proxy, &mut to_server).await;
        let _ = to_server.shutdown().await;
        std::future::pending().await
    };
    tokio::select! {
        result = copy(from_server, to_proxy) => result,
        result = upload => result,
    }
}

/// `tokio::io::copy` does not flush before it reports a reset, so it would lose the last bytes.
async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> std::io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        to.write_all(&buffer[..length]).await?;
        to.flush().await?;
    }
    Ok(())
}
