//! What the flags say about forwarding.

use std::net::SocketAddr;
use std::time::Duration;

use crate::support::client::Origin;

#[derive(Clone, Debug)]
pub struct ProxySettings {
    pub listen: SocketAddr,
    pub upstream: Origin,
    /// Whether the upstream sees the client's `Host`, not its own.
    pub keep_host: bool,
    pub reuses_connections: bool,
    pub threads: usize,
    pub max_connections: usize,
    pub request_timeout: Option<Duration>,
    pub silence_timeout: Option<Duration>,
    pub client_timeout: Duration,
    pub idle_timeout: Duration,
    pub drain_delay: Duration,
    pub drain_timeout: Duration,
}
