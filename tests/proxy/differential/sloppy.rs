//! A server that repeats each request's body, and falls out of step in every way that we know of.

use std::io::{BufRead, Read, Write};
use std::net::TcpListener;
use std::thread;

use crate::support::*;

/// This stands for a fault that no rule of the proxy foresees.
pub const IGNORES_BODIES: &str = "/ignores-bodies";

/// Returns its URL.
pub fn start() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming() {
            thread::spawn(|| serve(Peer::new(stream.unwrap())));
        }
    });
    url
}

fn serve(mut peer: Peer) {
    let mut has_left_a_body = false;
    while has_input(&mut peer) {
        let head = peer.head().to_lowercase();
        let (method, path) = head.split_once(' ').unwrap();
        let is_refused = path.starts_with("/missing");
        let leaves_the_body = is_refused
            || path.starts_with(IGNORES_BODIES)
            || !["post", "put", "patch"].contains(&method)
            || ["upgrade", "expect"].iter().any(|name| head.contains(&format!("\r\n{name}:")));
        let (body, trailers) = match () {
            () if leaves_the_body => (vec![], None),
            () if has_header(&head, "transfer-encoding: chunked") => peer.chunks(),
            () => (peer.body(&head), None),
        };
        // A reply that came at once would be seen as out of turn. One that waits for the next request is not.
        if has_left_a_body && !has_input(&mut peer) {
            return;
        }
        has_left_a_body |= leaves_the_body && (head.contains("chunked") || head.contains("content-length: "));
        has_left_a_body &= !has_header(&head, "content-length: 0");

        let status = if is_refused { 404 } else { 200 };
        let answer = format!("HTTP/1.1 {status} Status\r\nContent-Length: {}\r\n\r\n", body.len());
        let _ = peer.0.get_mut().write_all(&[answer.as_bytes(), &body].concat());
        if trailers.is_some_and(|trailers| trailers != "\r\n") || (has_left_a_body && !hides_a_request(&mut peer)) {
            // It can make no sense of what follows, and stays silent.
            let _ = peer.0.read_to_end(&mut vec![]);
        }
    }
}

fn has_input(peer: &mut Peer) -> bool {
    peer.0.fill_buf().is_ok_and(|input| !input.is_empty())
}

fn hides_a_request(peer: &mut Peer) -> bool {
    peer.0.fill_buf().is_ok_and(|input| input.starts_with(b"POST "))
}
