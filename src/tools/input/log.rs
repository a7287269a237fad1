//! Finds the records in a log, among whatever else was written to it.

use std::io::{self, BufRead, BufReader, Read};

use serde::Serialize;

use super::decode;
use super::entry::{Damage, LogEntry};
use super::line::find_records;
use crate::support::text::counted;

/// A record is under 2 KiB, so this much without a line break is something else.
const MAX_LINE: usize = 1 << 20;

const FORMAT: &str =
    "a --request-log has one JSON object a line, as `jq -c .` writes them, or `jq -c '.[]'` from an array";
const ENCODING: &str = "it is plain, gzip or zstd, in UTF-8 or in UTF-16 with a byte order mark";

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("{name} can't be read: {error}")]
    Unreadable { name: String, error: io::Error },
    #[error("{name} has no records: it is empty")]
    Empty { name: String },
    #[error("{name} has no records: it has {} of other text; {FORMAT}; {ENCODING}", counted(*.lines, "line"))]
    OtherText { name: String, lines: u64 },
    #[error("{name} has no records: line {line}: {damage}; {FORMAT}")]
    AllDamaged { name: String, line: u64, damage: Damage },
}

/// What was read, over all logs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct InputStats {
    pub records: u64,
    pub blank_lines: u64,
    /// Lines with text that is no whole record.
    pub skipped_lines: u64,
    /// Those of the skipped lines that look like a record.
    pub damaged_records: u64,
    pub warnings: Vec<String>,
}

impl InputStats {
    /// Reads one more log, which messages call `name`.
    pub fn read(&mut self, name: &str, source: impl Read, each: &mut dyn FnMut(&LogEntry)) -> Result<(), InputError> {
        let name = name.to_owned();
        let mut log = LogReader { input: self, each, lines: 0, records: 0, first_damage: None, has_text: false };
        let result = decode::text(source).and_then(|text| log.read(text));
        let LogReader { lines, records, first_damage, has_text, .. } = log;
        match result {
            // A compressed log that is still being written ends like this.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && records > 0 => {
                self.warnings.push(format!("{name} is cut short after line {lines}"));
            }
            Err(error) => return Err(InputError::Unreadable { name, error }),
            Ok(()) => {}
        }
        if records == 0 {
            return Err(match first_damage {
                Some((line, damage)) => InputError::AllDamaged { name, line, damage },
                None if has_text => InputError::OtherText { name, lines },
                None => InputError::Empty { name },
            });
        }
        self.records += records;
        if let Some((line, damage)) = first_damage {
            self.warnings.push(format!("{name}, line {line}: {damage}"));
        }
        Ok(())
    }

    /// A sentence on what was read and what was not.
    pub fn describe(&self) -> String {
        let mut text = format!("Read {}.", counted(self.records, "record"));
        if self.skipped_lines > 0 {
            let damaged = self.damaged_records;
            let other = self.skipped_lines - damaged;
            let skipped = counted(self.skipped_lines, "line");
            text += &format!(" Skipped {skipped}: {other} of other text, {damaged} with a damaged record.");
        }
        text.extend(self.warnings.iter().map(|warning| format!(" Warning: {warning}.")));
        text
    }
}

struct LogReader<'a> {
    input: &'a mut InputStats,
    each: &'a mut dyn FnMut(&LogEntry),
    lines: u64,
    records: u64,
    /// With the number of its line.
    first_damage: Option<(u64, Damage)>,
    has_text: bool,
}

impl LogReader<'_> {
    fn read(&mut self, text: impl Read) -> io::Result<()> {
        let mut text = BufReader::with_capacity(1 << 16, text);
        let mut line = Vec::new();
        loop {
            line.clear();
            // A read that fails may still have given a last line, so its error waits until that is handled.
            let result = text.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line);
            if line.is_empty() {
                return result.map(drop);
            }
            self.lines += 1;
            if line.len() == MAX_LINE && !line.ends_with(b"\n") {
                self.skip_line(Some(Damage::LineTooLong));
                text.skip_until(b'\n')?;
            } else {
                self.read_line(&String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(&line)));
            }
            result?;
        }
    }

    fn read_line(&mut self, line: &str) {
        let content = find_records(line, self.each);
        self.records += content.records;
        if content.first_damage.is_some() {
            self.skip_line(content.first_damage);
        } else if content.records > 0 {
            // Text around a record is no reason to count the line as skipped.
        } else if line.trim_start_matches('\u{feff}').trim().is_empty() {
            self.input.blank_lines += 1;
        } else {
            self.skip_line(None);
        }
    }

    fn skip_line(&mut self, damage: Option<Damage>) {
        self.has_text = true;
        self.input.skipped_lines += 1;
        if let Some(damage) = damage {
            self.input.damaged_records += 1;
            self.first_damage.get_or_insert((self.lines, damage));
        }
    }
}
