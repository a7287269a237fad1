//! The union of periods that come in any order, in bounded memory. Times are microseconds since the epoch.

use std::collections::BTreeMap;

use super::summary::Period;

/// Short holes are filled. What counts as short grows with the time covered, and that bounds the periods kept.
#[derive(Clone, Debug)]
pub struct Coverage {
    /// Each period's end, by its start.
    ends: BTreeMap<u64, u64>,
    whole: Period,
    shortest_hole: u64,
    max_periods: u64,
}

impl Coverage {
    pub fn new(shortest_hole: u64, max_periods: u64) -> Self {
        Self { ends: BTreeMap::new(), whole: Period::default(), shortest_hole, max_periods }
    }

    pub fn add(&mut self, period: Period) {
        self.whole.include(period);
        while self.whole.micros() / self.shortest_hole > self.max_periods {
            self.shortest_hole *= 2;
            for (start, end) in std::mem::take(&mut self.ends) {
                self.insert(Period { start, end });
            }
        }
        self.insert(period);
    }

    fn insert(&mut self, mut period: Period) {
        while let Some((&start, end)) = self.ends.range_mut(..period.end + self.shortest_hole).next_back()
            && *end + self.shortest_hole > period.start
        {
            if start <= period.start {
                *end = period.end.max(*end);
                return;
            }
            period.end = period.end.max(*end);
            self.ends.remove(&start);
        }
        self.ends.insert(period.start, period.end);
    }

    /// Any shorter hole has been filled.
    pub fn shortest_hole(&self) -> u64 {
        self.shortest_hole
    }

    /// In order of time.
    pub fn periods(&self) -> impl Iterator<Item = Period> {
        self.ends.iter().map(|(&start, &end)| Period { start, end })
    }

    /// The parts of `period` that are not covered.
    pub fn holes_in(&self, period: Period) -> Vec<Period> {
        let mut holes = Vec::new();
        let mut from = self.last_end_before(period.start).unwrap_or(0).max(period.start);
        for (&start, &end) in self.ends.range(period.start..period.end) {
            if start > from {
                holes.push(Period { start: from, end: start });
            }
            from = end;
        }
        if from < period.end {
            holes.push(Period { start: from, end: period.end });
        }
        holes
    }

    /// The end of the last period that starts before `moment`.
    pub fn last_end_before(&self, moment: u64) -> Option<u64> {
        self.ends.range(..moment).next_back().map(|(_, &end)| end)
    }
}
