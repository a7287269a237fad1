//! The responses of the admin port.

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};

use super::scrapes::ScrapeBody;

pub(super) type AdminResponse = Response<Either<Full<Bytes>, ScrapeBody>>;

pub(super) fn text(status: StatusCode, message: &'static str) -> AdminResponse {
    respond(status, "text/plain; charset=utf-8", message)
}

pub(super) fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> AdminResponse {
    let mut response = Response::new(Either::Left(Full::new(body.into())));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
