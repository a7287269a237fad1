//! Reads request logs, and counts the lines that hold no record.
//!
//! Other text and damaged records are skipped, and the first damaged line of each file is named. A file with no records
//! is an error, unless it is one among others and holds no damaged record.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::decode;
use super::entry::{LineContent, LogEntry, RecordError, find_records};
use super::seen::SeenRequests;
use crate::support::text::{counted, terminal_safe};
use crate::tools::show::Progress;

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
    AllDamaged { name: String, line: u64, damage: RecordError },
}

/// What was read, over all logs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct InputStats {
    pub records: u64,
    /// Further copies of those records, which are left out.
    pub repeated_records: u64,
    /// Those of the records that `--baseline` has too, and that count only there.
    pub records_in_baseline: u64,
    pub blank_lines: u64,
    /// Lines with text that is no whole record.
    pub skipped_lines: u64,
    /// Those of the skipped lines that look like a record.
    pub damaged_records: u64,
    #[serde(skip)]
    pub record_bytes: u64,
    #[serde(skip)]
    pub damaged_bytes: u64,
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

    /// One damaged line may have swallowed many records, so damage is weighed by its size.
    pub fn lost_records(&self) -> u64 {
        let bytes_a_record = self.record_bytes / (self.records + self.repeated_records).max(1);
        self.damaged_bytes.checked_div(bytes_a_record).unwrap_or(0).max(self.damaged_records)
    }

    /// A sentence on what was read and what was not.
    pub fn describe(&self) -> String {
        let mut text = format!("Read {}.", counted(self.records, "record"));
        if self.repeated_records > 0 {
            text += &format!(" Left out {} of them.", counted(self.repeated_records, "repeat"));
        }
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
    first_damage: Option<(u64, RecordError)>,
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
                self.skip_line(Some(RecordError::LineTooLong));
                self.input.damaged_bytes += (MAX_LINE + text.skip_until(b'\n')?) as u64;
            } else {
                self.read_line(&String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(&line)));
            }
            result?;
        }
    }

    fn read_line(&mut self, line: &str) {
        let content = find_records(line, self.each);
        self.records += content.records;
        self.weigh(line, &content);
        if content.first_damage.is_some() {
            self.skip_line(content.first_damage);
        } else if content.records > 0 {
            // Text around a record is no reason to count the line as skipped.
        } else if line.trim_start_matches('\u{feff}').trim().is_empty() {
            self.input.blank_lines += 1;
        } else if line.trim_start().starts_with("\"started_at\"") {
            self.skip_line(Some(RecordError::SeveralLines));
        } else if line.contains(",\"e2el_ms\":") || line.contains(", \"e2el_ms\":") {
            // The line has lost its start, but no other text has this key.
            self.skip_line(Some(RecordError::CutShort));
        } else {
            self.skip_line(None);
        }
    }

    fn weigh(&mut self, line: &str, content: &LineContent) {
        // No log has NULs of its own. A crash leaves them in place of what was not yet on the disk.
        let nuls = line.matches('\0').count();
        let is_garbled = || line.contains(char::REPLACEMENT_CHARACTER);
        if content.records > 0 {
            self.input.record_bytes += (line.len() - nuls) as u64;
            self.input.damaged_bytes += nuls as u64;
        } else if content.first_damage.is_some() || nuls > 0 || is_garbled() {
            self.input.damaged_bytes += line.len() as u64;
        }
    }

    fn skip_line(&mut self, damage: Option<RecordError>) {
        self.has_text = true;
        self.input.skipped_lines += 1;
        if let Some(damage) = damage {
            self.input.damaged_records += 1;
            self.first_damage.get_or_insert((self.lines, damage));
        }
    }
}

const RECORDS_BETWEEN_UPDATES: u64 = 4096;

/// Calls `each` once for every request in the logs, and shows its progress on a terminal.
pub fn read_logs(paths: &[PathBuf], each: &mut dyn FnMut(&LogEntry)) -> Result<InputStats, InputError> {
    read_logs_noting(paths, &mut SeenRequests::default(), each)
}

/// The same, for a caller that will ask which requests those were.
pub fn read_logs_noting(
    paths: &[PathBuf],
    seen: &mut SeenRequests,
    each: &mut dyn FnMut(&LogEntry),
) -> Result<InputStats, InputError> {
    read_logs_from(paths, open, seen, each)
}

/// The same, for a caller that opens each file itself.
pub fn read_logs_from(
    paths: &[PathBuf],
    mut open: impl FnMut(&Path) -> Result<(String, Box<dyn Read>), InputError>,
    seen: &mut SeenRequests,
    each: &mut dyn FnMut(&LogEntry),
) -> Result<InputStats, InputError> {
    let mut input = InputStats::default();
    let mut progress = Progress::default();
    let mut files = BTreeSet::new();
    let mut repeats = 0;
    let mut records = 0_u64;
    let mut first_without_records = None;
    for (index, path) in paths.iter().enumerate() {
        let (name, source) = open(path)?;
        // Shell patterns that overlap name a log twice, and records without an id would then count twice.
        if !files.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            input.warnings.push(format!("{name} is named twice, and was read once"));
            continue;
        }
        let result = input.read(&name, source, &mut |entry| {
            // Without an id, two records that are alike may still be two requests.
            if !seen.insert(&entry.record) && entry.record.id.is_some() {
                repeats += 1;
                return;
            }
            each(entry);
            records += 1;
            if records.is_multiple_of(RECORDS_BETWEEN_UPDATES) {
                progress.update(|| format!("{records} records, log {} of {}: {name}", index + 1, paths.len()));
            }
        });
        match result {
            // An idle replica's log is empty, and so is one that was just rotated.
            Err(error @ InputError::Empty { .. }) => {
                input.warnings.push(format!("{name} is empty"));
                first_without_records.get_or_insert(error);
            }
            // A container's log has the proxy's own messages, even when it is idle.
            Err(error @ InputError::OtherText { .. }) => {
                input.warnings.push(format!("{name} has no records"));
                first_without_records.get_or_insert(error);
            }
            other => other?,
        }
    }
    seen.check()?;
    match first_without_records {
        Some(error) if records == 0 => Err(error),
        _ => Ok(InputStats { records, repeated_records: repeats, ..input }),
    }
}

/// What to call the file in a message, and its bytes.
pub fn open(path: &Path) -> Result<(String, Box<dyn Read>), InputError> {
    if path == Path::new("-") {
        return Ok(("stdin".into(), Box::new(io::stdin().lock())));
    }
    let name = terminal_safe(&path.to_string_lossy());
    match File::open(path) {
        Ok(file) => Ok((name, Box::new(file))),
        Err(error) => Err(InputError::Unreadable { name, error }),
    }
}
