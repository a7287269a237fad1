//! Which turns are linked, and which get a reason for a miss. A token is four bytes here.

use std::time::Duration;

use serde_json::{Value, json};
use streamgauge::record::{CacheMiss::*, PromptPart::*, Scope};

use super::play::*;

const NO_MISS: (Option<streamgauge::record::CacheMiss>, Option<streamgauge::record::PromptPart>) = (None, None);

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn stamped(topic: &str, number: usize) -> Value {
    chat_with(&format!("{topic} {number}. {}", text("system", SYSTEM_BYTES - 5)), &history(topic, number))
}

#[test]
fn interleaved_conversations_with_one_system_prompt_stay_apart() {
    let mut proxy = Proxy::new();
    let [a1, b1, a2, b2, a3] =
        [("a", 1), ("b", 1), ("a", 2), ("b", 2), ("a", 3)].map(|(topic, n)| proxy.send(&turn(topic, n)));
    let all = [&a1, &b1, &a2, &b2, &a3];
    assert_eq!(all.map(|record| &record.conversation), [&a1.id, &b1.id, &a1.id, &b1.id, &a1.id]);
    assert_eq!(all.map(|record| &record.continues), [&None, &None, &a1.id, &b1.id, &a2.id]);
    assert_eq!(all.map(|record| &record.reuses), [&None, &a1.id, &a1.id, &b1.id, &a2.id]);
    assert_eq!(all.map(|record| record.prompt_bytes.unwrap()), [2500, 2500, 3500, 3500, 4500]);
    assert_eq!(all.map(|record| bytes(record, record.reusable_share)), [0, 2000, 2500, 2500, 3500]);
    assert_eq!(all.map(why), [NO_MISS; 5]);
}

#[test]
fn a_timestamp_changes_the_system_prompt_and_costs_the_whole_history() {
    let mut proxy = Proxy::new();
    let [first, _, second, third] =
        [("a", 1), ("b", 1), ("a", 2), ("a", 3)].map(|(topic, n)| proxy.send(&stamped(topic, n)));
    assert_eq!((why(&first), why(&third)), (NO_MISS, (Some(PromptChanged), Some(System))));
    assert_eq!((&third.conversation, &third.continues), (&first.id, &second.id));
    assert_eq!((third.reusable_share, bytes(&third, third.reread_share)), (Some(0.0), 3500));
}

#[test]
fn a_change_at_the_end_of_the_system_prompt_leaves_its_start_reusable() {
    let mut proxy = Proxy::new();
    let [_, second] =
        [1, 2].map(|n| proxy.send(&chat_with(&format!("{} {n}", text("system", 20_000)), &history("a", n))));
    assert_eq!(why(&second), (Some(PromptChanged), Some(System)));
    assert!((18_750..=20_000).contains(&bytes(&second, second.reusable_share)));
}

#[test]
fn reordered_tools_come_before_a_changed_system_prompt() {
    let mut proxy = Proxy::new();
    let [_, second] = [(1, ["read", "write"]), (2, ["write", "read"])].map(|(n, names)| {
        let mut body = stamped("a", n);
        body["tools"] = json!(names.map(|name| json!({"type": "function", "function": {"name": name}})));
        proxy.send(&body)
    });
    assert_eq!((why(&second), second.reusable_share), ((Some(PromptChanged), Some(Tools)), Some(0.0)));
}

#[test]
fn history_that_is_trimmed_or_edited_is_a_change_of_the_messages() {
    let edited = |index: usize| {
        let mut messages = history("a", 4);
        messages[index]["content"] = json!(text("summary", MESSAGE_BYTES));
        messages
    };
    // Only the last exchange is kept; an old result is replaced; the last turn's own last message is.
    for (messages, reusable, reread) in
        [(history("a", 4).split_off(4), 2000, 500), (edited(2), 3000, 1500), (edited(4), 4000, 500)]
    {
        let mut proxy = Proxy::new();
        let [first, _, third] = [1, 2, 3].map(|n| proxy.send(&turn("a", n)));
        let fourth = proxy.send(&chat(&messages));
        assert_eq!((&fourth.conversation, &fourth.continues), (&first.id, &third.id));
        assert_eq!(why(&fourth), (Some(PromptChanged), Some(Messages)));
        assert_eq!((bytes(&fourth, fourth.reusable_share), bytes(&fourth, fourth.reread_share)), (reusable, reread));
    }
}

#[test]
fn a_turn_that_we_did_not_see_was_served_elsewhere() {
    let mut proxy = Proxy::new();
    let [first, third] = [1, 3].map(|n| proxy.send(&turn("a", n)));
    assert_eq!((why(&third), &third.continues), ((Some(ServedElsewhere), None), &first.id));
    assert_eq!(bytes(&third, third.reread_share), 1000);
}

