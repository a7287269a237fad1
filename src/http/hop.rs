//! The only changes that are made to a message: its hop-by-hop fields, and `Host`.

use hyper::Version;
use hyper::http::uri::Authority;

use super::fields::Fields;
use super::message::RequestHead;

const ALWAYS: [&str; 5] = ["connection", "keep-alive", "proxy-connection", "te", "upgrade"];

/// The fields of one message that concern only the connection that it came on (RFC 9110, section 7.6.1). Some
/// always do, and its `Connection` header may list more.
pub struct HopByHop {
    listed: String,
}

impl HopByHop {
    pub fn of(head: &Fields) -> Self {
        Self { listed: head.joined("connection") }
    }

    fn includes(&self, name: &str) -> bool {
        ALWAYS.into_iter().chain(self.listed.split(',')).any(|other| name.eq_ignore_ascii_case(other.trim_ascii()))
    }

    /// `Content-Length` and `Transfer-Encoding` are left for whoever frames the body on the next hop.
    pub fn remove_from_head(&self, fields: &mut Fields, upgrading: bool) {
        fields.retain(|name| {
            let is = |other: &str| name.eq_ignore_ascii_case(other);
            let is_offer = upgrading && (is("upgrade") || is("connection"));
            is("content-length") || is("transfer-encoding") || is_offer || !self.includes(name)
        });
        if upgrading {
            // It moves behind `Upgrade`, and no longer lists anything else.
            let spelling = fields.iter().map(|(name, _)| name).find(|name| name.eq_ignore_ascii_case("connection"));
            let spelling = spelling.unwrap_or("connection").to_owned();
            fields.remove("connection");
            fields.set(&spelling, "Upgrade");
        }
    }

    /// Some parsers obey a trailer as if it were in the head, so those that frame or direct a message go too.
    pub fn remove_from_trailers(&self, trailers: &mut Fields) {
        trailers.retain(|name| !self.includes(name));
        for name in ["content-length", "transfer-encoding", "host", "expect"] {
            trailers.remove(name);
        }
    }
}

/// With `keep_host`, the upstream sees the host that the client named, if it named one. Otherwise it sees its own.
///
/// Returns what is to be removed from the trailers, when they come.
pub fn prepare_request(head: &mut RequestHead, upstream: &Authority, keep_host: bool) -> HopByHop {
    let host = head.host().filter(|_| keep_host).unwrap_or(upstream.as_str().as_bytes()).to_vec();
    let (accepts_trailers, upgrading) = (head.fields.has_token("te", "trailers"), head.wants_upgrade());
    let hop_by_hop = HopByHop::of(&head.fields);
    hop_by_hop.remove_from_head(&mut head.fields, upgrading);
    if accepts_trailers {
        head.fields.set("te", "trailers");
    }
    // HTTP/2 may split cookies over several fields, which HTTP/1 wants in one.
    if head.version == Version::HTTP_2 && head.fields.contains("cookie") {
        let joined = head.fields.values("cookie").collect::<Vec<_>>().join(&b"; "[..]);
        head.fields.set("cookie", joined);
    }
    head.fields.set("host", host);
    hop_by_hop
}
