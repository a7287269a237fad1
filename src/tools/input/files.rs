//! Opens the paths on a command line, where `-` is stdin.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::entry::LogEntry;
use super::log::{InputError, InputStats};
use crate::support::text::plain;
use crate::tools::show::Progress;

const RECORDS_BETWEEN_UPDATES: u64 = 4096;

/// Calls `each` for every record of every log, and shows its progress on a terminal.
pub fn read_logs(paths: &[PathBuf], each: &mut dyn FnMut(&LogEntry)) -> Result<InputStats, InputError> {
    let mut input = InputStats::default();
    let mut progress = Progress::default();
    let mut seen = BTreeSet::new();
    let mut records = 0_u64;
    let mut first_without_records = None;
    for (index, path) in paths.iter().enumerate() {
        let (name, source) = open(path)?;
        // Shell patterns that overlap name a log twice, and reading it twice would double the throughput.
        if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            input.warnings.push(format!("{name} is named twice, and was read once"));
            continue;
        }
        let result = input.read(&name, source, &mut |entry| {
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
    match first_without_records {
        Some(error) if records == 0 => Err(error),
        _ => Ok(input),
    }
}

/// What to call the file in a message, and its bytes.
pub fn open(path: &Path) -> Result<(String, Box<dyn Read>), InputError> {
    if path == Path::new("-") {
        return Ok(("stdin".into(), Box::new(io::stdin().lock())));
    }
    let name = plain(&path.to_string_lossy());
    match File::open(path) {
        Ok(file) => Ok((name, Box::new(file))),
        Err(error) => Err(InputError::Unreadable { name, error }),
    }
}
