//! The idle HTTP/1 connections to the upstream that belong to one client's connection, and end with it.
//!
//! On HTTP/1, only their order says which reply answers which request. If an odd request puts the server's parser out
//! of step with ours, each later reply goes to the wrong request. We can't know every such request, so no two clients
//! ever use the same connection.
//!
//! A gateway is one client, but sends many users' requests down its connection. And a request that crosses the server's
//! close is lost, since nothing proves that it was not processed. A new connection costs far less than either risk, so
//! any doubt decides against reuse. That includes having seen the server close a connection that it let us keep.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::{Method, StatusCode};
use tokio::task::spawn_local;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::http1_connection::{Http1Connection, RequestProgress};
use crate::http::{BodyLength, RequestHead, ResponseHead};
use crate::support::client::POOL_IDLE_TIMEOUT;

/// An early close may also be a restart, which should not cost every later request a handshake.
const PAUSE_AFTER_EARLY_CLOSE: Duration = Duration::from_secs(60);

thread_local! {
    static LAST_EARLY_CLOSE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The server has ended a connection sooner than we would have, without saying that it would.
pub(super) fn note_early_close() {
    LAST_EARLY_CLOSE.set(Some(Instant::now()));
}

struct IdleConnection {
    connection: Rc<Http1Connection>,
    since: Instant,
    _closer: AbortOnDropHandle<()>,
}

impl IdleConnection {
    fn has_expired(&self) -> bool {
        self.since.elapsed() >= POOL_IDLE_TIMEOUT
    }
}

/// Newest last. An HTTP/1 client has at most one, and an HTTP/2 client one for each stream that it had open at once.
#[derive(Clone, Default)]
pub(in crate::proxy) struct Http1Pool(Rc<RefCell<VecDeque<IdleConnection>>>);

impl Http1Pool {
    pub(super) fn put(&self, connection: Rc<Http1Connection>) {
        let pool = Rc::downgrade(&self.0);
        let closer = spawn_local(async move {
            sleep(POOL_IDLE_TIMEOUT).await;
            let Some(pool) = pool.upgrade() else { return };
            while pool.borrow_mut().pop_front_if(|idle| idle.has_expired()).is_some() {}
        });
        let idle = IdleConnection { connection, since: Instant::now(), _closer: AbortOnDropHandle::new(closer) };
        self.0.borrow_mut().push_back(idle);
    }

    pub(super) fn take(&self) -> Option<Rc<Http1Connection>> {
        let idle = self.0.borrow_mut().pop_back().filter(|idle| !idle.has_expired())?;
        if !idle.connection.is_silent() {
            note_early_close();
        }
        let is_paused = LAST_EARLY_CLOSE.get().is_some_and(|at| at.elapsed() < PAUSE_AFTER_EARLY_CLOSE);
        (!is_paused).then_some(idle.connection)
    }
}

pub(super) fn may_follow_request(request: &RequestHead) -> bool {
    // A server may not look for a body where the method has no use for one, or where it has not asked for it.
    let takes_a_body = matches!(request.method, Method::POST | Method::PUT | Method::PATCH);
    let may_go_unread = request.length != BodyLength::NoBody && (!takes_a_body || request.fields.contains("expect"));
    // A parser may stop reading HTTP at an offer, even if the application then declines it.
    !may_go_unread && !request.wants_upgrade()
}

/// `request` is how far the request had come when the response began.
pub(super) fn may_follow_response(response: &ResponseHead, request: RequestProgress) -> bool {
    // A server that answers before the request's end, or is sent trailers, may not see that end where we do.
    let ended_plainly = matches!(request, RequestProgress::Sent { had_trailers: false });
    // A server that turns a request down may not have read its body, and may close without saying so, as uvicorn
    // does after a 500.
    let is_served = response.status.is_success() || response.status == StatusCode::NOT_MODIFIED;
    // llama.cpp promises keep-alive, but closes just after each stream.
    let closes_unannounced =
        response.fields.text("server") == Some("llama.cpp") && response.length == BodyLength::Unknown;
    ended_plainly && is_served && !closes_unannounced && !expires_soon(response)
}

/// A server may announce its idle timeout and the requests that are left, as in `Keep-Alive: timeout=1, max=5`.
fn expires_soon(response: &ResponseHead) -> bool {
    let parameter = |name: &str| {
        let mut pairs =
            response.fields.tokens("keep-alive").filter_map(|token| str::from_utf8(token).ok()?.split_once('='));
        let (_, value) = pairs.find(|(found, _)| found.trim().eq_ignore_ascii_case(name))?;
        value.trim().trim_matches('"').parse::<u64>().ok()
    };
    let is_brief = parameter("timeout").is_some_and(|seconds| seconds <= POOL_IDLE_TIMEOUT.as_secs() + 1);
    is_brief || parameter("max") == Some(0)
}
