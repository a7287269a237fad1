//! A client, which makes each request as its plan says and checks the reply byte for byte.

use std::thread;
use std::time::Duration;

use hyper::Request;

use super::plan::{BALLAST, Fault, Plan};
use super::progress::Progress;
use super::route::{Protocol, Route};
use crate::support::*;

pub struct Client<'a> {
    pub route: Route,
    pub address: &'a str,
    pub progress: &'a Progress,
    /// Its own HTTP/1 connection, while that can be used again.
    pub kept: Option<Peer>,
    /// The HTTP/2 connection that it shares with others.
    pub shared: Option<Http2Client>,
}

impl Client<'_> {
    pub fn ask(&mut self, plan: &Plan) {
        match self.shared.clone() {
            Some(connection) => self.ask_http2(&connection, plan),
            None => self.ask_http1(plan),
        }
    }

    fn ask_http1(&mut self, plan: &Plan) {
        let mut peer = self.kept.take().unwrap_or_else(|| Peer::connect(self.address));
        let (first, second) = plan.upload_parts();
        let Plan { method, target, number, fault, .. } = plan;
        let (trace, length) = (plan.traceparent(), plan.upload.len());
        let request = format!(
            "{method} {target} HTTP/1.1\r\ntraceparent: {trace}\r\nHost: front\r\nContent-Length: {length}\r\n\r\n"
        );
        peer.send([request.as_bytes(), first].concat());
        dawdle(plan);

        let head = peer.head();
        assert_eq!(head[9..12], status(plan).to_string(), "request {number}, {fault:?}");
        let will_close = has_header(&head, "connection: close");
        assert!(will_close || !fault.is_early(), "request {number}, {fault:?}: {head}");
        if *fault == Fault::EarlyHead {
            peer.send(second);
        }
        if *fault == Fault::NoAnswer {
            peer.body(&head);
        } else {
            let mut body = vec![];
            while body.len() < plan.body.len() {
                let chunk = peer.next_chunk().unwrap_or_default();
                assert!(!chunk.is_empty(), "request {number}, {fault:?}: only {} bytes arrived", body.len());
                body.extend(chunk);
            }
            self.check_body(plan, &body);
            if *fault == Fault::ClientLeaves {
                return;
            }
            let (more, trailers) = peer.chunks();
            assert_eq!((more, trailers.is_some()), (vec![], fault.ends_whole()), "request {number}, {fault:?}");
        }
        if *fault == Fault::EarlyReply {
            peer.send(second);
        }
        if !will_close && (fault.ends_whole() || *fault == Fault::NoAnswer) {
            self.kept = Some(peer);
        }
    }

    fn ask_http2(&self, connection: &Http2Client, plan: &Plan) {
        let (first, second) = plan.upload_parts();
        let Plan { method, target, number, fault, .. } = plan;
        let request = Request::builder().method(*method).uri(format!("http://front{target}"));
        let mut call = connection
            .open(request.header("traceparent", plan.traceparent()).header("content-length", plan.upload.len()));
        call.upload.send(first);
        if !fault.is_early() {
            call.upload.end();
        }
        dawdle(plan);

        let (head, mut reply) = call.reply();
        assert_eq!(head.status, status(plan), "request {number}, {fault:?}");
        if *fault == Fault::NoAnswer {
            return assert!(reply.rest().1);
        }
        if *fault == Fault::EarlyHead {
            call.upload.send(second).end();
        }
        self.check_body(plan, &reply.exactly(plan.body.len()));
        if *fault == Fault::ClientLeaves {
            return;
        }
        assert_eq!(reply.rest(), (vec![], fault.ends_whole()), "request {number}, {fault:?}");
        if *fault == Fault::EarlyReply {
            call.upload.send(second).end();
        }
    }

    fn check_body(&self, plan: &Plan, body: &[u8]) {
        assert!(body == plan.body, "request {}, {:?}: other bytes arrived", plan.number, plan.fault);
        let server_waits = self.route.has_front || self.route.upstream == Protocol::Http2;
        if server_waits && matches!(plan.fault, Fault::Closed | Fault::Reset) {
            self.progress.mark_delivered(plan);
        }
    }
}

fn status(plan: &Plan) -> u16 {
    if plan.fault == Fault::NoAnswer { 502 } else { plan.script.status }
}

fn dawdle(plan: &Plan) {
    if plan.fault == Fault::SlowReader {
        thread::sleep(Duration::from_millis(if plan.body.len() > BALLAST { 1500 } else { 10 }));
    }
}
