//! One request for people: its answer as it streams, and then its timeline.

use crate::record::{Record, is_control};
use crate::tools::show::{Page, Table, UNKNOWN, with_unit};

/// Turns pieces of an answer into text that is safe for a terminal.
#[derive(Default)]
pub struct Answer {
    /// The start of a character whose end is still to come.
    unfinished: Vec<u8>,
    last: Option<char>,
}

impl Answer {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let bytes = [&std::mem::take(&mut self.unfinished), bytes].concat();
        let mut text = String::new();
        let mut chunks = bytes.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            for character in chunk.valid().chars() {
                let is_safe = matches!(character, '\n' | '\t') || !is_control(character);
                if is_safe { text.push(character) } else { text.extend(character.escape_default()) }
            }
            match chunks.peek() {
                Some(_) => text.push(char::REPLACEMENT_CHARACTER),
                None => self.unfinished = chunk.invalid().into(),
            }
        }
        self.last = text.chars().next_back().or(self.last);
        text
    }

    /// What leaves one blank line after the answer, if there was one.
    pub fn finish(self) -> &'static str {
        match self.last {
            _ if !self.unfinished.is_empty() => "\u{fffd}\n\n",
            None => "",
            Some('\n') => "\n",
            Some(_) => "\n\n",
        }
    }
}

pub fn timeline(record: &Record) -> String {
    let ms = |value: Option<f64>| with_unit(value, "ms");
    let count = |value: Option<u64>| value.map_or(UNKNOWN.into(), |value| value.to_string());
    let mut page = Page::default();

    let mut table = Table::new(["Timeline", "at"]);
    table.row(["headers".into(), ms(record.headers_ms)]);
    table.row(["first output".into(), ms(record.ttft_ms)]);
    if record.first_answer_ms != record.ttft_ms {
        table.row(["first answer, after reasoning".into(), ms(record.first_answer_ms)]);
    }
    table.row(["last output".into(), ms(record.last_output_ms)]);
    table.row(["done".into(), ms(record.completion_ms)]);
    table.row(["closed".into(), ms(Some(record.duration_ms))]);
    page.table(table);

    let server = record.server;
    let mut table = Table::new(["Figures", "observed"].into_iter().chain(server.map(|_| "reported")));
    for (name, observed, reported) in [
        ("TTFT", record.ttft_ms, server.map(|server| server.ttft_ms)),
        ("ITL", record.itl_ms, server.map(|server| server.itl_ms)),
        ("E2EL", record.e2el_ms, server.map(|server| server.e2el_ms)),
    ] {
        table.row([name.into(), ms(observed)].into_iter().chain(reported.map(ms)));
    }
    if let Some(queue) = server.and_then(|server| server.queue_ms) {
        table.row(["time in the queue".into(), String::new(), ms(Some(queue))]);
    }
    if let Some(residual) = record.ttft_residual_ms() {
        table.row(["TTFT residual".into(), ms(Some(residual))]);
    }
    table.row(["longest gap".into(), ms(record.longest_gap_ms)]);
    table.row(["one user's rate".into(), with_unit(record.tokens_per_second, "tokens/s")]);
    table.row(["output events".into(), count(record.output_events)]);
    table.row(["input tokens".into(), count(record.input_tokens)]);
    table.row(["output tokens".into(), count(record.output_tokens)]);
    page.table(table);

    let status = record.status.map_or("no response".into(), |status| format!("status {status}"));
    let reason = record.finish_reason.as_ref().map_or(String::new(), |reason| format!(", finish reason {reason}"));
    let model = record.model.as_deref().unwrap_or(UNKNOWN);
    page.paragraph(format!("Outcome: {} ({status}{reason}; API {}, model {model})", record.outcome, record.api));
    page.text()
}
