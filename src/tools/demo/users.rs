//! Simulated users. Each sends a request, reads the reply, thinks, and sends another.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::Request;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::support::client::Client;
use crate::tools::sim::{SCENARIO_HEADER, STALL_HEADER, Scenario};

/// A few more than the server has slots, so that a queue comes and goes.
const USERS: usize = 10;
/// Longer than the demo's `--stall-after`.
const STALL: &str = "6s";
const IMPATIENCE: Duration = Duration::from_millis(900);

const WORKLOADS: [(&str, &str); 5] = [
    ("demo-chat-8b", "/v1/chat/completions"),
    ("demo-coder-14b", "/v1/responses"),
    ("demo-mini-1b", "/api/chat"),
    ("demo-chat-8b", "/v1/chat/completions"),
    ("demo-coder-14b", "/v1/messages"),
];

/// What sets a request apart from the usual stream.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Twist {
    Unstreamed,
    Stall,
    Cancel,
    Fail(Scenario),
}

/// On a schedule, not by chance, so that each one shows in the first seconds.
fn twist(user: usize, turn: usize) -> Option<Twist> {
    match (user, turn % 12) {
        (0, 0 | 3 | 6 | 9) => Some(Twist::Unstreamed),
        (1, 1 | 7) => Some(Twist::Stall),
        (2, 1 | 5 | 9) => Some(Twist::Cancel),
        (3, 1 | 8) => Some(Twist::Fail(Scenario::Error)),
        (4, 2) => Some(Twist::Fail(Scenario::HttpError)),
        (5, 4) => Some(Twist::Fail(Scenario::Eof)),
        _ => None,
    }
}

/// The users leave, closing their requests, when the set is dropped.
pub fn start(client: &Client, proxy: SocketAddr) -> JoinSet<()> {
    (0..USERS).map(|user| act(client.clone(), proxy, user)).collect()
}

async fn act(client: Client, proxy: SocketAddr, user: usize) {
    sleep(Duration::from_millis(60 * user as u64)).await;
    for turn in 0.. {
        let twist = twist(user, turn);
        let patience = if twist == Some(Twist::Cancel) { IMPATIENCE } else { Duration::MAX };
        // The proxy records how each request ends, so the user need not.
        if let Ok(request) = request(proxy, user, turn, twist) {
            let _ = timeout(patience, read(&client, request)).await;
        }
        sleep(Duration::from_millis(fastrand::u64(200..2200))).await;
    }
}

async fn read(client: &Client, request: Request<Bytes>) {
    if let Ok(mut response) = client.send(request).await {
        while let Some(Ok(_)) = response.frame().await {}
    }
}

fn request(proxy: SocketAddr, user: usize, turn: usize, twist: Option<Twist>) -> hyper::http::Result<Request<Bytes>> {
    let (model, path) = WORKLOADS[user % WORKLOADS.len()];
    // Short first replies give something to see at once, and a long unstreamed one would count as a stall.
    let short = turn == 0 || twist == Some(Twist::Unstreamed);
    let (sentences, tokens) = if short { (5..40, 12..32) } else { (20..320, 48..160) };
    let (prompt, tokens) = ("Tell me about the river. ".repeat(fastrand::usize(sentences)), fastrand::u32(tokens));
    let messages = json!([{"role": "user", "content": prompt}]);
    let mut body = match path {
        "/v1/responses" => json!({"input": prompt, "max_output_tokens": tokens}),
        "/api/chat" => json!({"messages": messages, "options": {"num_predict": tokens}}),
        "/v1/messages" => json!({"messages": messages, "max_tokens": tokens}),
        _ => json!({"messages": messages, "max_tokens": tokens, "stream_options": {"include_usage": true}}),
    };
    body["model"] = model.into();
    body["stream"] = (twist != Some(Twist::Unstreamed)).into();

    let request = Request::post(format!("http://{proxy}{path}"))
        .header("content-type", "application/json")
        .header("traceparent", format!("00-{:032x}-{:016x}-01", fastrand::u128(1..), fastrand::u64(1..)));
    let request = match twist {
        Some(Twist::Stall) => request.header(STALL_HEADER, STALL),
        Some(Twist::Fail(scenario)) => request.header(SCENARIO_HEADER, scenario.name()),
        _ => request,
    };
    request.body(body.to_string().into())
}
