//! The tokens of each step, for the system's rate.
//!
//! A long request may have begun before the window, and all its tokens over a part of its time would overstate the
//! rate. So each request's tokens are spread evenly over the steps in which it was open. A stream that is
//! still open counts with the tokens that it has so far, as it does in the metrics.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::UNIX_EPOCH;

use super::window::{STEP_MICROS, STEPS, share_a_window};
use crate::exchange::OutputSoFar;
use crate::record::{Period, Record, RequestClass, Summary};

#[derive(Clone, Copy, Default)]
struct StepTokens {
    input: f64,
    output: f64,
}

#[derive(Clone, Default)]
pub(super) struct Throughput {
    steps: BTreeMap<(RequestClass, u64), StepTokens>,
    /// Each open stream's time and output tokens so far, by its id.
    open: BTreeMap<u64, (Period, u64)>,
}

impl Throughput {
    pub fn output_grew(&mut self, output: &OutputSoFar) {
        let start = output.started_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        let period = Period { start: start.as_micros() as u64, end: (start + output.age).as_micros() as u64 };
        self.open.insert(output.id, (period, output.output_tokens));
    }

    pub fn add(&mut self, record: &Record) {
        if let Some(id) = record.id.as_deref().and_then(|id| u64::from_str_radix(id, 16).ok()) {
            self.open.remove(&id);
        }
        let (input, output) = (record.input_tokens.unwrap_or(0), record.output_tokens.unwrap_or(0));
        self.spread(RequestClass::of(record), Period::of(record), input, output);
    }

    /// Takes the open streams as far as they have come, for one reading. Returns the time that they span, if any has
    /// tokens in the window.
    pub fn settle_open(&mut self, window: &RangeInclusive<u64>) -> Option<Period> {
        let mut span = None;
        for (period, tokens) in std::mem::take(&mut self.open).into_values() {
            if period.end / STEP_MICROS >= *window.start() {
                self.spread(RequestClass::Generation, period, 0, tokens);
                span.get_or_insert(period).include(period);
            }
        }
        span
    }

    fn spread(&mut self, class: RequestClass, open: Period, input: u64, output: u64) {
        let last_step = open.end / STEP_MICROS;
        let first_step = (open.start / STEP_MICROS).max(last_step.saturating_sub(STEPS - 1));
        for step in first_step..=last_step {
            let start = step * STEP_MICROS;
            let within = Period { start: open.start.max(start), end: open.end.min(start.saturating_add(STEP_MICROS)) };
            let share = if open.micros() == 0 { 1.0 } else { within.micros() as f64 / open.micros() as f64 };
            let tokens = self.steps.entry((class, step)).or_default();
            tokens.input += share * input as f64;
            tokens.output += share * output as f64;
        }
    }

    pub fn expire(&mut self, step: u64) {
        self.steps.retain(|&(_, kept_step), _| share_a_window(kept_step, step));
        self.open.retain(|_, (period, _)| share_a_window(period.end / STEP_MICROS, step));
    }

    /// Cuts the period and the tokens of `total` down to what lies in the window. An unknown count stays unknown.
    pub fn prorate(&self, total: &mut Summary, class: RequestClass, window: &RangeInclusive<u64>) {
        let steps = self.steps.range((class, *window.start())..=(class, *window.end()));
        let sum = |count: fn(&StepTokens) -> f64| steps.clone().map(|(_, tokens)| count(tokens)).sum::<f64>().round();
        total.input_tokens = total.input_tokens.and(Some(sum(|tokens| tokens.input) as u64));
        total.output_tokens = total.output_tokens.and(Some(sum(|tokens| tokens.output) as u64));
        total.period.start = total.period.start.max(window.start() * STEP_MICROS);
    }
}
