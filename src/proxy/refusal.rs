//! The answers that we give in the upstream's stead.

use hyper::StatusCode;

use super::client::{ClientGone, ResponseWriter};
use super::wait::PeerWait;
use crate::exchange::{Recorder, RequestLine};
use crate::http::{BodyLength, Fields, ResponseHead};
use crate::support::logging::Throttle;

pub(super) struct Refusal {
    pub status: StatusCode,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn overloaded() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "--max-connections is reached")
    }

    /// Counts and logs the refusal of a request that is too malformed to have a record.
    pub fn report(&self, recorder: &Recorder, line: Option<&RequestLine>) {
        static REFUSED: Throttle = Throttle::new();
        REFUSED.warn(format_args!("refused a request: {}", self.message));
        recorder.refused(line, self.status.as_u16());
    }

    pub async fn send(&self, writer: &mut impl ResponseWriter, closing: bool) -> Result<(), ClientGone> {
        self.queue(writer, closing)?;
        writer.flush(&PeerWait::new()).await
    }

    /// The body has the shape of OpenAI's errors, which most clients can show.
    pub fn queue(&self, writer: &mut impl ResponseWriter, closing: bool) -> Result<(), ClientGone> {
        let kind = match self.status {
            StatusCode::BAD_GATEWAY => "upstream_error",
            StatusCode::SERVICE_UNAVAILABLE => "overloaded",
            StatusCode::GATEWAY_TIMEOUT | StatusCode::REQUEST_TIMEOUT => "timeout",
            _ => "invalid_request_error",
        };
        let message = format!("streamgauge: {}", self.message);
        let body = serde_json::json!({"error": {"message": message, "type": kind, "code": self.status.as_u16()}});
        let body = body.to_string();

        let mut fields = Fields::default();
        fields.set("content-type", "application/json");
        fields.set("content-length", body.len().to_string());
        let length = BodyLength::Exact(body.len() as u64);
        writer.head(ResponseHead { status: self.status, reason: None, fields, length }, closing)?;
        writer.data(body.into(), true)?;
        writer.end(&Fields::default())
    }
}
