//! Which requests a metric is about.
//!
//! Most queries sum over `api`, where one embedding server would drag every percentile down. So each
//! class of request has latency histograms of its own.

use crate::record::{RequestClass, Workload};

#[derive(Clone, Copy)]
pub(super) enum Scope {
    Only(RequestClass),
    AllBut(RequestClass),
    All,
}

impl Scope {
    pub const GENERATION: Self = Self::Only(RequestClass::Generation);
    pub const CALLERS: Self = Self::AllBut(RequestClass::PrefillLeg);

    pub fn has(self, class: RequestClass) -> bool {
        match self {
            Self::Only(only) => class == only,
            Self::AllBut(excluded) => class != excluded,
            Self::All => true,
        }
    }

    /// Whether a request of this workload can be in the scope. If not, its API has no such series.
    pub fn admits(self, workload: Workload) -> bool {
        self.has(RequestClass::new(workload, false)) || self.has(RequestClass::new(workload, true))
    }
}
