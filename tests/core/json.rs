use std::cell::Cell;
use std::sync::LazyLock;

use proptest::sample::select;
use serde_json::json;
use streamgauge::observe::json::{Paths, Scanner, Value, Verdict};

use crate::support::{cuts, damage, edits, for_all, split, text_of};

static PATHS: LazyLock<Paths<u8>> = LazyLock::new(|| Paths::new([("text", 0), ("list[].text", 1), ("list[].n", 2)]));

#[derive(Debug, Default, PartialEq)]
struct Found {
    text: Vec<u8>,
    listed: Vec<u8>,
    numbers: Vec<f64>,
}

fn scan(pieces: &[&[u8]]) -> (Verdict, Found) {
    scan_with(Scanner::new(&PATHS), pieces)
}

fn scan_with(mut scanner: Scanner<u8>, pieces: &[&[u8]]) -> (Verdict, Found) {
    let mut found = Found::default();
    for piece in pieces {
        scanner.feed(piece, &mut |field, value| match (field, value) {
            (0, Value::Text(text)) => found.text.extend(text),
            (1, Value::Text(text)) => found.listed.extend(text),
            (2, Value::Number(number)) => found.numbers.push(number),
            _ => {}
        });
    }
    (scanner.verdict(), found)
}

const DOCUMENT: &str = r#" { "other": {"text": "no", "list": [[{"n": 1}], {}, [], true, false, null]},
  "t\u0065xt" : "a\"\\\/\b\f\n\r\t\u00e9\ud83d\ude00 世 and a longer run of plain text",
  "list": [{"n": -0.5e+2, "text": "x"}, 7, "y", {"deep": {"n": 2}, "n": 0}, {"n": 120}],
  "a key that is longer than the scanner's room for one": 1.25 } "#;

#[test]
fn wanted_fields_are_found_and_unescaped_however_the_bytes_are_cut() {
    let parsed: serde_json::Value = serde_json::from_str(DOCUMENT).unwrap();
    let expected =
        Found { text: parsed["text"].as_str().unwrap().into(), listed: b"x".into(), numbers: vec![-50.0, 0.0, 120.0] };
    for cut in 0..DOCUMENT.len() {
        let (front, back) = DOCUMENT.as_bytes().split_at(cut);
        let (verdict, found) = scan(&[front, back]);
        assert_eq!((verdict, &found), (Verdict::Complete, &expected), "cut at {cut}");
    }
}

#[test]
fn damaged_documents_are_judged_as_serde_json_judges_them() {
    let valid = Cell::new(0);
    for_all(6000, (select(&[DOCUMENT, "[0,-1.5e3]", "10"][..]), edits(), cuts()), |(original, edits, cuts)| {
        let bytes = damage(original.as_bytes(), &edits);
        let expected = serde_json::from_str::<serde::de::IgnoredAny>(&String::from_utf8_lossy(&bytes)).is_ok();
        let whole = scan(&[&bytes]);
        assert_eq!(whole.0 == Verdict::Complete, expected, "{}", String::from_utf8_lossy(&bytes));
        assert_eq!(scan(&split(&bytes, &cuts)), whole);
        valid.set(valid.get() + usize::from(expected));
    });
    assert!((500..5500).contains(&valid.get()));
}

#[test]
fn skimming_finds_the_same_whatever_the_unwanted_strings_hold() {
    let text = || text_of(&["\\", "\"", "a", "\n"], 11);
    for_all(500, ([text(), text(), text(), text()], cuts()), |([first, nested, wanted, last], cuts)| {
        let document = json!({"before": [first, {"text": nested}], "text": wanted, "z": last}).to_string();
        let (verdict, found) = scan_with(Scanner::skimming(&PATHS), &split(document.as_bytes(), &cuts));
        assert_eq!((verdict, found.text), (Verdict::Complete, wanted.into()), "{document}");
    });
    let bad_escape: &[&[u8]] = &[br#"{"a":"\x"}"#];
    assert_eq!(scan(bad_escape).0, Verdict::Invalid);
    let mut skimming = Scanner::skimming(&PATHS);
    skimming.reset();
    assert_eq!(scan_with(skimming, bad_escape).0, Verdict::Complete);
}

#[test]
fn a_document_that_awaits_a_value_is_blank_only_if_it_has_not_begun() {
    assert_eq!([scan(&[b" "]).0, scan(&[b"[1,"]).0], [Verdict::Blank, Verdict::Unfinished]);
}

#[test]
fn lone_surrogates_become_replacement_characters() {
    let (_, found) = scan(&[br#"{"text":"\ud83d-\ude00\ud83d\ud83d\ude00\ud83d\u0041\ud83d"}"#]);
    assert_eq!(String::from_utf8(found.text).unwrap(), "\u{fffd}-\u{fffd}\u{fffd}😀\u{fffd}A\u{fffd}");
}

#[test]
fn depth_is_followed_to_128() {
    let nested = |depth| {
        (0..depth).fold(json!(1), |inner, level| if level % 2 == 0 { json!([inner]) } else { json!({"a": inner}) })
    };
    assert_eq!(scan(&[nested(128).to_string().as_bytes()]).0, Verdict::Complete);
    assert_eq!(scan(&[nested(129).to_string().as_bytes()]).0, Verdict::TooDeep);
}

#[test]
fn a_bracket_closes_only_its_own_kind() {
    assert_eq!([scan(&[br#"{"a":1]"#]).0, scan(&[b"[1}"]).0], [Verdict::Invalid; 2]);
}
