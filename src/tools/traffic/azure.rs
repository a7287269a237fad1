//! Reads Azure's public traces, which are CSV with a time and two lengths for each request.

use std::io::{self, BufRead, Read};
use std::time::{Duration, UNIX_EPOCH};

use csv::{ByteRecord, ReaderBuilder, Trim};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::trace::{Row, Trace, TraceError, tokens};
use crate::tools::report::TimeRange;

const COLUMNS: [&str; 3] = ["TIMESTAMP", "ContextTokens", "GeneratedTokens"];

pub(super) fn is_header(line: &str) -> bool {
    let line = line.to_lowercase();
    COLUMNS[1..].iter().any(|name| line.contains(&name.to_lowercase()))
}

pub(super) fn read(mut text: impl BufRead, range: TimeRange, trace: &mut Trace) -> Result<(), TraceError> {
    let (mut header, mut lines_above) = (Vec::new(), 0);
    while text.read_until(b'\n', &mut header)? > 0 && !is_header(&String::from_utf8_lossy(&header)) {
        header.clear();
        lines_above += 1;
    }
    let delimiter = header.iter().copied().find(|byte| b",;\t|".contains(byte)).unwrap_or(b',');
    let mut reader =
        ReaderBuilder::new().delimiter(delimiter).trim(Trim::All).flexible(true).from_reader(header.chain(text));
    let names = reader.byte_headers().map_err(io::Error::from)?.clone();
    let find = |name: &str| names.iter().position(|found| found.eq_ignore_ascii_case(name.as_bytes()));
    let mut columns = [0; 3];
    for (column, name) in columns.iter_mut().zip(COLUMNS) {
        let problem = || format!("there is no column {name}; an Azure trace has {}", COLUMNS.join(", "));
        *column = find(name).ok_or_else(|| TraceError::Line(lines_above + 1, problem()))?;
    }

    let (mut record, mut has_rows) = (ByteRecord::new(), false);
    while reader.read_byte_record(&mut record).map_err(io::Error::from)? {
        // Files that were joined have the header again.
        if record.iter().all(<[u8]>::is_empty) || record == names {
            continue;
        }
        let line = lines_above + record.position().map_or(0, csv::Position::line);
        let row = parse(&record, columns, names.len()).map_err(|problem| TraceError::Line(line, problem))?;
        has_rows = true;
        if range.contains(UNIX_EPOCH + row.time) {
            trace.add(row);
        }
    }
    let images = if find("NumImages").is_some() { " Its images are not sent." } else { "" };
    trace
        .notes
        .push(format!("This is an Azure trace, so no prompts start alike and a cache will get no hits.{images}"));
    if has_rows { Ok(()) } else { Err(TraceError::NoRows) }
}

fn parse(record: &ByteRecord, columns: [usize; 3], width: usize) -> Result<Row, String> {
    if record.iter().skip(width).any(|field| !field.is_empty()) {
        return Err(format!("it has {} values, but the header has {width}", record.len()));
    }
    let [time, input, output] = columns.map(|column| String::from_utf8_lossy(record.get(column).unwrap_or_default()));
    let length = |name: &str, text: &str| {
        // In 1.200, the point may be meant to set the thousands apart.
        let whole = text.strip_suffix(".0").unwrap_or(text).parse::<i64>();
        tokens(
            name,
            whole.map_err(|_| format!("{name} is {text:?}, but must be a whole number in plain digits"))? as f64,
        )
    };
    let since_epoch = parse_time(&time);
    Ok(Row {
        time: since_epoch.ok_or_else(|| format!("TIMESTAMP is {time:?}, but must be like 2023-11-16 18:15:46.68"))?,
        input_tokens: length(COLUMNS[1], &input)?,
        output_tokens: length(COLUMNS[2], &output)?,
        blocks: None,
    })
}

/// The time since 1970. The traces of 2023 name no zone, and the later ones are in UTC.
fn parse_time(text: &str) -> Option<Duration> {
    // A date alone would parse as midnight, and make one burst of a whole day.
    let in_utc = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok().filter(|_| text.contains(':'))?).ok();
    let time = text.parse::<Timestamp>().ok().or_else(in_utc)?;
    Some(Duration::new(time.as_second().try_into().ok()?, time.subsec_nanosecond().try_into().ok()?))
}
