//! What the connections of one forwarding thread share.

use std::sync::Arc;

use super::drain::Drain;
use super::limit::Limit;
use super::settings::ProxySettings;
use super::upstream::Upstream;
use crate::exchange::Recorder;

pub(super) struct ThreadContext {
    pub settings: Arc<ProxySettings>,
    pub recorder: Arc<Recorder>,
    pub drain: Arc<Drain>,
    /// An HTTP/2 stream costs as much as a connection, so there may be only as many. All threads share this.
    pub http2_streams: Arc<Limit>,
    /// Each thread has its own connections, so that an event never changes threads.
    pub upstream: Upstream,
}
