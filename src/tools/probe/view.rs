//! One request for people: its answer as it streams, and then its timeline.

use crate::record::{Record, Workload, is_control};
use crate::support::text::{UNKNOWN, with_unit};
use crate::tools::show::{Page, Table};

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

fn ms(value: Option<f64>) -> String {
    with_unit(value, "ms")
}

fn count(value: Option<u64>) -> String {
    value.map_or(UNKNOWN.into(), |value| value.to_string())
}

fn moments(record: &Record) -> Table {
    let mut table = Table::new(["Timeline", "at"]);
    table.row(["headers".into(), ms(record.headers_ms)]);
    match record.workload() {
        Workload::Pooling => {}
        Workload::Speech => {
            table.row(["first audio".into(), ms(record.ttft_ms)]);
            table.row(["last audio".into(), ms(record.last_output_ms)]);
        }
        Workload::Generation | Workload::Transcription => {
            table.row(["first output".into(), ms(record.ttft_ms)]);
            if record.first_answer_ms != record.ttft_ms {
                table.row(["first answer, after reasoning".into(), ms(record.first_answer_ms)]);
            }
            table.row(["last output".into(), ms(record.last_output_ms)]);
        }
    }
    table.row(["done".into(), ms(record.completion_ms)]);
    table.row(["closed".into(), ms(Some(record.duration_ms))]);
    table
}

/// A figure that the workload can't have gets no row, so that `unknown` means it was not measured.
fn figures(record: &Record) -> Table {
    let has_output = record.workload() != Workload::Pooling;
    let has_text = record.workload().has_output_tokens();
    let server = record.server;
    let mut table = Table::new(["Figures", "observed"].into_iter().chain(server.map(|_| "reported")));
    for (applies, name, observed, reported) in [
        (has_output, "TTFT", record.ttft_ms, server.map(|server| server.ttft_ms)),
        (has_text, "ITL", record.itl_ms, server.map(|server| server.itl_ms)),
        (true, "E2EL", record.e2el_ms, server.map(|server| server.e2el_ms)),
    ] {
        if applies {
            table.row([name.into(), ms(observed)].into_iter().chain(reported.map(ms)));
        }
    }
    if let Some(queue) = server.and_then(|server| server.queue_ms) {
        table.row(["time in the queue".into(), String::new(), ms(Some(queue))]);
    }
    if let Some(residual) = record.ttft_residual_ms() {
        table.row(["TTFT residual".into(), ms(Some(residual))]);
    }
    for (applies, name, value) in [
        (has_text, "longest gap", ms(record.longest_gap_ms)),
        (has_text, "one user's rate", with_unit(record.tokens_per_second, "tokens/s")),
        (has_output, "output events", count(record.output_events)),
        (true, "input tokens", count(record.input_tokens)),
        (has_text, "output tokens", count(record.output_tokens)),
    ] {
        if applies {
            table.row([name.into(), value]);
        }
    }
    table
}

pub fn timeline(record: &Record) -> String {
    let mut page = Page::default();
    page.table(moments(record));
    page.table(figures(record));

    let status = record.status.map_or("no response".into(), |status| format!("status {status}"));
    let reason = record.finish_reason.as_ref().map_or(String::new(), |reason| format!(", finish reason {reason}"));
    let model = record.model.as_deref().unwrap_or(UNKNOWN);
    page.paragraph(format!("Outcome: {} ({status}{reason}; API {}, model {model})", record.outcome, record.api));
    page.text()
}
