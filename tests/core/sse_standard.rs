//! The data of each server-sent event, read in two ways that must agree. The fuzzer uses them too.

use streamgauge::observe::framing::{Piece, sse::Sse};

pub fn by_our_parser(pieces: &[&[u8]]) -> Vec<Vec<u8>> {
    let (mut sse, mut data, mut events) = (Sse::default(), vec![], vec![]);
    for mut input in pieces.iter().copied() {
        while let Some(piece) = sse.next(&mut input) {
            match piece {
                Piece::Data(bytes) => data.extend(bytes),
                Piece::End { had_data: true } => events.push(std::mem::take(&mut data)),
                _ => {}
            }
        }
    }
    events
}

/// The HTML Standard's algorithm, on a whole text.
pub fn by_the_standard(text: &str) -> Vec<String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut data, mut events) = (vec![], vec![]);
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        match line.split_once(':').unwrap_or((line, "")) {
            _ if line.is_empty() && !data.is_empty() => events.push(std::mem::take(&mut data).join("\n")),
            ("data", value) => data.push(value.strip_prefix(' ').unwrap_or(value)),
            _ => {}
        }
    }
    events
}
