//! Simulated users. Each sends a request, reads the reply, thinks, and sends another.
//!
//! Team chat has many users with short prompts. Team batch has one, whose long prompts freeze chat's streams.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::Request;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::observe::{Api, Prompt};
use crate::support::client::Client;
use crate::tools::sim::{SCENARIO_HEADER, STALL_HEADER, Scenario};

/// With the batch job, a few more than the server has slots, so that a queue comes and goes.
const CHAT_USERS: usize = 9;
/// Long enough for chat's streams to show their usual pace between two freezes.
const BATCH_REST: Duration = Duration::from_secs(5);
const SENTENCE: &str = "Tell me about the river. ";
/// Every prompt begins alike, so the server has this much of it in its cache.
const SHARED_TOKENS: u64 = 20;
/// Longer than the demo's `--stall-after`.
const STALL: &str = "6s";
const CANCEL_AFTER: Duration = Duration::from_millis(900);

const MODELS_AND_APIS: [(&str, Api); 5] = [
    ("demo-chat-8b", Api::Chat),
    ("demo-coder-14b", Api::Responses),
    ("demo-mini-1b", Api::Ollama),
    ("demo-chat-8b", Api::Chat),
    ("demo-coder-14b", Api::Messages),
];

/// What sets a request apart from the usual stream.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Variation {
    Unstreamed,
    Stall,
    Cancel,
    Fail(Scenario),
}

/// Every kind should show in the demo's first seconds, so they follow a schedule and not chance.
fn variation(user: usize, round: usize) -> Option<Variation> {
    match (user, round % 12) {
        (0, 0 | 3 | 6 | 9) => Some(Variation::Unstreamed),
        (1, 1 | 7) => Some(Variation::Stall),
        (2, 1 | 5 | 9) => Some(Variation::Cancel),
        (3, 1 | 8) => Some(Variation::Fail(Scenario::Error)),
        (4, 2) => Some(Variation::Fail(Scenario::HttpError)),
        (5, 4) => Some(Variation::Fail(Scenario::Eof)),
        _ => None,
    }
}

/// The users leave, closing their requests, when the set is dropped.
pub fn start(client: &Client, proxy: SocketAddr) -> JoinSet<()> {
    let mut users: JoinSet<()> = (0..CHAT_USERS).map(|user| chat(client.clone(), proxy, user)).collect();
    users.spawn(batch(client.clone(), proxy));
    users
}

async fn batch(client: Client, proxy: SocketAddr) {
    loop {
        sleep(BATCH_REST).await;
        let prompt = Prompt {
            text: &SENTENCE.repeat(fastrand::usize(1100..1700)),
            model: Some("demo-chat-8b"),
            max_tokens: fastrand::u32(24..48),
            stream: true,
            path: None,
        };
        if let Ok(request) = request(proxy, "batch", Api::Chat, &prompt, None) {
            read(&client, request).await;
        }
    }
}

async fn chat(client: Client, proxy: SocketAddr, user: usize) {
    sleep(Duration::from_millis(60 * user as u64)).await;
    for round in 0.. {
        let variation = variation(user, round);
        let limit = if variation == Some(Variation::Cancel) { CANCEL_AFTER } else { Duration::MAX };
        // The proxy records how each request ends, so the user need not.
        if let Ok(request) = chat_request(proxy, user, round, variation) {
            let _ = timeout(limit, read(&client, request)).await;
        }
        sleep(Duration::from_millis(fastrand::u64(200..2200))).await;
    }
}

async fn read(client: &Client, request: Request<Bytes>) {
    if let Ok(mut response) = client.send(request).await {
        while let Some(Ok(_)) = response.frame().await {}
    }
}

fn chat_request(
    proxy: SocketAddr,
    user: usize,
    round: usize,
    variation: Option<Variation>,
) -> hyper::http::Result<Request<Bytes>> {
    let (model, usual_api) = MODELS_AND_APIS[user % MODELS_AND_APIS.len()];
    // Most APIs give usage only at the end, so a reply that breaks off has no token count, and the page
    // would ask for a tokenizer. SGLang gives a running count in every event.
    let breaks_off = matches!(variation, Some(Variation::Cancel | Variation::Fail(Scenario::Eof)));
    let api = if breaks_off { Api::Sglang } else { usual_api };
    // Short first replies give something to see at once, and a long unstreamed one would count as a stall.
    let short = round == 0 || variation == Some(Variation::Unstreamed);
    let tokens = if short { 12..32 } else { 48..160 };
    let prompt = Prompt {
        text: &SENTENCE.repeat(fastrand::usize(4..10)),
        model: Some(model),
        max_tokens: fastrand::u32(tokens),
        stream: variation != Some(Variation::Unstreamed),
        path: None,
    };
    request(proxy, "chat", api, &prompt, variation)
}

fn request(
    proxy: SocketAddr,
    team: &str,
    api: Api,
    prompt: &Prompt<'_>,
    variation: Option<Variation>,
) -> hyper::http::Result<Request<Bytes>> {
    let sample = api.sample(prompt);
    let request = Request::post(format!("http://{proxy}{}", sample.path))
        .header("content-type", "application/json")
        .header("x-team", team)
        .header("traceparent", format!("00-{:032x}-{:016x}-01", fastrand::u128(1..), fastrand::u64(1..)));
    let request = match variation {
        Some(Variation::Stall) => request.header(STALL_HEADER, STALL),
        Some(Variation::Fail(scenario)) => request.header(SCENARIO_HEADER, scenario.name()),
        _ => request,
    };
    let mut body = sample.body.unwrap_or_default();
    body["sim_cached_tokens"] = SHARED_TOKENS.into();
    request.body(body.to_string().into())
}
