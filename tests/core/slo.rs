use streamgauge::observe::Ending;
use streamgauge::record::{Cause, Outcome, Record, RequestClass, Slo, SloResult, SloResult::*};

use crate::support::*;

fn judge(limits: &str, record: &Record) -> Option<SloResult> {
    limits.parse::<Slo>().unwrap().judge(record)
}

#[test]
fn a_good_request_meets_every_limit_that_applies() {
    let record = Run::chat().events(&[content("a"), content("b"), usage(3)]).done();
    assert_eq!(judge("ttft=100ms, itl=50ms, e2el=200ms", &record), Some(Good));
    for limits in ["ttft=99ms,itl=1s", "ttft=1s,itl=49ms", "e2el=199ms"] {
        assert_eq!(judge(limits, &record), Some(Slow), "{limits}");
    }
    assert_eq!(judge("e2el=150ms", &Record { client_wait_ms: 60.0, ..record }), Some(Good));
}

#[test]
fn a_request_that_lacks_a_figure_is_unknown_unless_it_broke_another_limit() {
    let uncounted = Run::chat().events(&[content("a"), content("b")]).done();
    let results = ["ttft=1s", "ttft=1s,itl=1s", "ttft=99ms,itl=1s"].map(|limits| judge(limits, &uncounted));
    assert_eq!(results, [Good, Unknown, Slow].map(Some));

    let whole = Run::new(CHAT, JSON).at(100, r#"{"choices":[{"message":{"content":"a"}}]}"#).end();
    let results = ["e2el=1h", "ttft=1ms", "itl=1s,e2el=1h", "ttft=1s,e2el=1ms"].map(|limits| judge(limits, &whole));
    assert_eq!(results, [Good, Unknown, Unknown, Slow].map(Some));

    let empty = Run::chat().events(&[usage(0)]).done();
    let results = ["ttft=1h", "itl=1h", "e2el=1h", "ttft=1ms"].map(|limits| judge(limits, &empty));
    assert_eq!(results, [Unknown, Unknown, Unknown, Slow].map(Some));

    assert_eq!(judge("ttft=1h", &Run::new(CHAT, "text/plain").end()), Some(Unknown));
}

#[test]
fn a_reply_of_one_token_needs_no_itl() {
    assert_eq!(judge("ttft=1s,itl=1ms", &Run::chat().events(&[content("a"), usage(1)]).done()), Some(Good));
}

#[test]
fn a_failure_is_never_good() {
    assert_eq!(judge("ttft=1h", &Run::chat().events(&[content("a")]).end()), Some(Failed));
}

#[test]
fn a_cancellation_counts_only_once_it_was_too_late() {
    let waiting = Run::chat().finish(500, Ending::ClientLeft).into_record(None);
    assert_eq!([judge("ttft=1s", &waiting), judge("ttft=400ms", &waiting)], [None, Some(Slow)]);
    let reading = Run::chat().events(&[content("a")]).finish(500, Ending::ClientLeft).into_record(None);
    assert_eq!([judge("ttft=400ms", &reading), judge("e2el=400ms", &reading)], [None, Some(Slow)]);
}

#[test]
fn results_have_the_names_that_alerts_know_them_by() {
    assert_eq!([Good, Slow, Failed, Unknown].map(SloResult::name), ["good", "slow", "failed", "unknown"]);
}

#[test]
fn a_callers_mistake_and_a_routers_prefill_are_not_judged() {
    let answered = |status| judge("ttft=1s", &Run::request(CHAT, "{}", false).head(10, status, &[]).end());
    assert_eq!([307, 400, 404, 422].map(answered), [None; 4]);
    assert_eq!([408, 424, 429, 503].map(answered), [Some(Failed); 4]);
    let prefill = Run::request(CHAT, r#"{"kv_transfer_params":{"do_remote_decode":true}}"#, false).end();
    assert_eq!((RequestClass::of(&prefill).is_from_a_caller(), judge("ttft=1s", &prefill)), (false, None));
    assert!(prefill.prefill_only && RequestClass::of(&Run::chat().end()).is_from_a_caller());
}

#[test]
fn audio_is_held_only_to_the_limit_on_e2el() {
    let speech = Run::new("/v1/audio/speech", "audio/mpeg").at(100, "ID3").at(200, "more").end();
    assert_eq!([judge("ttft=1ms,itl=1ms", &speech), judge("e2el=199ms", &speech)], [Some(Good), Some(Slow)]);
}

#[test]
fn a_client_that_stalls_says_nothing_of_the_server() {
    let record = Run::chat().finish(60_000, Ending::Failed(Cause::ClientTimeout)).into_record(None);
    assert_eq!((record.outcome, judge("ttft=1s,e2el=1s", &record)), (Outcome::Cancelled, None));
}

#[test]
fn a_limit_that_nothing_could_meet_is_refused() {
    assert!("ttft=0s".parse::<Slo>().is_err());
}
