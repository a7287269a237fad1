//! Whether an HTTP/1 connection may carry another request.
//!
//! A gateway sends many users' requests down one connection. If the server takes part of one request for the next,
//! those users get each other's replies. And a request that crosses the server's close is lost, since nothing proves
//! that it was not processed. A new connection costs far less than either, so any doubt decides against reuse.
//!
//! Besides these rules, a server must say nothing out of turn. The decoder and the pool look for that.

use hyper::{Method, StatusCode};

use super::http1_connection::Stage;
use crate::proxy::http::{BodyLength, RequestHead, ResponseHead};
use crate::proxy::settings::ProxySettings;
use crate::support::client::POOL_IDLE_TIMEOUT;

pub(super) fn may_follow_request(request: &RequestHead) -> bool {
    // A server may not look for a body where the method has no use for one, or where it has not asked for it.
    let takes_a_body = matches!(request.method, Method::POST | Method::PUT | Method::PATCH);
    let may_go_unread = request.length != BodyLength::NoBody && (!takes_a_body || request.fields.contains("expect"));
    // A parser may stop reading HTTP at an offer, even if the application then declines it.
    !may_go_unread && !request.wants_upgrade()
}

/// `request` is how far the request had come when the response began.
pub(super) fn may_follow_response(response: &ResponseHead, request: Stage, settings: &ProxySettings) -> bool {
    // A server that answers before the request's end, or is sent trailers, may not see that end where we do.
    let ended_plainly = matches!(request, Stage::Sent { had_trailers: false });
    // A server that turns a request down may not have read its body, and may close without saying so, as uvicorn
    // does after a 500.
    let is_served = response.status.is_success() || response.status == StatusCode::NOT_MODIFIED;
    settings.reuses_connections
        && ended_plainly
        && is_served
        && !expires_soon(response)
        && !has_closing_quirk(response, settings)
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

fn has_closing_quirk(response: &ResponseHead, settings: &ProxySettings) -> bool {
    let quirks = settings.quirks.iter().find(|quirks| response.fields.text("server") == Some(quirks.server));
    quirks.is_some_and(|quirks| quirks.closes_after_streams && response.length == BodyLength::Unknown)
}
