//! Holds each level of load in turn, with users who each ask again as soon as they have an answer.

use std::sync::Arc;

use hyper::Uri;
use tokio::task::JoinSet;

use super::exchange::{Probe, ProbeResult};
use super::prompts::Prompts;

pub struct Sweep {
    probe: Arc<Probe>,
    uri: Uri,
    prompts: Prompts,
    open: JoinSet<ProbeResult>,
    users: u64,
    unsent: u64,
}

impl Sweep {
    pub fn new(probe: Probe, uri: Uri, prompts: Prompts) -> Self {
        Self { probe: Arc::new(probe), uri, prompts, open: JoinSet::new(), users: 0, unsent: 0 }
    }

    /// Call this once `next` has returned `None`, so that no request is part of two levels.
    pub fn start_level(&mut self, users: u64, requests: u64) {
        self.users = users;
        self.unsent = requests;
        // They start together, so each arrives with all the others open.
        for _ in 0..users {
            self.send();
        }
    }

    /// The next request to end, or `None` once the level is over. It is safe to cancel.
    pub async fn next(&mut self) -> Option<ProbeResult> {
        loop {
            let ended = self.open.join_next().await?;
            self.send();
            if let Ok(probed) = ended {
                return Some(probed);
            }
        }
    }

    fn send(&mut self) {
        let Some(unsent) = self.unsent.checked_sub(1) else { return };
        self.unsent = unsent;
        let probe = self.probe.clone();
        let uri = self.uri.clone();
        let prompt = self.prompts.next_prompt();
        let users = self.users;
        self.open.spawn(async move { probe.send(&uri, &prompt, users, &mut |_| {}).await });
    }
}
