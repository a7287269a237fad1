//! The bodies of one request and its reply in each format: vLLM's chat, OpenAI's Responses and Ollama's chat.

use std::time::Duration;

use super::text::Passage;
use super::wire::{self, ID_DIGITS, ID_MARK};
use crate::load::Format;

/// When every reply is made, in seconds since 1970.
const CREATED: u64 = 1_767_225_600;

/// The events that come before the first token in the Responses format.
const RESPONSES_OPENING: u32 = 4;

pub struct Script {
    format: Format,
    id: u64,
    model: String,
    usage: bool,
    passage: Passage,
    /// The part that every token's event has in common. It is made once, so that the load stays cheap.
    common: String,
}

impl Script {
    pub fn new(format: Format, id: u64, model: String, usage: bool, passage: Passage) -> Self {
        let name = wire::request_name(id);
        let common = match format {
            Format::Chat => format!(
                r#"data: {{"id":"chatcmpl-{name}","object":"chat.completion.chunk","created":{CREATED},"model":"{model}","choices":"#
            ),
            Format::Responses => format!(r#""item_id":"msg_{name}","output_index":0,"content_index":0"#),
            Format::Ollama => format!(r#"{{"model":"{model}","created_at":"2026-01-01T00:"#),
        };
        Self { format, id, model, usage, passage, common }
    }

    pub fn token(&self, index: u32) -> &'static str {
        self.passage.token(index)
    }

    pub fn before_prompt(&self) -> String {
        let key = if self.format == Format::Responses { "input" } else { "messages" };
        format!(r#"{{"{key}":[{{"role":"user","content":"{ID_MARK}{:0ID_DIGITS$x}. "#, self.id)
    }

    /// The model comes after the messages, so a proxy that wants it must read the whole prompt.
    pub fn after_prompt(&self) -> String {
        let asks_for_usage = self.usage && self.format == Format::Chat;
        let options = if asks_for_usage { r#","stream_options":{"include_usage":true}"# } else { "" };
        format!(r#""}}],"model":"{}","stream":true{options}}}"#, self.model)
    }

    /// The events before the first token.
    pub fn opening(&self) -> Vec<String> {
        let common = &self.common;
        match self.format {
            Format::Chat => {
                let choice =
                    r#"{"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}"#;
                vec![format!("{common}[{choice}],\"prompt_token_ids\":null}}\n\n")]
            }
            Format::Responses => {
                let response = self.response("in_progress", "", "null");
                let item = self.item("in_progress", "");
                vec![
                    named_event("created", 0, &response),
                    named_event("in_progress", 1, &response),
                    named_event("output_item.added", 2, &format!(r#""output_index":0,"item":{item}"#)),
                    named_event("content_part.added", 3, &format!(r#"{common},"part":{}"#, text_part(""))),
                ]
            }
            Format::Ollama => Vec::new(),
        }
    }

    /// Appends the event of one token, which is written `elapsed` after the request was sent.
    pub fn push_token(&self, out: &mut Vec<u8>, index: u32, is_last: bool, elapsed: Duration) {
        let token = self.token(index);
        let mut push = |parts: &[&str]| parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        match self.format {
            Format::Chat => {
                let reason = if is_last { r#""length","stop_reason":null"# } else { "null" };
                push(&[&self.common, r#"[{"index":0,"delta":{"content":""#, token]);
                push(&[r#""},"logprobs":null,"finish_reason":"#, reason, ",\"token_ids\":null}]}\n\n"]);
            }
            Format::Responses => {
                let fields = format!(r#"{},"delta":"{token}","logprobs":[]"#, self.common);
                push(&[&named_event("output_text.delta", RESPONSES_OPENING + index, &fields)]);
            }
            Format::Ollama => push(&[&self.ollama_line(elapsed, token, r#""done":false"#)]),
        }
    }

    /// The events after the last token.
    pub fn closing(&self, input: usize, output: u32, elapsed: Duration) -> Vec<String> {
        let common = &self.common;
        let total = input + output as usize;
        match self.format {
            Format::Chat => {
                let mut events = Vec::new();
                if self.usage {
                    let usage =
                        format!(r#""prompt_tokens":{input},"total_tokens":{total},"completion_tokens":{output}"#);
                    events.push(format!("{common}[],\"usage\":{{{usage}}}}}\n\n"));
                }
                events.push("data: [DONE]\n\n".to_owned());
                events
            }
            Format::Responses => {
                // Each of these repeats the whole text.
                let text: String = (0..output).map(|index| self.token(index)).collect();
                let part = text_part(&text);
                let item = self.item("completed", &part);
                let usage = format!(r#"{{"input_tokens":{input},"output_tokens":{output},"total_tokens":{total}}}"#);
                let next = RESPONSES_OPENING + output;
                vec![
                    named_event("output_text.done", next, &format!(r#"{common},"text":"{text}","logprobs":[]"#)),
                    named_event("content_part.done", next + 1, &format!(r#"{common},"part":{part}"#)),
                    named_event("output_item.done", next + 2, &format!(r#""output_index":0,"item":{item}"#)),
                    named_event("completed", next + 3, &self.response("completed", &item, &usage)),
                ]
            }
            Format::Ollama => {
                let nanoseconds = elapsed.as_nanos();
                let fields = format!(
                    r#""done":true,"done_reason":"length","total_duration":{nanoseconds},"load_duration":1000,"prompt_eval_count":{input},"prompt_eval_duration":1000,"eval_count":{output},"eval_duration":{nanoseconds}"#
                );
                vec![self.ollama_line(elapsed, "", &fields)]
            }
        }
    }

    /// Go writes a time with no zeros at its end, so the lines differ in length as well.
    fn ollama_line(&self, elapsed: Duration, text: &str, fields: &str) -> String {
        let seconds = elapsed.as_secs();
        let time = format!("{:02}:{:02}.{:09}", seconds / 60 % 60, seconds % 60, elapsed.subsec_nanos());
        let time = time.trim_end_matches('0').trim_end_matches('.');
        format!(r#"{}{time}Z","message":{{"role":"assistant","content":"{text}"}},{fields}}}"#, self.common) + "\n"
    }

    fn item(&self, status: &str, content: &str) -> String {
        let name = wire::request_name(self.id);
        format!(
            r#"{{"id":"msg_{name}","type":"message","status":"{status}","content":[{content}],"role":"assistant"}}"#
        )
    }

    fn response(&self, status: &str, output: &str, usage: &str) -> String {
        let name = wire::request_name(self.id);
        format!(
            r#""response":{{"id":"resp_{name}","object":"response","created_at":{CREATED},"status":"{status}","error":null,"incomplete_details":null,"model":"{}","output":[{output}],"temperature":1.0,"tools":[],"usage":{usage}}}"#,
            self.model
        )
    }
}

fn text_part(text: &str) -> String {
    format!(r#"{{"type":"output_text","annotations":[],"logprobs":[],"text":"{text}"}}"#)
}

fn named_event(kind: &str, sequence_number: u32, fields: &str) -> String {
    format!(
        "event: response.{kind}\ndata: {{\"type\":\"response.{kind}\",\"sequence_number\":{sequence_number},{fields}}}\n\n"
    )
}
