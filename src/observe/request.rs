//! What a request asks for, found anywhere in a body of any size as it passes.

use std::fmt;
use std::sync::LazyLock;

use super::api::{Api, HeaderLookup};
use super::batch::{self, Batch};
use super::fingerprint::{Fingerprint, FingerprintReader};
use super::form::Form;
use super::json::{Paths, Scanner, Value, Verdict};
use super::label::{LabelError, LabelRule, LabelSource, label_value, value_in_head};
use super::prompts::Shape;
use super::route::Endpoint;
use super::short_text;
use crate::record::{Labels, Workload};

/// Numbers are read as floats, which above this no longer hold every digit of an id.
const LARGEST_EXACT: f64 = ((1u64 << f64::MANTISSA_DIGITS) - 1) as f64;

/// A request as far as measuring needs to know it. It holds no content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub api: Api,
    pub model: Option<String>,
    pub stream: bool,
    pub asks_for_usage: bool,
    /// The reply will repeat the prompt, so its text is not all output.
    pub echo: bool,
    /// A router asks only for the prefill, and will have another server decode.
    pub prefill_only: bool,
    /// Another server did the prefill, and this one counts what it was handed as read from its cache.
    pub decode_only: bool,
    /// SGLang's routers send one body to both the prefill and the decode server. So the request has their bootstrap
    /// fields, and only the reply can tell which of the two this is.
    pub is_bootstrapped: bool,
    /// It asks for no more than a prefill gives.
    pub wants_one_token: bool,
    /// The response goes on without its connection, and can be read again.
    pub background: bool,
    /// The id of the response that this reads again.
    pub resumes: Option<String>,
    pub prompts: Option<u64>,
    /// The prompts times the choices that are asked for each.
    pub sequences: Option<u64>,
    /// It has every `--label`. One from the body is unknown until its field has passed.
    pub labels: Labels,
}

impl Description {
    /// A request of which nothing more is known.
    pub fn new(api: Api, stream: bool) -> Self {
        Self {
            api,
            model: None,
            stream,
            asks_for_usage: false,
            echo: false,
            prefill_only: false,
            decode_only: false,
            is_bootstrapped: false,
            wants_one_token: false,
            background: false,
            resumes: None,
            prompts: None,
            sequences: None,
            labels: Labels::new(),
        }
    }

    /// Whether the reply's text will be a language model's output, and nothing but that.
    pub fn suits_a_tokenizer(&self) -> bool {
        self.api.workload() == Workload::Generation && !self.echo && self.resumes.is_none()
    }

    pub(super) fn may_be_prefill_leg(&self) -> bool {
        self.is_bootstrapped && !self.wants_one_token
    }

    pub(super) fn is_background(&self) -> bool {
        self.background || self.resumes.is_some()
    }

    pub(super) fn shape(&self) -> Option<Shape> {
        let prompts = self.prompts?;
        Some(Shape { prompts, choices_each: self.sequences?.checked_div(prompts)?.max(1) })
    }
}

