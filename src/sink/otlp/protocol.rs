//! OTLP's two transports: how a message is sent, and what a collector's answer means.

use std::io::{self, Read, Write};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::{BufMut, Bytes};
use flate2::write::GzEncoder;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue, RETRY_AFTER, TE, USER_AGENT};
use hyper::{Method, Request, Response};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use percent_encoding::percent_decode_str;
use prost::Message;
use serde_json::{Map, Value};

use super::settings::{Destination, OtlpCompression, OtlpProtocol, OtlpSignal};
use crate::http::GrpcCode;

/// A payload takes no more items once it has this much. Receivers commonly refuse one over 4 MiB.
pub(super) const FULL_PAYLOAD_BYTES: usize = 1 << 20;
const PROTOBUF: &str = "application/x-protobuf";
/// A byte that says whether the message is compressed, and four for its length.
const GRPC_PREFIX_BYTES: usize = 5;

/// An encoded export request, and how many spans or data points it holds.
pub(super) struct OtlpPayload {
    pub message: Vec<u8>,
    pub items: u64,
}

/// Each `message` is the collector's own text, and may be empty.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum CollectorAnswer {
    Accepted { rejected: u64, message: String },
    Transient { status: String, retry_after: Option<Duration> },
    Permanent { status: String, message: String },
}

pub(super) fn export_path(signal: OtlpSignal, protocol: OtlpProtocol) -> &'static str {
    match (protocol, signal) {
        (OtlpProtocol::Http, OtlpSignal::Traces) => "/v1/traces",
        (OtlpProtocol::Http, OtlpSignal::Metrics) => "/v1/metrics",
        (OtlpProtocol::Grpc, OtlpSignal::Traces) => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        (OtlpProtocol::Grpc, OtlpSignal::Metrics) => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
    }
}

pub(super) fn export_request(destination: &Destination, mut message: Vec<u8>) -> io::Result<Request<Bytes>> {
    let is_gzip = destination.compression == OtlpCompression::Gzip;
    if is_gzip {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&message)?;
        message = encoder.finish()?;
    }
    let mut headers = destination.headers.clone();
    let text = HeaderValue::from_static;
    headers.entry(USER_AGENT).or_insert(text(concat!("streamgauge/", env!("CARGO_PKG_VERSION"))));
    let mut body = Vec::new();
    let encoding_header = match destination.protocol {
        OtlpProtocol::Http => {
            headers.insert(CONTENT_TYPE, text(PROTOBUF));
            CONTENT_ENCODING
        }
        OtlpProtocol::Grpc => {
            headers.insert(CONTENT_TYPE, text("application/grpc"));
            headers.insert(TE, text("trailers"));
            body.put_u8(is_gzip.into());
            body.put_u32(message.len() as u32);
            hyper::header::HeaderName::from_static("grpc-encoding")
        }
    };
    if is_gzip {
        headers.insert(encoding_header, text("gzip"));
    }
    body.extend(message);
    let mut request = Request::new(body.into());
    *request.method_mut() = Method::POST;
    *request.uri_mut() = destination.uri.clone();
    *request.headers_mut() = headers;
    Ok(request)
}

/// `response` has any trailers among its headers.
pub(super) fn read_answer(protocol: OtlpProtocol, response: &Response<Bytes>, now: SystemTime) -> CollectorAnswer {
    let status = format!("HTTP {}", response.status());
    match response.status().as_u16() {
        200..300 if protocol == OtlpProtocol::Grpc => grpc_answer(response),
        200..300 => http_success(response).unwrap_or_else(|| CollectorAnswer::Permanent {
            status: format!("{status}, but not with an OTLP answer; check the endpoint's port and path"),
            message: header(response, CONTENT_TYPE.as_str()).unwrap_or_default().into(),
        }),
        300..=399 => CollectorAnswer::Permanent {
            status: format!("{status}, which is not followed; check the endpoint, and any key that it needs"),
            message: String::new(),
        },
        429 | 502 | 503 | 504 => CollectorAnswer::Transient { status, retry_after: retry_after(response, now) },
        // The reason for refusing a credential may quote it.
        401 | 403 => CollectorAnswer::Permanent { status, message: String::new() },
        _ if header(response, CONTENT_TYPE.as_str()) == Some(PROTOBUF) => {
            let message = RpcStatus::decode(&response.body()[..]).unwrap_or_default().message;
            CollectorAnswer::Permanent { status, message }
        }
        _ => CollectorAnswer::Permanent { status, message: String::from_utf8_lossy(response.body()).into() },
    }
}

