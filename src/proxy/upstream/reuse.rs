//! Whether an HTTP/1 connection that claims to stay open can be believed.
//!
//! A request that crosses the server's close is lost, since nothing proves that it was not processed. A new
//! connection costs far less than that, so any doubt decides against reuse.

use crate::proxy::http::{BodyLength, ResponseHead};
use crate::proxy::settings::ProxySettings;
use crate::support::client::POOL_IDLE_TIMEOUT;

pub(super) fn may_follow(response: &ResponseHead, settings: &ProxySettings) -> bool {
    // Servers often close after their own failures, and after a request that they could not read, without saying
    // so. uvicorn does after a 500.
    let is_closing_status = matches!(response.status.as_u16(), 101 | 400 | 408 | 411 | 413 | 414 | 431 | 500..);
    settings.reuses_connections
        && !is_closing_status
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