#[derive(Clone, Copy)]
enum Key {
    Model,
    Stream,
    AsksForUsage,
    Echo,
    /// Triton repeats the prompt unless one of these is true.
    NoEcho,
    PrefillOnly,
    DecodeOnly,
    /// TensorRT-LLM's name for its half of a request.
    Leg,
    Bootstrap,
    TokenLimit,
    Background,
    Choices,
    /// A key that tells apart the APIs that share a path.
    Distinguishing(&'static str),
    /// The key at this position in `batch::KEYS`. It may be a distinguishing one too.
    Prompts(usize),
    PromptsElement(usize),
}

/// What a path of the body is read for. A label may have the same source as a figure.
#[derive(Clone, Copy)]
struct Wanted {
    key: Option<Key>,
    /// The name of the label whose source it is.
    label: Option<&'static str>,
}

impl Key {
    /// Whether a label is refused this source: the record has its value already, or it is content.
    fn is_reserved(self) -> bool {
        use Key::*;
        !matches!(self, AsksForUsage | NoEcho | DecodeOnly | Leg | Bootstrap | TokenLimit | Background)
    }
}

static KEYS: LazyLock<Paths<Wanted>> = LazyLock::new(|| paths(Vec::new()));

fn measured_keys() -> Vec<(&'static str, Key)> {
    let mut keys = vec![
        ("model", Key::Model),
        ("stream", Key::Stream),
        ("stream_options.include_usage", Key::AsksForUsage),
        ("echo", Key::Echo),
        ("parameters.return_full_text", Key::Echo),
        ("kv_transfer_params.do_remote_decode", Key::PrefillOnly),
        ("sampling_params.extra_args.kv_transfer_params.do_remote_decode", Key::PrefillOnly),
        ("kv_transfer_params.do_remote_prefill", Key::DecodeOnly),
        ("sampling_params.extra_args.kv_transfer_params.do_remote_prefill", Key::DecodeOnly),
        ("disaggregated_params.request_type", Key::Leg),
        ("bootstrap_room", Key::Bootstrap),
        ("background", Key::Background),
        ("exclude_input_in_output", Key::NoEcho),
        ("parameters.exclude_input_in_output", Key::NoEcho),
        ("parameters.stream", Key::NoEcho),
        ("max_tokens", Key::TokenLimit),
        ("max_completion_tokens", Key::TokenLimit),
        ("max_output_tokens", Key::TokenLimit),
        ("sampling_params.max_new_tokens", Key::TokenLimit),
        ("n", Key::Choices),
        ("n_cmpl", Key::Choices),
        ("sampling_params.n", Key::Choices),
        ("sampling_params[].n", Key::Choices),
        ("generationConfig.candidateCount", Key::Choices),
    ];
    let rules = Api::ALL.iter().flat_map(|api| api.spec().paths);
    keys.extend(rules.filter_map(|rule| rule.body_key).map(|key| (key, Key::Distinguishing(key))));
    for (position, (key, elements)) in batch::KEYS.into_iter().enumerate() {
        keys.extend([(key, Key::Prompts(position)), (elements, Key::PromptsElement(position))]);
    }
    keys
}

/// `labels` are the sources in the body, each with its label's name.
fn paths(labels: Vec<(&'static str, &'static str)>) -> Paths<Wanted> {
    let keys = measured_keys();
    let measured = keys.iter().map(|&(path, key)| (path, Wanted { key: Some(key), label: None }));
    let labelled = labels.into_iter().map(|(path, name)| {
        let key = keys.iter().find(|(measured, _)| *measured == path).map(|&(_, key)| key);
        (path, Wanted { key, label: Some(name) })
    });
    Paths::new(measured.chain(labelled)).with_outlines(|wanted| {
        matches!(wanted.key, Some(Key::Distinguishing(_) | Key::Prompts(_) | Key::PromptsElement(_)))
    })
}

/// Every `--label`. Those from the body are found by the same scan as the keys that are measured.
#[derive(Clone, Copy)]
pub struct LabelRules {
    rules: &'static [LabelRule],
    keys: &'static Paths<Wanted>,
}

impl LabelRules {
    /// Call it once. Flags last as long as the process, so the rules are never freed, and requests share them
    /// without counting references.
    pub fn new(rules: Vec<LabelRule>) -> Result<Self, LabelError> {
        let rules: &'static [LabelRule] = rules.leak();
        let (keys, mut labels) = (measured_keys(), Vec::new());
        for (position, rule) in rules.iter().enumerate() {
            if rules[..position].iter().any(|earlier| earlier.name == rule.name || earlier.source == rule.source) {
                return Err(LabelError::Repeated(rule.name.clone()));
            }
            if let LabelSource::Body(path) = &rule.source {
                if keys.iter().any(|(measured, key)| measured == path && key.is_reserved()) {
                    return Err(LabelError::Measured(path.clone()));
                }
                labels.push((path.as_str(), rule.name.as_str()));
            }
        }
        Ok(Self { rules, keys: Box::leak(Box::new(paths(labels))) })
    }

