//! The range of a plot's axis, and its ticks.

use crate::record::Period;
use crate::support::text::Clock;

/// Round steps of a clock, in seconds.
const CLOCK_STEPS: [u64; 17] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
const DAY_SECONDS: u64 = 86_400;
/// The share of an axis that a clock time's label needs.
const CLOCK_LABEL: f64 = 0.22;

/// It starts at zero.
#[derive(Default)]
pub struct Axis {
    pub end: f64,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Up to a round number, in round steps.
    pub fn of_numbers(values: impl Iterator<Item = f64>) -> Self {
        Self::in_steps(values.fold(1e-3, f64::max), 0.0)
    }

    pub fn of_counts(values: impl Iterator<Item = f64>) -> Self {
        Self::in_steps(values.fold(1.0, f64::max), 1.0)
    }

    fn in_steps(max: f64, least_step: f64) -> Self {
        let magnitude = 10f64.powf((max / 5.0).log10().floor());
        let factor = [1.0, 2.0, 5.0].into_iter().find(|factor| max / (factor * magnitude) <= 6.0).unwrap_or(10.0);
        let step = (factor * magnitude).max(least_step);
        let steps = (max / step).ceil() as u32;
        let decimals = (-step.log10()).ceil().max(0.0) as usize;
        let ticks = (0..=steps).map(|tick| f64::from(tick) * step).map(|at| (at, format!("{at:.decimals$}")));
        Self { end: step * f64::from(steps), ticks: ticks.collect() }
    }

    /// The periods' seconds, laid end to end, with the times that a clock showed.
    pub fn of_time(periods: &[Period], clock: Clock) -> Self {
        let end: f64 = periods.iter().map(|period| period.length().as_secs_f64()).sum();
        let room = CLOCK_LABEL * end;
        let whole_days = (room as u64).div_ceil(DAY_SECONDS) * DAY_SECONDS;
        let step = CLOCK_STEPS.into_iter().find(|&step| step as f64 >= room).unwrap_or(whole_days) * 1_000_000;
        let mut ticks: Vec<(f64, String)> = Vec::new();
        let mut before = 0.0;
        for period in periods {
            // After a break, the first thing to know is when the records go on.
            let first = if periods.len() > 1 { period.start } else { period.start.next_multiple_of(step) };
            for moment in (first..=period.end).step_by(step as usize) {
                let at = before + (moment - period.start) as f64 / 1e6;
                let is_before_a_break =
                    periods.len() > 1 && moment > first && (period.end - moment) as f64 / 1e6 < room;
                if !is_before_a_break && ticks.last().is_none_or(|(last, _)| at - last >= room) {
                    ticks.push((at, clock.tick(moment, step < 60_000_000)));
                }
            }
            before += period.length().as_secs_f64();
        }
        Self { end, ticks }
    }

    pub fn pixel(&self, value: f64, start: f64, end: f64) -> f64 {
        start + (end - start) * value / self.end
    }
}
