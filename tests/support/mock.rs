use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use super::Peer;

/// A server that answers by itself, one request to a connection.
pub struct Mock {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// `answer` gets the path and the body.
    pub fn new(answer: impl Fn(&str, &str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = mock.requests.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                let mut peer = Peer::new(stream.unwrap());
                let (head, body) = peer.message();
                let body = String::from_utf8(body).unwrap();
                requests.lock().unwrap().push(format!("{head}{body}"));
                peer.send(answer(head.split(' ').nth(1).unwrap(), &body));
            }
        });
        mock
    }

    /// The requests so far that have `text` in their head or body.
    pub fn requests_with(&self, text: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|request| request.contains(text)).count()
    }
}