    /// In the order of the flags.
    pub fn names(&self) -> Vec<String> {
        self.rules.iter().map(|rule| rule.name.clone()).collect()
    }
}

impl Default for LabelRules {
    fn default() -> Self {
        Self { rules: &[], keys: &KEYS }
    }
}

impl fmt::Debug for LabelRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rules.fmt(f)
    }
}

pub struct RequestScan {
    scanner: Scanner<Wanted>,
    form: Option<Box<Form>>,
    fingerprint: Option<Box<FingerprintReader>>,
    found: Findings,
}

struct Findings {
    endpoint: Endpoint,
    label_rules: &'static [LabelRule],
    /// The start of the string that is being read.
    text: Vec<u8>,
    batch: Batch,
    choices: u64,
    description: Description,
}

impl RequestScan {
    pub fn new(endpoint: Endpoint) -> Self {
        Self::with_labels(endpoint, LabelRules::default(), &|_| None, None)
    }

    pub fn with_labels<'a>(
        endpoint: Endpoint,
        rules: LabelRules,
        header: HeaderLookup<'_, 'a>,
        query: Option<&'a str>,
    ) -> Self {
        let LabelRules { rules: label_rules, keys } = rules;
        let labels =
            label_rules.iter().map(|rule| (rule.name.clone(), value_in_head(&rule.source, header, query))).collect();
        let spec = endpoint.api.spec();
        let stream = endpoint.stream.unwrap_or(spec.streams_by_default);
        let description = Description {
            model: endpoint.model.clone(),
            echo: spec.echoes_by_default,
            resumes: endpoint.resumes.clone(),
            labels,
            ..Description::new(endpoint.api, stream)
        };
        Self {
            scanner: Scanner::skimming(keys),
            form: spec.takes_form.then(Box::default),
            fingerprint: None,
            found: Findings {
                endpoint,
                label_rules,
                text: Vec::new(),
                batch: Batch::default(),
                choices: 1,
                description,
            },
        }
    }

    /// Has the prompt hashed as it passes. `body_bytes` is the body's announced length.
    pub fn hash_prompt(&mut self, body_bytes: Option<u64>) {
        // Where the body has yet to tell the API, it may still turn out to be generation.
        if !self.is_inference() || self.description().api.workload() == Workload::Generation {
            self.fingerprint = Some(Box::new(FingerprintReader::new(body_bytes)));
        }
    }

    /// Call it once the body has ended. A batch of prompts is no turn of a conversation, so it has none.
    pub fn take_fingerprint(&mut self) -> Option<Fingerprint> {
        let (reader, request) = (self.fingerprint.take()?, self.description());
        let is_one_turn = request.api.workload() == Workload::Generation && request.prompts <= Some(1);
        reader.finish(request.model.as_deref()).filter(|_| is_one_turn)
    }

    /// What the path and the body so far say.
    pub fn description(&self) -> &Description {
        &self.found.description
    }

    /// Whether they show that this is an inference request. Some paths leave that to the body.
    pub fn is_inference(&self) -> bool {
        !self.found.endpoint.needs_body
    }

    /// Whether the body is nested so deeply that the rest of it can't be read.
    pub fn is_too_deep(&self) -> bool {
        self.scanner.verdict() == Verdict::TooDeep
    }

    /// A body that is neither JSON nor a form that the API takes is simply not read further.
    pub fn feed(&mut self, bytes: &[u8]) {
        if let Some(form) = &mut self.form {
            form.feed(bytes, &mut |name, value| self.found.form_field(name, value));
        }
        if let Some(reader) = &mut self.fingerprint {
            reader.feed(bytes);
        }
        // Whatever may follow the JSON can't change what it said, so it is not looked at.
        self.scanner.feed_to_end(bytes, &mut |wanted, value| self.found.json_field(wanted, value));
        if self.scanner.verdict() == Verdict::Complete && !self.scanner.may_go_on() {
            self.found.count_sequences();
        }
    }
}

impl Findings {
    fn json_field(&mut self, wanted: Wanted, value: Value<'_>) {
        if wanted.label.is_some() || matches!(wanted.key, Some(Key::Model | Key::Leg)) {
            short_text::collect(&mut self.text, value);
        }
        if let Some(name) = wanted.label {
            self.label_field(name, value);
        }
        if let Some(key) = wanted.key {
            self.measured_field(key, value);
        }
    }

