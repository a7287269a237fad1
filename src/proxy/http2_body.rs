//! An HTTP/2 body, which is the same on the client's side as on the upstream's.

use h2::RecvStream;

use super::http::{BodyLength, Fields, Part};

/// The most that one stream holds unread.
pub(super) const STREAM_WINDOW: u32 = 256 << 10;
/// The largest there is, so that streams which nobody reads can't use it up and freeze the others.
pub(super) const CONNECTION_WINDOW: u32 = i32::MAX as u32;

/// h2 fails a stream whose data does not add up to its `Content-Length`.
pub(super) fn body_length(body: &RecvStream, fields: &Fields) -> BodyLength {
    match fields.text("content-length").and_then(|length| length.parse().ok()) {
        _ if body.is_end_stream() => BodyLength::NoBody,
        Some(length @ 1..) => BodyLength::Exact(length),
        // With a length of 0, trailers may still follow.
        _ => BodyLength::Unknown,
    }
}

pub(super) async fn next_part(body: &mut RecvStream) -> Result<Part, h2::Error> {
    while let Some(data) = body.data().await.transpose()? {
        // The next part is asked for only when this one has been passed on, so the window still holds the peer back.
        body.flow_control().release_capacity(data.len())?;
        if !data.is_empty() {
            return Ok(Part::Data(data));
        }
    }
    Ok(Part::End(body.trailers().await?.as_ref().map(Fields::from_map).unwrap_or_default()))
}
