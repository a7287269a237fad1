//! One request, from its head to the head of its reply.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use hyper::http::request;
use hyper::{Method, Request, Response, StatusCode, Version};
use tokio::sync::Semaphore;

use super::express::Express;
use super::measurement::Measurement;
use super::relay::{Downstream, Relay};
use super::socket::Link;
use super::upload::Upload;
use super::upstream::Upstream;
use super::{Proxy, headers, tunnel};
use crate::observe::Ending;
use crate::proxy::drain::{Guard, Stage, is_overdue};
use crate::support::cause::describe;
use crate::support::logging::Throttle;
use crate::support::sync::Seldom;

/// How long a 502 waits for the rest of the request, which names the model that it is counted under.
const DISCARD_PATIENCE: Duration = Duration::from_millis(250);

type Reply = Response<Either<Full<Bytes>, Express>>;

pub(super) struct Forwarder {
    pub proxy: Arc<Proxy>,
    pub upstream: Upstream,
    /// A stream costs as much as a connection, so there may be only as many. All threads share this.
    pub http2_places: Arc<Semaphore>,
}

/// A request that will be sent on.
struct Admitted {
    head: request::Parts,
    upload: Upload,
    measurement: Option<Box<Measurement>>,
    downstream: Downstream,
    deadline: Option<Instant>,
    guard: Guard,
}

/// Why we answer in the upstream's stead.
struct Refusal {
    status: StatusCode,
    ending: Ending,
    kind: &'static str,
    message: String,
}