    fn label_field(&mut self, name: &str, value: Value<'_>) {
        match value {
            Value::StringEnd => self.set_label(name, label_value(&self.text)),
            Value::Bool(value) => self.set_label(name, value.to_string()),
            Value::Number(number) if number.abs() <= LARGEST_EXACT => {
                self.set_label(name, label_value(number.to_string().as_bytes()));
            }
            _ => {}
        }
    }

    fn measured_field(&mut self, key: Key, value: Value<'_>) {
        let description = &mut self.description;
        if matches!((key, value), (Key::Stream | Key::NoEcho, Value::Bool(true))) {
            description.echo &= !description.api.spec().echoes_by_default;
        }
        match (key, value) {
            (Key::Model, Value::StringEnd) => {
                description.model = short_text::to_string(&self.text).or_else(|| self.endpoint.model.clone());
            }
            (Key::Stream, Value::Bool(stream)) => description.stream = self.endpoint.stream.unwrap_or(stream),
            (Key::AsksForUsage, Value::Bool(asks)) => description.asks_for_usage = asks,
            (Key::Echo, Value::Bool(echo)) => description.echo = echo,
            (Key::PrefillOnly, Value::Bool(only)) => description.prefill_only = only,
            (Key::DecodeOnly, Value::Bool(only)) => description.decode_only = only,
            (Key::Leg, Value::StringEnd) => {
                description.prefill_only = self.text == b"context_only";
                description.decode_only = self.text == b"generation_only";
            }
            (Key::Bootstrap, _) => description.is_bootstrapped = value != Value::Null,
            (Key::TokenLimit, Value::Number(limit)) => description.wants_one_token |= limit <= 1.0,
            (Key::Background, Value::Bool(background)) => {
                description.background = background && description.api == Api::Responses
            }
            (Key::Choices, Value::Number(choices)) => self.choices = u64::from(choices as u32).max(1),
            (Key::Distinguishing(key), _) => self.choose_api(key, value),
            (Key::Prompts(position), _) => {
                self.batch.value(position, value);
                self.choose_api(batch::KEYS[position].0, value);
            }
            (Key::PromptsElement(position), _) => self.batch.element(position, value),
            _ => {}
        }
    }

    fn form_field(&mut self, name: &[u8], value: &[u8]) {
        match name {
            b"model" => self.description.model = short_text::to_string(value).or_else(|| self.endpoint.model.clone()),
            b"stream" => self.description.stream = value.eq_ignore_ascii_case(b"true") || value == b"1",
            _ => {}
        }
        for rule in self.label_rules {
            if matches!(&rule.source, LabelSource::Body(path) if path.as_bytes() == name) {
                self.set_label(&rule.name, label_value(value));
            }
        }
    }

    fn set_label(&mut self, name: &str, value: String) {
        self.description.labels.insert(name.into(), value);
    }

    /// The first key that tells an API decides, unless a later one overrules it.
    fn choose_api(&mut self, found: &str, value: Value<'_>) {
        let alternative = self.endpoint.alternatives.iter().find(|alternative| alternative.key == found);
        if let Some(&chosen) = alternative
            && value != Value::Null
        {
            self.description.api = chosen.api;
            self.endpoint.alternatives.retain(|other| other.overrules && !chosen.overrules);
            self.endpoint.needs_body = false;
        }
    }

    fn count_sequences(&mut self) {
        let api = self.description.api;
        let prompts = match (api.workload(), api.spec().prompt_keys) {
            // A server cuts long audio into as many prompts as it sees fit.
            (Workload::Transcription | Workload::Speech, _) => None,
            (_, []) if self.endpoint.is_batch => self.batch.prompts(&["messages"]),
            (_, []) => Some(1),
            (_, keys) => self.batch.prompts(keys),
        };
        self.description.prompts = prompts;
        self.description.sequences = prompts.map(|prompts| prompts.saturating_mul(self.choices));
    }
}
