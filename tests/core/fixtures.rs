//! Replies recorded from real servers, against figures that were worked out without this crate.

use std::fs;
use std::path::Path;

use serde_json::Value;
use streamgauge::record::Outcome;

use crate::support::*;

#[test]
fn recorded_replies_give_the_servers_own_counts_however_they_are_cut() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let index: Vec<Value> = serde_json::from_slice(&fs::read(folder.join("index.json")).unwrap()).unwrap();
    assert!(index.len() > 30);
    for_all(4, cuts(), |cuts| check_each(&folder, &index, &cuts));
}

fn check_each(folder: &Path, index: &[Value], cuts: &[usize]) {
    for fixture in index {
        let text = |key: &str| fixture[key].as_str().unwrap();
        let (file, bytes) = (text("file"), fs::read(folder.join(text("file"))).unwrap());
        let run = Run::request(text("path"), &fixture["request"].to_string(), false).head(
            10,
            200,
            &[("content-type", text("content_type"))],
        );
        let run = split(&bytes, cuts).into_iter().fold(run, |run, piece| run.at(100, piece));
        let (choices, read) = (run.heard.texts.len(), run.text());
        let observation = run.finish(200, streamgauge::observe::Ending::Clean);
        if observation.text_is_countable() && choices == 1 {
            // A whole tool call's name and arguments come in the order of their keys.
            let in_order = read.strip_suffix("paint").map_or(read.clone(), |arguments| format!("paint{arguments}"));
            assert_eq!(in_order, text("text"), "{file}");
        }

        let record = observation.into_record(None);
        assert_eq!(
            (record.outcome, record.output_events),
            (Outcome::Completed, fixture["output_events"].as_u64()),
            "{file}"
        );
        assert_eq!(record.finish_reason.as_deref(), fixture["finish_reason"].as_str(), "{file}");
        let counts = (record.input_tokens, record.output_tokens);
        match (text("server"), fixture["output_tokens"].as_u64()) {
            // Its usage covers only the first choice, so we give none.
            ("llamacpp", _) if choices > 1 && !record.stream => assert_eq!(record.output_tokens, None, "{file}"),
            // Without usage, its timings still have the count.
            ("llamacpp", None) => assert_eq!(record.output_tokens, fixture["request"]["max_tokens"].as_u64(), "{file}"),
            (_, output_tokens) => assert_eq!(counts, (fixture["input_tokens"].as_u64(), output_tokens), "{file}"),
        }
    }
}
