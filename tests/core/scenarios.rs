//! Every API against every scenario of the simulated server, whose events are written apart from the core.

use streamgauge::observe::{Api, Ending};
use streamgauge::record::Cause;
use streamgauge::record::{Outcome, Outcome::*, Record};
use streamgauge::tools::sim::{Scenario, api_names, example_request, other_api_names};

use crate::support::*;

fn play(name: &str, scenario: Scenario, stream: bool) -> (Record, String) {
    let (method, target, body) = example_request(name, stream);
    let script = scenario.script(method, &target, body.as_bytes()).unwrap();
    let mut headers: Vec<(&str, &str)> = script.headers.iter().map(|(name, value)| (&**name, &**value)).collect();
    headers.push(("content-type", script.content_type));
    let mut run = Run::request(target.split('?').next().unwrap(), &body, false).head(0, script.status, &headers);
    let (end, ending) = if scenario.name() == "timeout" {
        (Scenario::DEADLINE, Ending::Failed(Cause::RequestTimeout))
    } else {
        (script.close, Ending::Clean)
    };
    for (at, bytes) in script.pieces.iter().filter(|(at, _)| *at <= end) {
        run = run.at(at.as_millis() as u64, bytes);
    }
    let text = run.text();
    (run.finish(end.as_millis() as u64, ending).into_record(None), text)
}

fn expected(scenario: Scenario) -> Outcome {
    match scenario.name() {
        "normal" => Completed,
        "empty" => Empty,
        "eof" | "unterminated" => Incomplete,
        "timeout" => Timeout,
        "error" => StreamError,
        "malformed" => Malformed,
        "http-error" => HttpError,
        other => panic!("no expectation for {other}"),
    }
}

#[test]
fn every_api_gives_every_scenario_its_outcome_and_times() {
    for &api in Api::ALL {
        assert!([api_names(), other_api_names()].concat().contains(&api.name()));
    }
    for name in api_names() {
        for scenario in Scenario::ALL {
            let (record, text) = play(name, scenario, true);
            let case = format!("{name} {}: {record:?}", scenario.name());
            // Triton's only done signal is a clean end.
            let outcome =
                if name == "triton" && expected(scenario) == Incomplete { Completed } else { expected(scenario) };
            assert_eq!(
                (&*record.api, record.outcome, record.stream),
                (name.trim_end_matches("-array"), outcome, true),
                "{case}"
            );
            let times = [record.ttft_ms, record.e2el_ms, record.completion_ms];
            match (scenario.name(), outcome) {
                ("normal", _) => {
                    assert_eq!(times, [350.0, 570.0, 670.0].map(Some), "{case}");
                    assert_eq!((record.output_events, text.as_str()), (Some(3), "Hello, 世界!"), "{case}");
                }
                ("empty", _) => assert_eq!(times, [None, None, Some(100.0)], "{case}"),
                (_, Incomplete) => assert_eq!(times, [Some(350.0), None, None], "{case}"),
                (_, Completed) => assert_eq!(times[0], Some(350.0), "{case}"),
                _ => assert_eq!(times, [None; 3], "{case}"),
            }
        }
    }
}

#[test]
fn every_api_is_read_unstreamed() {
    for name in api_names().into_iter().filter(|&name| name != "delta") {
        for scenario in Scenario::ALL {
            let (record, text) = play(name, scenario, false);
            let case = format!("{name} {}: {record:?}", scenario.name());
            assert_eq!((record.outcome, record.stream, record.ttft_ms), (expected(scenario), false, None), "{case}");
            if record.outcome == Completed {
                assert_eq!((record.e2el_ms, text.as_str()), (Some(670.0), "Hello, 世界!"), "{case}");
            }
        }
    }
}

#[test]
fn any_split_of_the_same_bytes_gives_the_same_record_even_when_they_are_damaged() {
    for (name, stream) in
        api_names().into_iter().chain(other_api_names()).flat_map(|name| [(name, true), (name, false)])
    {
        let (method, target, body) = example_request(name, stream);
        for scenario in Scenario::ALL {
            let script = scenario.script(method, &target, body.as_bytes()).unwrap();
            // Raw audio has no events but its reads.
            if script.content_type == "audio/pcm" {
                continue;
            }
            let sound = script.body();
            let read = |pieces: &[&[u8]]| {
                let run = Run::request(target.split('?').next().unwrap(), &body, false).head(
                    0,
                    200,
                    &[("content-type", script.content_type)],
                );
                let run = pieces.iter().fold(run, |run, piece| run.at(100, piece));
                let text = run.text();
                let observation = run.finish(200, Ending::Clean);
                (observation.text_is_countable().then_some(text), observation.into_record(None))
            };
            for_all(12, (edits(), cuts()), |(edits, cuts)| {
                let bytes = damage(&sound, &edits);
                assert_eq!(read(&split(&bytes, &cuts)), read(&[&bytes]), "{}", String::from_utf8_lossy(&bytes));
            });
        }
    }
}

#[test]
fn pooling_and_audio_give_every_scenario_its_outcome() {
    for name in other_api_names() {
        for scenario in Scenario::ALL {
            let (record, _) = play(name, scenario, true);
            assert_eq!((&*record.api, record.outcome), (name, expected(scenario)), "{}", scenario.name());
        }
    }
}
