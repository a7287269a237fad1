//! Takes records in any order, and runs each step on the sample that is kept of them.

use super::all_clear::{Excused, all_clear};
use super::cohort::grouped;
use super::finding::Findings;
use super::order::in_order;
use super::sample::Sample;
use super::sampler::Sampler;
use super::slowdown::{LATENCIES, over_time};
use super::sweep::{follows_load, is_sweep};
use super::{abandoned, buffering, cache_miss, failures, interference, model_load, peers, stall};
use crate::record::{Period, Record};
use crate::support::text::Clock;

#[derive(Debug, Default)]
pub struct FindingsBuilder {
    sampler: Sampler,
    period: Period,
}

impl FindingsBuilder {
    pub fn add(&mut self, record: &Record) {
        self.period.include(Period::of(record));
        self.sampler.add(record);
    }

    pub fn finish(self) -> Findings {
        let clock = Clock::for_period(self.period);
        let samples = self.sampler.finish();
        let all: Vec<&Sample> = samples.iter().collect();

        let finders = [
            stall::find,
            model_load::find,
            cache_miss::find,
            interference::find,
            buffering::find,
            failures::find,
            abandoned::find,
        ];
        let mut drafts: Vec<_> = finders.into_iter().flat_map(|find| find(&all, clock)).collect();

        // Models, and kinds of request, are too unlike to be compared with each other.
        let mut slowdowns = Vec::new();
        let mut excused = Excused::default();
        for alike in grouped(&all, |one| (&one.names.model, one.class)).values() {
            slowdowns.extend(peers::slow_replicas(alike, &all));
            let is_sweep = is_sweep(alike);
            for figure in LATENCIES {
                slowdowns.extend(peers::slow_teams(alike, figure));
                for slowdown in over_time(alike, &all, figure) {
                    if is_sweep && follows_load(&slowdown, alike[0].is_probe) {
                        excused.follows_load = true;
                    } else if slowdown.is_chance {
                        excused.by_chance = true;
                    } else {
                        slowdowns.push(slowdown);
                    }
                }
            }
        }
        drafts.extend(slowdowns.iter().filter_map(|slowdown| slowdown.draft(clock)));

        let list = in_order(drafts);
        let all_clear = if list.is_empty() { all_clear(&all, excused) } else { None };
        Findings { list, all_clear }
    }
}
