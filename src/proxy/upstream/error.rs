//! Why the upstream gave no whole response.

use std::io;

use h2::Reason;

use crate::http::InvalidResponse;
use crate::record::Cause;
use crate::support::cause::classify;

#[derive(Debug, thiserror::Error)]
pub(in crate::proxy) enum UpstreamError {
    #[error(transparent)]
    Connect(Box<dyn std::error::Error + Send + Sync>),
    #[error("it did not accept a connection in time")]
    ConnectTimeout,
    #[error("its address is the proxy's own --listen address")]
    Loop,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it closed the connection before its answer was whole")]
    Closed,
    #[error("it closed a new HTTP/2 connection before it took a request")]
    ClosedUnused,
    /// A connection that the upstream had kept open ended before any answer.
    #[error(transparent)]
    OnReuse(Box<Self>),
    #[error(transparent)]
    Invalid(#[from] InvalidResponse),
    #[error("it switched protocols unasked")]
    UnaskedSwitch,
    #[error("its answer has a Transfer-Encoding that can't be passed on to this client")]
    TransferCoding,
    #[error("the request's target can't be sent over HTTP/2")]
    Target(#[from] hyper::http::Error),
    #[error(transparent)]
    Http2(#[from] h2::Error),
}

impl UpstreamError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Connect(error) => classify(&**error),
            Self::ConnectTimeout => Cause::ConnectTimeout,
            Self::Loop => Cause::Loop,
            Self::Io(error) => io_cause(error),
            Self::Closed | Self::ClosedUnused => Cause::Closed,
            Self::OnReuse(error) => error.cause(),
            Self::Invalid(_) | Self::UnaskedSwitch | Self::TransferCoding | Self::Target(_) => Cause::InvalidHttp,
            Self::Http2(error) => match error.get_io() {
                // h2 reports a plain close as a broken pipe.
                Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Cause::Closed,
                Some(error) => io_cause(error),
                None if error.is_remote() && error.is_go_away() => Cause::Closed,
                None if error.is_remote() => Cause::Reset,
                None => Cause::InvalidHttp,
            },
        }
    }

    /// Whether a request that was kept for it may be sent again. On HTTP/2, it was never sent, or the upstream has said
    /// that it did not process it (RFC 9113, section 8.7). On HTTP/1, only one that is harmless to repeat is kept.
    pub fn allows_resending(&self) -> bool {
        let Self::Http2(error) = self else { return matches!(self, Self::ClosedUnused | Self::OnReuse(_)) };
        let is_turned_away = error.is_go_away() && error.reason() == Some(Reason::NO_ERROR);
        let is_refused = error.is_reset() && error.reason() == Some(Reason::REFUSED_STREAM);
        error.is_remote() && (is_turned_away || is_refused)
    }
}

fn io_cause(error: &io::Error) -> Cause {
    // On a connection that is open, a timeout is keep-alive finding that the peer has vanished.
    if error.kind() == io::ErrorKind::TimedOut { Cause::Unreachable } else { classify(error) }
}
