//! Events that a gateway adds to a reply.

use serde_json::{Value, json};
use streamgauge::observe::Ending;
use streamgauge::record::Outcome;

use crate::support::*;

fn bare(text: &str) -> Value {
    json!({"choices": [{"delta": {"reasoning_content": text}}]})
}

fn bare_answer(text: &str) -> Value {
    json!({"choices": [{"delta": {"content": text}}]})
}

fn named(name: &str, text: &str) -> Value {
    with(content(text), json!({"id": format!("id-{name}"), "model": name}))
}

#[test]
fn a_banner_is_no_output_and_a_known_one_is_no_work() {
    let in_doubt = (["Loading", ".", ".", "\n"], Some(std::time::Duration::from_millis(400)));
    for (banner, last_work) in [(["━━━", "loading", "━━━", "\n"], None), in_doubt] {
        let run = Run::chat().events(&banner.map(bare));
        assert_eq!(run.observer.progress(&asked(CHAT, "{}")).last_work, last_work);
        let run = run.events(&[named("m", "a"), named("m", "b"), usage(2)]);
        assert_eq!((run.text(), run.heard.gaps.clone()), ("ab".into(), vec![100]));
        let record = run.done();
        assert_eq!((record.ttft_ms, record.itl_ms, record.output_events), (Some(500.0), Some(100.0), Some(2)));
    }
}

#[test]
fn a_server_whose_events_are_as_bare_as_a_banner_is_still_measured() {
    let reply = [bare("So"), bare(" it"), bare(" is"), bare_answer("Yes"), usage(4)];
    let record = Run::chat().events(&reply).done();
    assert_eq!((record.ttft_ms, record.first_answer_ms), (Some(100.0), Some(400.0)));
    assert_eq!((record.itl_ms, record.longest_gap_ms, record.output_events), (Some(100.0), Some(100.0), Some(4)));

    let behind_a_banner = Run::chat().events(&["━━━", "loading", "━━━", " "].map(bare)).events(&reply).done();
    assert_eq!((behind_a_banner.ttft_ms, behind_a_banner.itl_ms), (Some(500.0), Some(100.0)));
    assert_eq!(Run::chat().events(&[bare("So")]).done().outcome, Outcome::Completed);
}

#[test]
fn names_come_from_the_server_and_not_from_fillers() {
    for filler in [named("keepalive", ""), named("keepalive", " "), named("gateway", "")] {
        let record = Run::chat().events(&[filler, named("m", "a"), named("later", "b")]).done();
        assert_eq!((record.model.as_deref(), record.response_id.as_deref()), (Some("m"), Some("id-m")));
        assert_eq!(record.ttft_ms, Some(200.0));
    }
    let left = |events| Run::chat().events(events).finish(900, Ending::ClientLeft).into_record(None).model;
    let events = [named("m", ""), named("keepalive", "")];
    assert_eq!([left(&events), left(&events[1..])], [Some("m".into()), None]);
}

#[test]
fn a_model_may_be_called_keepalive() {
    assert_eq!(Run::chat().events(&[named("keepalive", "a")]).done().model.as_deref(), Some("keepalive"));
}
