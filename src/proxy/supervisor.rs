//! Owns one request from its head to its end. It holds the deadlines, and can end the request whoever is blocked.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use hyper::{Method, StatusCode};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::client::{ClientRequest, RequestBody, ResponseWriter, SharedWriter};
use super::context::ThreadContext;
use super::deadline::deadline;
use super::download::RelayError;
use super::drain::RequestGuard;
use super::refusal::Refusal;
use super::relay::Relay;
use super::state::{Answered, RequestState};
use super::upload::Upload;
use super::upstream::{Tunnel, UpstreamError};
use super::wait::PeerWait;
use crate::exchange::{Ending, Exchange, RequestLine, RequestStart, Unmeasured};
use crate::http::{BodyLength, RequestHead, prepare_request};
use crate::observe::Endpoint;
use crate::record::Cause;
use crate::support::cause::describe;
use crate::support::logging::Throttle;

/// How long a refusal waits for the rest of the request, which names the model that it is counted under.
const DISCARD_TIMEOUT: Duration = Duration::from_millis(250);
/// How long a client has to take a refusal.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);

/// Why a request did not run its course.
enum Stop {
    Overloaded,
    ClientLeft,
    Deadline(Cause),
    Upstream(UpstreamError),
}

/// What the client's connection needs to know of how a request ended.
pub(super) enum Served {
    /// The response was a 101.
    Upgraded(Tunnel),
    ClientStalled,
    /// In any other way.
    Ended,
}

/// `departure` is ready once the client has left.
pub(super) async fn supervise(
    context: &ThreadContext,
    request: ClientRequest<'_, impl RequestBody>,
    writer: &SharedWriter<impl ResponseWriter>,
    departure: impl Future<Output = ()>,
    guard: &RequestGuard,
) -> Served {
    static STALLED: Throttle = Throttle::new();
    let ClientRequest { mut head, mut body, received_at, is_admitted, pool } = request;
    if let Some(refusal) = refuse_by_head(&head) {
        refusal.report(&context.recorder, Some(&RequestLine::new(head.method.as_str(), head.uri.path())));
        send_refusal(&refusal, &mut *writer.lock().await, true).await;
        return Served::Ended;
    }
    if is_admitted && head.expects_continue() {
        writer.lock().await.send_continue();
    }
    // The caller has been waiting since its request arrived, however long we took to read it.
    let arrived = received_at.unwrap_or_else(Instant::now);
    let state = &Rc::new(RequestState {
        exchange: RefCell::new(begin_exchange(context, &head, arrived, received_at.is_some())),
        answered: Cell::new(Answered::Nothing),
        client_wait: PeerWait::new(),
        read_at: Cell::new(arrived),
        awaits_grpc_status: Cell::new(false),
        cause_if_dropped: if is_admitted { Cause::DrainTimeout } else { Cause::Overloaded },
    });
    let hop_by_hop = prepare_request(&mut head, &context.settings.upstream.url.authority, context.settings.keep_host);
    let resend_budget = context.upstream.resend_budget(is_harmless_to_repeat(context, &head));
    let upload = Upload::new(&state.exchange, hop_by_hop, resend_budget);
    let relay = Relay { context, pool, head: &head, state, upload: &upload, response_began: Notify::new() };

    let mut interruption = pin!(async {
        tokio::select! {
            biased;
            cause = deadline(&relay, arrived) => Stop::Deadline(cause),
            () = departure_before_the_end(departure, &relay) => Stop::ClientLeft,
        }
    });
    let stop = if is_admitted {
        // The relay comes last, so that a client that has left is seen before any more of its reply. Besides, an upload
        // that is always ready would keep the others from being polled.
        tokio::select! {
            biased;
            stop = &mut interruption => stop,
            result = relay.run(&mut body, writer) => match result {
                Ok(tunnel) => return tunnel.map_or(Served::Ended, Served::Upgraded),
                Err(RelayError::Client) => Stop::ClientLeft,
                Err(RelayError::Upstream(error)) => Stop::Upstream(error),
            },
        }
    } else {
        Stop::Overloaded
    };

    // Dropping `run` has aborted the download. Once we have the lock, it is gone, and with it the request to the upstream.
    let (ending, ended_at) = (stop.ending(guard), Instant::now());
    let writer = &mut *writer.lock().await;
    let has_stalled = ending == Ending::Failed(Cause::ClientTimeout);
    if has_stalled {
        STALLED.warn(format_args!("cut a request off, as {}", Cause::ClientTimeout.explanation()));
    }
    match state.answered.get() {
        Answered::Nothing => Box::pin(answer_instead(&relay, stop, ending, &mut body, writer)).await,
        answered @ (Answered::Part | Answered::Body) => {
            let has_all_it_wanted = answered == Answered::Body && matches!(stop, Stop::ClientLeft);
            state.finish_decompressing().await;
            state.finish(if has_all_it_wanted { Ending::Clean } else { ending }, ended_at);
            if matches!(stop, Stop::Upstream(_)) {
                // All that did arrive reaches the client before the break does.
                tokio::select! {
                    _ = Box::pin(writer.flush(&state.client_wait)) => {}
                    _ = interruption => {}
                }
            }
            writer.break_off();
        }
        Answered::All => {}
    }
    if has_stalled { Served::ClientStalled } else { Served::Ended }
}

