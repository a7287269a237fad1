use serde_json::{Value, json};
use streamgauge::observe::Ending;
use streamgauge::record::TokenSource::*;

use crate::support::*;

fn running(index: usize, tokens: u64) -> Value {
    with(choice(index, "a"), json!({"usage": {"prompt_tokens": 7, "completion_tokens": tokens}}))
}

#[test]
fn running_totals_are_never_added_up() {
    let run = Run::chat().events(&[running(0, 1), running(0, 2), running(0, 5)]);
    assert_eq!(run.heard.running_tokens, Some(5));
    let record = run.done();
    assert_eq!((record.output_tokens, record.input_tokens, record.itl_ms), (Some(5), Some(7), Some(50.0)));
}

#[test]
fn running_totals_are_per_choice_until_a_total_comes() {
    let events = [running(0, 1), running(1, 1), running(0, 2), running(1, 3)];
    let record = Run::chat().events(&events).done();
    assert_eq!((record.output_tokens, record.input_tokens), (Some(5), Some(7)));
    assert_eq!(Run::chat().events(&events).events(&[usage(6)]).done().output_tokens, Some(6));
}

#[test]
fn final_usage_beats_the_tokenizer_which_beats_a_running_count_that_is_no_larger() {
    let counts = |run: Run, tokenizer| {
        let record = run.finish(5000, Ending::ClientLeft).into_record(tokenizer);
        (record.output_tokens, record.token_source, record.usage_tokens)
    };
    let cut = || Run::chat().events(&[running(0, 1), running(0, 2)]);
    assert_eq!(counts(cut().at(300, DONE), Some(9)), (Some(2), Some(Usage), Some(2)));
    assert_eq!(counts(cut().events(&[finish("stop"), usage(3)]), Some(9)), (Some(3), Some(Usage), Some(3)));
    assert_eq!(counts(cut(), Some(9)), (Some(9), Some(Tokenizer), Some(2)));
    assert_eq!(counts(cut(), Some(2)), (Some(2), Some(Tokenizer), Some(2)));
    assert_eq!(counts(cut(), Some(1)), (Some(2), Some(Usage), Some(2)));
    assert_eq!(counts(cut(), None), (Some(2), Some(Usage), Some(2)));
}

#[test]
fn the_tokenizer_alone_gives_itl_and_a_rate() {
    let run = Run::chat().events(&[content("a"), content("b")]).at(300, DONE);
    let record = run.finish(300, Ending::Clean).into_record(Some(5));
    assert_eq!((record.itl_ms, record.tokens_per_second, record.usage_tokens), (Some(25.0), Some(25.0), None));
}

#[test]
fn no_count_is_made_up() {
    let placeholder = with(content(""), json!({"usage": {"completion_tokens": 1}}));
    for events in [
        [content(""), content("a"), content("b")],
        [placeholder, content("a"), content("b")],
        [content(""), running(0, 0), running(0, 0)],
    ] {
        let record = Run::chat().events(&events).done();
        assert_eq!((record.output_tokens, record.token_source), (None, None));
        assert_eq!((record.itl_ms, record.tokens_per_second), (None, None));
    }
    assert_eq!(Run::chat().events(&[content(""), usage(0)]).done().output_tokens, Some(0));
}

#[test]
fn a_count_that_output_overtook_gives_no_rates() {
    let record = Run::chat().events(&[running(0, 1), running(0, 2), content("more")]).done();
    assert_eq!((record.output_tokens, record.itl_ms, record.tokens_per_second), (Some(2), None, None));
}

#[test]
fn absurd_counts_are_unknown() {
    for count in [json!(-1), json!(1e30), json!("3"), json!(u64::MAX)] {
        let record = Run::chat()
            .events(&[content("a"), json!({"usage": {"completion_tokens": count, "prompt_tokens": count}})])
            .done();
        assert_eq!((record.output_tokens, record.input_tokens), (None, None));
    }
}

