//! Simulated agents, which send their whole history with each turn.
//!
//! Team agents has the time at the top of its system prompt, so the server must read all of it again at each turn.
//! Team coders does the same work without it.

use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::traffic::{post, prose, send};
use crate::support::client::Client;

const SYSTEM_TOKENS: usize = 700;
const TURNS: usize = 8;

#[derive(Clone, Copy)]
pub enum Team {
    Agents,
    Coders,
}

impl Team {
    fn name(self) -> &'static str {
        match self {
            Self::Agents => "agents",
            Self::Coders => "coders",
        }
    }

    fn system_prompt(self, instructions: &str) -> String {
        match self {
            Self::Agents => format!("It is {}. {instructions}", humantime::format_rfc3339_millis(SystemTime::now())),
            Self::Coders => instructions.into(),
        }
    }
}

pub async fn work(client: Client, proxy: SocketAddr, team: Team) {
    let instructions = prose(SYSTEM_TOKENS);
    loop {
        let mut messages = vec![Value::Null];
        for _ in 0..TURNS {
            sleep(Duration::from_millis(fastrand::u64(400..1200))).await;
            messages[0] = message("system", team.system_prompt(&instructions));
            messages.push(message("user", prose(fastrand::usize(40..80))));
            let reply_tokens = fastrand::usize(16..32);
            let body = json!({
                "model": "demo-coder-14b",
                "messages": messages,
                "max_tokens": reply_tokens,
                "stream": true,
                "stream_options": {"include_usage": true},
            });
            send(&client, post(proxy, "/v1/chat/completions", team.name()), &body).await;
            messages.push(message("assistant", prose(reply_tokens)));
        }
    }
}

fn message(role: &str, content: String) -> Value {
    json!({"role": role, "content": content})
}
