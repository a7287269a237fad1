//! The upstream, which does to each request what its plan says.

use std::io::{BufRead, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use h2::Reason;
use hyper::Response;

use super::plan::{Fault, Plan};
use super::progress::Progress;
use super::route::{Protocol, Route};
use crate::support::*;

/// Returns its URL.
pub fn start(route: Route, progress: Arc<Progress>) -> String {
    if route.upstream == Protocol::Http2 {
        // A limit below the number of clients makes the proxy open more connections.
        let Http2Upstream { url, requests } = Http2Upstream::with_stream_limit(8);
        thread::spawn(move || {
            for served in requests {
                let progress = progress.clone();
                thread::spawn(move || serve_http2(route, served, &progress));
            }
        });
        return url;
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming() {
            let progress = progress.clone();
            thread::spawn(move || serve_http1(route, Peer::new(stream.unwrap()), &progress));
        }
    });
    url
}

fn serve_http1(route: Route, mut peer: Peer, progress: &Progress) {
    while peer.0.fill_buf().is_ok_and(|unread| !unread.is_empty()) {
        let head = peer.head();
        let mut plan = Plan::from_trace_id(route, head.split("traceparent: 00-").nth(1).unwrap());
        if !plan.fault.is_early() {
            progress.check_upload(&plan, &peer.body(&head));
        }
        if plan.fault == Fault::NoAnswer {
            return;
        }
        let mut wire = http1_head(&plan);
        if plan.fault == Fault::EarlyHead {
            peer.send(std::mem::take(&mut wire));
            progress.check_upload(&plan, &peer.body(&head));
        }
        for chunk in plan.body.chunks(plan.random.usize(1..400) + plan.body.len() / 200) {
            write!(wire, "{:x}\r\n", chunk.len()).unwrap();
            wire.extend([chunk, b"\r\n"].concat());
        }
        if plan.fault.ends_whole() {
            wire.extend(b"0\r\n\r\n");
        }
        // Writes are cut apart from chunks, and so inside the head and the chunk sizes too.
        for piece in wire.chunks(plan.random.usize(30..2000) + plan.body.len() / 200) {
            peer.send(piece);
        }
        // Other proxies drop what they hold when a reply breaks. Ours must not, so only they are waited for.
        if route.has_front && matches!(plan.fault, Fault::Closed | Fault::Reset) {
            progress.wait_until_delivered(&plan);
        }
        match plan.fault {
            Fault::EarlyReply => progress.check_upload(&plan, &peer.body(&head)),
            Fault::Closed => return,
            Fault::Reset => return peer.reset(),
            Fault::ClientLeaves | Fault::Hang => return assert_eq!(peer.rest().0, b""),
            _ => {}
        }
    }
}

fn http1_head(plan: &Plan) -> Vec<u8> {
    let mut head = format!("HTTP/1.1 {} Status\r\nContent-Type: {}\r\n", plan.script.status, plan.script.content_type);
    for (name, value) in &plan.script.headers {
        head += &format!("{name}: {value}\r\n");
    }
    (head + "Transfer-Encoding: chunked\r\n\r\n").into_bytes()
}

fn serve_http2(route: Route, mut served: Served, progress: &Progress) {
    let mut plan = Plan::from_trace_id(route, &served.head.headers["traceparent"].to_str().unwrap()[3..]);
    if !plan.fault.is_early() {
        progress.check_upload(&plan, &served.upload.rest().0);
    }
    if plan.fault == Fault::NoAnswer {
        return served.reset(Reason::INTERNAL_ERROR);
    }
    let mut head = Response::builder().status(plan.script.status).header("content-type", plan.script.content_type);
    // HTTP/2 forbids `Connection`.
    for (name, value) in plan.script.headers.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("connection")) {
        head = head.header(*name, value);
    }
    let mut reply = served.answer(head);
    if plan.fault == Fault::EarlyHead {
        progress.check_upload(&plan, &served.upload.rest().0);
    }
    for piece in plan.body.chunks(plan.random.usize(1..400) + plan.body.len() / 200) {
        reply.send(piece);
    }
    if plan.fault.ends_whole() {
        reply.end();
    }
    match plan.fault {
        Fault::EarlyReply => progress.check_upload(&plan, &served.upload.rest().0),
        Fault::Closed | Fault::Reset => {
            // A reset would drop what this server has queued.
            progress.wait_until_delivered(&plan);
            reply.reset(if plan.fault == Fault::Closed { Reason::CANCEL } else { Reason::INTERNAL_ERROR });
        }
        Fault::ClientLeaves | Fault::Hang => _ = reply.wait_for_reset(),
        _ => {}
    }
}
