//! What `report` would find in the latest requests. It is worked out only when someone asks.

use std::sync::Arc;

use serde::Serialize;

use crate::diagnose::findings::{Finding, FindingsBuilder};
use crate::record::Record;

/// Findings need every record of the time that they cover, and each takes about a kilobyte.
pub const DIAGNOSED: usize = 2000;

#[derive(Clone, Debug, Serialize)]
pub struct RecentFindings {
    pub list: Vec<Finding>,
    pub all_clear: Option<String>,
    /// How many requests they are drawn from.
    pub requests: usize,
}

impl RecentFindings {
    pub(super) fn new(records: &[Arc<Record>]) -> Self {
        let mut builder = FindingsBuilder::default();
        for record in records {
            builder.add(record);
        }
        let findings = builder.finish();
        Self { list: findings.list, all_clear: findings.all_clear, requests: records.len() }
    }
}
