use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;

use super::Peer;

/// A server that answers by itself, one request to a connection.
pub struct Mock {
    pub url: String,
    requests: Arc<Mutex<Vec<Received>>>,
}

pub struct Received {
    pub head: String,
    pub body: String,
}

impl Received {
    pub fn path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Mock {
    /// `answer` gets the path and the body. It may block, as each connection has a thread of its own.
    pub fn new(answer: impl Fn(&str, &str) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = mock.requests.clone();
        let serve = move |mut peer: Peer| {
            let (head, body) = peer.message();
            let request = Received { head, body: String::from_utf8(body).unwrap() };
            let (path, body) = (request.path().to_owned(), request.body.clone());
            requests.lock().unwrap().push(request);
            peer.send(answer(&path, &body));
        };
        thread::spawn(move || {
            thread::scope(|scope| {
                for stream in listener.incoming() {
                    scope.spawn(|| serve(Peer::new(stream.unwrap())));
                }
            })
        });
        mock
    }

    /// How many requests so far have `text` in their head or body.
    pub fn requests_with(&self, text: &str) -> usize {
        let has_text = |request: &&Received| request.head.contains(text) || request.body.contains(text);
        self.requests.lock().unwrap().iter().filter(has_text).count()
    }

    /// The requests since the last call, in order of arrival.
    pub fn take_requests(&self) -> Vec<Received> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}
