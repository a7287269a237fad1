//! Finds the records in one line of a log.

use super::entry::{Damage, LogEntry};

/// Bounds the work on a line that is full of braces.
const MAX_FALSE_STARTS: usize = 8;
/// A shipper may wrap what Docker has wrapped, and a log store that again.
const MAX_WRAPPERS: usize = 3;
/// How the proxy begins a record.
const RECORD_START: &str = "{\"v\"";
/// The end of a key that every record has, as it looks inside a JSON string.
const QUOTED_KEY: &str = "started_at\\";

#[derive(Debug, Default)]
pub struct LineContent {
    pub records: u64,
    pub first_damage: Option<Damage>,
}

pub fn find_records(line: &str, each: &mut dyn FnMut(&LogEntry)) -> LineContent {
    bare_or_wrapped(line, MAX_WRAPPERS, each)
}

fn bare_or_wrapped(text: &str, wrappers: usize, each: &mut dyn FnMut(&LogEntry)) -> LineContent {
    let content = bare(text, each);
    // Clients choose some of a record's strings, so even a damaged record is never searched for others.
    let is_wrapper = content.records == 0 && !text.contains(RECORD_START) && text.contains(QUOTED_KEY);
    if is_wrapper && wrappers > 0 { wrapped(text, wrappers - 1, each) } else { content }
}

/// Tries each brace as the start of a record. A record may follow a prefix, such as the one that `kubectl logs`
/// or `logcli` adds, or the half line that a killed writer left.
fn bare(mut rest: &str, each: &mut dyn FnMut(&LogEntry)) -> LineContent {
    let mut content = LineContent::default();
    let mut false_starts = 0;
    // A brace before a record's key began either that record or a prefix. It was a prefix if a record follows.
    let mut possible_damage = None;
    while false_starts < MAX_FALSE_STARTS
        && let Some(brace) = rest.find('{')
    {
        rest = &rest[brace..];
        match LogEntry::parse(rest) {
            Ok((entry, length)) => {
                content.records += 1;
                each(&entry);
                possible_damage = None;
                rest = &rest[length..];
            }
            Err(damage) => {
                if rest.starts_with(RECORD_START) {
                    content.first_damage.get_or_insert(damage);
                } else if rest.contains("started_at") {
                    possible_damage.get_or_insert(damage);
                }
                false_starts += 1;
                rest = &rest[1..];
            }
        }
    }
    content.first_damage = content.first_damage.or(possible_damage);
    content
}

/// Looks in each JSON string. Docker, journald and Loki all keep a line in one, each under a key of its own.
fn wrapped(mut rest: &str, wrappers: usize, each: &mut dyn FnMut(&LogEntry)) -> LineContent {
    let mut content = LineContent::default();
    while let Some(quote) = rest.find('"') {
        rest = &rest[quote..];
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        match strings.next() {
            Some(Ok(text)) => {
                let inner = bare_or_wrapped(&text, wrappers, each);
                content.records += inner.records;
                content.first_damage = content.first_damage.or(inner.first_damage);
                rest = &rest[strings.byte_offset()..];
            }
            Some(Err(error)) => {
                content.first_damage.get_or_insert(error.into());
                break;
            }
            None => break,
        }
    }
    content
}
