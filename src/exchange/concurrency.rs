//! The open requests of one workload, and the most that were open at once during each.

use std::collections::HashMap;
use std::sync::Arc;

use super::open::OpenRequest;

#[derive(Debug, Default)]
pub(super) struct OpenTogether {
    /// By id, each with the number of its arrival.
    requests: HashMap<u64, (u64, Arc<OpenRequest>)>,
    arrivals: u64,
    /// The arrivals that no later one has matched, oldest first: the number of each, and how many were open then.
    peaks: Vec<(u64, u64)>,
}

impl OpenTogether {
    /// Returns how many are now open.
    pub fn add(&mut self, request: Arc<OpenRequest>) -> u64 {
        self.arrivals += 1;
        self.requests.insert(request.id, (self.arrivals, request));
        let open = self.requests.len() as u64;
        self.peaks.truncate(self.peaks.partition_point(|&(_, peak)| peak > open));
        self.peaks.push((self.arrivals, open));
        open
    }

    /// Returns the most that were open at once while it was, if it is one of these.
    pub fn remove(&mut self, id: u64) -> Option<u64> {
        let (arrival, _) = self.requests.remove(&id)?;
        self.peaks.get(self.peaks.partition_point(|&(number, _)| number < arrival)).map(|&(_, peak)| peak)
    }

    pub fn requests(&self) -> impl Iterator<Item = &Arc<OpenRequest>> {
        self.requests.values().map(|(_, request)| request)
    }
}
