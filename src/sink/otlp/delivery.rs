//! Gets one signal's payloads to its collector, one at a time, and counts what does not arrive.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use hyper::Request;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::protocol::{CollectorAnswer, OtlpPayload, export_request, read_answer};
use super::settings::{Destination, OtlpProtocol, OtlpSignal};
use crate::exchange::Ledger;
use crate::observe::Loss;
use crate::support::client::Client;
use crate::support::logging::Throttle;
use crate::support::tls::{Trust, TrustError};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// Short enough to leave another attempt in the time that an exit waits.
const MAX_BACKOFF: Duration = Duration::from_secs(4);
/// A collector that asks for a longer pause gets this one.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
const MAX_ANSWER_BYTES: usize = 4 << 20;
const MAX_QUOTED_CHARS: usize = 200;
/// A shorter value, such as a tenant's number, is no secret, and hiding it would garble the words that hold it.
const MIN_SECRET_BYTES: usize = 4;

pub(super) struct Delivery {
    destination: Destination,
    client: Client,
    ledger: Arc<Ledger>,
    /// A pause holds for the next payload too.
    not_before: Instant,
    is_failing: bool,
    outage_warnings: Throttle,
    loss_warnings: Throttle,
}

impl Delivery {
    pub fn new(destination: Destination, ledger: Arc<Ledger>) -> Result<Self, TrustError> {
        let trust = Trust::new(destination.shown.is_https(), destination.ca_file.as_deref());
        let tls = trust.client_config_as(destination.identity.as_ref())?;
        let client = Client::with_tls(tls, None, destination.protocol == OtlpProtocol::Grpc);
        Ok(Self {
            destination,
            client,
            ledger,
            not_before: Instant::now(),
            is_failing: false,
            outage_warnings: Throttle::new(),
            loss_warnings: Throttle::new(),
        })
    }

    /// One export. All its payloads share one timeout.
    pub async fn export(&mut self, payloads: impl Iterator<Item = OtlpPayload>) {
        let deadline = Instant::now() + self.destination.export_timeout;
        for OtlpPayload { message, items } in payloads {
            let answer = match export_request(&self.destination, message) {
                Ok(request) => self.send_until(deadline, request).await,
                Err(error) => CollectorAnswer::Permanent { status: error.to_string(), message: String::new() },
            };
            match answer {
                CollectorAnswer::Accepted { rejected: 0, message } if message.is_empty() => {}
                CollectorAnswer::Accepted { rejected, message } => {
                    self.report(rejected.min(items), "a partial success", &message);
                }
                CollectorAnswer::Transient { status, .. } => self.report(items, &status, ""),
                CollectorAnswer::Permanent { status, message } => self.report(items, &status, &message),
            }
        }
    }

    /// Retries transient failures, and returns the last answer.
    async fn send_until(&mut self, deadline: Instant, request: Request<Bytes>) -> CollectorAnswer {
        let mut answer = CollectorAnswer::Transient { status: "the export timed out".into(), retry_after: None };
        let mut backoff = FIRST_BACKOFF;
        while Instant::now() < deadline {
            let Ok(latest) = timeout_at(deadline, self.attempt(request.clone())).await else { break };
            answer = latest;
            self.warn_of_new_outage(&answer);
            let CollectorAnswer::Transient { retry_after, .. } = answer else { break };
            let jittered = backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
            self.not_before = Instant::now() + retry_after.unwrap_or_default().clamp(jittered, MAX_RETRY_AFTER);
            backoff = (backoff * 2).min(MAX_BACKOFF);
        }
        answer
    }

    async fn attempt(&self, request: Request<Bytes>) -> CollectorAnswer {
        sleep_until(self.not_before).await;
        match self.client.fetch(request, MAX_ANSWER_BYTES, self.destination.attempt_timeout).await {
            Ok(response) => read_answer(self.destination.protocol, &response, SystemTime::now()),
            Err(error) => CollectorAnswer::Transient { status: error.to_string(), retry_after: None },
        }
    }

    /// Nothing is lost until the retries run out, but whoever has just set a wrong endpoint should not wait for that.
    fn warn_of_new_outage(&mut self, answer: &CollectorAnswer) {
        let was_failing = std::mem::replace(&mut self.is_failing, matches!(answer, CollectorAnswer::Transient { .. }));
        if !was_failing && let CollectorAnswer::Transient { status, .. } = answer {
            let Destination { signal, shown, protocol, .. } = &self.destination;
            self.outage_warnings.warn(format_args!("OTLP will retry {signal} to {shown} ({protocol}): {status}"));
        }
    }

    fn report(&self, lost: u64, why: &str, message: &str) {
        let (loss, items) = match self.destination.signal {
            OtlpSignal::Traces => (Loss::OtlpSpanUndelivered, "spans"),
            OtlpSignal::Metrics => (Loss::OtlpPointUndelivered, "data points"),
        };
        self.ledger.count_losses(loss, lost);
        let (url, quoted) = (&self.destination.shown, self.quote(message));
        self.loss_warnings.warn(format_args!("OTLP lost {lost} {items} on the way to {url}: {why}{quoted}"));
    }

    /// A collector may repeat a header or query that it was sent, or only the token in it.
    fn quote(&self, message: &str) -> String {
        let mut message = message.trim().to_owned();
        if message.is_empty() {
            return message;
        }
        let headers = self.destination.headers.values().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let parameters = self.destination.uri.query().unwrap_or_default().split('&');
        let parameters = parameters.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value).into());
        for value in headers.chain(parameters) {
            for word in value.split_whitespace().filter(|word| word.len() >= MIN_SECRET_BYTES) {
                message = message.replace(word, "*");
            }
        }
        format!(": {:?}", message.chars().take(MAX_QUOTED_CHARS).collect::<String>())
    }
}
