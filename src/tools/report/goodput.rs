//! How many requests met the SLO.

use serde::Serialize;

use crate::record::{SloResult, share};

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Goodput {
    pub good: u64,
    pub slow: u64,
    pub failed: u64,
    pub good_share: Option<f64>,
}

impl Goodput {
    pub fn add(&mut self, result: Option<SloResult>) {
        match result {
            Some(SloResult::Good) => self.good += 1,
            Some(SloResult::Slow) => self.slow += 1,
            Some(SloResult::Failed) => self.failed += 1,
            None => return,
        }
        self.good_share = share(self.good as f64, self.judged() as f64);
    }

    pub fn judged(&self) -> u64 {
        self.good + self.slow + self.failed
    }
}
