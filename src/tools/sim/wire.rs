//! Events as bytes: SSE, NDJSON, a JSON array written piece by piece, or raw audio.

use serde_json::Value;

pub(super) const JSON: &str = "application/json";

pub(super) struct WireEvent {
    pub name: Option<&'static str>,
    pub data: String,
}

impl WireEvent {
    pub fn text(data: &str) -> Self {
        Self { name: None, data: data.into() }
    }

    /// An event whose JSON `type` repeats its name.
    pub fn named(name: &'static str, mut object: Value) -> Self {
        object["type"] = name.into();
        Self { name: Some(name), data: object.to_string() }
    }
}

impl From<Value> for WireEvent {
    fn from(value: Value) -> Self {
        Self { name: None, data: value.to_string() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WireFormat {
    Sse { line_end: &'static str },
    Ndjson,
    JsonArray,
    Pcm,
}

impl WireFormat {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Sse { .. } => "text/event-stream",
            Self::Ndjson => "application/x-ndjson",
            Self::JsonArray => JSON,
            Self::Pcm => "audio/pcm",
        }
    }

    /// The last bytes of a stream, without which its last event is not whole.
    pub fn terminator(self) -> &'static str {
        match self {
            Self::Sse { line_end } => line_end,
            Self::Ndjson => "\n",
            Self::JsonArray => "}]",
            Self::Pcm => "",
        }
    }
}

pub(super) struct WireWriter {
    framing: WireFormat,
    started: bool,
}

impl WireWriter {
    pub fn new(framing: WireFormat) -> Self {
        Self { framing, started: false }
    }

    /// Empty in a framing that has no comments.
    pub fn comment(&self, text: &str) -> String {
        match self.framing {
            WireFormat::Sse { line_end } => format!(": {text}{line_end}{line_end}"),
            WireFormat::Ndjson | WireFormat::JsonArray | WireFormat::Pcm => String::new(),
        }
    }

    pub fn write(&mut self, events: impl IntoIterator<Item = WireEvent>) -> String {
        let mut out = String::new();
        for WireEvent { name, data } in events {
            match self.framing {
                WireFormat::Sse { line_end } => {
                    out.extend(name.into_iter().flat_map(|name| ["event: ", name, line_end]));
                    out.extend(data.lines().flat_map(|line| ["data: ", line, line_end]));
                    out.push_str(line_end);
                }
                WireFormat::Ndjson => out.extend(data.lines().chain(["\n"])),
                WireFormat::JsonArray => out.extend([if self.started { ",\r\n" } else { "[" }, &data]),
                WireFormat::Pcm => out.push_str(&data),
            }
            self.started = true;
        }
        out
    }

    /// Writes the last events of the stream.
    pub fn finish(&mut self, events: impl IntoIterator<Item = WireEvent>) -> String {
        self.write(events) + if self.framing == WireFormat::JsonArray { "]" } else { "" }
    }
}
