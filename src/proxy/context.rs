//! What the connections of one forwarding thread share.

use std::sync::Arc;

use super::drain::Drain;
use super::limit::Admission;
use super::settings::ProxySettings;
use super::upstream::Upstream;
use crate::exchange::Recorder;

pub(super) struct ThreadContext {
    pub settings: Arc<ProxySettings>,
    pub recorder: Arc<Recorder>,
    pub drain: Arc<Drain>,
    pub admission: Admission,
    /// Each thread has its own connections, so that an event never changes threads.
    pub upstream: Upstream,
}
