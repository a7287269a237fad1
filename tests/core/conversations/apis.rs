//! Each API's way to write a conversation.

use serde_json::{Value, json};
use streamgauge::record::{CacheMiss::*, PromptPart::*};

use super::play::*;

fn texts(turn: usize) -> impl Iterator<Item = (bool, Value)> {
    history("a", turn).into_iter().map(|message| (message["role"] == "assistant", message["content"].clone()))
}

fn messages(system: &str, turn: usize) -> Value {
    json!({"messages": history("a", turn), "system": [{"type": "text", "text": system}]})
}

fn responses(system: &str, turn: usize) -> Value {
    let items = texts(turn).flat_map(|(is_reply, text)| match is_reply {
        true => vec![json!({"type": "reasoning", "summary": []}), json!({"type": "function_call", "arguments": text})],
        false => vec![json!({"type": "function_call_output", "output": text})],
    });
    json!({"instructions": system, "input": items.collect::<Value>(), "text": {"format": {"type": "text"}}})
}

fn gemini(system: &str, turn: usize) -> Value {
    let content =
        |(is_reply, text)| json!({"role": if is_reply { "model" } else { "user" }, "parts": [{"text": text}]});
    json!({"contents": texts(turn).map(content).collect::<Value>(), "systemInstruction": {"parts": [{"text": system}]}})
}

fn ollama(system: &str, turn: usize) -> Value {
    chat_with(system, &history("a", turn))
}

#[test]
fn every_api_with_messages_links_its_turns_and_names_each_miss() {
    type Body = fn(&str, usize) -> Value;
    let apis: [(_, Body); 4] = [
        ("/v1/messages", messages),
        ("/v1/responses", responses),
        ("/v1beta/models/m:generateContent", gemini),
        ("/api/chat", ollama),
    ];
    for (path, body) in apis {
        let mut proxy = Proxy::at(path);
        let turns = [("system", 1), ("system", 2), ("system", 4), ("changed", 5)];
        let records = turns.map(|(system, n)| proxy.send(&body(&text(system, SYSTEM_BYTES), n)));
        assert!(records.iter().all(|record| record.conversation == records[0].id), "{path}");
        assert_eq!(bytes(&records[1], records[1].reusable_share), 2500, "{path}");
        let expected = [(None, None), (None, None), (Some(ServedElsewhere), None), (Some(PromptChanged), Some(System))];
        assert_eq!(records.each_ref().map(why), expected, "{path}");
    }
}

#[test]
fn a_first_input_that_is_a_bare_string_is_the_first_message() {
    let mut proxy = Proxy::at("/v1/responses");
    let first = proxy.send(&json!({"input": history("a", 1)[0]["content"]}));
    let second = proxy.send(&json!({"input": history("a", 2)}));
    assert_eq!((bytes(&second, second.reusable_share), second.continues), (500, first.id));
}

#[test]
fn a_previous_response_brings_its_history_with_it() {
    let mut proxy = Proxy::at("/v1/responses");
    let mut send = |previous: Option<&str>, system: &str, id: &str, (input, cached): (u64, u64)| {
        let body =
            json!({"instructions": text(system, 2000), "input": text("go on", 500), "previous_response_id": previous});
        let usage =
            json!({"input_tokens": input, "output_tokens": 125, "input_tokens_details": {"cached_tokens": cached}});
        let output = json!([{"type": "message", "content": [{"type": "output_text", "text": "a"}]}]);
        proxy.exchange(&body, 200, &json!({"id": id, "status": "completed", "output": output, "usage": usage}))
    };
    let first = send(None, "system", "r1", (625, 0));
    let second = send(Some("r1"), "system", "r2", (875, 625));
    let third = send(Some("r2"), "system", "r3", (1125, 0));
    let fourth = send(Some("r3"), "changed", "r4", (1375, 0));
    let stranger = send(Some("unseen"), "system", "r5", (875, 0));
    let all = [&second, &third, &fourth, &stranger];
    assert_eq!(all.map(|record| &record.continues), [&first.id, &second.id, &third.id, &None]);
    assert_eq!(all.map(|record| record.prompt_bytes), [Some(3500), Some(4500), Some(5500), None]);
    assert_eq!(all.map(why), [(None, None), (Some(NotKept), None), (Some(PromptChanged), Some(System)), (None, None)]);
    assert_eq!((bytes(&second, second.reusable_share), stranger.reusable_share), (2500, None));
}

