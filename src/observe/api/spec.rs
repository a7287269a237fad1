//! All that there is to know about one API. Each API's file fills in one `Spec`.

use serde_json::{Value, json};

use crate::observe::event::Event;
use crate::observe::field::Field;
use crate::observe::framing::Framing;
use crate::observe::usage::Usage;

/// Finds a header by its lower-case name.
pub type HeaderLookup<'f, 'h> = &'f dyn Fn(&str) -> Option<&'h str>;

/// JSON paths, such as `choices[].delta.content`, and what the value at each one means.
pub type FieldTable = &'static [(&'static str, Field)];

pub struct Spec {
    /// The paths that are of this API.
    pub paths: &'static [PathRule],
    /// What such a path says about the request, before the body is read.
    pub read_path: fn(&str) -> PathFacts<'_>,
    /// Whether a request that does not say is answered with a stream.
    pub streams_by_default: bool,
    /// Whether the reply repeats the prompt unless the request says otherwise.
    pub echoes_by_default: bool,
    /// Whether a GET generates too. A POST always does.
    pub takes_get: bool,
    /// Whether a request is `multipart/form-data`.
    pub takes_form: bool,
    /// Which of `batch::KEYS` may hold several prompts. Empty if a request always has one.
    pub prompt_keys: &'static [&'static str],

    /// The fields of one event of a stream.
    pub streamed: &'static [FieldTable],
    /// The fields of a reply that comes whole.
    pub whole: &'static [FieldTable],
    /// Applies the rules that a table can't state, once all of an event's fields are known.
    pub interpret: fn(&mut Event),
    pub done_signal: DoneSignal,
    /// Whether SSE events with another name than `message` must hold JSON too.
    pub names_its_events: bool,
    /// Whether a reply of type `application/json` can be a stream: an array, sent element by element.
    pub streams_as_json_array: bool,
    /// Whether a stream is NDJSON.
    pub streams_as_lines: bool,
    /// How to read a reply of a media type that is not SSE, NDJSON or JSON, if the API has such replies.
    pub other_framing: fn(&str) -> Option<Framing>,
    /// The counts in the headers of a whole reply.
    pub header_usage: fn(HeaderLookup<'_, '_>) -> Usage,

    /// The smallest request that also asks for usage, for `probe` and the demo.
    pub sample: fn(&Prompt<'_>) -> SampleRequest,
    /// Headers that every request needs.
    pub headers: &'static [(&'static str, &'static str)],
    /// The headers that carry an API key, each with the text that goes before the key.
    pub key_headers: &'static [(&'static str, &'static str)],
    /// Where a server may list its models, in the order to try. Empty if requests name no model.
    pub model_lists: &'static [&'static str],
}

impl Spec {
    /// What most APIs have in common. An API's file states only how it differs.
    pub const USUAL: Self = Self {
        paths: &[],
        read_path: |path| PathFacts { model: model_in_path(path), stream: None },
        streams_by_default: false,
        echoes_by_default: false,
        takes_get: false,
        takes_form: false,
        prompt_keys: &[],
        streamed: &[],
        whole: &[],
        interpret: |_| {},
        done_signal: DoneSignal::Event,
        names_its_events: false,
        streams_as_json_array: false,
        streams_as_lines: false,
        other_framing: |_| None,
        // TGI sends these on each of its APIs.
        header_usage: |header| Usage::of(count_in(header, "x-prompt-tokens"), count_in(header, "x-generated-tokens")),
        sample: |_| SampleRequest { path: "/".into(), query: None, body: None },
        headers: &[],
        key_headers: &[("authorization", "Bearer ")],
        model_lists: &["/v1/models", "/models"],
    };
}

/// One way to recognise an API. Servers mount their routes under any prefix, so rules go by a path's end.
#[derive(Clone, Copy, Debug)]
pub struct PathRule {
    pub suffix: &'static str,
    /// Text that the path must also contain.
    pub within: &'static str,
    /// Text that it must not contain.
    pub except: Option<&'static str>,
    /// Where APIs share a path, the key of the request's body that only this one has.
    pub body_key: Option<&'static str>,
    /// Whether that key decides even after another API's key, which this API may have too.
    pub overrules: bool,
}

