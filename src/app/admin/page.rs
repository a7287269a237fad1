//! The live page: three embedded files, and the JSON that they poll.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use hyper::StatusCode;
use hyper::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use serde::Serialize;

use super::respond::{AdminResponse, respond};
use crate::exchange::{Ledger, OpenSample, Phase};
use crate::observe::Api;
use crate::record::{Record, RequestClass, to_ms};
use crate::sink::live::{Overview, Recent, STEP};

/// Model names come from clients. Should one ever get into the markup, it still could not run or fetch anything.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const STALLS_LISTED: usize = 3;

pub(super) fn answer(path: &str, recent: &Recent, ledger: &Ledger) -> Option<AdminResponse> {
    let mut reply = match path {
        "/" => respond(StatusCode::OK, "text/html; charset=utf-8", include_str!("page.html")),
        "/page.css" => respond(StatusCode::OK, "text/css; charset=utf-8", include_str!("page.css")),
        "/page.js" => respond(StatusCode::OK, "text/javascript; charset=utf-8", include_str!("page.js")),
        "/page.json" => respond(StatusCode::OK, "application/json", feed(recent, ledger)),
        _ => return None,
    };
    let headers = [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    reply.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Some(reply)
}

#[derive(Serialize)]
struct Feed<'a> {
    step_seconds: u64,
    summary: Overview,
    open: Open<'a>,
    latest: Vec<&'a Record>,
}

/// The same size however many requests are open.
#[derive(Serialize)]
struct Open<'a> {
    waiting: usize,
    generating: usize,
    stalled: usize,
    longest_silence_ms: Option<f64>,
    longest_stalls: Vec<Stall<'a>>,
}

#[derive(Serialize)]
struct Stall<'a> {
    model: &'a str,
    api: Api,
    generating: bool,
    silence_ms: f64,
}

fn feed(recent: &Recent, ledger: &Ledger) -> Vec<u8> {
    let (open, latest) = (ledger.open_requests(Instant::now()), recent.latest());
    let feed = Feed {
        step_seconds: STEP.as_secs(),
        summary: recent.summary(SystemTime::now()),
        open: Open::new(&open),
        latest: latest.iter().map(Arc::as_ref).collect(),
    };
    // Writing plain data to memory has no way to fail.
    serde_json::to_vec(&feed).unwrap_or_default()
}

impl<'a> Open<'a> {
    fn new(requests: &'a [OpenSample]) -> Self {
        let in_phase = |phase| requests.iter().filter(|request| request.phase == phase).count();
        // A long transcription is silent by nature, so only generation can stall.
        let generation = || requests.iter().filter(|request| request.class == RequestClass::Generation);
        let mut stalled: Vec<_> = generation().filter(|request| request.stalled).collect();
        stalled.sort_unstable_by_key(|request| Reverse(request.silence));
        let stall = |request: &'a OpenSample| Stall {
            model: request.model.as_deref().unwrap_or("unknown"),
            api: request.api,
            generating: request.phase == Phase::Generating,
            silence_ms: to_ms(request.silence),
        };
        Self {
            waiting: in_phase(Phase::Waiting),
            generating: in_phase(Phase::Generating),
            stalled: stalled.len(),
            longest_silence_ms: generation().map(|request| request.silence).max().map(to_ms),
            longest_stalls: stalled.into_iter().take(STALLS_LISTED).map(stall).collect(),
        }
    }
}
