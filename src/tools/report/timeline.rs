//! How callers were served over time, by when their requests arrived.
//!
//! Time is cut into slots, which double in length whenever too many have requests. Only those are kept, so a break in
//! the logs costs no detail.

use std::collections::BTreeMap;
use std::mem;

use super::group::{MAX_BREAKS, SHORTEST_BREAK_MICROS};
use super::service::Service;
use crate::record::{Coverage, Period, Record};

const MAX_SLOTS: usize = 100;
/// A short log gets fewer slots, so that a point is more than one request's luck, but no fewer than this.
const FEW_SLOTS: usize = 24;
const REQUESTS_IN_A_SLOT: u64 = 5;

#[derive(Debug)]
pub struct Timeline {
    /// In order of time.
    pub slots: Vec<Slot>,
    /// The times that have records, in order.
    pub busy: Vec<Period>,
}

#[derive(Debug, Default)]
pub struct Slot {
    /// From the first arrival to the last.
    pub arrivals: Period,
    pub service: Service,
}

#[derive(Debug)]
pub struct TimelineBuilder {
    /// A slot is `1 << shift` microseconds long.
    shift: u32,
    slots: BTreeMap<u64, Slot>,
    busy: Coverage,
}

impl Default for TimelineBuilder {
    fn default() -> Self {
        Self { shift: 10, slots: BTreeMap::new(), busy: Coverage::new(SHORTEST_BREAK_MICROS, MAX_BREAKS) }
    }
}

impl TimelineBuilder {
    pub fn add(&mut self, record: &Record) {
        let period = Period::of(record);
        self.busy.add(period);
        let slot = self.slots.entry(period.start >> self.shift).or_default();
        slot.arrivals.include(Period { start: period.start, end: period.start });
        slot.service.add(record);
        self.widen_to(MAX_SLOTS);
    }

    pub fn finish(mut self) -> Timeline {
        let requests: u64 = self.slots.values().map(|slot| slot.service.requests).sum();
        self.widen_to(FEW_SLOTS.max((requests / REQUESTS_IN_A_SLOT) as usize));
        Timeline { slots: self.slots.into_values().collect(), busy: self.busy.periods().collect() }
    }

    fn widen_to(&mut self, max_slots: usize) {
        while self.slots.len() > max_slots {
            self.shift += 1;
            for (number, slot) in mem::take(&mut self.slots) {
                let wider = self.slots.entry(number / 2).or_default();
                wider.arrivals.include(slot.arrivals);
                wider.service.merge(&slot.service);
            }
        }
    }
}
