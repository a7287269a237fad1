//! Which requests may be added up together.

use serde::Serialize;

use super::schema::Record;
use super::workload::Workload;

/// A request's workload, except that prefill legs are set apart. The caller behind a prefill leg is
/// measured where the reply is decoded, and would otherwise count twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestClass {
    Generation,
    Pooling,
    Transcription,
    Speech,
    PrefillLeg,
}

impl RequestClass {
    pub fn new(workload: Workload, prefill_only: bool) -> Self {
        match workload {
            Workload::Generation if prefill_only => Self::PrefillLeg,
            Workload::Generation => Self::Generation,
            Workload::Pooling => Self::Pooling,
            Workload::Transcription => Self::Transcription,
            Workload::Speech => Self::Speech,
        }
    }

    pub fn of(record: &Record) -> Self {
        Self::new(record.workload(), record.prefill_only)
    }

    pub fn is_from_a_caller(self) -> bool {
        self != Self::PrefillLeg
    }
}
