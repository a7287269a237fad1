//! What the flags say about forwarding.

use std::time::Duration;

use crate::support::client::Origin;

#[derive(Clone, Debug)]
pub struct ProxySettings {
    pub upstream: Origin,
    /// Whether the upstream sees the client's `Host`, not its own.
    pub keep_host: bool,
    pub threads: usize,
    pub max_connections: usize,
    pub request_timeout: Option<Duration>,
    pub idle_timeout: Duration,
    pub drain_delay: Duration,
    pub drain_timeout: Duration,
}
