//! Sends one request, and drives the same `Exchange` as the proxy does.

use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Request, Uri};
use serde_json::{Map, Value};
use tokio::time::timeout_at;

use super::body::{self, Message};
use super::error::ProbeError;
use super::target::Target;
use crate::exchange::{Ending, Exchange, ExchangeSettings, Finished, Ledger, Recorder, RequestStart, Sink};
use crate::observe::{Prompt, Route};
use crate::record::Source;
use crate::record::{Cause, Outcome, Record};
use crate::support::client::{Client, RequestError};
use crate::support::net::host_name;
use crate::support::threads::lock;

/// Timings can follow the done signal, but a body that stays open is not worth waiting longer for.
const LINGER: Duration = Duration::from_secs(1);
/// How much of a reply is kept to explain a failure.
const EXCERPT_BYTES: usize = 16 << 10;

/// All of a request but its prompt.
#[derive(Clone)]
pub struct Probe {
    pub client: Client,
    pub target: Target,
    pub headers: HeaderMap,
    pub model: Option<String>,
    pub stream: bool,
    pub max_tokens: u32,
    pub ignore_eos: bool,
    pub extra_body: Map<String, Value>,
    pub timeout: Duration,
    pub accept_missing_done: bool,
}

pub struct ProbeResult {
    pub record: Record,
    /// What went wrong, in the words of the server or of the network.
    pub problem: Option<String>,
}

/// The sink of one request.
#[derive(Default)]
struct ResultSink(Mutex<Option<ProbeResult>>);

impl Sink for ResultSink {
    fn finished(&self, finished: &Finished<'_>) {
        let problem = finished.unreadable_header.map(|header| format!(" (it is {header:?})"));
        *lock(&self.0) = Some(ProbeResult { record: finished.record.clone(), problem });
    }
}

impl Probe {
    pub fn endpoint(&self) -> Result<Uri, ProbeError> {
        self.target.endpoint(&self.prompt(""))
    }

    /// `answer` gets the first choice's text as it arrives, which may end inside a character.
    pub async fn send(
        &self,
        uri: &Uri,
        messages: &[Message],
        concurrency: u64,
        answer: &mut (dyn FnMut(&[u8]) + Send),
    ) -> ProbeResult {
        let request = self.request(uri, messages);
        let sink = Arc::new(ResultSink::default());
        let mut exchange = self.begin(&request, sink.clone());
        let mut excerpt = Excerpt::default();
        let result = self.transfer(request, &mut exchange, answer, &mut excerpt).await;
        let ending = result.as_ref().map_or_else(|error| Ending::Failed(error.cause()), |()| Ending::Clean);
        exchange.finish(ending, Instant::now());

        let ProbeResult { record, problem: header } =
            lock(&sink.0).take().expect("with no tokenizer, a record comes at once");
        let excerpt = excerpt.text();
        let cause = record.cause.map_or("", Cause::explanation);
        let problem = match record.outcome {
            Outcome::Completed | Outcome::Empty => None,
            Outcome::UpstreamError if record.status.is_some() => {
                result.err().map(|error| format!("the reply broke off: {error}"))
            }
            Outcome::UpstreamError => result.err().map(|error| error.to_string()),
            Outcome::Timeout => Some(format!("it did not end within {}", humantime::format_duration(self.timeout))),
            Outcome::Unmeasured => Some(format!("the reply can't be read: {cause}{}", header.unwrap_or_default())),
            Outcome::Incomplete => Some(cause.into()),
            Outcome::StreamError => quote(excerpt.lines().rfind(|line| line.contains("\"error")).unwrap_or(&excerpt)),
            _ => quote(&excerpt),
        };
        // Each request has a ledger of its own, so only the caller knows how many are open.
        ProbeResult { record: Record { concurrency, peak_concurrency: None, ..record }, problem }
    }

    fn prompt<'a>(&'a self, text: &'a str) -> Prompt<'a> {
        let model = self.model.as_deref();
        let path = self.target.path.as_deref();
        Prompt { text, model, max_tokens: self.max_tokens, stream: self.stream, path }
    }

