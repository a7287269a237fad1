//! A fast reader for a record that is laid out exactly as `Record::to_line` writes it.
//!
//! Nearly every line is, and knowing the next key saves most of a JSON parser's work. Anything else
//! gives `None`, and is left to serde.

use super::entry::{Fields, Text};
use crate::observe::json::plain_length;
use crate::record::ServerTimings;

/// Up to this many digits fit in a float exactly.
const MAX_DIGITS: usize = 15;

/// The record at the start of `text`, and its length.
pub(super) fn parse(text: &str) -> Option<(Fields<'_>, usize)> {
    let mut at = Cursor { text, position: 0 };
    let v = at.number(b"{\"v\":")?;
    let started_at = at.string(b",\"started_at\":")??;
    at.string(b",\"api\":")?;
    let model = at.string(b",\"model\":")?;
    let stream =
        if at.take(b",\"stream\":true").is_some() { true } else { at.take(b",\"stream\":false").map(|()| false)? };
    at.number(b",\"status\":")?;
    let outcome = at.string(b",\"outcome\":")??;
    at.string(b",\"finish_reason\":")?;
    at.number(b",\"headers_ms\":")?;
    let ttft_ms = at.number(b",\"ttft_ms\":")?;
    at.number(b",\"first_answer_ms\":")?;
    let last_output_ms = at.number(b",\"last_output_ms\":")?;
    let e2el_ms = at.number(b",\"e2el_ms\":")?;
    let completion_ms = at.number(b",\"completion_ms\":")?;
    let duration_ms = at.number(b",\"duration_ms\":")??;
    let itl_ms = at.number(b",\"itl_ms\":")?;
    at.number(b",\"longest_gap_ms\":")?;
    let client_wait_ms = at.number(b",\"client_wait_ms\":")?;
    let tokens_per_second = at.number(b",\"tokens_per_second\":")?;
    at.number(b",\"output_events\":")?;
    at.number(b",\"input_tokens\":")?;
    let output_tokens = at.number(b",\"output_tokens\":")?;
    at.number(b",\"hidden_tokens\":")?;
    at.string(b",\"token_source\":")?;
    let fields = Fields {
        v,
        started_at,
        model,
        stream: Some(stream),
        outcome,
        ttft_ms,
        last_output_ms,
        e2el_ms,
        completion_ms,
        duration_ms,
        itl_ms,
        client_wait_ms,
        tokens_per_second,
        output_tokens,
        usage_tokens: at.number(b",\"usage_tokens\":")?,
        tokenizer_tokens: at.number(b",\"tokenizer_tokens\":")?,
        concurrency: at.number(b",\"concurrency\":")?,
        trace_id: at.string(b",\"trace_id\":")?,
        response_id: at.string(b",\"response_id\":")?,
        server: at.server()?,
    };
    at.take(b"}")?;
    Some((fields, at.position))
}

/// Each method returns `None` for text that it does not expect, and `Some(None)` for `null`.
struct Cursor<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.position..).unwrap_or_default()
    }

    /// With the length a constant, the comparison needs no call.
    #[inline]
    fn take<const N: usize>(&mut self, literal: &[u8; N]) -> Option<()> {
        (self.rest().first_chunk() == Some(literal)).then(|| self.position += N)
    }

    #[inline]
    fn number<const N: usize>(&mut self, key: &[u8; N]) -> Option<Option<f64>> {
        const SCALES: [f64; 4] = [1.0, 1e1, 1e2, 1e3];
        self.take(key)?;
        let (mut mantissa, is_padded) = (0, self.rest().first() == Some(&b'0'));
        let whole = self.digits(&mut mantissa);
        if whole == 0 {
            return self.take(b"null").map(|()| None);
        }
        let decimals = self.take(b".").map(|()| self.digits(&mut mantissa));
        if decimals == Some(0) || (whole > 1 && is_padded) {
            return None;
        }
        let decimals = decimals.unwrap_or(0);
        let scale = SCALES.get(decimals).filter(|_| whole + decimals <= MAX_DIGITS)?;
        Some(Some(mantissa as f64 / scale))
    }

    #[inline]
    fn digits(&mut self, mantissa: &mut i64) -> usize {
        let mut count = 0;
        for digit in self.rest().iter().take_while(|byte| byte.is_ascii_digit()) {
            *mantissa = mantissa.wrapping_mul(10).wrapping_add(i64::from(digit - b'0'));
            count += 1;
        }
        self.position += count;
        count
    }

    #[inline]
    fn string<const N: usize>(&mut self, key: &[u8; N]) -> Option<Option<Text<'a>>> {
        self.take(key)?;
        if self.take(b"\"").is_none() {
            return self.take(b"null").map(|()| None);
        }
        let start = self.position;
        self.position += plain_length(self.rest());
        let value = self.text.get(start..self.position)?;
        self.take(b"\"").map(|()| Some(Text(value.into())))
    }

    fn server(&mut self) -> Option<Option<ServerTimings>> {
        if self.take(b",\"server\":null").is_some() {
            return Some(None);
        }
        let server = ServerTimings {
            ttft_ms: self.number(b",\"server\":{\"ttft_ms\":")?,
            queue_ms: self.number(b",\"queue_ms\":")?,
            itl_ms: self.number(b",\"itl_ms\":")?,
            e2el_ms: self.number(b",\"e2el_ms\":")?,
        };
        self.take(b"}").map(|()| Some(server))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Record;

    /// A key that is added to the record, but not above, would make every log slow.
    #[test]
    fn what_the_proxy_writes_is_read_as_serde_reads_it() {
        for line in include_str!("../../../tests/data/requests.jsonl").lines() {
            let written = serde_json::from_str::<Record>(line).unwrap().to_line();
            let line = str::from_utf8(&written).unwrap().trim_end();
            assert_eq!(parse(line), Some((serde_json::from_str(line).unwrap(), line.len())));
            assert!((0..line.len()).filter_map(|length| line.get(..length)).all(|cut| parse(cut).is_none()));
            for (usual, other) in [
                ("\"chat\"", r#""ch\"at""#),
                (":5.0", ":5e3"),
                (":5.0", ":5.0001"),
                (":5.0", ":-5"),
                (":5.0", ":05"),
                (":5.0", ":5."),
                ("\"chat\"", "\"\t\""),
            ] {
                assert_eq!(parse(&line.replacen(usual, other, 1)), None, "{other}");
            }
        }
    }
}