impl Forwarder {
    /// If the client leaves, hyper drops the future, and the upstream request with it. It may do so without
    /// ever polling it, so the request is entered in the books before that.
    pub fn forward(
        self: Arc<Self>,
        request: Request<Incoming>,
        link: Arc<Link>,
    ) -> impl Future<Output = Result<Reply, Infallible>> {
        link.note_request();
        let version = request.version();
        let admitted = self.admit(request, link);
        async move {
            let mut reply = match admitted {
                Ok(admitted) => self.exchange(admitted).await,
                Err(refusal) => {
                    self.proxy.recorder.refused(None, refusal.status().as_u16());
                    *refusal
                }
            };
            let is_switching = reply.status() == StatusCode::SWITCHING_PROTOCOLS;
            if self.proxy.drain.is_shedding() && version != Version::HTTP_2 && !is_switching {
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok(reply)
        }
    }

    fn admit(&self, request: Request<Incoming>, link: Arc<Link>) -> Result<Admitted, Box<Reply>> {
        let arrived = Instant::now();
        let Proxy { config, drain, .. } = &*self.proxy;
        let (head, body) = request.into_parts();
        if head.method == Method::CONNECT {
            let why = "CONNECT is not forwarded";
            return Err(error_reply(StatusCode::METHOD_NOT_ALLOWED, "invalid_request_error", why).into());
        }
        if headers::has_odd_transfer_coding(&head.headers) {
            link.set_upload_unread(true);
            let why = "a request's Transfer-Encoding can only be chunked";
            let mut reply = error_reply(StatusCode::BAD_REQUEST, "invalid_request_error", why);
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            return Err(reply.into());
        }
        let place = (head.version == Version::HTTP_2).then(|| self.http2_places.clone().try_acquire_owned());
        let Ok(place) = place.transpose() else {
            let why = "--max-connections is reached by HTTP/2 streams";
            return Err(error_reply(StatusCode::SERVICE_UNAVAILABLE, "overloaded", why).into());
        };

        let deadline = config.request_timeout.map(|timeout| arrived + timeout);
        let measurement = Measurement::begin(self.proxy.clone(), &head, arrived, deadline);
        let upload = Upload::new(body, measurement.exchange.clone());
        let measurement = Some(measurement);
        let downstream = Downstream::new(head.version, link, place, deadline);
        Ok(Admitted { head, upload, measurement, downstream, deadline, guard: drain.request() })
    }

    async fn exchange(&self, admitted: Admitted) -> Reply {
        let Admitted { guard, mut measurement, mut head, mut upload, downstream, deadline } = admitted;
        let Proxy { config, drain, .. } = &*self.proxy;
        let mut cutoff = self.cutoff(deadline);
        let upgrading = headers::wants_upgrade(&head);
        let client_upgrade = head.extensions.remove::<hyper::upgrade::OnUpgrade>().filter(|_| upgrading);
        headers::prepare_request(&mut head, config, upgrading);

        let answer = tokio::select! {
            biased;
            answer = self.upstream.send(Request::from_parts(head, upload.clone()), upgrading) => answer.map_err(Some),
            () = &mut cutoff => Err(None),
        };
        let answer = answer.and_then(|response| match response.status() {
            StatusCode::SWITCHING_PROTOCOLS if !upgrading => Err(Some("it switched protocols unasked".into())),
            _ => Ok(response),
        });
        let mut response = match answer {
            Ok(response) => response,
            Err(error) => {
                let error = error.filter(|_| !is_overdue(&guard));
                let refusal = self.refusal(error.as_deref().map(|error| error as _), &mut upload).await;
                downstream.set_upload_unread(!upload.is_end_stream());
                if let Some(measurement) = &mut measurement {
                    let ending = if error.is_none() { measurement.timeout() } else { refusal.ending };
                    measurement.refuse(refusal.status.as_u16(), ending);
                }
                return error_reply(refusal.status, refusal.kind, &refusal.message);
            }
        };

        if let Some(measurement) = &mut measurement {
            measurement.head(response.status().as_u16(), response.headers());
        }
        let switching = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if let Some((client, upstream)) = client_upgrade.zip(response.body_mut().take_switched()) {
            downstream.clear_deadline();
            tokio::spawn(tunnel::run(client, upstream, drain.clone(), guard.clone()));
        }
        headers::remove_hop_by_hop(response.headers_mut(), switching);
        *response.version_mut() = Version::HTTP_11;
        let unfinished = Some(upload).filter(|upload| !upload.is_end_stream());
        downstream.set_upload_unread(unfinished.is_some());
        let has_length =
            response.headers().contains_key(CONTENT_LENGTH) || response.body().size_hint().exact().is_some();
        let link = downstream.link_for_chunks().filter(|_| !has_length);
        let relay = |body| Box::new(Relay::new(body, measurement, downstream, unfinished, cutoff, guard));
        response.map(|body| Either::Right(Express::new(relay(body), link)))
    }

    /// Ready when the request's own deadline passes, or the drain's.
    fn cutoff(&self, deadline: Option<Instant>) -> Seldom {
        let drain = self.proxy.drain.clone();
        Seldom::new(async move {
            match deadline {
                Some(deadline) => {
                    drop(Box::pin(tokio::time::timeout_at(deadline.into(), drain.reached(Stage::Expired))).await)
                }
                None => drain.reached(Stage::Expired).await,
            }
        })
    }

    /// No error means that the deadline passed.
    async fn refusal(
        &self,
        error: Option<&(dyn std::error::Error + Send + Sync + 'static)>,
        upload: &mut Upload,
    ) -> Refusal {
        static FAILED: Throttle = Throttle::new();
        let refusal = |status, ending, kind, message: &str| Refusal { status, ending, kind, message: message.into() };
        let Some(error) = error else {
            return refusal(
                StatusCode::GATEWAY_TIMEOUT,
                Ending::Failed(crate::record::Cause::RequestTimeout),
                "timeout",
                "the upstream did not answer before the deadline",
            );
        };
        if upload.is_broken() {
            return refusal(
                StatusCode::BAD_REQUEST,
                Ending::ClientLeft,
                "invalid_request_error",
                "the request's body broke off",
            );
        }
        let cause = describe(error);
        FAILED.warn(format_args!("no answer from the upstream {}: {cause}", self.proxy.config.upstream.url));
        let _ = tokio::time::timeout(DISCARD_PATIENCE, upload.discard()).await;
        refusal(
            StatusCode::BAD_GATEWAY,
            Ending::Failed(crate::support::cause::classify(error)),
            "upstream_error",
            &format!("no answer from the upstream: {cause}"),
        )
    }
}

/// In the shape of OpenAI's errors, which most clients can show.
fn error_reply(status: StatusCode, kind: &str, message: &str) -> Reply {
    let error = serde_json::json!({"error": {"message": format!("streamgauge: {message}"), "type": kind, "code": status.as_u16()}});
    let mut reply = Response::new(Either::Left(Full::from(error.to_string())));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}
