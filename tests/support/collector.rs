use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::Metric;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use super::{Upstream, eventually, in_background};

/// An OTLP receiver for HTTP and gRPC. It gives the answers of its script, and then accepts everything.
#[derive(Clone)]
pub struct Collector {
    pub url: String,
    script: Arc<Mutex<VecDeque<Scripted>>>,
    exports: Arc<Mutex<Vec<Export>>>,
}

pub enum Scripted {
    /// A status, headers and a message. Over gRPC, with no `grpc-status` here, the trailers say OK.
    Answer(u16, Vec<(&'static str, String)>, Vec<u8>),
    Silence,
}

#[derive(Clone)]
pub struct Export {
    pub at: Instant,
    pub target: String,
    pub headers: HeaderMap,
    /// Without framing or compression.
    pub message: Vec<u8>,
}

impl Export {
    pub fn spans(&self) -> Vec<Span> {
        let resources = ExportTraceServiceRequest::decode(&self.message[..]).unwrap().resource_spans;
        resources.into_iter().flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans).collect()
    }

    pub fn metrics(&self) -> Vec<Metric> {
        let resources = ExportMetricsServiceRequest::decode(&self.message[..]).unwrap().resource_metrics;
        resources.into_iter().flat_map(|resource| resource.scope_metrics).flat_map(|scope| scope.metrics).collect()
    }
}

impl Collector {
    pub fn new(script: impl Into<VecDeque<Scripted>>) -> Self {
        let port = Upstream::new();
        let collector = Self { url: port.url(), script: Arc::new(Mutex::new(script.into())), exports: Arc::default() };
        let shared = collector.clone();
        in_background(async move {
            let listener = tokio::net::TcpListener::from_std(port.0).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                let shared = shared.clone();
                let service = hyper::service::service_fn(move |request| {
                    let shared = shared.clone();
                    async move { Ok::<_, Infallible>(shared.answer(request).await) }
                });
                let builder = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
                in_background(builder.serve_connection(TokioIo::new(socket), service).into_owned());
            }
        });
        collector
    }

    /// The exports so far whose target has `text`, in any case.
    pub fn exports(&self, text: &str) -> Vec<Export> {
        let exports = self.exports.lock().unwrap();
        exports.iter().filter(|export| export.target.to_lowercase().contains(text)).cloned().collect()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str, count: usize) -> Vec<Export> {
        eventually("the exports", || self.exports(text).len() >= count);
        self.exports(text)
    }

    pub fn spans(&self) -> Vec<Span> {
        self.exports("trace").iter().flat_map(Export::spans).collect()
    }

    pub fn metrics(&self) -> Vec<Metric> {
        self.exports("metrics").iter().flat_map(Export::metrics).collect()
    }

    async fn answer(
        self,
        request: Request<Incoming>,
    ) -> Response<http_body_util::combinators::BoxBody<Bytes, Infallible>> {
        let (head, body) = request.into_parts();
        let mut message = body.collect().await.unwrap().to_bytes().to_vec();
        let is_grpc = head.headers["content-type"] == "application/grpc";
        let is_gzip = head.headers.contains_key(if is_grpc { "grpc-encoding" } else { "content-encoding" });
        if is_grpc {
            let prefix: Vec<_> = message.drain(..5).collect();
            assert_eq!(prefix, grpc_prefix(is_gzip, &message));
        }
        if is_gzip {
            flate2::read::GzDecoder::new(&std::mem::take(&mut message)[..]).read_to_end(&mut message).unwrap();
        }
        let target = head.uri.path_and_query().unwrap().to_string();
        self.exports.lock().unwrap().push(Export { at: Instant::now(), target, headers: head.headers, message });

        let next = self.script.lock().unwrap().pop_front().unwrap_or(Scripted::Answer(200, vec![], vec![]));
        let Scripted::Answer(status, headers, mut body) = next else { return std::future::pending().await };
        let mut trailers = None;
        if is_grpc && headers.iter().all(|(name, _)| *name != "grpc-status") {
            body = [grpc_prefix(false, &body), body].concat();
            trailers = Some(Ok(HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())])));
        }
        let response = headers.into_iter().fold(Response::builder(), |head, (name, value)| head.header(name, value));
        response.status(status).body(Full::from(body).with_trailers(std::future::ready(trailers)).boxed()).unwrap()
    }
}

fn grpc_prefix(is_compressed: bool, message: &[u8]) -> Vec<u8> {
    [&[is_compressed.into()], &(message.len() as u32).to_be_bytes()[..]].concat()
}
