//! When the engine counts as hung or stuck, with `--hang-after` at 60 s.

use streamgauge::diagnose::hang::Health;
use streamgauge::exchange::Ending;
use streamgauge::record::Cause;

use super::play::{Act, Plan, play, records};
use crate::support::CHAT;

const S: u64 = 1000;

fn stream(sent_s: u64) -> Plan {
    Plan::stream(sent_s * S, 100)
}

fn gives_up(sent_s: u64, after_s: u64) -> Plan {
    stream(sent_s).at((sent_s + after_s) * S, Act::End(Ending::ClientLeft))
}

/// The seconds of the first ten minutes at which the engine's health enters or leaves `state`.
fn changes_of(state: &Health, plans: &[Plan]) -> Vec<usize> {
    let states: Vec<_> = play(plans, 600).health.iter().map(|health| health == state).collect();
    assert!(!states[0]);
    (1..600).filter(|&second| states[second] != states[second - 1]).collect()
}

fn changes(plans: &[Plan]) -> Vec<usize> {
    changes_of(&Health::Hung(None), plans)
}

fn is_always_well(plans: &[Plan]) -> bool {
    play(plans, 600).health.iter().all(|health| *health == Health::Well)
}

/// A short reply every 5 s, for ten minutes.
fn served(model: &'static str) -> Vec<Plan> {
    (0..120).map(|n| stream(n * 5).to(CHAT, model).outputs([n * 5 * S + 100]).done()).collect()
}

/// An unstreamed request to `path` every 5 s, which gets `reply`.
fn answered(path: &'static str, reply: &'static str) -> Vec<Plan> {
    let plan = |at| Plan::unstreamed(at, 100).to(path, "m").at(at + 10, Act::Body(reply));
    (1..120).map(|n| plan(n * 5 * S).at(n * 5 * S + 10, Act::End(Ending::Clean))).collect()
}

fn and(mut plans: Vec<Plan>, more: impl IntoIterator<Item = Plan>) -> Vec<Plan> {
    plans.extend(more);
    plans
}

#[test]
fn it_is_hung_from_the_limit_until_any_output() {
    assert_eq!(changes(&[stream(10).outputs([200 * S]).done()]), [70, 200]);
    assert_eq!(changes(&[stream(0).outputs([5 * S, 100 * S]).done()]), [65, 100]);
    let unstreamed = Plan::unstreamed(80 * S, 100).at(90 * S, Act::Finish);
    assert_eq!(changes(&[stream(0), unstreamed]), [60, 90, 150]);
}

#[test]
fn pings_and_refusals_are_not_output() {
    let pinged = (1..60).fold(stream(0), |plan, n| plan.at(n * 10 * S, Act::Ping));
    assert_eq!(changes(&[pinged, stream(30).at(30 * S, Act::Refuse(400))]), [60]);
}

#[test]
fn clients_that_give_up_and_retry_do_not_hide_it() {
    let retries: Vec<_> = (0..10).map(|n| gives_up(n * 10, 10)).collect();
    assert_eq!(changes(&retries), [60, 160]);
    let with_back_off: Vec<_> = (0..8).map(|n| gives_up(n * 15, 10)).collect();
    assert_eq!(changes(&with_back_off), [85, 175]);
    let timeout = |sent: u64| stream(sent).at((sent + 30) * S, Act::End(Ending::Failed(Cause::SilenceTimeout)));
    assert_eq!(changes(&[timeout(0), timeout(30)]), [60, 120]);
}

#[test]
fn waits_that_overlap_count_once() {
    assert_eq!(changes(&[gives_up(0, 40), gives_up(10, 40), gives_up(20, 35)]), [0; 0]);
    assert_eq!(changes(&[stream(0), gives_up(50, 5)]), [60]);
}

#[test]
fn an_idle_engine_is_not_hung() {
    assert_eq!(changes(&[]), [0; 0]);
    assert_eq!(changes(&[stream(0).outputs([S]).done(), stream(400).outputs([430 * S]).done()]), [0; 0]);
    assert_eq!(changes(&[gives_up(0, 50), gives_up(110, 50), gives_up(300, 50)]), [0; 0]);
}

#[test]
fn a_long_queue_is_no_hang_while_others_have_output() {
    let busy = stream(0).every(30 * S, S, 600 * S);
    assert_eq!(changes(&[busy, stream(0), gives_up(5, 200)]), [0; 0]);
    let mut behind_unstreamed: Vec<_> = (1..13).map(|n| Plan::unstreamed(0, 100).at(n * 50 * S, Act::Finish)).collect();
    behind_unstreamed.push(stream(1));
    assert_eq!(changes(&behind_unstreamed), [0; 0]);
}

#[test]
fn a_long_unstreamed_reply_is_no_hang_and_a_stream_behind_it_gets_more_time() {
    let unstreamed = || Plan::unstreamed(0, 100);
    assert_eq!(changes(&[unstreamed()]), [0; 0]);
    assert_eq!(changes(&[unstreamed(), stream(10)]), [310]);
    // A stream that has begun is not queued, and nor is one behind a request that came after it.
    assert_eq!(changes(&[unstreamed(), stream(10).outputs([11 * S])]), [71]);
    assert_eq!(changes(&[stream(0), Plan::unstreamed(S, 100)]), [60]);
}

#[test]
fn a_slow_client_is_no_hang() {
    assert_eq!(changes(&[Plan::uploading(0, 100)]), [0; 0]);
    assert_eq!(changes(&[Plan::uploading(0, 100).at(100 * S, Act::EndUpload)]), [160]);
    let slow_reader = || stream(0).outputs([S]).at(S, Act::Block);
    assert_eq!(changes(&[slow_reader().at(200 * S, Act::Resume)]), [260]);
    assert_eq!(changes(&[slow_reader(), stream(10)]), [310]);
}