/// For a request that there is no room to wait for. Its body stays unread, so its record lacks the model.
pub(super) fn refuse_at_once(context: &ThreadContext, head: &RequestHead, writer: &mut impl ResponseWriter) {
    let (refusal, now) = (Refusal::overloaded(), Instant::now());
    let mut exchange = begin_exchange(context, head, now, false);
    exchange.answered_with(refusal.status.as_u16());
    exchange.finish(Ending::Failed(Cause::Overloaded), now);
    let _ = refusal.queue(writer, true);
}

/// A client that has its whole answer may close while the end of its upload is still on its way through us.
async fn departure_before_the_end(departure: impl Future<Output = ()>, relay: &Relay<'_, '_>) {
    departure.await;
    if relay.state.answered.get() == Answered::All {
        std::future::pending().await
    }
}

fn refuse_by_head(head: &RequestHead) -> Option<Refusal> {
    if head.method == Method::CONNECT {
        Some(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "CONNECT is not forwarded"))
    } else {
        head.ambiguity().map(|why| Refusal::new(StatusCode::BAD_REQUEST, why))
    }
}

/// A safe method only asks for something (RFC 9110, section 9.2). But some APIs start a generation with a GET.
fn is_harmless_to_repeat(context: &ThreadContext, head: &RequestHead) -> bool {
    let (settings, uri) = (&context.recorder.settings, &head.uri);
    head.method.is_safe()
        && head.length == BodyLength::NoBody
        && Endpoint::find(&settings.routes, head.method.as_str(), &settings.path_prefix, uri.path(), uri.query())
            .is_err()
}

fn begin_exchange(context: &ThreadContext, head: &RequestHead, arrived: Instant, is_stamped: bool) -> Exchange {
    if head.is_grpc() {
        let line = RequestLine::new(head.method.as_str(), head.uri.path());
        return Exchange::unmeasured(&context.recorder, line, Unmeasured::Grpc);
    }
    let waited = arrived.elapsed();
    // Each hop may add a `baggage` header of its own.
    let baggage = head.fields.joined("baggage");
    let start = RequestStart {
        method: head.method.as_str(),
        path: head.uri.path(),
        query: head.uri.query(),
        header: &|name| if name == "baggage" { Some(&baggage) } else { head.fields.text(name) },
        at: arrived,
        wall_clock: SystemTime::now() - waited,
    };
    let mut exchange = Exchange::begin(&context.recorder, &start);
    if is_stamped {
        exchange.request_delayed(waited, arrived + waited);
    }
    exchange
}

impl Stop {
    fn ending(&self, guard: &RequestGuard) -> Ending {
        match self {
            Self::Overloaded => Ending::Failed(Cause::Overloaded),
            Self::ClientLeft => Ending::ClientLeft,
            Self::Deadline(cause) => Ending::Failed(*cause),
            Self::Upstream(_) if guard.is_overdue() => Ending::Failed(Cause::DrainTimeout),
            Self::Upstream(error) => Ending::Failed(error.cause()),
        }
    }
}

/// Ends a request whose client has had nothing of a response.
async fn answer_instead(
    relay: &Relay<'_, '_>,
    stop: Stop,
    ending: Ending,
    body: &mut impl RequestBody,
    writer: &mut impl ResponseWriter,
) {
    static FAILED: Throttle = Throttle::new();
    if !matches!(stop, Stop::Deadline(_)) {
        let _ = timeout(DISCARD_TIMEOUT, relay.upload.discard(body)).await;
    }
    let refusal = match (&stop, ending) {
        (Stop::ClientLeft, _) => {
            relay.state.exchange.borrow_mut().finish(ending, Instant::now());
            // A client that framed its body wrongly is still there to be told.
            if relay.upload.is_broken() {
                send_refusal(&Refusal::new(StatusCode::BAD_REQUEST, "the request's body broke off"), writer, true)
                    .await;
            }
            return;
        }
        (Stop::Overloaded, _) => Refusal::overloaded(),
        (Stop::Deadline(Cause::ClientTimeout), _) => {
            Refusal::new(StatusCode::REQUEST_TIMEOUT, "no more of the request's body came within --client-timeout")
        }
        (Stop::Deadline(_), _) | (_, Ending::Failed(Cause::DrainTimeout)) => {
            Refusal::new(StatusCode::GATEWAY_TIMEOUT, "the upstream did not answer before the deadline")
        }
        (Stop::Upstream(error), _) => {
            let why = describe(error);
            let url = &relay.context.settings.upstream.url;
            FAILED.warn(format_args!("no answer from the upstream {url}: {why}{}", advice(error.cause())));
            Refusal::new(StatusCode::BAD_GATEWAY, format!("no answer from the upstream: {why}"))
        }
    };
    relay.state.exchange.borrow_mut().answered_with(refusal.status.as_u16());
    relay.state.exchange.borrow_mut().finish(ending, Instant::now());
    let closing = relay.should_close() || matches!(stop, Stop::Overloaded);
    send_refusal(&refusal, writer, closing).await;
}

/// For the log alone, as a client can't change our flags.
fn advice(cause: Cause) -> &'static str {
    match cause {
        Cause::ConnectionRefused => "; unless the server is still starting, check the port in --upstream",
        Cause::InvalidHttp => "; check the port in --upstream, and whether it needs https:// or --upstream-http2",
        Cause::Tls => "; check the scheme of --upstream, --upstream-ca and --upstream-server-name",
        _ => "",
    }
}

async fn send_refusal(refusal: &Refusal, writer: &mut impl ResponseWriter, closing: bool) {
    if !matches!(Box::pin(timeout(REFUSAL_TIMEOUT, refusal.send(writer, closing))).await, Ok(Ok(()))) {
        writer.break_off();
    }
}
