//! What the probe adds to an API's sample request.

use std::f64::consts::TAU;

use serde_json::{Map, Value, json};

use crate::observe::Api;
use crate::tools::traffic::Role;

pub struct Message {
    pub role: Role,
    pub text: String,
}

impl Message {
    pub fn user(text: String) -> Self {
        Self { role: Role::User, text }
    }

    /// The messages as one plain prompt. A reply follows its question directly, as it does in the engine's cache.
    pub fn joined(messages: &[Self]) -> String {
        let mut joined = String::new();
        for Self { role, text } in messages {
            if *role == Role::User && !joined.is_empty() {
                joined.push('\n');
            }
            joined += text;
        }
        joined
    }
}

/// Puts the messages in place of the body's one text, in the APIs that have turns.
pub(super) fn set_messages(body: &mut Map<String, Value>, api: Api, messages: &[Message]) {
    let (system, turns) = match messages {
        [first, turns @ ..] if first.role == Role::System => (Some(&first.text), turns),
        _ => (None, messages),
    };
    let role = |message: &Message| match message.role {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant if api == Api::Gemini => "model",
        Role::Assistant => "assistant",
    };
    let list = |messages: &[Message]| -> Value {
        messages.iter().map(|message| json!({"role": role(message), "content": message.text})).collect()
    };
    match api {
        Api::Gemini => {
            let contents = turns.iter().map(|turn| json!({"role": role(turn), "parts": [{"text": turn.text}]}));
            body.insert("contents".into(), contents.collect());
            body.extend(system.map(|text| ("systemInstruction".into(), json!({"parts": [{"text": text}]}))));
        }
        Api::Messages => {
            body.insert("messages".into(), list(turns));
            body.extend(system.map(|text| ("system".into(), json!(text))));
        }
        Api::Responses => drop(body.insert("input".into(), list(messages))),
        _ if body.contains_key("messages") => drop(body.insert("messages".into(), list(messages))),
        _ => {}
    }
}

/// Has the server go on until the limit on tokens, in the APIs where some server has a key for that.
pub(super) fn ignore_eos(body: &mut Map<String, Value>, api: Api) {
    let settings = match api {
        Api::Chat | Api::Completions | Api::Responses | Api::Llamacpp => Some(body),
        Api::Sglang | Api::Tokens => body.get_mut("sampling_params").and_then(Value::as_object_mut),
        Api::Triton => body.get_mut("parameters").and_then(Value::as_object_mut),
        _ => None,
    };
    if let Some(settings) = settings {
        settings.insert("ignore_eos".into(), true.into());
    }
}

/// As in JSON Merge Patch: objects are merged, null removes a key, and anything else replaces it.
pub(super) fn merge(body: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (key, value) in patch {
        match (body.get_mut(key), value) {
            (_, Value::Null) => drop(body.remove(key)),
            (Some(Value::Object(inner)), Value::Object(patch)) => merge(inner, patch),
            _ => drop(body.insert(key.clone(), value.clone())),
        }
    }
}

pub(super) const FORM_CONTENT_TYPE: &str = "multipart/form-data; boundary=streamgauge-7c1e5a90d3b2";
const BOUNDARY: &str = "--streamgauge-7c1e5a90d3b2";

const SAMPLES_PER_SECOND: u32 = 16_000;
const SECONDS: u32 = 2;
const PITCH_HZ: f64 = 440.0;

/// An API that takes audio gets a form, with a tone as its file.
pub(super) fn form_with_tone(fields: &Map<String, Value>) -> Vec<u8> {
    let mut text = String::new();
    for (name, value) in fields {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        text += &format!("{BOUNDARY}\r\nContent-Disposition: form-data; name={name:?}\r\n\r\n{value}\r\n");
    }
    text += &format!("{BOUNDARY}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"tone.wav\"\r\n");
    text += "Content-Type: audio/wav\r\n\r\n";
    [text.into_bytes(), tone(), format!("\r\n{BOUNDARY}--\r\n").into_bytes()].concat()
}

/// A WAV file of 16-bit PCM on one channel.
fn tone() -> Vec<u8> {
    let samples = SAMPLES_PER_SECOND * SECONDS;
    let mut wav = Vec::new();
    wav.extend(b"RIFF");
    wav.extend((36 + 2 * samples).to_le_bytes());
    wav.extend(b"WAVEfmt ");
    wav.extend(16_u32.to_le_bytes()); // the length of the format
    wav.extend(1_u16.to_le_bytes()); // PCM
    wav.extend(1_u16.to_le_bytes()); // channels
    wav.extend(SAMPLES_PER_SECOND.to_le_bytes());
    wav.extend((2 * SAMPLES_PER_SECOND).to_le_bytes()); // bytes a second
    wav.extend(2_u16.to_le_bytes()); // bytes a sample
    wav.extend(16_u16.to_le_bytes()); // bits a sample
    wav.extend(b"data");
    wav.extend((2 * samples).to_le_bytes());
    for sample in 0..samples {
        let phase = TAU * PITCH_HZ * f64::from(sample) / f64::from(SAMPLES_PER_SECOND);
        wav.extend(((phase.sin() * 8000.0) as i16).to_le_bytes());
    }
    wav
}