#[test]
fn text_that_is_not_the_whole_output_is_not_counted() {
    let counted = |run: Run| run.at(4000, DONE).finish(5000, Ending::Clean).into_record(Some(9)).tokenizer_tokens;
    assert_eq!(counted(Run::chat().events(&[content("a")])), Some(9));
    assert_eq!(counted(Run::chat().events(&[delta(json!({"audio": {"data": "AAAA"}}))])), None);
    let echo = Run::request("/v1/completions", r#"{"echo":true}"#, false).head(10, 200, &[("content-type", SSE)]);
    assert_eq!(counted(echo.events(&[json!({"choices": [{"text": "prompt and answer"}]})])), None);
}

#[test]
fn a_negative_count_is_not_zero() {
    assert_eq!(Run::chat().events(&[json!({"usage": {"completion_tokens": -1}})]).done().output_tokens, None);
}

#[test]
fn a_malformed_event_may_have_held_text_unless_it_follows_the_done_signal() {
    let countable = |rest: String| Run::chat().at(100, rest).finish(200, Ending::Clean).text_is_countable();
    assert!(!countable(format!("data: junk\n\n{DONE}")) && countable(format!("{DONE}data: junk\n\n")));
}

#[test]
fn the_counts_in_an_array_of_whole_replies_add_up() {
    let element = |text, tokens| json!({"generated_text": text, "details": {"generated_tokens": tokens}});
    let run = Run::request("/generate", r#"{"inputs":""}"#, false).head(10, 200, &[("content-type", JSON)]);
    let record = run.at(100, json!([element("", 1), element("a", 2), element("b", 4)]).to_string()).end();
    assert_eq!(record.output_tokens, Some(7));
}

#[test]
fn a_lone_choices_latest_prompt_length_stands_unless_it_is_zero() {
    let input = |events: &[Value]| Run::chat().events(events).done().input_tokens;
    let length = |tokens| json!({"usage": {"prompt_tokens": tokens}});
    assert_eq!(input(&[running(0, 1), with(content("a"), length(9))]), Some(9));
    assert_eq!(input(&[length(7), length(0)]), Some(7));
    assert_eq!(input(&[length(7), length(9)]), Some(9));
}

#[test]
fn zero_is_a_count_only_while_there_has_been_no_output_and_never_a_prompts_length() {
    assert_eq!(Run::chat().events(&[usage(0)]).done().output_tokens, Some(0));
    assert_eq!(Run::chat().events(&[content("a"), usage(1)]).done().output_tokens, Some(1));
    let lengths = [running(0, 1), json!({"usage": {"prompt_tokens": 0}})];
    assert_eq!(Run::chat().events(&lengths).done().input_tokens, Some(7));
}

#[test]
fn llamacpps_timings_count_each_finished_choice_and_the_cached_prompt() {
    let timed = |choice: Value, tokens| json!({"choices": [choice], "timings": {"predicted_n": tokens, "prompt_n": 3, "cache_n": 4}});
    // It may give every choice's last event the same index.
    let last = json!({"index": 0, "finish_reason": "stop"});
    let run = Run::chat().events(&[choice(0, "a"), choice(1, "b"), timed(last.clone(), 2), timed(last, 5)]);
    let record = run.done();
    assert_eq!((record.output_tokens, record.input_tokens), (Some(7), Some(7)));

    // With `timings_per_token`, each event has its own choice's count so far.
    let going = |index| json!({"index": index, "delta": {"content": "a"}});
    let run = Run::chat().events(&[timed(going(0), 1), timed(going(1), 1), timed(going(1), 2), timed(going(0), 5)]);
    assert_eq!(run.heard.running_tokens, Some(7));
}

#[test]
fn a_later_total_replaces_an_earlier_one() {
    assert_eq!(Run::chat().events(&[choice(0, "a"), choice(1, "b"), usage(2), usage(3)]).done().output_tokens, Some(3));
}

#[test]
fn an_array_of_whole_chat_replies_adds_up_too() {
    let element =
        json!({"choices": [{"message": {"content": "a"}}], "usage": {"completion_tokens": 2, "prompt_tokens": 0}});
    assert_eq!(Run::new(CHAT, JSON).at(100, json!([element, element]).to_string()).end().output_tokens, Some(4));
}

#[test]
fn a_choices_newer_count_replaces_a_total_only_if_it_is_the_only_choice() {
    let after = |first: &[Value]| Run::chat().events(first).events(&[usage(5), running(0, 6)]).done().output_tokens;
    assert_eq!(after(&[content("a")]), Some(6));
    assert_eq!(after(&[content("a"), choice(1, "b")]), Some(5));
}

#[test]
fn a_compactions_tokens_are_counted_but_are_no_part_of_itl() {
    let passes = json!([
        {"input_tokens": 10, "cache_read_input_tokens": 500, "output_tokens": 70, "type": "compaction"},
        {"type": "advisor_message", "input_tokens": 1000, "output_tokens": 1000},
        {"type": "message", "input_tokens": 80, "output_tokens": 3},
    ]);
    let counts =
        |record: &streamgauge::record::Record| (record.input_tokens, record.cached_tokens, record.output_tokens);
    let text = json!({"delta": {"text": "a"}});
    for usage in [json!({"input_tokens": 80, "output_tokens": 3}), json!({"output_tokens": 3})] {
        let usage = json!({"usage": with(usage, json!({"iterations": passes}))});
        let start = json!({"message": {"usage": {"input_tokens": 10, "cache_read_input_tokens": 500}}});
        let summary = json!({"delta": {"type": "compaction_delta", "content": "So far"}});
        let events =
            [start, summary, text.clone(), text.clone(), text.clone(), usage.clone(), json!({"type": "message_stop"})];
        let record = Run::new("/v1/messages", SSE).events(&events).end();
        assert_eq!((counts(&record), record.itl_ms), ((Some(590), Some(500), Some(73)), Some(100.0)));
        let whole = with(usage, json!({"content": [{"text": "a"}]})).to_string();
        assert_eq!(counts(&Run::new("/v1/messages", JSON).at(100, whole).end()), counts(&record));
    }
}

#[test]
fn a_compaction_item_is_output_whose_tokens_cannot_be_told_from_the_rest() {
    let item = json!({"type": "compaction", "encrypted_content": "AAAA"});
    let stage = |stage: &str| json!({"type": format!("response.output_item.{stage}"), "output_index": 0, "item": item});
    let response = json!({"output": [item], "usage": {"output_tokens": 600}});
    let completed = json!({"type": "response.completed", "response": response});
    let run = || Run::new("/v1/responses", SSE).events(&[stage("added"), stage("done")]);
    assert_eq!(run().at(300, sse(&completed)).end().e2el_ms, Some(200.0));

    let text = json!({"type": "response.output_text.delta", "output_index": 1, "delta": "a"});
    let record = run().events(&[text.clone(), text, completed]).end();
    assert_eq!((record.output_tokens, record.itl_ms), (Some(600), None));
    let record = Run::new("/v1/responses/compact", JSON).at(100, response.to_string()).end();
    assert_eq!((&*record.api, record.e2el_ms, record.output_tokens), ("responses", Some(5000.0), Some(600)));
}
