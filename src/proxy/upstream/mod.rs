//! Sends a request to the upstream, and to nowhere else, at most once.

mod body;
mod chunked;
mod gate;
mod head_end;
mod http1;
mod pool;

use std::sync::Arc;

pub(super) use body::UpstreamBody;
use hyper::header::HOST;
use hyper::http::uri::Authority;
use hyper::{Request, Response, Version};
use hyper_util::client::legacy::Client;

pub use self::chunked::Chunked;
pub use self::head_end::HeadEnd;
pub(super) use self::pool::Wire;
use self::pool::{Dialer, Pool};
use super::BoxError;
use super::upload::Upload;
use crate::proxy::ProxySettings;
use crate::support::client;
use crate::support::url::BaseUrl;

pub(super) const MAX_HEAD: usize = 64 << 10;
pub(super) const MAX_HEADERS: usize = 256;
/// The most that one HTTP/2 stream holds unread.
pub(super) const STREAM_WINDOW: u32 = 256 << 10;
/// The largest there is, so that streams which nobody reads can't use it up and freeze the others.
pub(super) const CONNECTION_WINDOW: u32 = i32::MAX as u32;

pub(super) struct Upstream {
    url: BaseUrl,
    http1: Arc<Pool>,
    http2: Option<Client<Dialer, Upload>>,
}

impl Upstream {
    pub fn new(config: &ProxySettings) -> std::io::Result<Self> {
        let url = config.upstream.url.clone();
        let dialer = |http2| -> std::io::Result<Dialer> {
            let connector = client::connector(config.upstream.trust(), http2).map_err(std::io::Error::other)?;
            Ok(Dialer { connector, address: url.join("/").map_err(std::io::Error::other)? })
        };
        let http2 = config.upstream.http2.then(|| dialer(true)).transpose()?;
        let mut settings = client::pool_builder();
        settings
            .http2_only(true)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW);
        let http2 = http2.map(|dialer| settings.build(dialer));
        Ok(Self { http1: Pool::new(dialer(false)?), http2, url })
    }

    /// An upgrade always goes over HTTP/1, as only that has them.
    pub async fn send(
        &self,
        mut request: Request<Upload>,
        upgrading: bool,
    ) -> Result<Response<UpstreamBody>, BoxError> {
        let target = request.uri().path_and_query().map_or("/", |target| target.as_str()).to_owned();
        let Some(http2) = self.http2.as_ref().filter(|_| !upgrading) else {
            let prefix = if target == "*" { "" } else { &self.url.prefix };
            *request.uri_mut() = hyper::Uri::builder().path_and_query(format!("{prefix}{target}")).build()?;
            *request.version_mut() = Version::HTTP_11;
            return http1::send(&self.http1, request).await;
        };
        // HTTP/2 carries the host in the URL. The dialer pays it no heed.
        let host = request.headers_mut().remove(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let url = BaseUrl { authority: host.unwrap_or_else(|| self.url.authority.clone()), ..self.url.clone() };
        *request.uri_mut() = url.join(&target)?;
        *request.version_mut() = Version::HTTP_2;
        Ok(http2.request(request).await?.map(UpstreamBody::Http2))
    }
}
