//! How some callers were served, in few enough figures to keep for every group and every moment.

use crate::record::{Distribution, Precision, Record, RequestClass};

#[derive(Clone, Debug)]
pub struct Service {
    pub requests: u64,
    pub failed: u64,
    pub abandoned: u64,
    // These three are of generation.
    pub ttft_ms: Distribution,
    pub itl_ms: Distribution,
    pub e2el_ms: Distribution,
    /// Of embeddings and audio, which are too unlike generation to be pooled with it.
    pub other_e2el_ms: Distribution,
}

impl Default for Service {
    fn default() -> Self {
        let empty = || Distribution::new(Precision::Coarse);
        Self {
            requests: 0,
            failed: 0,
            abandoned: 0,
            ttft_ms: empty(),
            itl_ms: empty(),
            e2el_ms: empty(),
            other_e2el_ms: empty(),
        }
    }
}

impl Service {
    pub fn add(&mut self, record: &Record) {
        self.requests += 1;
        self.failed += u64::from(record.is_failure());
        self.abandoned += u64::from(record.is_abandoned());
        if RequestClass::of(record) == RequestClass::Generation {
            self.ttft_ms.add(record.ttft_ms);
            self.itl_ms.add(record.itl_ms);
            self.e2el_ms.add(record.e2el_ms);
        } else {
            self.other_e2el_ms.add(record.e2el_ms);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.requests += other.requests;
        self.failed += other.failed;
        self.abandoned += other.abandoned;
        self.ttft_ms.merge(&other.ttft_ms);
        self.itl_ms.merge(&other.itl_ms);
        self.e2el_ms.merge(&other.e2el_ms);
        self.other_e2el_ms.merge(&other.other_e2el_ms);
    }
}