#[test]
fn a_history_that_we_never_saw_has_a_reason_only_while_others_skip_turns() {
    let mut proxy = Proxy::new();
    assert_eq!(why(&proxy.send(&turn("a", 2))), NO_MISS);
    proxy.send(&turn("a", 4));
    assert_eq!(
        [("b", 2), ("c", 1)].map(|(topic, n)| proxy.send(&turn(topic, n)).cache_miss),
        [Some(ServedElsewhere), None]
    );
    assert_eq!(why(&proxy.send(&chat_with("another application", &history("d", 2)))), NO_MISS);
    proxy.now += Duration::from_secs(300);
    assert_eq!(why(&proxy.send(&turn("e", 2))), NO_MISS);
}

#[test]
fn an_unseen_history_missed_only_if_skipped_turns_did() {
    // The system prompt has 2,000 tokens. The replicas have a cache each, and then one for all.
    for (cached, expected) in [(2125, Some(ServedElsewhere)), (2500, None)] {
        let mut proxy = Proxy::new();
        proxy.send_counted(&turn("a", 1), 2125, 0);
        assert_eq!(proxy.send_counted(&turn("a", 3), 2625, cached).cache_miss, expected);
        assert_eq!(proxy.send_counted(&turn("b", 2), 2375, 2000).cache_miss, expected);
    }
}

#[test]
fn the_server_did_not_keep_it_if_it_reports_far_less_than_it_had_read() {
    // All of it; all but a template's end; whole blocks of 128; only the system prompt; nothing.
    for (cached, lost) in [(1000, None), (871, None), (768, None), (500, Some(375.0)), (0, Some(875.0))] {
        let mut proxy = Proxy::new();
        proxy.send_counted(&turn("a", 2), 875, 0);
        let third = proxy.send_counted(&turn("a", 3), 1125, cached);
        assert_eq!(third.cache_miss, lost.and(Some(NotKept)), "{cached}");
        assert_eq!(third.reread_share.map(|share| (share * 1125.0).round()), lost);
    }
}

#[test]
fn a_history_that_the_server_cuts_to_its_context_is_no_fault_of_its_cache() {
    let mut proxy = Proxy::new();
    proxy.send_counted(&turn("a", 2), 800, 0);
    assert_eq!(why(&proxy.send_counted(&turn("a", 3), 800, 0)), NO_MISS);
}

#[test]
fn a_lost_history_counts_however_large_the_system_prompt_that_was_kept() {
    let mut proxy = Proxy::new();
    let body = |n| chat_with(&text("system", 80_000), &history("a", n));
    proxy.send_counted(&body(2), 20_375, 0);
    assert_eq!(proxy.send_counted(&body(3), 20_625, 20_000).cache_miss, Some(NotKept));
}

#[test]
fn the_servers_count_clears_a_change_that_it_ignores_and_turns_whose_cache_it_shares() {
    for (next, input, cached) in [(stamped("a", 2), 875, 625), (turn("a", 3), 1125, 1000)] {
        let mut proxy = Proxy::new();
        proxy.send_counted(&turn("a", 1), 625, 0);
        assert_eq!(why(&proxy.send_counted(&next, input, cached)), NO_MISS);
    }
    let mut proxy = Proxy::new();
    proxy.send_counted(&turn("a", 1), 625, 0);
    assert_eq!(proxy.send_counted(&turn("a", 3), 1125, 750).cache_miss, Some(ServedElsewhere));
}

#[test]
fn the_servers_counts_say_what_a_miss_cost_however_many_tokens_the_system_prompt_has() {
    // Here it has 2,000, as dense text may.
    let trimmed = chat(&history("a", 3).split_off(2));
    for (next, input, cached, reread) in
        [(stamped("a", 3), 2625, 100, 2275), (trimmed, 2375, 2000, 125), (turn("a", 4), 2875, 2375, 250)]
    {
        let mut proxy = Proxy::new();
        proxy.send_counted(&turn("a", 2), 2375, 0);
        assert_eq!(proxy.send_counted(&next, input, cached).reread_tokens(), Some(reread));
    }
}

#[test]
fn a_prompt_that_was_refused_was_neither_read_again_nor_there_to_keep() {
    let mut proxy = Proxy::new();
    proxy.send(&stamped("a", 1));
    assert_eq!(why(&proxy.exchange(&stamped("a", 2), 503, &json!({}))), NO_MISS);
    assert_eq!(why(&proxy.send_counted(&stamped("a", 2), 875, 0)), NO_MISS);
}

#[test]
fn before_a_pool_only_a_changed_prompt_is_known() {
    let mut proxy = Proxy::before(Scope::Pool);
    let bodies = [turn("a", 1), turn("a", 2), turn("a", 4), stamped("a", 5)];
    assert_eq!(
        bodies.map(|body| proxy.send_counted(&body, 1000, 0).cache_miss),
        [None, None, None, Some(PromptChanged)]
    );
}

#[test]
fn a_prompt_repeats_one_that_is_open_failed_or_only_just_answered() {
    let mut proxy = Proxy::new();
    let open = proxy.open(&turn("a", 1));
    let failed = proxy.exchange(&turn("a", 1), 503, &json!({}));
    let first = proxy.answer(open, 503, &json!({}));
    let answered = proxy.send(&turn("a", 1));
    proxy.now -= Duration::from_secs(6);
    let at_once = proxy.send(&turn("a", 1));
    let later = proxy.send(&turn("a", 1));
    let all = [&first, &failed, &answered, &at_once, &later];
    assert_eq!(all.map(|record| &record.repeats), [&None, &first.id, &failed.id, &answered.id, &None]);
    assert_eq!(all.map(|record| &record.conversation), [&first.id, &first.id, &first.id, &first.id, &later.id]);
    assert_eq!(all.map(|record| record.reusable_share.unwrap()), [0.0, 1.0, 1.0, 1.0, 1.0]);
}

