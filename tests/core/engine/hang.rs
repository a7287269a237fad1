//! When the engine counts as hung, with `--hang-after` at 60 s.

use streamgauge::exchange::Ending;
use streamgauge::record::Cause;

use super::play::{Act, Plan, play};

const S: u64 = 1000;

fn stream(sent_s: u64) -> Plan {
    Plan::stream(sent_s * S, 100)
}

fn gives_up(sent_s: u64, after_s: u64) -> Plan {
    stream(sent_s).at((sent_s + after_s) * S, Act::End(Ending::ClientLeft))
}

/// The seconds of the first ten minutes at which the state changes.
fn changes(plans: &[Plan]) -> Vec<u64> {
    let states: Vec<_> = (0..600).map(|second| play(plans, second * S).is_hung).collect();
    assert!(!states[0]);
    (1..600).filter(|&second| states[second] != states[second - 1]).map(|second| second as u64).collect()
}

#[test]
fn it_is_hung_from_the_limit_until_any_output() {
    assert_eq!(changes(&[stream(10).outputs([200 * S]).done()]), [70, 200]);
    assert_eq!(changes(&[stream(0).outputs([5 * S, 100 * S]).done()]), [65, 100]);
    let unstreamed = Plan::unstreamed(80 * S, 100).at(90 * S, Act::Finish);
    assert_eq!(changes(&[stream(0), unstreamed]), [60, 90, 150]);
    assert!(!play(&[stream(0)], 60 * S - 1).is_hung);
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
fn quick_errors_do_not_add_up_to_a_hang() {
    let errors: Vec<_> = (0..200).map(|n| Plan::stream(n * 500, 100).at(n * 500 + 450, Act::Refuse(503))).collect();
    assert!(!play(&errors, 100 * S).is_hung);
}

#[test]
fn errors_that_were_long_waited_for_do() {
    let errors: Vec<_> = (0..10).map(|n| stream(n * 10).at((n + 1) * 10 * S, Act::Refuse(504))).collect();
    assert_eq!(changes(&errors), [60, 160]);
}

#[test]
fn an_engine_that_is_gone_is_not_hung() {
    let refused = stream(80).at(80 * S, Act::End(Ending::Failed(Cause::ConnectionRefused)));
    assert_eq!(changes(&[gives_up(0, 70), refused]), [60, 80]);
}
