//! A reply on any API gives the same record however it is cut, and one that holds together.
//!
//! The first byte picks the API, and the second the framing.
#![no_main]

use std::time::{Duration, Instant, UNIX_EPOCH};

use libfuzzer_sys::fuzz_target;
use streamgauge::observe::{Api, Arrival, Description, Ending, Listener, Loss, Observer, Update};
use streamgauge::record::{Outcome, Record};
use streamgauge::tools::sim::{Scenario, api_names, example_request, other_api_names};
use streamgauge_fuzz::{seed, split, test_files};

const TYPES: [&str; 3] = ["text/event-stream", "application/x-ndjson", "application/json"];

fuzz_target!(init: seed("reply", examples()), |data: &[u8]| {
    let [api, framing, body @ ..] = data else { return };
    let api = Api::ALL[usize::from(*api) % Api::ALL.len()];
    let asked = Description::new(api, framing & 4 == 0);
    let content_type = TYPES[usize::from(framing & 3) % TYPES.len()];

    // Cut up, few events are there whole to be matched with the one before, so this checks that too.
    assert_eq!(read(&asked, content_type, &split(body), 0), read(&asked, content_type, &[body], 0));

    let (record, _) = read(&asked, content_type, &split(body), 1);
    assert_eq!(record.e2el_ms.is_some(), record.outcome == Outcome::Completed);
    assert_eq!(record.completion_ms.is_some(), record.outcome.is_success());
    let times = [record.ttft_ms, record.first_answer_ms, record.last_output_ms, record.e2el_ms, record.completion_ms];
    assert!(times.into_iter().flatten().chain([record.duration_ms]).is_sorted(), "{record:?}");
    let written: Record = serde_json::from_slice(&record.to_line()).unwrap();
    assert_eq!((written.model, written.output_tokens), (record.model, record.output_tokens));
});

fn examples() -> Vec<Vec<u8>> {
    let mut examples = Vec::new();
    for (name, stream) in
        api_names().into_iter().chain(other_api_names()).flat_map(|name| [(name, true), (name, false)])
    {
        let (method, target, prompt) = example_request(name, stream);
        let api = Api::ALL.iter().position(|api| api.name() == name.trim_end_matches("-array")).unwrap();
        for scenario in Scenario::ALL {
            let script = scenario.script(method, &target, prompt.as_bytes()).unwrap();
            let framing = TYPES.iter().position(|known| script.content_type.starts_with(known)).unwrap_or(0);
            let body = script.body();
            examples.push([api as u8, framing as u8 | u8::from(!stream) << 2].into_iter().chain(body).collect());
        }
    }
    // The fuzzer keeps those for which it finds the right API.
    for (suffix, framing) in [(".sse", 0), (".ndjson", 1), ("whole.json", 6)] {
        for body in test_files("fixtures", suffix) {
            examples.extend((0..Api::ALL.len() as u8).map(|api| [&[api, framing], &body[..]].concat()));
        }
    }
    examples
}

/// By choice.
#[derive(Default)]
struct Texts(Vec<Vec<u8>>);

impl Listener for Texts {
    fn text(&mut self, choice: usize, text: &[u8]) {
        self.0.resize(self.0.len().max(choice + 1), Vec::new());
        self.0[choice].extend(text);
    }

    fn update(&mut self, _: Update<'_>) {}
    fn lost(&mut self, _: Loss) {}
}

/// The record, and each choice's text if that is to be counted. Pieces come `step` ms apart.
fn read(asked: &Description, content_type: &str, pieces: &[&[u8]], step: u64) -> (Record, Option<Vec<Vec<u8>>>) {
    let mut now = Instant::now();
    let arrival = Arrival { id: 1, at: now, wall_clock: UNIX_EPOCH, concurrency: 1, trace_id: None };
    let (mut observer, mut texts) = (Observer::new(arrival, false), Texts::default());
    observer.head(asked, 200, &|name| (name == "content-type").then_some(content_type), now);
    for piece in pieces {
        now += Duration::from_millis(step);
        observer.body(piece, now.into(), &mut texts);
    }
    let observation = observer.finish(asked.clone(), Ending::Clean, now);
    let texts = observation.text_is_countable().then_some(texts.0);
    (observation.into_record(None), texts)
}
