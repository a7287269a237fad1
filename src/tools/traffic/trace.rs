//! Turns the rows of a trace into traffic. A trace has no conversations, so each prompt is one message and none waits.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::layout::{Outline, lay_out};
use super::shape::{Caller, MAX_TOKENS, RequestShape, SharedPrefix, Traffic};
use crate::support::text::{counted, terminal_safe};

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("line {0}: {problem:.300}", problem = terminal_safe(.1))]
    Line(u64, String),
    #[error("it has a header, but no requests")]
    NoRows,
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

/// A length that a trace gives under this name.
pub(super) fn tokens(name: &str, value: f64) -> Result<u32, String> {
    if value.fract() != 0.0 || !(0.0..=f64::from(MAX_TOKENS)).contains(&value) {
        return Err(format!("{name} is {value}, but must be a whole number from 0 to {MAX_TOKENS}"));
    }
    // No request can ask for less than a token.
    Ok((value as u32).max(1))
}

pub(super) struct Row {
    /// Since any moment that is the same for all rows.
    pub time: Duration,
    pub input_tokens: u32,
    pub output_tokens: u32,
    pub blocks: Option<Box<Blocks>>,
}

pub(super) struct Blocks {
    /// Ids mean something only within one file.
    pub file: usize,
    pub size: u32,
    pub ids: Vec<i128>,
}

pub(super) struct Trace {
    rows: Vec<Row>,
    /// A public trace can have tens of millions of rows, so those that come after this are not kept.
    span: Duration,
    earliest: Duration,
    read: u64,
    /// One for each file so far.
    pub notes: Vec<String>,
}

impl Trace {
    pub fn new(span: Option<Duration>) -> Self {
        Self {
            rows: Vec::new(),
            span: span.unwrap_or(Duration::MAX),
            earliest: Duration::MAX,
            read: 0,
            notes: Vec::new(),
        }
    }

    pub fn add(&mut self, row: Row) {
        self.read += 1;
        self.earliest = self.earliest.min(row.time);
        if row.time - self.earliest <= self.span {
            self.rows.push(row);
        }
    }

    pub fn finish(mut self) -> Option<Traffic> {
        self.rows.sort_by_key(|row| row.time);
        let start = self.rows.first()?.time;
        let caller = Arc::new(Caller::default());
        let request = |(prompt, row): (usize, &Row)| RequestShape {
            arrival: row.time - start,
            after: None,
            prompt,
            output_tokens: row.output_tokens,
            cached_tokens: None,
            stream: true,
            caller: caller.clone(),
        };
        self.notes.dedup();
        self.notes.insert(0, format!("Read {}.", counted(self.read, "request")));
        let requests = self.rows.iter().enumerate().map(request).collect();
        Some(Traffic { requests, prompts: lay_out(&outlines(&self.rows)), notes: self.notes })
    }
}

/// Two prompts are alike for as long as their ids are.
fn outlines(rows: &[Row]) -> Vec<Outline> {
    // The row that was first to have an id at some place, after the blocks of some row.
    let mut first_rows = HashMap::new();
    let mut outlines = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let mut prefix: Option<SharedPrefix> = None;
        if let Some(blocks) = &row.blocks {
            let mut before = None;
            for (place, id) in (1_u32..).zip(&blocks.ids) {
                let source = *first_rows.entry((blocks.file, before, place, *id)).or_insert(index);
                before = Some(source);
                if source != index {
                    let length = rows[source].input_tokens;
                    // Only the very same prompt has no token of its own.
                    let most = if length == row.input_tokens { length } else { length.min(row.input_tokens - 1) };
                    prefix = Some(SharedPrefix { source, tokens: place.saturating_mul(blocks.size).min(most) });
                }
            }
        }
        let prefix = prefix.filter(|prefix| prefix.tokens > 0);
        outlines.push(Outline { tokens: row.input_tokens, prefix, turn: None, is_followed: false });
    }
    outlines
}
