//! One request, timed by the same observer as the proxy's.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Request, Uri};
use serde_json::{Map, Value};
use tokio::time::timeout_at;

use super::{Target, body};
use crate::observe::{Arrival, Asked, Ending, Endpoint, Observer, RequestScan, Signal, trace_id};
use crate::record::{Outcome, Record};
use crate::support::cause::describe;
use crate::support::client::Client;

/// Timings can follow the done signal, but a body that stays open is not worth waiting for.
const LINGER: Duration = Duration::from_secs(1);
/// How much of a reply is kept to explain a failure.
const EXCERPT_BYTES: usize = 16 << 10;

/// All that is the same for each request.
pub struct Probe {
    pub client: Client,
    pub target: Target,
    pub headers: HeaderMap,
    pub model: Option<String>,
    pub stream: bool,
    pub max_tokens: u32,
    pub extra_body: Map<String, Value>,
    pub timeout: Duration,
    pub accept_missing_done: bool,
}

pub struct Exchange {
    pub record: Record,
    /// What went wrong, in the words of the server or of the network.
    pub problem: Option<String>,
}

impl Probe {
    pub fn endpoint(&self) -> Result<Uri, String> {
        // A server with one model may take any name; another will answer that it has none such.
        self.target.endpoint(self.model.as_deref().unwrap_or("default"), self.stream)
    }

    /// `answer` gets the first choice's text as it arrives, which may end inside a character.
    pub async fn send(
        &self,
        uri: &Uri,
        prompt: &str,
        concurrency: u64,
        answer: &mut (dyn FnMut(&[u8]) + Send),
    ) -> Exchange {
        let (request, asked) = self.request(uri, prompt);
        let traceparent = self.headers.get("traceparent").and_then(|value| value.to_str().ok());
        let at = Instant::now();
        let mut observer = Observer::new(Arrival {
            at,
            wall_clock: SystemTime::now(),
            concurrency,
            trace_id: traceparent.and_then(trace_id).map(Into::into),
            accept_missing_done: self.accept_missing_done,
        });
        let (deadline, mut excerpt) = (at + self.timeout, Vec::new());
        let ending = match timeout_at(deadline.into(), self.client.send(request)).await {
            Err(_) => Ok(Ending::DeadlinePassed),
            Ok(Err(error)) => Err(error.to_string()),
            Ok(Ok(response)) => {
                let (head, body) = response.into_parts();
                observer.head(
                    &asked,
                    head.status.as_u16(),
                    &|name| head.headers.get(name)?.to_str().ok(),
                    Instant::now(),
                );
                read(body, &mut observer, deadline, answer, &mut excerpt).await
            }
        };
        let observation = observer.finish(asked, ending.clone().unwrap_or(Ending::UpstreamFailed), Instant::now());
        let excerpt = String::from_utf8_lossy(&excerpt);
        let quote = |text: &str| {
            let words: Vec<&str> = text.split_whitespace().collect();
            (!words.is_empty()).then(|| format!("the server sent: {}", words.join(" ")))
        };
        let problem = match observation.outcome() {
            Outcome::Completed | Outcome::Empty => None,
            Outcome::UpstreamError => ending.err(),
            Outcome::Timeout => Some(format!("it did not end within {}", humantime::format_duration(self.timeout))),
            Outcome::Unmeasured => observation.unreadable().map(|why| format!("the reply can't be read: {why}")),
            Outcome::Incomplete => Some("the reply ended with no done signal".into()),
            Outcome::StreamError => quote(excerpt.lines().rfind(|line| line.contains("\"error")).unwrap_or(&excerpt)),
            _ => quote(&excerpt),
        };
        Exchange { record: observation.into_record(None), problem }
    }

    fn request(&self, uri: &Uri, prompt: &str) -> (Request<Bytes>, Asked) {
        let mut scan = RequestScan::new(Endpoint::new(self.target.api, uri.path()));
        let mut request = Request::new(Bytes::new());
        (*request.uri_mut(), *request.headers_mut()) = (uri.clone(), self.headers.clone());
        if let Some(body) = body::build(self, uri.path(), prompt) {
            (*request.method_mut(), *request.body_mut()) = (Method::POST, body.to_string().into());
            request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            scan.feed(request.body());
        }
        (request, scan.asked().clone())
    }
}

/// Leaves in `excerpt` the start of what came after the last output, which is where an error is.
async fn read(
    mut body: Incoming,
    observer: &mut Observer,
    mut deadline: Instant,
    answer: &mut (dyn FnMut(&[u8]) + Send),
    excerpt: &mut Vec<u8>,
) -> Result<Ending, String> {
    // A timeout alone never fires while more data is always ready.
    while Instant::now() < deadline {
        let Ok(frame) = timeout_at(deadline.into(), body.frame()).await else { break };
        let now = Instant::now();
        let Some(frame) = frame else { return Ok(Ending::Clean) };
        let frame = frame.map_err(|error| format!("the reply broke off: {}", describe(&error)))?;
        let Some(bytes) = frame.data_ref() else { continue };
        let output_before = observer.last_output();
        observer.body(bytes, now, &mut |signal| {
            if let Signal::Text { choice: 0, text } = signal {
                answer(text);
            }
        });
        if observer.last_output() == output_before {
            excerpt.extend(bytes.iter().take(EXCERPT_BYTES - excerpt.len()));
        } else {
            excerpt.clear();
        }
        if observer.is_done() {
            deadline = deadline.min(now + LINGER);
        }
    }
    Ok(Ending::DeadlinePassed)
}
