//! Which certificates to trust. Verification is always on.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

const FIX: &str = "give a PEM file of CA certificates, in ASCII or UTF-8";

#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error("this system has no CA certificates; install ca-certificates")]
    NoSystemRoots,
    #[error("can't read {0:?} ({1}); {FIX}")]
    Unreadable(PathBuf, io::Error),
    #[error("{0:?} is damaged ({1}); {FIX}")]
    Damaged(PathBuf, pem::Error),
    #[error("{0:?} holds no certificate; {FIX}")]
    NoCertificate(PathBuf),
    #[error("{0:?} is not a readable PEM file with a client's {1}")]
    Identity(PathBuf, &'static str),
    #[error(transparent)]
    Rustls(#[from] rustls::Error),
}

/// The PEM files with which a client proves who it is.
#[derive(Clone, Debug)]
pub struct ClientIdentity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Copy, Debug)]
pub enum Trust<'a> {
    /// For plain HTTP only: no roots are loaded.
    Nobody,
    System,
    /// Only the certificates in this PEM file.
    File(&'a Path),
}

impl<'a> Trust<'a> {
    pub fn new(https: bool, ca_file: Option<&'a Path>) -> Self {
        match ca_file {
            Some(path) => Self::File(path),
            None if https => Self::System,
            None => Self::Nobody,
        }
    }

    pub fn client_config(self) -> Result<ClientConfig, TrustError> {
        self.client_config_as(None)
    }

    pub fn client_config_as(self, identity: Option<&ClientIdentity>) -> Result<ClientConfig, TrustError> {
        let builder = ClientConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions()?;
        let builder = builder.with_root_certificates(self.roots()?);
        let Some(ClientIdentity { certificate, key }) = identity else { return Ok(builder.with_no_client_auth()) };
        let chain = read_pem(certificate).ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| TrustError::Identity(certificate.clone(), "certificate"))?;
        // The parser's own error may quote a line of the key.
        let key = read_key(key).ok_or_else(|| TrustError::Identity(key.clone(), "unencrypted key"))?;
        Ok(builder.with_client_auth_cert(chain, key)?)
    }

    fn roots(self) -> Result<RootCertStore, TrustError> {
        let (certificates, if_none_is_usable) = match self {
            Self::Nobody => return Ok(RootCertStore::empty()),
            Self::System => (rustls_native_certs::load_native_certs().certs, TrustError::NoSystemRoots),
            Self::File(path) => (read_pem(path)?, TrustError::NoCertificate(path.into())),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        if roots.is_empty() { Err(if_none_is_usable) } else { Ok(roots) }
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but aws-lc is far larger and slower to build")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn read_pem(path: &Path) -> Result<Vec<CertificateDer<'static>>, TrustError> {
    let bytes = std::fs::read(path).map_err(|error| TrustError::Unreadable(path.into(), error))?;
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(without_bom(&bytes)).collect();
    certificates.map_err(|error| TrustError::Damaged(path.into(), error))
}

fn read_key(path: &Path) -> Option<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(without_bom(&std::fs::read(path).ok()?)).ok()
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)
}