fn header<'a>(response: &'a Response<Bytes>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// A sign-in page, or a viewer that serves itself on every path, answers 200 too. So it is the body that tells. Collectors
/// are loose with `Content-Type`, and some answer in JSON whatever they were sent.
fn http_success(response: &Response<Bytes>) -> Option<CollectorAnswer> {
    let is_gzip = header(response, CONTENT_ENCODING.as_str()) == Some("gzip") && !response.body().is_empty();
    let body = if is_gzip { gunzip(response.body())?.into() } else { response.body().clone() };
    if body.trim_ascii().is_empty() {
        return Some(accepted(ExportTraceServiceResponse::default()));
    }
    if let Ok(object) = serde_json::from_slice(&body) {
        return json_success(&object);
    }
    // Some text happens to decode too, as fields that we don't know.
    let answer = ExportTraceServiceResponse::decode(&body[..]).ok()?;
    let is_declared = header(response, CONTENT_TYPE.as_str()).is_some_and(|media_type| media_type.contains("protobuf"));
    (is_declared || answer.encoded_len() == body.len()).then(|| accepted(answer))
}

/// Langfuse answers with the job that it queued, so any object will do that reports no error.
fn json_success(object: &Map<String, Value>) -> Option<CollectorAnswer> {
    if object.get("error").is_some_and(|error| error.is_object() || error.as_str().is_some_and(|text| !text.is_empty()))
    {
        return None;
    }
    let partial = object.get("partialSuccess").unwrap_or(&Value::Null);
    let rejected = partial.get("rejectedSpans").or(partial.get("rejectedDataPoints"));
    // Protobuf's JSON may give a 64-bit number as a string.
    let rejected = rejected.and_then(|count| count.as_u64().or_else(|| count.as_str()?.parse().ok()));
    let message = partial["errorMessage"].as_str().unwrap_or_default().into();
    Some(CollectorAnswer::Accepted { rejected: rejected.unwrap_or(0), message })
}

/// The responses for spans and for metrics have the same fields.
fn accepted(answer: ExportTraceServiceResponse) -> CollectorAnswer {
    let partial = answer.partial_success.unwrap_or_default();
    CollectorAnswer::Accepted { rejected: partial.rejected_spans.max(0) as u64, message: partial.error_message }
}

fn retry_after(response: &Response<Bytes>, now: SystemTime) -> Option<Duration> {
    let text = header(response, RETRY_AFTER.as_str())?;
    match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok(),
    }
}

fn grpc_answer(response: &Response<Bytes>) -> CollectorAnswer {
    use GrpcCode::*;
    let code = GrpcCode::read(header(response, GrpcCode::FIELD));
    let status = format!("gRPC {code}");
    let retry_after = retry_info(response);
    match code {
        Ok => {
            let message = grpc_message(response.body()).unwrap_or_default();
            accepted(ExportTraceServiceResponse::decode(&message[..]).unwrap_or_default())
        }
        Cancelled | DeadlineExceeded | Aborted | OutOfRange | Unavailable | DataLoss => {
            CollectorAnswer::Transient { status, retry_after }
        }
        ResourceExhausted if retry_after.is_some() => CollectorAnswer::Transient { status, retry_after },
        Unauthenticated | PermissionDenied => CollectorAnswer::Permanent { status, message: String::new() },
        _ => {
            let message = percent_decode_str(header(response, "grpc-message").unwrap_or_default());
            CollectorAnswer::Permanent { status, message: message.decode_utf8_lossy().into() }
        }
    }
}

/// A server may answer in the compression that it was sent.
fn grpc_message(body: &[u8]) -> Option<Vec<u8>> {
    let (prefix, message) = body.split_at_checked(GRPC_PREFIX_BYTES)?;
    if prefix[0] == 0 { Some(message.into()) } else { gunzip(message) }
}

fn gunzip(message: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(message).take(FULL_PAYLOAD_BYTES as u64).read_to_end(&mut plain).ok()?;
    Some(plain)
}

fn retry_info(response: &Response<Bytes>) -> Option<Duration> {
    // gRPC allows base64 with or without padding.
    let details = STANDARD_NO_PAD.decode(header(response, "grpc-status-details-bin")?.trim_end_matches('=')).ok()?;
    let details = RpcStatus::decode(&details[..]).ok()?.details;
    let detail = details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
    RetryInfo::decode(&detail.value[..]).ok()?.retry_delay.unwrap_or_default().try_into().ok()
}

/// `google.rpc.Status`. The crate that defines it would bring all of tonic.
#[derive(Message)]
struct RpcStatus {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<prost_types::Any>,
}

#[derive(Message)]
struct RetryInfo {
    #[prost(message, optional, tag = "1")]
    retry_delay: Option<prost_types::Duration>,
}