#[test]
fn shared_examples_link_nothing() {
    let mut proxy = Proxy::new();
    let asking = |topic: &str, turn| chat(&[&history("examples", 3)[..4], &history(topic, turn)].concat());
    let records = [("a", 1), ("b", 1), ("c", 1), ("d", 2)].map(|(topic, turn)| proxy.send(&asking(topic, turn)));
    assert!(records.iter().all(|record| record.continues.is_none() && record.cache_miss.is_none()));
    assert_eq!(bytes(&records[1], records[1].reusable_share), 4000);
}

#[test]
fn a_greeting_or_a_stock_message_does_not_link_strangers() {
    let mut proxy = Proxy::new();
    proxy.send(&chat_with("You serve Ann.", &[user("hi")]));
    let stranger = proxy.send(&chat_with("You serve Bo.", &[&[user("hi")], &history("b", 2)[1..]].concat()));
    assert_eq!(stranger.continues, None);

    let with_stock = |topic: &str, turn| {
        let mut messages = history(topic, turn);
        messages[2] = user("The tool ran, and gave no output and no errors.");
        chat(&messages)
    };
    proxy.send(&with_stock("c", 2));
    let own = proxy.send(&turn("d", 1));
    let skipped = proxy.send(&with_stock("d", 3));
    assert_eq!((skipped.continues, skipped.cache_miss), (own.id, Some(ServedElsewhere)));
}

#[test]
fn branches_and_edits_of_the_last_question_miss_nothing() {
    let mut proxy = Proxy::new();
    let branch = |name: &str, turn| chat(&[&history("a", 2)[..2], &history(name, turn)].concat());
    let root = proxy.send(&turn("a", 1));
    let [left, right, left_again, right_again] =
        [("l", 1), ("r", 1), ("l", 2), ("r", 2)].map(|(name, n)| proxy.send(&branch(name, n)));
    assert_eq!([&left_again.continues, &right_again.continues], [&left.id, &right.id]);
    assert!(
        [left, right, left_again, right_again]
            .iter()
            .all(|turn| turn.conversation == root.id && turn.cache_miss.is_none())
    );
}

#[test]
fn a_reply_that_the_client_begins_is_no_turn() {
    let mut proxy = Proxy::new();
    let begun = |n| chat(&[history("a", n), vec![json!({"role": "assistant", "content": "{"})]].concat());
    let [first, second] = [1, 2].map(|n| proxy.send(&begun(n)));
    assert_eq!((why(&second), second.continues), (NO_MISS, first.id));
}

#[test]
fn another_model_or_salt_shares_nothing() {
    for key in ["model", "cache_salt"] {
        let mut proxy = Proxy::new();
        proxy.send(&turn("a", 1));
        let mut body = turn("a", 2);
        body[key] = json!("other");
        let other = proxy.send(&body);
        assert_eq!((other.reusable_share, why(&other)), (Some(0.0), NO_MISS));
    }
}

#[test]
fn a_conversation_of_thousands_of_messages_is_still_followed() {
    let mut proxy = Proxy::new();
    let [first, second] = [1000, 1001].map(|n| proxy.send(&turn("a", n)));
    assert_eq!((&second.continues, why(&second)), (&first.id, NO_MISS));
    assert_eq!(bytes(&second, second.reusable_share) as u64 / 10, (first.prompt_bytes.unwrap() + 5) / 10);
}

#[test]
fn the_oldest_conversations_are_forgotten_and_those_in_use_are_not() {
    let mut proxy = Proxy::new();
    let short = |topic: &str, n: usize| json!({"messages": (0..2 * n - 1).map(|at| json!({"role": (["user", "assistant"][at % 2]), "content": topic})).collect::<Value>()});
    let (old, busy) = (proxy.send(&short("old", 1)), proxy.send(&short("busy", 1)));
    for n in 0..30_000 {
        proxy.exchange(&format!(r#"{{"messages":["{n}"]}}"#), 400, &Value::Null);
        if n % 5000 == 0 {
            assert_eq!(proxy.send(&short("busy", n / 5000 + 2)).conversation, busy.id);
        }
    }
    assert_ne!(proxy.send(&short("old", 2)).conversation, old.id);
}

#[test]
fn turns_that_went_to_another_model_here_were_not_served_elsewhere() {
    let mut proxy = Proxy::new();
    let records = [1, 2, 3, 4, 5].map(|n| {
        let mut body = turn("a", n);
        body["model"] = json!(["planner", "coder"][n % 2]);
        proxy.send(&body)
    });
    assert_eq!(records.each_ref().map(why), [NO_MISS; 5]);
    assert_eq!(records[4].continues, records[2].id);
}
