//! The way that a run's requests take, and the variables that size it.

use std::time::Duration;

use crate::support::setting;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
}

#[derive(Clone, Copy)]
pub struct Route {
    pub client: Protocol,
    pub upstream: Protocol,
    /// To the upstream.
    pub tls: bool,
    /// Whether another proxy stands between the clients and ours.
    pub has_front: bool,
    pub requests: u64,
    pub seed: u64,
    /// The time over which the requests are spread. Zero sends them as fast as they go.
    pub length: Duration,
}

impl Route {
    pub fn new(client: Protocol, upstream: Protocol, usual_requests: u64) -> Self {
        Self {
            client,
            upstream,
            tls: false,
            has_front: false,
            requests: setting("FAULT_REQUESTS", usual_requests),
            seed: setting("FAULT_SEED", 0),
            length: Duration::from_secs(60 * setting("FAULT_MINUTES", 0)),
        }
    }
}
