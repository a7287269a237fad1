//! A prompt is what the model reads, and not how its JSON is written.

use proptest::prelude::*;
use serde_json::json;

use super::play::*;
use crate::support::for_all;

fn is_same(first: &str, second: &str, read_bytes: usize) -> bool {
    let mut proxy = Proxy::new();
    let _still_open = proxy.open(&first);
    proxy.read_bytes = read_bytes;
    let record = proxy.send(&second);
    assert!(record.conversation.is_some(), "{second}");
    record.repeats.is_some()
}

fn asking(message: &str) -> String {
    format!(r#"{{"model":"m","messages":[{message}]}}"#)
}

#[test]
fn a_message_has_one_hash_however_it_is_written() {
    let usual = asking(r#"{"role":"user","content":"é/\n😀"}"#);
    for message in [
        r#"{ "content" : "é/\n😀" , "role" : "user" }"#,
        r#"{"r\u006fle":"\u0075ser","content":"\u00E9\/\u000a\ud83d\ude00"}"#,
        r#"{"role":"user","content":[{"type":"text","text":"é/\n😀"}]}"#,
        r#"{"role":"user","content":[{"cache_control":{"type":"ephemeral","ttl":"1h"},"text":"é/\n😀","type":"text"}]}"#,
        r#"{"role":"user","content":"é/\n😀","name":null,"tool_calls":[],"refusal":"","cache_control":{"type":"ephemeral"}}"#,
    ] {
        assert!([1, 2, 7, 1000].iter().all(|&read| is_same(&usual, &asking(message), read)), "{message}");
    }
    for message in [
        r#"{"role":"assistant","content":"é/\n😀"}"#,
        r#"{"role":"user","content":"é/\\n😀"}"#,
        r#"{"role":"user","content":"\\u00e9/\n😀"}"#,
        r#"{"role":"user","content":"é/\n😀","name":"bo"}"#,
    ] {
        assert!(!is_same(&usual, &asking(message), 1000), "{message}");
    }
}

#[test]
fn of_a_tools_keys_only_those_of_its_schema_have_an_order() {
    let with_tool = |tool: &str| format!(r#"{{"messages":["hi"],"tools":[{tool}]}}"#);
    let usual =
        with_tool(r#"{"name":"f","input_schema":{"properties":{"a":{"type":"string"},"b":{"type":"string"}}}}"#);
    let marked = r#"{"input_schema":{"properties":{"a":{"type":"string"},"b":{"type":"string"}}},"cache_control":{"type":"ephemeral"},"name":"f"}"#;
    assert!(is_same(&usual, &with_tool(marked), 3));
    let reordered = r#"{"name":"f","input_schema":{"properties":{"b":{"type":"string"},"a":{"type":"string"}}}}"#;
    assert!(!is_same(&usual, &with_tool(reordered), 3));
}

#[test]
fn the_order_of_a_bodys_keys_and_its_settings_change_nothing() {
    let first = r#"{"model":"m","tools":[{"name":"f"}],"system":"s","messages":["hi"],"temperature":0}"#;
    assert!(is_same(first, r#"{"messages":["hi"],"user":"bo","system":"s","tools":[{"name":"f"}],"model":"m"}"#, 5));
}

#[test]
fn any_escaping_and_any_split_of_a_text_is_the_same_text() {
    let characters = prop::collection::vec(
        (prop::sample::select(vec!['a', 'u', '/', '\\', '"', '\n', '\u{1}', 'é', '😀']), 0..40),
        1..700,
    );
    for_all(100, (characters, 1..600usize), |(characters, read_bytes)| {
        let escape = |&(character, chance): &(char, i32)| match chance {
            0 => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
            _ => json!(character).to_string().strip_prefix('"').unwrap().strip_suffix('"').unwrap().to_owned(),
        };
        let text: String = characters.iter().map(|&(character, _)| character).collect();
        let escaped: String = characters.iter().map(escape).collect();
        assert!(is_same(&asking(&json!(text).to_string()), &asking(&format!("\"{escaped}\"")), read_bytes));
    });
}
