//! What the clients and the server tell each other past the proxy.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::plan::Plan;
use crate::support::eventually;

#[derive(Default)]
pub struct Progress {
    /// The replies that are to break, and whose clients have all the bytes before the break.
    delivered: Mutex<HashSet<u64>>,
    whole_uploads: AtomicU64,
}

impl Progress {
    pub fn mark_delivered(&self, plan: &Plan) {
        self.delivered.lock().unwrap().insert(plan.number);
    }

    pub fn wait_until_delivered(&self, plan: &Plan) {
        eventually("the bytes before a break to arrive", || self.delivered.lock().unwrap().remove(&plan.number));
    }

    pub fn check_upload(&self, plan: &Plan, upload: &[u8]) {
        assert!(upload == plan.upload, "request {} ({:?}) arrived changed", plan.number, plan.fault);
        self.whole_uploads.fetch_add(1, Relaxed);
    }

    pub fn whole_uploads(&self) -> u64 {
        self.whole_uploads.load(Relaxed)
    }
}
