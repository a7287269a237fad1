//! The habits of real clients, none of which may get a wrong link or a wrong reason.

use serde_json::{Value, json};
use streamgauge::record::{CacheMiss::*, PromptPart::*, Record};

use super::play::*;

fn billing_line(turn: usize) -> Value {
    json!({"type": "text", "text": format!("x-anthropic-billing-header: cc_version=2.1.0; cch={turn:05x};")})
}

fn system_blocks(turn: usize) -> Value {
    json!([billing_line(turn), {"type": "text", "text": text("system", SYSTEM_BYTES)}])
}

/// Claude Code's turn, as a gateway passes it on to the chat API.
fn billed_chat(turn: usize) -> Value {
    json!({"messages": ([vec![json!({"role": "system", "content": system_blocks(turn)})], history("a", turn)].concat())})
}

#[test]
fn claude_codes_billing_line_is_no_change() {
    let billed_messages: fn(_) -> _ = |turn| json!({"system": system_blocks(turn), "messages": history("a", turn)});
    for (path, body) in [("/v1/messages", billed_messages), ("/v1/chat/completions", billed_chat)] {
        let mut proxy = Proxy::at(path);
        proxy.read_bytes = 7;
        let [first, second, fourth] = [1, 2, 4].map(|n| proxy.send(&body(n)));
        assert_eq!((second.cache_miss, bytes(&second, second.reusable_share)), (None, 2500), "{path}");
        assert_eq!((second.continues, fourth.cache_miss), (first.id, Some(ServedElsewhere)), "{path}");
    }
}

#[test]
fn after_a_change_of_settings_the_cache_is_blamed_only_once_the_server_has_ignored_one() {
    let with_effort = |n: usize| {
        let mut body = turn("a", n);
        body["reasoning_effort"] = json!(["low", "high"][n % 2]);
        body
    };
    for body in [with_effort, billed_chat] {
        let mut proxy = Proxy::new();
        let counts = [(1, 625, 0), (2, 875, 0), (3, 1125, 875), (4, 1375, 0)];
        let misses = counts.map(|(n, input, cached)| proxy.send_counted(&body(n), input, cached).cache_miss);
        assert_eq!(misses, [None, None, None, Some(NotKept)]);
    }
}

#[test]
fn a_note_that_moves_to_the_end_of_each_turn_is_no_change() {
    let noted =
        |n| chat(&[history("a", n), vec![json!({"role": "system", "content": format!("It is {n}:00.")})]].concat());
    let mut proxy = Proxy::new();
    let [first, second, third, fifth] = [1, 2, 3, 5].map(|n| proxy.send(&noted(n)));
    assert_eq!([&second.continues, &third.continues, &fifth.continues], [&first.id, &second.id, &third.id]);
    assert_eq!([&second, &third, &fifth].map(|record| record.cache_miss), [None, None, Some(ServedElsewhere)]);
    assert_eq!((bytes(&third, third.reusable_share), bytes(&fifth, fifth.reread_share)), (3500, 1000));
}

#[test]
fn a_message_of_context_before_each_task_links_nothing() {
    let tasked = |topic, n| chat(&[history("context", 1), history(topic, n)].concat());
    let mut proxy = Proxy::new();
    proxy.send(&tasked("a", 1));
    assert_eq!(proxy.send(&tasked("b", 2)).continues, None);
}

#[test]
fn an_agent_that_repeats_itself_has_changed_nothing() {
    let looping = |n: usize| {
        let exchange = &history("a", 2)[1..];
        chat(&history("a", 1).iter().chain(exchange.iter().cycle().take(2 * n - 2)).cloned().collect::<Vec<_>>())
    };
    let mut proxy = Proxy::new();
    let misses = [1, 2, 3, 5].map(|n| proxy.send(&looping(n)).cache_miss);
    assert_eq!(misses, [None, None, None, Some(ServedElsewhere)]);
}

#[test]
fn trimming_that_keeps_the_task_is_seen_although_another_agent_has_the_same_task() {
    let mut proxy = Proxy::new();
    let [.., third, _another] = [1, 2, 3, 1].map(|n| proxy.send(&turn("a", n)));
    let mut messages = history("a", 4);
    messages.drain(1..3);
    let trimmed = proxy.send(&chat(&messages));
    assert_eq!((why(&trimmed), trimmed.continues), ((Some(PromptChanged), Some(Messages)), third.id));
}

fn respond(proxy: &mut Proxy, body: &Value, id: &str) -> Record {
    let output = json!([{"type": "message", "content": [{"type": "output_text", "text": "a"}]}]);
    proxy.exchange(body, 200, &json!({"id": id, "status": "completed", "output": output}))
}

#[test]
fn a_stored_response_keeps_its_system_messages_and_may_go_on_with_another_model() {
    let input = |rule| json!([{"role": "developer", "content": text(rule, 2000)}, history(rule, 1)[0]]);
    let mut proxy = Proxy::at("/v1/responses");
    let [first, second, third, fourth] = [
        (json!({"model": "m", "input": input("one rule")}), "r1"),
        (json!({"model": "m", "input": text("more", 500), "previous_response_id": "r1"}), "r2"),
        (json!({"model": "m", "input": input("another"), "previous_response_id": "r2"}), "r3"),
        (json!({"model": "n", "input": text("more", 500), "previous_response_id": "r3"}), "r4"),
    ]
    .map(|(body, id)| respond(&mut proxy, &body, id));
    let later = [&second, &third, &fourth];
    assert_eq!(later.map(|record| &record.continues), [&first.id, &second.id, &third.id]);
    assert_eq!(later.map(|record| record.cache_miss), [None; 3]);
    assert_eq!(later.map(|record| record.prompt_bytes.unwrap()), [3000, 5500, 6000]);
    assert_eq!(later.map(|record| bytes(record, record.reusable_share)), [2500, 3000, 0]);
}

#[test]
fn a_reference_to_a_stored_item_is_a_reply() {
    let mut proxy = Proxy::at("/v1/responses");
    let mut input = history("a", 2);
    input[1] = json!({"type": "item_reference", "id": "msg_1"});
    let [first, second] = [&input[..1], &input].map(|input| proxy.send(&json!({"input": input})));
    assert_eq!(second.continues, first.id);
}

#[test]
fn counts_of_zero_show_no_loss() {
    let mut proxy = Proxy::new();
    assert_eq!([1, 2].map(|n| proxy.send_counted(&turn("a", n), 0, 0).cache_miss), [None; 2]);
}
