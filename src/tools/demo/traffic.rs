//! The text and the requests that all simulated users share.

use std::net::SocketAddr;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::Request;
use hyper::http::request::Builder;

use crate::support::client::Client;

/// With its space, each is as long as one of the server's tokens.
const WORDS: [&str; 12] = ["the", "old", "sea", "ran", "far", "and", "dry", "sun", "set", "low", "red", "sky"];

/// Text of about this many tokens, which no cache has seen.
pub fn prose(tokens: usize) -> String {
    let words: Vec<&str> = (0..tokens).map(|_| WORDS[fastrand::usize(..WORDS.len())]).collect();
    words.join(" ") + " river."
}

pub fn post(proxy: SocketAddr, path: &str, team: &str) -> Builder {
    Request::post(format!("http://{proxy}{path}"))
        .header("content-type", "application/json")
        .header("x-team", team)
        .header("traceparent", format!("00-{:032x}-{:016x}-01", fastrand::u128(1..), fastrand::u64(1..)))
}

/// Reads the whole reply. The proxy records how each request ends, so the user need not.
pub async fn send(client: &Client, head: Builder, body: &serde_json::Value) {
    let Ok(request) = head.body(Bytes::from(body.to_string())) else { return };
    if let Ok(mut response) = client.send(request).await {
        while let Some(Ok(_)) = response.frame().await {}
    }
}
