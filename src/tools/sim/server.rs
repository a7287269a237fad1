//! The simulated server's sockets and HTTP. It runs alone, or inside another command.

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{HeaderMap, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::Instant;

use super::body::{self, SimBody};
use super::engine::{BatchingEngine, SimSettings, wait_until};
use super::request::{BadRequest, MODEL, SimRequest};
use super::scenario::{Scenario, Script};
use super::tokenize;
use super::wire::JSON;
use crate::support::net;
use crate::support::runtime::{RuntimeError, block_on, stop_signal};

#[derive(Debug, thiserror::Error)]
pub enum SimError {
    #[error("can't listen on {0} ({1}); choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error("can't start the simulated server: {0}")]
    Start(#[from] io::Error),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
}

impl SimError {
    /// Whether the command line is at fault.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Listen(..))
    }
}

/// Serves until a signal.
pub fn run(listen: SocketAddr, settings: SimSettings) -> Result<(), SimError> {
    block_on(async {
        let stop = stop_signal()?;
        let listener = bind(listen).map_err(|error| SimError::Listen(listen, error))?;
        let role = match settings.scenario {
            Some(scenario) => format!("scenario {scenario}"),
            None => format!("{} slots", settings.slots),
        };
        let _ = writeln!(io::stderr(), "simulated server ({role}) listening on http://{}", listener.local_addr()?);
        tokio::select! {
            () = serve(listener, settings) => {}
            () = stop => {}
        }
        Ok(())
    })?
}

/// Serves on a free loopback port for as long as the current runtime lives, and returns the server's URL.
pub fn spawn(settings: SimSettings) -> io::Result<String> {
    let listener = bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(serve(listener, settings));
    Ok(url)
}

/// Names a scenario for one request.
pub const SCENARIO_HEADER: &str = "x-sim-scenario";
/// A duration for which the batching server freezes halfway through one reply.
pub const STALL_HEADER: &str = "x-sim-stall";
const MAX_REQUEST_BYTES: usize = 64 << 20;
const MAX_STALL: Duration = Duration::from_secs(24 * 3600);

/// A status and a message for a request that can't be served.
type Rejection = (u16, &'static str);
const BAD_SCENARIO: Rejection = (400, "x-sim-scenario names no scenario; see `streamgauge sim --help`");
const BAD_STALL: Rejection = (400, "x-sim-stall is not a duration; write it like 5s");

/// A listener with a large backlog. Call it inside a runtime.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    TcpListener::from_std(net::listen(address)?)
}

/// Accepts connections until the future is dropped.
pub async fn serve(listener: TcpListener, settings: SimSettings) {
    let engine = Arc::new(BatchingEngine::new(&settings));
    loop {
        let stream = net::accept(&listener).await;
        let _ = stream.set_nodelay(true);
        let engine = Arc::clone(&engine);
        let service = service_fn(move |request| {
            let answer = answer(request, settings.scenario, Arc::clone(&engine));
            async { Ok::<_, Infallible>(answer.await.unwrap_or_else(reject)) }
        });
        tokio::spawn(async move {
            let _ = auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

async fn answer(
    request: hyper::Request<Incoming>,
    default_scenario: Option<Scenario>,
    engine: Arc<BatchingEngine>,
) -> Result<Response<SimBody>, Rejection> {
    let arrived = Instant::now();
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await;
    let body = body.map_err(|_| (413, "the request's body broke off or is over 64 MiB"))?.to_bytes();
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let request = match SimRequest::parse(head.method.as_str(), target, &body) {
        Ok(request) => request,
        Err(BadRequest::NotJson) => return Err((400, "the request's body is not JSON")),
        Err(BadRequest::UnknownPath) if head.uri.path().ends_with("/tokenize") => {
            return Ok(json_response(200, &tokenize::answer(&body).ok_or((400, "the request has no prompt"))?));
        }
        Err(BadRequest::UnknownPath) => return describe(head.uri.path()),
    };
    let scenario = header(&head.headers, SCENARIO_HEADER, |name| Scenario::from_str(name, true).ok(), BAD_SCENARIO)?;
    let stall = header(&head.headers, STALL_HEADER, |text| humantime::parse_duration(text).ok(), BAD_STALL)?;
    Ok(match scenario.or(default_scenario) {
        Some(scenario) => play(scenario.answer(request), arrived),
        None => generate(engine, request, stall.unwrap_or_default().min(MAX_STALL)).await,
    })
}

/// `None` if the header is not there.
fn header<T>(
    headers: &HeaderMap,
    name: &str,
    parse: impl Fn(&str) -> Option<T>,
    if_invalid: Rejection,
) -> Result<Option<T>, Rejection> {
    let Some(value) = headers.get(name) else { return Ok(None) };
    let parsed = value.to_str().ok().and_then(parse).ok_or(if_invalid)?;
    Ok(Some(parsed))
}

fn describe(path: &str) -> Result<Response<SimBody>, Rejection> {
    if path.ends_with("/health") {
        Ok(json_response(200, &json!({"status": "ok"})))
    } else if path.ends_with("/v1/models") {
        let model = json!({"id": MODEL, "object": "model", "created": 0, "owned_by": "streamgauge"});
        Ok(json_response(200, &json!({"object": "list", "data": [model]})))
    } else {
        Err((404, "no such method and path; try POST /v1/chat/completions"))
    }
}

fn play(script: Script, arrived: Instant) -> Response<SimBody> {
    let Script { status, content_type, headers, pieces, close } = script;
    let body = body::streamed(|sender| async move {
        for (offset, piece) in pieces {
            wait_until(arrived + offset).await;
            sender.send(piece).await;
        }
        wait_until(arrived + close).await;
    });
    response(status, content_type, headers, body)
}

async fn generate(engine: Arc<BatchingEngine>, request: SimRequest, stall: Duration) -> Response<SimBody> {
    let api = request.api;
    if request.stream {
        let body = body::streamed(|sender| async move {
            engine.generate(request, stall, Some(sender)).await;
        });
        return response(200, api.framing().content_type(), api.stream_headers(), body);
    }
    let reply = engine.generate(request, stall, None).await;
    response(200, JSON, api.whole_headers(&reply), body::whole(api.whole(&reply).to_string()))
}

fn reject((status, message): Rejection) -> Response<SimBody> {
    json_response(status, &json!({"error": {"message": message, "type": "invalid_request_error", "code": status}}))
}

fn json_response(status: u16, value: &Value) -> Response<SimBody> {
    response(status, JSON, Vec::new(), body::whole(value.to_string()))
}

fn response(
    status: u16,
    content_type: &'static str,
    more: Vec<(&'static str, String)>,
    body: SimBody,
) -> Response<SimBody> {
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    for (name, value) in more {
        if let Ok(value) = value.try_into() {
            headers.insert(name, value);
        }
    }
    response
}
