//! Simulated users. Each sends a request, reads the reply, thinks, and sends another.
//!
//! Team chat has many users with short prompts. Team batch has one, whose long prompts freeze chat's streams.
//! The other two teams are in `agents`.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::agents::{self, Team};
use super::traffic::{post, prose, send};
use crate::observe::{Api, Prompt};
use crate::support::client::Client;
use crate::tools::sim::{SCENARIO_HEADER, STALL_HEADER, Scenario};

/// With the batch job and the agents, a few more than the server has slots, so that a queue comes and goes.
const CHAT_USERS: usize = 8;
/// Long enough for chat's streams to show their usual pace between two freezes.
const BATCH_REST: Duration = Duration::from_secs(5);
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
    users.spawn(agents::work(client.clone(), proxy, Team::Agents));
    users.spawn(agents::work(client.clone(), proxy, Team::Coders));
    users
}

async fn batch(client: Client, proxy: SocketAddr) {
    loop {
        sleep(BATCH_REST).await;
        let prompt = Prompt {
            text: &prose(fastrand::usize(7000..10_500)),
            model: Some("demo-chat-8b"),
            max_tokens: fastrand::u32(24..48),
            stream: true,
            path: None,
        };
        ask(&client, proxy, "batch", Api::Chat, &prompt, None).await;
    }
}

async fn chat(client: Client, proxy: SocketAddr, user: usize) {
    sleep(Duration::from_millis(60 * user as u64)).await;
    for round in 0.. {
        let variation = variation(user, round);
        let limit = if variation == Some(Variation::Cancel) { CANCEL_AFTER } else { Duration::MAX };
        let _ = timeout(limit, ask_in_chat(&client, proxy, user, round, variation)).await;
        sleep(Duration::from_millis(fastrand::u64(200..2200))).await;
    }
}

async fn ask_in_chat(client: &Client, proxy: SocketAddr, user: usize, round: usize, variation: Option<Variation>) {
    let (model, usual_api) = MODELS_AND_APIS[user % MODELS_AND_APIS.len()];
    // Most APIs give usage only at the end, so a reply that breaks off has no token count, and the page
    // would warn of that. SGLang gives a running count in every event.
    let breaks_off = matches!(variation, Some(Variation::Cancel | Variation::Fail(Scenario::Eof)));
    let api = if breaks_off { Api::Sglang } else { usual_api };
    // Short first replies give something to see at once, and a long unstreamed one would count as a stall.
    let short = round == 0 || variation == Some(Variation::Unstreamed);
    let tokens = if short { 12..32 } else { 48..160 };
    let prompt = Prompt {
        text: &prose(fastrand::usize(25..60)),
        model: Some(model),
        max_tokens: fastrand::u32(tokens),
        stream: variation != Some(Variation::Unstreamed),
        path: None,
    };
    ask(client, proxy, "chat", api, &prompt, variation).await;
}

async fn ask(
    client: &Client,
    proxy: SocketAddr,
    team: &str,
    api: Api,
    prompt: &Prompt<'_>,
    variation: Option<Variation>,
) {
    let sample = api.sample(prompt);
    let head = post(proxy, &sample.path, team);
    let head = match variation {
        Some(Variation::Stall) => head.header(STALL_HEADER, STALL),
        Some(Variation::Fail(scenario)) => head.header(SCENARIO_HEADER, scenario.name()),
        _ => head,
    };
    send(client, head, &sample.body.unwrap_or_default()).await;
}