    fn request(&self, uri: &Uri, messages: &[Message]) -> Request<Bytes> {
        let mut request = Request::new(Bytes::new());
        *request.uri_mut() = uri.clone();
        *request.headers_mut() = self.headers.clone();
        if let Some(Value::Object(mut fields)) = self.target.api.sample(&self.prompt(&Message::joined(messages))).body {
            if messages.len() > 1 {
                body::set_messages(&mut fields, self.target.api, messages);
            }
            if self.ignore_eos {
                body::ignore_eos(&mut fields, self.target.api);
            }
            body::merge(&mut fields, &self.extra_body);
            *request.method_mut() = Method::POST;
            let (content_type, body) = if self.target.api.spec().takes_form {
                (body::FORM_CONTENT_TYPE, body::form_with_tone(&fields))
            } else {
                ("application/json", Value::Object(fields).to_string().into_bytes())
            };
            *request.body_mut() = body.into();
            request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        }
        request
    }

    fn begin(&self, request: &Request<Bytes>, sink: Arc<ResultSink>) -> Exchange {
        let settings = ExchangeSettings {
            routes: vec![Route::for_every_path(self.target.api)],
            accept_missing_done: self.accept_missing_done,
            instance: Some(host_name()),
            source: Source::Probe,
            ..ExchangeSettings::default()
        };
        let recorder =
            Recorder { settings, ledger: Ledger::new(Duration::MAX), token_counter: None, sinks: vec![sink] };
        let start = RequestStart {
            method: request.method().as_str(),
            path: request.uri().path(),
            query: None,
            header: &|name| request.headers().get(name)?.to_str().ok(),
            at: Instant::now(),
            wall_clock: SystemTime::now(),
        };
        let mut exchange = Exchange::begin(&Arc::new(recorder), &start);
        exchange.request_body(request.body());
        exchange.request_body_ended(start.at);
        exchange
    }

    async fn transfer(
        &self,
        request: Request<Bytes>,
        exchange: &mut Exchange,
        answer: &mut (dyn FnMut(&[u8]) + Send),
        excerpt: &mut Excerpt,
    ) -> Result<(), RequestError> {
        let timeout = Instant::now() + self.timeout;
        let mut deadline = timeout;
        let response = timeout_at(deadline.into(), self.client.send(request)).await;
        let (head, mut body) = response.map_err(|_| RequestError::Timeout(self.timeout))??.into_parts();
        exchange.response_head(head.status.as_u16(), &|name| head.headers.get(name)?.to_str().ok(), Instant::now());
        excerpt.encoding = head.headers.get(CONTENT_ENCODING).cloned();

        // A timeout alone never fires while more data is always ready, so the loop checks the deadline too.
        while Instant::now() < deadline {
            let Ok(frame) = timeout_at(deadline.into(), body.frame()).await else { break };
            let now = Instant::now();
            let Some(frame) = frame else { return Ok(()) };
            let frame = frame.map_err(|error| RequestError::Network(error.into()))?;
            let Some(bytes) = frame.data_ref() else { continue };
            let output_before = exchange.last_output();
            let mut show = |choice: usize, text: &[u8]| {
                if choice == 0 {
                    answer(text);
                }
            };
            exchange.response_body_with_text(bytes, now, &mut show);
            excerpt.add(bytes, exchange.last_output() != output_before);
            // If output follows the done signal, the reply is not over after all, and the full timeout applies again.
            deadline = if exchange.has_seen_done_signal() { deadline.min(now + LINGER) } else { timeout };
        }
        Err(RequestError::Timeout(self.timeout))
    }
}

/// The start of what came after the last output, which is where an error is.
#[derive(Default)]
struct Excerpt {
    encoding: Option<HeaderValue>,
    bytes: Vec<u8>,
}

impl Excerpt {
    fn add(&mut self, bytes: &[u8], has_output: bool) {
        // A compressed reply can be read only from its very start.
        if has_output && self.encoding.is_none() {
            self.bytes.clear();
        } else {
            self.bytes.extend(bytes.iter().take(EXCERPT_BYTES - self.bytes.len()));
        }
    }

    fn text(&self) -> String {
        let mut reader: Box<dyn Read> = match self.encoding.as_ref().map(HeaderValue::as_bytes) {
            Some(b"gzip") => Box::new(MultiGzDecoder::new(&self.bytes[..])),
            Some(b"deflate") => Box::new(ZlibDecoder::new(&self.bytes[..])),
            _ => Box::new(&self.bytes[..]),
        };
        let mut text = Vec::new();
        // An excerpt may end anywhere, and what comes before that is still of use.
        let _ = reader.read_to_end(&mut text);
        String::from_utf8_lossy(&text).into()
    }
}

fn quote(text: &str) -> Option<String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    (!words.is_empty()).then(|| format!("the server sent: {}", words.join(" ")))
}
