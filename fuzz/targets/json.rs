//! The JSON scanner, strict and skimming, against serde_json.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use serde::de::IgnoredAny;
use streamgauge::observe::json::{Paths, Scanner, Value, Verdict};
use streamgauge::observe::{Api, Endpoint, RequestScan};
use streamgauge_fuzz::{seed, split, test_files};

static PATHS: LazyLock<Paths<u8>> =
    LazyLock::new(|| Paths::new([("model", 0), ("created", 1), ("choices[].text", 2), ("choices[].index", 3)]));

fuzz_target!(init: seed("json", test_files("fixtures", "whole.json")), |bytes: &[u8]| {
    let (verdict, found) = scan(Scanner::new(&PATHS), &[bytes]);
    assert_eq!(scan(Scanner::new(&PATHS), &split(bytes)), (verdict, found.clone()));
    assert_eq!(ask(&split(bytes)), ask(&[bytes]));

    // Invalid UTF-8 inside a string is let through on purpose.
    let is_json = serde_json::from_str::<IgnoredAny>(&String::from_utf8_lossy(bytes)).is_ok();
    assert!(verdict == Verdict::TooDeep || is_json == (verdict == Verdict::Complete), "{verdict:?}");
    if verdict != Verdict::Complete {
        return;
    }
    assert_eq!(scan(Scanner::skimming(&PATHS), &split(bytes)), (verdict, found.clone()));

    // Where a key comes twice, serde_json keeps the last.
    let Ok(parsed) = serde_json::from_slice::<serde_json::Value>(bytes) else { return };
    if let Some(model) = parsed["model"].as_str() {
        assert_eq!(found.iter().rfind(|(field, _)| *field == 0).map(|(_, text)| &text[..]), Some(model.as_bytes()));
    }
});

/// Each wanted string or number, with its field.
fn scan(mut scanner: Scanner<u8>, pieces: &[&[u8]]) -> (Verdict, Vec<(u8, Vec<u8>)>) {
    let mut found: Vec<(u8, Vec<u8>)> = Vec::new();
    for piece in pieces {
        scanner.feed(piece, &mut |field, value| match value {
            Value::StringStart => found.push((field, Vec::new())),
            Value::Text(text) => found.last_mut().unwrap().1.extend(text),
            Value::Number(number) => found.push((field, number.to_le_bytes().into())),
            _ => {}
        });
    }
    (scanner.verdict(), found)
}

fn ask(pieces: &[&[u8]]) -> streamgauge::observe::Description {
    let mut scan = RequestScan::new(Endpoint::new(Api::Chat, "/"));
    pieces.iter().for_each(|piece| scan.feed(piece));
    scan.description().clone()
}
