//! What the observer tells the proxy while a reply is still passing.

use streamgauge::observe::Ending;
use streamgauge::record::Cause;
use streamgauge::record::Outcome;

use crate::support::*;

#[test]
fn a_stream_shows_its_last_output_and_whether_it_is_done() {
    let state = |run: &Run| (run.observer.last_output().map(|at| at.as_millis()), run.observer.is_done());
    let run = Run::chat();
    assert_eq!(state(&run), (None, false));
    let run = run.events(&[content("a"), content("b"), usage(2)]);
    assert_eq!(state(&run), (Some(200), false));
    assert_eq!(state(&run.at(400, DONE)), (Some(200), true));
}

#[test]
fn a_backlog_is_over_once_the_server_has_kept_us_waiting() {
    let run = Run::chat().client_blocks_until(1010).at(1010, ": ping\n\n");
    // Output from that very moment on is the server's own doing.
    let record = run.at(1100, sse(&content("a"))).events(&[content("b"), usage(2)]).done();
    assert_eq!((record.itl_ms, record.client_wait_ms), (Some(100.0), 1000.0));
}

#[test]
fn our_own_answer_gives_the_status_but_no_time_to_headers() {
    let mut run = Run::request(CHAT, "{}", false);
    run.observer.answered_with(502);
    let record = run.finish(100, Ending::Failed(Cause::Reset)).into_record(None);
    assert_eq!((record.status, record.outcome, record.headers_ms), (Some(502), Outcome::UpstreamError, None));
}

#[test]
fn output_that_is_read_while_behind_has_no_itl() {
    let run = Run::chat().events(&[content("a"), content("b")]).client_blocks_until(1200);
    assert_eq!(run.at(1200, sse(&content("c"))).events(&[usage(3)]).done().itl_ms, None);
}

#[test]
fn a_stream_that_broke_off_has_no_itl_even_with_a_count() {
    let record = Run::chat().events(&[content("a"), content("b")]).finish(300, Ending::Clean).into_record(Some(2));
    assert_eq!((record.outcome, record.output_tokens, record.itl_ms), (Outcome::Incomplete, Some(2), None));
}

#[test]
fn a_client_has_given_up_only_if_it_waited_first() {
    let leaves = |run: Run, ms| run.finish(ms, Ending::ClientLeft).into_record(None).is_abandoned();
    assert_eq!([499, 500].map(|ms| leaves(Run::chat(), ms)), [false, true]);
    let reading = |until| Run::chat().at(until, sse(&content("a")));
    assert_eq!([1499, 1500].map(|ms| leaves(reading(1000), ms)), [false, true]);
    assert_eq!([4999, 5000].map(|ms| leaves(reading(4900), ms)), [false, true]);
    assert!(!Run::chat().finish(60_000, Ending::Failed(Cause::ClientTimeout)).into_record(None).is_abandoned());
    assert!(!Run::chat().events(&[content("a")]).done().is_abandoned());
}
