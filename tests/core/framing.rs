use std::cell::Cell;

use proptest::collection::vec;
use proptest::sample::select;
use serde_json::json;
use streamgauge::observe::framing::{Piece, sse::Sse};
use streamgauge::record::Outcome;

use crate::sse_standard::{by_our_parser, by_the_standard};
use crate::support::*;

fn events(pieces: &[&[u8]]) -> Vec<String> {
    by_our_parser(pieces).into_iter().map(|data| String::from_utf8(data).unwrap()).collect()
}

#[test]
fn sse_follows_the_standard() {
    for (bytes, expected) in [
        ("data:x\n\ndata: x\r\n\r\ndata: x\r\r", vec!["x", "x", "x"]),
        ("data:  x\n\n", vec![" x"]),
        ("data: a\n: c\nid: 1\ndata: b\n\n", vec!["a\nb"]),
        ("data\n\n", vec![""]),
        ("event: ping\n\n:\n\nData: x\n\ndatax: x\n\ndat\n\n", vec![]),
        ("data: x\n", vec![]),
    ] {
        assert_eq!(events(&[bytes.as_bytes()]), expected, "{bytes:?}");
    }
}

#[test]
fn sse_agrees_with_the_standard_on_random_streams_however_they_are_cut() {
    let words =
        &["data", "data:", "data: ", "event:", "error:", "da", ":", " ", "{", "x", "世", "\n", "\n", "\r", "\r\n"];
    let seen = Cell::new(0);
    for_all(3000, (text_of(words, 60), cuts()), |(text, cuts)| {
        let expected = by_the_standard(&text);
        assert_eq!(events(&split(text.as_bytes(), &cuts)), expected, "{text:?}");
        seen.set(seen.get() + expected.len());
    });
    assert!(seen.get() > 500);
}

#[test]
fn a_lone_cr_ends_an_event_without_waiting_for_more() {
    let record = Run::chat().at(100, format!("data:{}\r\n\r", content("a"))).at(900, "\n").done();
    assert_eq!((record.ttft_ms, record.outcome), (Some(100.0), Outcome::Completed));
}

#[test]
fn only_the_first_byte_order_mark_is_dropped() {
    let event = sse(&content("a"));
    let run =
        Run::chat().at(20, b"\xef").at(30, b"\xbb").at(40, b"\xbf").at(100, &event).at(200, format!("\u{feff}{event}"));
    assert_eq!(run.done().output_events, Some(1));
}

#[test]
fn invalid_utf8_is_output_and_not_an_error() {
    let record = Run::chat().at(100, b"data: {\"choices\":[{\"delta\":{\"content\":\"\xff\"}}]}\n\n").done();
    assert_eq!((record.outcome, record.ttft_ms), (Outcome::Completed, Some(100.0)));
}

#[test]
fn a_huge_closing_event_still_gives_outcome_and_usage() {
    let output = json!([{"content": [{"text": "x".repeat(3 << 20)}]}]);
    let closing = json!({"type": "response.completed", "response": {"output": output, "usage": {"output_tokens": 9}}});
    let run =
        Run::new("/v1/responses", SSE).events(&[json!({"type": "response.output_text.delta", "delta": "x"}), closing]);
    assert_eq!(run.heard.losses, []);
    let record = run.end();
    assert_eq!((record.outcome, record.output_tokens), (Outcome::Completed, Some(9)));
}

#[test]
fn a_whole_reply_hands_on_all_its_text_however_long() {
    let text = "word ".repeat(500_000);
    let run = Run::new(CHAT, JSON).at(100, json!({"choices": [{"message": {"content": text}}]}).to_string());
    assert!(run.heard.losses.is_empty() && run.text() == text);
}

#[test]
fn events_that_repeat_a_pattern_are_read_as_if_each_were_parsed() {
    let shapes = [
        (
            CHAT,
            SSE,
            r#"data: {"id":"1","choices":[{"delta":{"content":"@"},"index":0}]}|data: {"id":"1","choices":[{"delta":{"content":"@"},"index":1}]}"#,
        ),
        (
            CHAT,
            SSE,
            r#"data: {"choices":[{"delta":{"reasoning":"@","reasoning_content":"@"}}]}|data: {"choices":[{"delta":{"content":"@","refusal":"@"}}]}"#,
        ),
        (
            "/v1/responses",
            SSE,
            "event: response.output_text.delta\ndata: {\"delta\":\"@\"}|event: response.output_text.done\ndata: {\"delta\":\"@\"}",
        ),
        ("/v2/models/m/generate_stream", SSE, r#"data: {"text_output":"@","num_output_tokens":2}|: "@""#),
        ("/api/generate", NDJSON, r#"{"response":"@","done":false}|{"thinking":"@","done":false}"#),
    ];
    let texts = ["a", "a", " b", "世界", "", r"\n", r#"x\"y"#, r"\u0061", r#"a","content":"b"#];
    let endings = ["\n\n", "\n\n", "\n\n", "\n\n", "\r\n\r\n", "\n\r"];
    let event = (proptest::bool::weighted(0.2), select(texts.to_vec()), select(endings.to_vec()));
    for_all(1000, (select(shapes.to_vec()), vec(event, 12), edits(), cuts()), |(shape, events, edits, cuts)| {
        let (path, content_type, shapes) = shape;
        let shapes: Vec<_> = shapes.split('|').collect();
        let mut stream = String::new();
        for (is_second_shape, text, ending) in events {
            stream += &shapes[usize::from(is_second_shape)].replace('@', text);
            stream += if content_type == NDJSON { "\n" } else { ending };
        }
        let stream = damage(stream.as_bytes(), &edits);
        let read = |pieces: Vec<&[u8]>| {
            let run = pieces.into_iter().fold(Run::new(path, content_type), |run, piece| run.at(100, piece));
            (run.heard.texts.clone(), run.heard.gaps.len(), run.end())
        };
        // Byte by byte, no event is ever there whole to be matched.
        let parsed = read(stream.chunks(1).collect());
        assert_eq!(read(vec![&stream]), parsed, "{}", String::from_utf8_lossy(&stream));
        assert_eq!(read(split(&stream, &cuts)), parsed, "{}", String::from_utf8_lossy(&stream));
    });
}

#[test]
fn a_byte_order_mark_is_dropped_whole_and_only_at_the_very_start() {
    let (event, marked) = (sse(&content("a")), format!("\u{feff}{}", sse(&content("b"))));
    assert_eq!(Run::chat().at(100, &marked).text(), "b");
    assert_eq!(Run::chat().at(100, event).at(200, marked).text(), "a");
}

#[test]
fn json_outside_of_a_data_line_is_never_output() {
    assert_eq!(Run::chat().at(100, format!("{}\ndata:\n\n", content("a"))).done().ttft_ms, None);
}

#[test]
fn a_number_that_is_cut_in_two_is_one_value() {
    assert_eq!(Run::new(CHAT, JSON).at(100, "[1").at(100, "2]").end(), Run::new(CHAT, JSON).at(100, "[12]").end());
}

#[test]
fn bare_json_runs_from_a_brace_outside_an_event_to_the_next_field_or_comment() {
    let (mut sse, mut input) = (Sse::default(), &b"id: 1\n{a\nb\n: c\nx\n\ndata: d\n{e\n"[..]);
    let bare: Vec<_> =
        std::iter::from_fn(|| sse.next(&mut input)).filter(|piece| matches!(piece, Piece::Bare(_))).collect();
    assert_eq!(bare, [Piece::Bare(b"{a"), Piece::Bare(b"b")]);
}