/// Where SageMaker and Databricks send every request, whatever its API.
pub const INVOCATIONS: PathRule = PathRule::ends_with("/invocations");
/// Likewise on Vertex AI, where counting tokens poses as a model.
pub const RAW_PREDICT: PathRule = PathRule::ends_with(":rawPredict").except("/count-tokens:");
pub const STREAM_RAW_PREDICT: PathRule = PathRule::ends_with(":streamRawPredict");

impl PathRule {
    /// The path `/` and no other.
    pub const ROOT: Self = Self::ends_with("");

    pub const fn ends_with(suffix: &'static str) -> Self {
        Self { suffix, within: "", except: None, body_key: None, overrules: false }
    }

    pub const fn within(self, text: &'static str) -> Self {
        Self { within: text, ..self }
    }

    pub const fn except(self, text: &'static str) -> Self {
        Self { except: Some(text), ..self }
    }

    pub const fn if_body_has(self, key: &'static str) -> Self {
        Self { body_key: Some(key), ..self }
    }

    pub const fn whenever_body_has(self, key: &'static str) -> Self {
        Self { overrules: true, ..self.if_body_has(key) }
    }

    /// `path` has no slash at its end.
    pub fn matches(&self, path: &str) -> bool {
        let ends_alike = if self.suffix.is_empty() { path.is_empty() } else { path.ends_with(self.suffix) };
        ends_alike && path.contains(self.within) && !self.except.is_some_and(|text| path.contains(text))
    }

    /// How much the rule says about a path.
    pub fn specificity(&self) -> (usize, usize) {
        (self.suffix.len(), self.within.len())
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PathFacts<'a> {
    pub model: Option<&'a str>,
    /// `None` where the body decides.
    pub stream: Option<bool>,
}

/// The model in Azure's `/deployments/NAME/...` or Google's `/models/NAME:action`.
pub fn model_in_path(path: &str) -> Option<&str> {
    let before_action = || Some(segment_after("/models/", path)?.rsplit_once(':')?.0);
    segment_after("/deployments/", path).or_else(before_action)
}

pub fn count_in(header: HeaderLookup<'_, '_>, name: &str) -> Option<u64> {
    header(name)?.parse::<u32>().ok().map(u64::from)
}

/// The part of `path` from the last `marker` to the next slash.
pub fn segment_after<'a>(marker: &str, path: &'a str) -> Option<&'a str> {
    path.rsplit_once(marker)?.1.split('/').next()
}

/// How a stream says that it is complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DoneSignal {
    /// `data: [DONE]`.
    Marker,
    /// An event that `interpret` recognises.
    Event,
    /// Nothing but the end of the body.
    CleanEnd,
}

/// What a sample request is to ask.
#[derive(Clone, Copy, Debug)]
pub struct Prompt<'a> {
    pub text: &'a str,
    pub model: Option<&'a str>,
    pub max_tokens: u32,
    pub stream: bool,
    /// The path that the user chose, if any, for an API whose paths take different bodies.
    pub path: Option<&'a str>,
}

impl Prompt<'_> {
    pub fn as_messages(&self) -> Value {
        json!([{"role": "user", "content": self.text}])
    }

    /// A server with one model may take any name. Another will answer that it has no such model.
    pub fn model_for_path(&self) -> &str {
        self.model.unwrap_or("default")
    }

    pub fn path_ends_with(&self, suffix: &str) -> bool {
        self.path.is_some_and(|path| path.trim_end_matches('/').ends_with(suffix))
    }

    /// A POST of `body` to `path`, with the usual `model` and `stream` keys added.
    pub fn post(&self, path: &str, mut body: Value) -> SampleRequest {
        body["stream"] = self.stream.into();
        self.post_with_model(path, body)
    }

    /// The same for an API that has no `stream` key.
    pub fn post_with_model(&self, path: &str, mut body: Value) -> SampleRequest {
        if let Some(model) = self.model {
            body["model"] = model.into();
        }
        SampleRequest { path: path.into(), query: None, body: Some(body) }
    }
}

#[derive(Clone, Debug)]
pub struct SampleRequest {
    pub path: String,
    pub query: Option<&'static str>,
    /// `None` for a GET. For an API that takes a form, these are its fields besides the file.
    pub body: Option<Value>,
}
