//! Who is blamed for a slow step. The usual step is 20 ms.

use streamgauge::exchange::Ending;

use super::play::{Act, Plan, records};

const SHORT: usize = 200;
const LONG: usize = 8000;

/// A stream that has had its usual pace up to 1000 ms.
fn steady() -> Plan {
    Plan::stream(0, SHORT).every(20, 100, 1000)
}

/// That stream, with nothing between 1000 and 3000 ms.
fn frozen() -> Plan {
    steady().every(20, 3000, 4000).done()
}

/// Each request's time suffered and caused, and the position of the one that cost it most.
fn accounts(plans: &[Plan]) -> Vec<(u64, u64, Option<usize>)> {
    let records = records(plans);
    assert_eq!(records.len(), plans.len());
    let whole = |ms: Option<f64>| ms.unwrap_or_default().round() as u64;
    let position = |id| records.iter().position(|record| record.id.as_ref() == Some(id)).unwrap();
    let account =
        |record: &streamgauge::record::Record| (whole(record.interrupted_ms), whole(record.interrupted_others_ms));
    records
        .iter()
        .map(|record| (account(record).0, account(record).1, record.interrupted_by.as_ref().map(position)))
        .collect()
}

#[track_caller]
fn assert_nobody_is_blamed(plans: &[Plan]) {
    assert_eq!(accounts(plans), vec![(0, 0, None); plans.len()]);
}

#[test]
fn a_whole_prefill_costs_each_stream_the_freeze_less_one_step() {
    for first_output in [2998, 3000, 3002, 3040] {
        let long = Plan::stream(990, LONG).every(20, first_output, 3500).done();
        let lost = first_output.min(3000) - 1020;
        let expected = [(lost, 0, Some(2)), (lost, 0, Some(2)), (0, 2 * lost, None)];
        assert_eq!(accounts(&[frozen(), frozen(), long]), expected, "first output at {first_output}");
    }
}

#[test]
fn five_gaps_are_enough_to_know_the_usual_step() {
    let long = || Plan::stream(990, LONG).outputs([3000]).done();
    let frozen_after = |gaps: u64| Plan::stream(0, SHORT).every(20, 1000 - 20 * gaps, 1000).outputs([3000]).done();
    assert_eq!(accounts(&[long(), frozen_after(5)]), [(0, 1980, None), (1980, 0, Some(0))]);
    assert_nobody_is_blamed(&[long(), frozen_after(4)]);
}

#[test]
fn a_culprit_that_ends_before_the_streams_resume_is_still_charged() {
    let one_token = Plan::stream(990, LONG).outputs([3000]).done();
    assert_eq!(accounts(&[one_token, frozen()]), [(0, 1980, None), (1980, 0, Some(0))]);
}

#[test]
fn a_chunked_prefill_costs_every_slow_step() {
    let stream = steady().every(150, 1150, 4000).every(20, 4020, 5000).done();
    let long = Plan::stream(990, LONG).every(20, 4000, 4100).done();
    assert_eq!(accounts(&[stream, long]), [(20 * 130, 0, Some(1)), (0, 20 * 130, None)]);
}

#[test]
fn a_stream_that_ends_during_the_prefill_has_lost_its_part() {
    let long = Plan::stream(990, LONG).every(20, 3000, 3100).done();
    let gives_up = steady().at(2000, Act::End(Ending::ClientLeft));
    let last_token = steady().outputs([3000]).done();
    let expected = [(980, 0, Some(3)), (1980, 0, Some(3)), (1980, 0, Some(3)), (0, 4940, None)];
    assert_eq!(accounts(&[gives_up, last_token, frozen(), long]), expected);
}

#[test]
fn a_guess_that_was_made_for_an_early_record_is_dropped_once_a_first_output_tells() {
    let gives_up = steady().at(2000, Act::End(Ending::ClientLeft));
    let [queued, culprit] = [6000, 3000].map(|first_output| Plan::stream(990, LONG).outputs([first_output]).done());
    let accounts = accounts(&[gives_up, frozen(), queued, culprit]);
    assert_eq!(accounts[1..], [(1980, 0, Some(3)), (0, 490, None), (0, 490 + 1980, None)]);
}