#[test]
fn refusals_do_not_add_up_to_a_hang_however_long_each_took() {
    let error = Act::Body("data: {\"error\":{\"message\":\"too long\"}}\n\n");
    for answer in [Act::Refuse(400), Act::Refuse(429), Act::Refuse(503), error, Act::End(Ending::Failed(Cause::Reset))]
    {
        let refused: Vec<_> = (0..20).map(|n| stream(n * 10).at((n + 1) * 10 * S, answer)).collect();
        assert!(is_always_well(&refused), "{answer:?}");
    }
}

#[test]
fn a_gateways_timeouts_do() {
    let errors: Vec<_> = (0..10).map(|n| stream(n * 10).at((n + 1) * 10 * S, Act::Refuse(504))).collect();
    assert_eq!(changes(&errors), [60, 160]);
}

#[test]
fn errors_line_feeds_empty_replies_and_other_workloads_are_no_progress() {
    for (path, reply) in [
        (CHAT, r#"{"error":{"message":"the engine is dead"}}"#),
        (CHAT, "\n"),
        ("/api/generate", r#"{"model":"m","response":"","done":true,"done_reason":"load"}"#),
        ("/v1/embeddings", r#"{"data":[{"embedding":[0.5]}],"usage":{"prompt_tokens":2}}"#),
    ] {
        assert_eq!(changes(&and(answered(path, reply), [stream(0)])), [60], "{reply}");
    }
    let whole = r#"{"choices":[{"message":{"content":"a"}}]}"#;
    assert_eq!(changes(&and(answered(CHAT, whole), [stream(0)])), [0; 0]);
}

#[test]
fn a_prefill_or_a_count_is_progress_while_it_advances() {
    let prefill = |n| format!(r#"{{"choices":[{{"delta":{{}}}}],"prompt_progress":{{"processed":{n}}}}}"#);
    let count = |n| format!(r#"{{"choices":[{{"delta":{{}}}}],"usage":{{"completion_tokens":{n}}}}}"#);
    for event in [prefill, count] {
        // The figure rises until 200 s, and is only repeated after that.
        let report = |n: u64| Act::Body(format!("data: {}\n\n", event(n.min(10))).leak());
        assert_eq!(changes(&[(1..30).fold(stream(0), |plan, n| plan.at(n * 20 * S, report(n)))]), [260]);
    }
}

#[test]
fn an_upload_that_the_engine_does_not_take_is_owed() {
    let blocked = |at_s| Plan::uploading(at_s * S, 100).at(at_s * S, Act::UploadBlocked);
    assert_eq!(changes(&[blocked(10)]), [70]);
    assert_eq!(changes(&[blocked(10).at(100 * S, Act::UploadResumed)]), [70, 100]);
    // The proxy reads the rest of the body once its client has left.
    let retry = |n: u64| blocked(n * 10).at((n + 1) * 10 * S, Act::EndUpload);
    let retries: Vec<_> = (0..10).map(|n| retry(n).at((n + 1) * 10 * S, Act::End(Ending::ClientLeft))).collect();
    assert_eq!(changes(&retries), [60, 160]);
}

#[test]
fn a_client_that_leaves_in_its_upload_is_at_fault_unless_the_engine_held_it_up() {
    let leave = |plan: Plan| plan.at(100 * S, Act::End(Ending::ClientLeft));
    assert!(is_always_well(&[leave(Plan::uploading(0, 100))]));
    let left =
        records(&[Plan::uploading(0, 100), Plan::uploading(0, 100).at(0, Act::UploadBlocked), stream(0)].map(leave));
    let causes: Vec<_> = left.iter().map(|record| (record.cause, record.is_abandoned())).collect();
    assert_eq!(causes, [(Some(Cause::UnfinishedUpload), false), (None, true), (None, true)]);
}

#[test]
fn a_model_that_stops_beside_another_is_stuck_and_not_hung() {
    let stuck = Health::Stuck("m".into());
    let plans = and(served("other"), [stream(10).outputs([200 * S]).done()]);
    assert_eq!((changes_of(&stuck, &plans), changes(&plans)), (vec![70, 200], vec![]));
    let retries = (0..10).map(|n| gives_up(n * 10, 10));
    assert_eq!(changes_of(&stuck, &and(served("other"), retries)), [60, 160]);
}

#[test]
fn streams_that_later_ones_pass_over_show_a_stuck_rank() {
    let stuck = Health::Stuck("m".into());
    let plans = and(served("m"), [stream(1), stream(2), stream(3).outputs([11 * S])]);
    assert_eq!((changes_of(&stuck, &plans), changes(&plans)), (vec![41], vec![]));
    let retries = (0..3).map(|n| gives_up(n * 10, 30));
    assert_eq!(changes_of(&stuck, &and(served("m"), retries)), [50, 90]);
    assert!(is_always_well(&and(served("m"), [stream(1), stream(2)])));
}

#[test]
fn a_queue_that_keeps_its_order_is_not_stuck_though_another_model_has_none() {
    let queued = (0..10).map(|n| stream(n).every(S, n * 60 * S + S, (n + 1) * 60 * S).done());
    assert!(is_always_well(&and(served("other"), queued)));
}

#[test]
fn an_engine_that_is_gone_is_not_hung() {
    let refused = stream(80).at(80 * S, Act::End(Ending::Failed(Cause::ConnectionRefused)));
    assert_eq!(changes(&[gives_up(0, 70), refused]), [60, 80]);
}