/// The turn as one text, with `separator` between its messages.
fn plain(start: &str, topic: &str, turn: usize, separator: &str) -> String {
    let messages = history(topic, turn).into_iter().map(|message| message["content"].as_str().unwrap().to_owned());
    [start.to_owned() + &text("system", 100_000)].into_iter().chain(messages).collect::<Vec<_>>().join(separator)
}

#[test]
fn a_plain_prompt_that_grows_is_linked_even_after_a_change_at_its_start() {
    for (path, separator) in [("/v1/completions", "\n"), ("/v1/completions", " "), ("/api/generate", "\n")] {
        let mut proxy = Proxy::at(path);
        let turns = [("", "a", 1), ("", "b", 1), ("", "a", 2), ("", "c", 2), ("It is noon. ", "a", 3)];
        let [a1, b1, a2, c2, a3] =
            turns.map(|(start, topic, n)| proxy.send(&json!({"prompt": plain(start, topic, n, separator)})));
        assert_eq!([&b1, &a2, &c2, &a3].map(|record| &record.continues), [&None, &a1.id, &None, &a2.id]);
        assert_eq!(Some(bytes(&a2, a2.reusable_share) as u64), a1.prompt_bytes);
        assert_eq!([&b1, &a2, &c2].map(why), [(None, None); 3]);
        assert_eq!((why(&a3), a3.reusable_share), ((Some(PromptChanged), Some(Prompt)), Some(0.0)));
        assert_eq!(Some(bytes(&a3, a3.reread_share) as u64 - 12), a2.prompt_bytes);
    }
}

#[test]
fn plain_prompts_that_share_a_start_and_an_end_are_not_linked() {
    let mut proxy = Proxy::at("/v1/completions");
    for (n, length) in [300, 600, 900, 1200].into_iter().enumerate() {
        let prompt = format!("{}\n{}\n{}", text("rules", 1000), text(&n.to_string(), length), text("now answer", 200));
        assert_eq!(proxy.send(&json!({"prompt": prompt})).continues, None);
    }
}

#[test]
fn token_ids_are_a_plain_prompt() {
    let mut proxy = Proxy::at("/v1/completions");
    let [first, second] =
        [500, 700].map(|length| proxy.send(&json!({"prompt": (0..length).map(|n| n * n % 4999).collect::<Value>()})));
    assert_eq!((bytes(&second, second.reusable_share), second.continues), (2000, first.id));
}

#[test]
fn a_picture_counts_for_little_however_large_it_is() {
    let picture = json!({"type": "image_url", "image_url": {"url": text("picture", 900_000)}});
    let body = json!({"messages": [{"role": "user", "content": [{"type": "text", "text": "What?"}, picture]}]});
    assert_eq!(Proxy::new().send(&body).prompt_bytes, Some(4096 + 5));
}

#[test]
fn what_does_not_show_one_whole_prompt_has_no_keys() {
    for (path, body) in [
        ("/v1/completions", r#"{"prompt":["one","two"]}"#),
        ("/v1/embeddings", r#"{"input":"one"}"#),
        ("/api/generate", r#"{"prompt":"more","context":[1,2,3]}"#),
        ("/v1/responses", r#"{"input":"more","conversation":"c1"}"#),
        ("/v1/chat/completions", r#"{"messages":[{"content":"cut"#),
        ("/v1/chat/completions", r#"{"messages":[]}"#),
    ] {
        let record = Proxy::at(path).send(&body);
        assert_eq!((record.conversation, record.prompt_bytes, record.reusable_share), (None, None, None), "{body}");
    }
}
