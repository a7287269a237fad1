//! The live page: embedded files, and the JSON that they poll.

mod feed;

use hyper::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::{StatusCode, Uri};

pub use self::feed::Feed;
use super::respond::{AdminResponse, respond, text};

/// Model names and labels come from clients. Should one ever get into the markup, it still could not run or fetch
/// anything.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const SCRIPTS: &[(&str, &str)] = &[
    ("/page.js", include_str!("page.js")),
    ("/page/cache.js", include_str!("page/cache.js")),
    ("/page/choices.js", include_str!("page/choices.js")),
    ("/page/details.js", include_str!("page/details.js")),
    ("/page/dom.js", include_str!("page/dom.js")),
    ("/page/feed.js", include_str!("page/feed.js")),
    ("/page/findings.js", include_str!("page/findings.js")),
    ("/page/format.js", include_str!("page/format.js")),
    ("/page/groups.js", include_str!("page/groups.js")),
    ("/page/headlines.js", include_str!("page/headlines.js")),
    ("/page/lanes.js", include_str!("page/lanes.js")),
    ("/page/notices.js", include_str!("page/notices.js")),
    ("/page/open.js", include_str!("page/open.js")),
    ("/page/outcomes.js", include_str!("page/outcomes.js")),
    ("/page/requests.js", include_str!("page/requests.js")),
    ("/page/spans.js", include_str!("page/spans.js")),
    ("/page/status.js", include_str!("page/status.js")),
    ("/page/steady.js", include_str!("page/steady.js")),
    ("/page/table.js", include_str!("page/table.js")),
    ("/page/timeline.js", include_str!("page/timeline.js")),
    ("/page/totals.js", include_str!("page/totals.js")),
];

pub(super) fn answer(uri: &Uri, feed: &Feed) -> Option<AdminResponse> {
    let mut reply = match uri.path() {
        "/" => respond(StatusCode::OK, "text/html; charset=utf-8", include_str!("page.html")),
        "/page.css" => respond(StatusCode::OK, "text/css; charset=utf-8", include_str!("page.css")),
        "/page.json" => answer_feed(uri.query().unwrap_or_default(), feed),
        path => {
            let (_, script) = SCRIPTS.iter().find(|(name, _)| *name == path)?;
            respond(StatusCode::OK, "text/javascript; charset=utf-8", *script)
        }
    };
    let headers = [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    reply.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Some(reply)
}

fn answer_feed(query: &str, feed: &Feed) -> AdminResponse {
    match query.strip_prefix("after=").unwrap_or("0").parse() {
        Ok(after) => respond(StatusCode::OK, "application/json", feed.to_json(after)),
        Err(_) => text(StatusCode::BAD_REQUEST, "after must be a whole number, the kept.last of an earlier answer\n"),
    }
}
