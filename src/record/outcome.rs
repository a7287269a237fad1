//! How a request ended, and why if it failed or went unmeasured.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumMessage, IntoStaticStr};

/// A request has exactly one. Its first failure decides it, and no failure counts after the done signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Completed,
    Empty,
    Incomplete,
    StreamError,
    Malformed,
    HttpError,
    UpstreamError,
    Timeout,
    Cancelled,
    /// Also what an outcome from a later release is read as, since nothing can be concluded from it.
    #[serde(other)]
    Unmeasured,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Completed | Self::Empty)
    }
}

/// Each variant's doc comment is also the explanation that the log gives for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumIter, EnumMessage)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    /// the upstream's name could not be resolved
    Dns,
    /// the upstream refused the connection
    ConnectionRefused,
    /// the upstream did not accept the connection in time
    ConnectTimeout,
    /// no connection to the upstream could be made or kept
    Unreachable,
    /// TLS with the upstream failed
    Tls,
    /// the upstream reset the connection or the stream
    Reset,
    /// the upstream closed the connection before its reply was whole
    Closed,
    /// the upstream's answer is not valid HTTP
    InvalidHttp,
    /// the upstream's address is the proxy's own
    Loop,

    /// --request-timeout passed
    RequestTimeout,
    /// --silence-timeout passed
    SilenceTimeout,
    /// --drain-timeout passed
    DrainTimeout,

    /// the client stopped sending its body or reading its reply for --client-timeout
    ClientTimeout,
    /// the client left while its request's body was still to come
    UnfinishedUpload,

    /// the upstream's status is not 2xx
    HttpStatus,
    /// the proxy refused it, as --max-connections was reached
    Overloaded,
    /// the reply reported an error or an abort
    ErrorInReply,
    /// the reply ended with no done signal
    NoDoneSignal,
    /// something that should be JSON is not
    InvalidJson,

    /// its Content-Type is not SSE, NDJSON or JSON
    ContentType,
    /// its Content-Encoding is not gzip, deflate, br or zstd
    ContentEncoding,
    /// its Transfer-Encoding is not just chunked
    TransferEncoding,
    /// it can't be decompressed
    CorruptCompression,
    /// it decompresses to too much
    DecompressionLimit,
    /// its JSON is nested too deeply
    JsonTooDeep,
    /// its JSON has none of the fields of that API
    UnknownFormat,
    /// it only says that the work is queued
    Queued,
    /// the tap missed some of its packets, or was stopped before its end
    CaptureLoss,
    /// measuring it met an internal error
    InternalError,

    /// a later release gave a cause that this one does not know
    #[serde(other)]
    Other,
}

impl Cause {
    pub fn outcome(self) -> Outcome {
        use Cause::*;
        match self {
            Dns | ConnectionRefused | ConnectTimeout | Unreachable | Tls | Reset | Closed | InvalidHttp | Loop => {
                Outcome::UpstreamError
            }
            RequestTimeout | SilenceTimeout | DrainTimeout => Outcome::Timeout,
            // A client that stalls has left in all but name.
            ClientTimeout | UnfinishedUpload => Outcome::Cancelled,
            HttpStatus | Overloaded => Outcome::HttpError,
            ErrorInReply => Outcome::StreamError,
            NoDoneSignal => Outcome::Incomplete,
            InvalidJson => Outcome::Malformed,
            ContentType | ContentEncoding | TransferEncoding | CorruptCompression | DecompressionLimit
            | JsonTooDeep | UnknownFormat | Queued | CaptureLoss | InternalError | Other => Outcome::Unmeasured,
        }
    }

    pub fn explanation(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }
}

/// Whether this status redirects a request, or refuses it for what it asked. A timeout and a rate limit turn down a
/// sound request, and TGI and TEI give 424 when their engine fails.
pub fn is_callers_status(status: u16) -> bool {
    (300..500).contains(&status) && !matches!(status, 408 | 424 | 429)
}
