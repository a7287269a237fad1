//! The only changes made to a message: its hop-by-hop headers, and `Host` if asked.

use hyper::Version;
use hyper::header::{
    CONNECTION, CONTENT_LENGTH, COOKIE, HOST, HeaderMap, HeaderName, HeaderValue, TE, TRANSFER_ENCODING, UPGRADE,
};
use hyper::http::request;

use crate::proxy::ProxySettings;

const HOP_BY_HOP: [&str; 5] = ["connection", "keep-alive", "proxy-connection", "te", "upgrade"];

fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','))
        .map(str::trim)
}

pub(super) fn has_token(headers: &HeaderMap, name: HeaderName, token: &str) -> bool {
    tokens(headers, name).any(|given| given.eq_ignore_ascii_case(token))
}

pub(super) fn is_chunked(headers: &HeaderMap) -> bool {
    tokens(headers, TRANSFER_ENCODING).last().is_some_and(|coding| coding.eq_ignore_ascii_case("chunked"))
}

/// hyper takes any list that ends in `chunked`, but servers differ on where such a body ends.
pub(super) fn has_odd_transfer_coding(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    codings.next().is_some_and(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"chunked")) || codings.next().is_some()
}

/// An offer of `h2c` is to us, not to the upstream, and is declined by ignoring it.
pub(super) fn wants_upgrade(head: &request::Parts) -> bool {
    head.version == Version::HTTP_11
        && has_token(&head.headers, CONNECTION, "upgrade")
        && head.headers.contains_key(UPGRADE)
        && !has_token(&head.headers, UPGRADE, "h2c")
}

/// `Transfer-Encoding` stays: hyper frames the next hop by it, and drops it where it has no place.
pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap, upgrading: bool) {
    let is_hop_by_hop = |name: &HeaderName| match *name {
        UPGRADE if upgrading => false,
        // A length beside chunks could make the next hop frame the message differently from us.
        CONTENT_LENGTH => headers.contains_key(TRANSFER_ENCODING),
        TRANSFER_ENCODING => false,
        _ => HOP_BY_HOP.contains(&name.as_str()) || has_token(headers, CONNECTION, name.as_str()),
    };
    if headers.keys().any(is_hop_by_hop) {
        // Built anew, because removing from a `HeaderMap` reorders it.
        *headers = headers
            .iter()
            .filter(|(name, _)| !is_hop_by_hop(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
    }
    if upgrading {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    }
}

pub(super) fn prepare_request(head: &mut request::Parts, config: &ProxySettings, upgrading: bool) {
    let accepts_trailers = has_token(&head.headers, TE, "trailers");
    remove_hop_by_hop(&mut head.headers, upgrading);
    if accepts_trailers {
        head.headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    // HTTP/2 may split cookies, which HTTP/1 wants in one line.
    if head.version == Version::HTTP_2 && head.headers.contains_key(COOKIE) {
        let cookies: Vec<&[u8]> = head.headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
        if let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..])) {
            head.headers.insert(COOKIE, joined);
        }
    }
    if !config.keep_host || !head.headers.contains_key(HOST) {
        let authority = head.uri.authority().filter(|_| config.keep_host).unwrap_or(&config.upstream.url.authority);
        if let Ok(host) = HeaderValue::from_str(authority.as_str()) {
            head.headers.insert(HOST, host);
        }
    }
}
