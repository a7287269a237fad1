//! The tokens of each step, for the system's rate.
//!
//! A long request may have begun before the window, and all its tokens over a part of its time would overstate the
//! rate. So each request's tokens are spread evenly over the steps in which it was open.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::window::{STEP_MICROS, STEPS, share_a_window, step_of};
use crate::record::{Period, Record, RequestClass, Summary};

#[derive(Clone, Copy, Default)]
struct StepTokens {
    input: f64,
    output: f64,
}

#[derive(Clone, Default)]
pub(super) struct Throughput(BTreeMap<(RequestClass, u64), StepTokens>);

impl Throughput {
    pub fn add(&mut self, record: &Record) {
        let (class, open, last_step) = (RequestClass::of(record), Period::of(record), step_of(record));
        let first_step = (open.start / STEP_MICROS).max(last_step.saturating_sub(STEPS - 1));
        for step in first_step..=last_step {
            let start = step * STEP_MICROS;
            let within = Period { start: open.start.max(start), end: open.end.min(start.saturating_add(STEP_MICROS)) };
            let share = if open.micros() == 0 { 1.0 } else { within.micros() as f64 / open.micros() as f64 };
            let tokens = self.0.entry((class, step)).or_default();
            tokens.input += share * record.input_tokens.unwrap_or(0) as f64;
            tokens.output += share * record.output_tokens.unwrap_or(0) as f64;
        }
    }

    pub fn expire(&mut self, step: u64) {
        self.0.retain(|&(_, kept_step), _| share_a_window(kept_step, step));
    }

    /// Cuts the period and the tokens of `total` down to what lies in the window. An unknown count stays unknown.
    pub fn prorate(&self, total: &mut Summary, class: RequestClass, window: &RangeInclusive<u64>) {
        let steps = self.0.range((class, *window.start())..=(class, *window.end()));
        let sum = |count: fn(&StepTokens) -> f64| steps.clone().map(|(_, tokens)| count(tokens)).sum::<f64>().round();
        total.input_tokens = total.input_tokens.and(Some(sum(|tokens| tokens.input) as u64));
        total.output_tokens = total.output_tokens.and(Some(sum(|tokens| tokens.output) as u64));
        total.period.start = total.period.start.max(window.start() * STEP_MICROS);
    }
}
