//! One request and its reply, as both ends know them: what was sent, when, and what has arrived.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use memchr::memmem;

use super::script::Script;
use super::text::Passage;
use super::{Tally, wire};
use crate::Result;
use crate::load::Format;

/// What really happened to a finished request.
pub struct Truth {
    pub request_id: String,
    pub tokens: u32,
    /// From the client's first write to the server's write of the first token.
    pub first_token: Duration,
    /// From the client's first write to the server's write of the last token.
    pub last_token: Duration,
}

/// What to ask for.
pub struct Plan {
    pub id: u64,
    pub model: String,
    pub prompt: Rc<str>,
    pub usage: bool,
    pub tokens: u32,
    pub format: Format,
    pub passage: Passage,
}

pub struct Exchange {
    plan: Plan,
    before_prompt: String,
    after_prompt: String,
    script: Script,
    /// When the client began to write the request.
    pub sent_at: Instant,
    /// How long the request took to reach the server whole.
    pub upload: Duration,
    tokens_written: u32,
    tokens_received: u32,
    first_token: Duration,
    last_token: Duration,
    /// The body that the server has written, of which `arrived` bytes have reached the client.
    body: Vec<u8>,
    arrived: usize,
    /// For each token under way, where its event ends in `body` and when it was written.
    under_way: VecDeque<(usize, Instant)>,
    /// The start of a rewritten event whose end has not arrived.
    partial_event: Vec<u8>,
}

impl Exchange {
    pub fn new(plan: Plan) -> Self {
        let script = Script::new(plan.format, plan.id, plan.model.clone(), plan.usage, plan.passage);
        Self {
            before_prompt: script.before_prompt(),
            after_prompt: script.after_prompt(),
            script,
            plan,
            sent_at: Instant::now(),
            upload: Duration::ZERO,
            tokens_written: 0,
            tokens_received: 0,
            first_token: Duration::ZERO,
            last_token: Duration::ZERO,
            body: Vec::new(),
            arrived: 0,
            under_way: VecDeque::new(),
            partial_event: Vec::new(),
        }
    }

    pub fn id(&self) -> u64 {
        self.plan.id
    }

    pub fn format(&self) -> Format {
        self.plan.format
    }

    /// The request's body, in parts.
    pub fn request(&self) -> [&[u8]; 3] {
        [&*self.before_prompt, &self.plan.prompt, &self.after_prompt].map(str::as_bytes)
    }

    pub fn request_length(&self) -> usize {
        self.request().iter().map(|part| part.len()).sum()
    }

    /// Whether the request's body holds `bytes` at `offset`.
    pub fn request_holds(&self, mut offset: usize, mut bytes: &[u8]) -> bool {
        for part in self.request() {
            let rest = part.get(offset..).unwrap_or_default();
            let (here, later) = bytes.split_at(rest.len().min(bytes.len()));
            if !rest.starts_with(here) {
                return false;
            }
            (offset, bytes) = (offset.saturating_sub(part.len()), later);
        }
        bytes.is_empty()
    }

    /// Makes the next token the last, unless that would leave too few for an ITL.
    pub fn cut_short(&mut self) {
        self.plan.tokens = self.plan.tokens.min((self.tokens_written + 1).max(2));
    }

    pub fn tokens_written(&self) -> u32 {
        self.tokens_written
    }

    pub fn tokens_left(&self) -> u32 {
        self.plan.tokens - self.tokens_written
    }

    pub fn opening_events(&mut self) -> Vec<String> {
        let events = self.script.opening();
        self.body.extend_from_slice(events.concat().as_bytes());
        events
    }

    /// The next token's event, which the caller is to write at `now`.
    pub fn token_event(&mut self, now: Instant) -> &[u8] {
        let elapsed = now - self.sent_at;
        if self.tokens_written == 0 {
            self.first_token = elapsed;
        }
        self.last_token = elapsed;
        let start = self.body.len();
        let is_last = self.tokens_left() == 1;
        self.script.push_token(&mut self.body, self.tokens_written, is_last, elapsed);
        self.tokens_written += 1;
        self.under_way.push_back((self.body.len(), now));
        &self.body[start..]
    }

    pub fn closing_events(&mut self) -> Vec<String> {
        let events = self.script.closing(self.plan.prompt.len() / 4, self.tokens_written, self.last_token);
        self.body.extend_from_slice(events.concat().as_bytes());
        events
    }

    /// Takes body bytes that the client read at `now`. They must be the very bytes written.
    pub fn receive(&mut self, bytes: &[u8], now: Instant, tally: &mut Tally) -> Result<()> {
        if !self.body[self.arrived..].starts_with(bytes) {
            return Err("a reply's bytes changed on the way".into());
        }
        self.arrived += bytes.len();
        while (self.under_way.front()).is_some_and(|&(end, _)| end <= self.arrived) {
            self.token_arrived(now, tally);
        }
        if self.all_arrived() {
            self.body.clear();
            self.arrived = 0;
        }
        Ok(())
    }

    /// As `receive`, behind a proxy that writes events of its own: only their text must match.
    pub fn receive_text(&mut self, bytes: &[u8], now: Instant, tally: &mut Tally) -> Result<()> {
        self.partial_event.extend_from_slice(bytes);
        while let Some(end) = memmem::find(&self.partial_event, b"\n\n") {
            let event: Vec<u8> = self.partial_event.drain(..end + 2).collect();
            if !event.starts_with(b"data: {") {
                continue;
            }
            let event: serde_json::Value = serde_json::from_slice(&event[b"data: ".len()..])?;
            let expected = self.script.token(self.tokens_received);
            match event["choices"][0]["delta"]["content"].as_str() {
                None | Some("") => {}
                Some(text) if text == expected => self.token_arrived(now, tally),
                Some(_) => return Err("a reply's text changed on the way".into()),
            }
        }
        Ok(())
    }

    fn token_arrived(&mut self, now: Instant, tally: &mut Tally) {
        let Some((_, written_at)) = self.under_way.pop_front() else {
            return;
        };
        let delay = now - written_at;
        tally.delays.saturating_record(delay.as_nanos() as u64);
        self.tokens_received += 1;
        if self.tokens_received == 1 {
            tally.first_token_transits.push(self.upload + delay);
        }
    }

    /// Whether the client has every byte that the server has written so far.
    pub fn all_arrived(&self) -> bool {
        self.arrived == self.body.len()
    }

    /// Closes the books once the client has seen the response end.
    pub fn finish(self) -> Result<Truth> {
        if self.tokens_received != self.plan.tokens {
            return Err("a reply ended before its last token".into());
        }
        Ok(Truth {
            request_id: wire::request_name(self.plan.id),
            tokens: self.plan.tokens,
            first_token: self.first_token,
            last_token: self.last_token,
        })
    }
}
