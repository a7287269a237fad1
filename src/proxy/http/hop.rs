//! The only changes that are made to a message: its hop-by-hop headers, and `Host`.

use hyper::Version;
use hyper::http::uri::Authority;

use super::fields::Fields;
use super::message::RequestHead;

const HOP_BY_HOP: [&str; 5] = ["connection", "keep-alive", "proxy-connection", "te", "upgrade"];

/// `Content-Length` and `Transfer-Encoding` are left for whoever frames the body on the next hop.
pub fn remove_hop_by_hop(fields: &mut Fields, upgrading: bool) {
    let listed: Vec<Vec<u8>> = fields.tokens("connection").map(Vec::from).collect();
    fields.retain(|name| {
        let is = |other: &str| name.eq_ignore_ascii_case(other);
        if is("content-length") || is("transfer-encoding") || (upgrading && (is("upgrade") || is("connection"))) {
            return true;
        }
        !HOP_BY_HOP.into_iter().any(is) && !listed.iter().any(|other| other.eq_ignore_ascii_case(name.as_bytes()))
    });
    if upgrading {
        // It moves behind `Upgrade`, and no longer lists anything else.
        let spelling = fields.iter().map(|(name, _)| name).find(|name| name.eq_ignore_ascii_case("connection"));
        let spelling = spelling.unwrap_or("connection").to_owned();
        fields.remove("connection");
        fields.set(&spelling, "Upgrade");
    }
}

/// With `keep_host`, the upstream sees the client's `Host` if there is one. Otherwise it sees its own name.
pub fn prepare_request(head: &mut RequestHead, upstream: &Authority, keep_host: bool) {
    let (accepts_trailers, upgrading) = (head.fields.has_token("te", "trailers"), head.wants_upgrade());
    remove_hop_by_hop(&mut head.fields, upgrading);
    if accepts_trailers {
        head.fields.set("te", "trailers");
    }
    // HTTP/2 may split cookies over several fields, which HTTP/1 wants in one.
    if head.version == Version::HTTP_2 && head.fields.contains("cookie") {
        let joined = head.fields.values("cookie").collect::<Vec<_>>().join(&b"; "[..]);
        head.fields.set("cookie", joined);
    }
    if !keep_host {
        head.fields.set("host", upstream.as_str());
    } else if !head.fields.contains("host") {
        head.fields.set("host", head.uri.authority().unwrap_or(upstream).as_str());
    }
}