#[test]
fn prompts_that_are_read_together_share_by_size() {
    let arrives = |bytes| Plan::stream(995, bytes).every(20, 3000, 3100).done();
    let expected = [(0, 198, None), (1980, 0, Some(2)), (0, 1782, None)];
    assert_eq!(accounts(&[arrives(1000), frozen(), arrives(9000)]), expected);
}

#[test]
fn a_short_prompt_that_overtakes_a_chunked_one_gets_only_its_share() {
    let stream = steady().every(220, 1220, 3200).every(20, 3220, 4000).done();
    let long = Plan::stream(990, 9900).outputs([3200]).done();
    let short = Plan::stream(1500, 100).outputs([1880]).done();
    assert_eq!(accounts(&[stream, long, short]), [(2000, 0, Some(1)), (0, 1998, None), (0, 2, None)]);
}

#[test]
fn prefills_in_a_row_are_told_apart() {
    let stream = steady().outputs([1500]).every(20, 3000, 4000).done();
    let first = Plan::stream(980, LONG).outputs([1500]).done();
    let second = Plan::stream(990, LONG).outputs([3000]).done();
    assert_eq!(accounts(&[stream, first, second]), [(1960, 0, Some(2)), (0, 480, None), (0, 1480, None)]);
}

#[test]
fn an_unstreamed_prompt_is_blamed_for_a_spell_that_begins_as_it_comes() {
    for end in [3000, 9000] {
        let plans = [Plan::unstreamed(990, LONG).at(end, Act::Finish), frozen()];
        assert_eq!(accounts(&plans), [(0, 1980, None), (1980, 0, Some(0))]);
        assert_eq!(records(&plans)[0].interrupted_ms, None);
    }
    assert_nobody_is_blamed(&[Plan::unstreamed(500, LONG).at(3000, Act::Finish), frozen()]);
    assert_nobody_is_blamed(&[Plan::unstreamed(990, SHORT).at(3000, Act::Finish), frozen()]);
}

#[test]
fn a_large_prompt_may_take_a_while_to_be_tokenized() {
    let large = |sent| Plan::unstreamed(sent, 200_000).at(3000, Act::Finish);
    assert_eq!(accounts(&[large(700), frozen()]), [(0, 1980, None), (1980, 0, Some(0))]);
    assert_nobody_is_blamed(&[large(500), frozen()]);
    assert_nobody_is_blamed(&[Plan::unstreamed(700, LONG).at(3000, Act::Finish), frozen()]);

    let gives_up = steady().at(2000, Act::End(Ending::ClientLeft));
    let streamed = Plan::stream(700, 200_000).outputs([3000]).done();
    assert_eq!(accounts(&[gives_up, streamed]), [(980, 0, Some(1)), (0, 980, None)]);
}

#[test]
fn a_request_that_only_queues_is_not_blamed() {
    let queued = |sent| Plan::stream(sent, LONG).every(20, 6000, 6100).done();
    assert_nobody_is_blamed(&[steady().every(20, 1020, 7000).done(), queued(500)]);
    // Nor for a freeze in its wait, whether that has another cause or none that we see.
    assert_nobody_is_blamed(&[frozen(), queued(990)]);
    let culprit = Plan::stream(990, LONG).every(20, 3000, 3100).done();
    assert_eq!(accounts(&[frozen(), culprit, queued(900)]), [(1980, 0, Some(1)), (0, 1980, None), (0, 0, None)]);
}

#[test]
fn a_larger_batch_is_not_blamed_on_those_who_join_or_queue() {
    let joiner = || Plan::stream(990, SHORT).every(80, 1000, 1800).done();
    let stream = steady().every(80, 1080, 3000).done();
    assert_nobody_is_blamed(&[stream, joiner(), Plan::stream(1350, SHORT).every(80, 1480, 2000).done()]);

    // The batch is small again once the joiner has left, and the next request takes its slot.
    let stream = steady().every(80, 1080, 1800).every(20, 1820, 3000).done();
    assert_nobody_is_blamed(&[stream, joiner(), Plan::stream(1010, LONG).every(20, 1820, 2000).done()]);
}

