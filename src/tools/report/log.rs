//! Finds the records in a log, among whatever else was written to it.

use std::io::{self, BufRead, BufReader, Read};

use serde::Serialize;

use super::entry::Fields;
use super::{Entry, canonical, decode};
use crate::tools::show::{counted, plain};

/// A record is under 2 KiB, so this much without a line break is something else.
const MAX_LINE: usize = 1 << 20;
/// Bounds the work on a line that is full of braces.
const MAX_FALSE_STARTS: usize = 8;

/// What was read, over all logs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Input {
    pub records: u64,
    pub blank_lines: u64,
    /// Lines with text that is no whole record.
    pub skipped_lines: u64,
    /// Those of the skipped lines that look like a record.
    pub damaged_records: u64,
    pub warnings: Vec<String>,
}

impl Input {
    /// Reads one more log. The error, as when the log holds no record, starts with `name`.
    pub fn read(&mut self, name: &str, source: impl Read, each: &mut dyn FnMut(&Entry<'_>)) -> Result<(), String> {
        let mut log = Log { input: self, each, lines: 0, records: 0, first_damage: None, has_text: false };
        let result = decode::text(source).and_then(|text| log.read(text));
        let Log { lines, records, first_damage, has_text, .. } = log;
        match result {
            // A compressed log that is still being written ends like this.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && records > 0 => {
                self.warnings.push(format!("{name} is cut short after line {lines}"));
            }
            Err(error) => return Err(format!("{name} can't be read: {error}")),
            Ok(()) => {}
        }
        if records == 0 {
            let why = match first_damage {
                Some(damage) => format!(
                    "{damage}; a log has one JSON object a line, as `jq -c .` writes them, or `jq -c '.[]'` from an array"
                ),
                None if has_text => format!("it has {} of other text; give a --request-log", counted(lines, "line")),
                None => "it is empty".into(),
            };
            return Err(format!("{name} has no records: {why}"));
        }
        self.records += records;
        self.warnings.extend(first_damage.map(|damage| format!("{name}, {damage}")));
        Ok(())
    }

    /// A sentence on what was read and what was not.
    pub fn describe(&self) -> String {
        let mut text = format!("Read {}.", counted(self.records, "record"));
        if self.skipped_lines > 0 {
            let (damaged, other) = (self.damaged_records, self.skipped_lines - self.damaged_records);
            let skipped = counted(self.skipped_lines, "line");
            text += &format!(" Skipped {skipped}: {other} of other text, {damaged} with a damaged record.");
        }
        text.extend(self.warnings.iter().map(|warning| format!(" Warning: {warning}.")));
        text
    }
}

struct Log<'a> {
    input: &'a mut Input,
    each: &'a mut dyn FnMut(&Entry<'_>),
    lines: u64,
    records: u64,
    first_damage: Option<String>,
    has_text: bool,
}

impl Log<'_> {
    fn read(&mut self, text: impl Read) -> io::Result<()> {
        let mut text = BufReader::with_capacity(1 << 16, text);
        let mut line = Vec::new();
        loop {
            // The whole lines that are already buffered are checked at once, and read in place.
            let whole = memchr::memrchr(b'\n', text.buffer()).map_or(0, |last| last + 1);
            if let Ok(lines) = str::from_utf8(&text.buffer()[..whole]) {
                let mut start = 0;
                for end in memchr::memchr_iter(b'\n', lines.as_bytes()) {
                    self.lines += 1;
                    self.line(&lines[start..end]);
                    start = end + 1;
                }
                text.consume(whole);
            }
            line.clear();
            let result = text.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line);
            if line.is_empty() {
                return result.map(drop);
            }
            self.lines += 1;
            if line.len() == MAX_LINE && !line.ends_with(b"\n") {
                self.skip(Some("it is longer than 1 MiB".into()));
                text.skip_until(b'\n')?;
            } else if let Ok(line) = str::from_utf8(&line) {
                self.line(line);
            } else {
                self.line(&String::from_utf8_lossy(&line));
            }
            result?;
        }
    }

    /// Whatever precedes a record is a prefix, such as a BOM or what `kubectl logs` adds. A line can
    /// hold several, as when a writer was killed in mid-line and the next one appended to it.
    fn line(&mut self, line: &str) {
        let (mut rest, records_before, mut false_starts, mut damage) = (line, self.records, 0, None);
        while let Some(start) = rest.find('{').filter(|_| false_starts < MAX_FALSE_STARTS) {
            rest = &rest[start..];
            let fields = canonical::parse(rest).map_or_else(|| parse_any(rest), Ok);
            match fields.and_then(|(fields, length)| Ok((fields.into_entry()?, length))) {
                Ok((entry, length)) => {
                    self.records += 1;
                    (self.each)(&entry);
                    rest = &rest[length..];
                }
                Err(why) => {
                    if rest.starts_with("{\"v\"") || rest.contains("started_at") {
                        damage.get_or_insert(why);
                    }
                    false_starts += 1;
                    rest = &rest[1..];
                }
            }
        }
        if self.records > records_before {
            if damage.is_some() {
                self.skip(damage);
            }
        } else if line.trim_start_matches('\u{feff}').trim().is_empty() {
            self.input.blank_lines += 1;
        } else {
            let is_fragment = line.trim_start().starts_with("\"started_at\"");
            self.skip(damage.or_else(|| is_fragment.then(|| "the record is spread over several lines".into())));
        }
    }

    fn skip(&mut self, damage: Option<String>) {
        self.has_text = true;
        self.input.skipped_lines += 1;
        if let Some(why) = damage {
            self.input.damaged_records += 1;
            self.first_damage.get_or_insert_with(|| format!("line {}: {why}", self.lines));
        }
    }
}

/// The record at the start of `text`, in any layout, and its length.
fn parse_any(text: &str) -> Result<(Fields<'_>, usize), String> {
    let mut objects = serde_json::Deserializer::from_str(text).into_iter();
    let fields = objects.next().ok_or("it is empty")?.map_err(|error| explain(&error))?;
    Ok((fields, objects.byte_offset()))
}

fn explain(error: &serde_json::Error) -> String {
    if error.is_eof() {
        return "the record is cut short".into();
    }
    // serde's position counts from the brace, not from the start of the log.
    let message = error.to_string();
    let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
    format!("{:.200}", plain(&what.replace("expected f64", "expected a number")))
}