#[test]
fn a_request_that_queued_behind_a_larger_batch_is_blamed_for_its_own_prefill_only() {
    let stream = steady().every(80, 1080, 1800).every(80, 3800, 4200).done();
    let joiner = Plan::stream(990, SHORT).every(80, 1000, 1800).done();
    let long = Plan::stream(1010, LONG).every(80, 3800, 4000).done();
    assert_eq!(accounts(&[stream, joiner, long]), [(1920, 0, Some(2)), (0, 0, None), (0, 1920, None)]);
}

#[test]
fn a_stream_that_pauses_while_others_flow_was_not_interrupted() {
    let long = Plan::stream(990, LONG).every(20, 3000, 3100).done();
    assert_nobody_is_blamed(&[frozen(), steady().every(20, 1020, 4000).done(), long]);
}

#[test]
fn a_slow_reader_loses_nothing_to_others() {
    let slow_reader = || steady().at(1000, Act::Block).at(3000, Act::Resume).every(20, 3000, 4000).done();
    let long = || Plan::stream(990, LONG).every(20, 3000, 3100).done();
    assert_nobody_is_blamed(&[slow_reader(), long()]);
    assert_eq!(accounts(&[slow_reader(), frozen(), long()]), [(0, 0, None), (1980, 0, Some(2)), (0, 1980, None)]);
}

#[test]
fn our_own_pause_is_not_blamed() {
    let long = |pause| Plan::stream(990, LONG).at(3000, Act::Paused(pause)).outputs([3000]).done();
    assert_nobody_is_blamed(&[long(1970), frozen()]);
    assert_eq!(accounts(&[long(500), frozen()]), [(0, 1480, None), (1480, 0, Some(0))]);
}

#[test]
fn a_stalled_engine_is_not_blamed_on_a_request_that_it_held_up() {
    assert_nobody_is_blamed(&[frozen(), Plan::stream(1500, LONG).outputs([3000]).done()]);
    let stream = steady().every(20, 60_000, 61_000).done();
    assert_nobody_is_blamed(&[stream, Plan::stream(990, SHORT).outputs([60_000]).done()]);
}

#[test]
fn an_undisturbed_stream_has_zero_and_no_culprit() {
    let record = &records(&[steady().done()])[0];
    assert_eq!(
        (record.interrupted_ms, &record.interrupted_by, record.interrupted_others_ms),
        (Some(0.0), &None, Some(0.0))
    );
}

#[test]
fn a_large_batch_shares_what_it_cost_streams_that_ended_one_by_one() {
    // Ten steps take 400 ms, and twenty streams leave in the middle of each.
    let stream = |steps: u64| steady().every(400, 1400, 1000 + 400 * steps);
    let leaving = (0..200).map(|n| stream(n / 20).at(1200 + 400 * (n / 20), Act::End(Ending::ClientLeft)));
    let batch = (0..1000).map(|n| Plan::unstreamed(990, if n == 0 { 4000 } else { 2000 }).at(9000, Act::Finish));
    let plans: Vec<_> = batch.chain([stream(10).every(20, 5020, 6000).done()]).chain(leaving).collect();
    let accounts = accounts(&plans);

    assert_eq!(accounts[1000], (3800, 0, Some(0)));
    for (n, &account) in (0..).zip(&accounts[1001..]) {
        assert_eq!(account, (380 * (n / 20) + 180, 0, Some(0)), "stream {n}");
    }
    // They lost 381,800 ms in all, and the batch has 1,001 times 2,000 bytes.
    assert_eq!(accounts[0], (0, 763, None));
    assert!(accounts[1..1000].iter().all(|&account| account == (0, 381, None)));
}

#[test]
fn a_reply_that_begins_before_its_upload_has_ended_has_unknown_interruptions() {
    let early = Plan::uploading(0, 100).outputs([10]).at(20, Act::EndUpload).outputs([30]).done();
    let [record] = &records(&[early])[..] else { panic!("one record") };
    assert_eq!((record.interrupted_ms, record.interrupted_others_ms), (None, None));
}
