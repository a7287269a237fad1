//! The system's rates: over the whole log, and over its steady part.

use std::time::Duration;

use serde::Serialize;

use super::token_curve::TokenCurve;
use super::{Distribution, Entry, Options};
use crate::record::{Outcome, round_ms, system_tokens_per_second};

const MAX_WINDOWS: u64 = 2000;
const PLOTTED_POINTS: u64 = 200;

/// From the first request to the last response, in microseconds since the epoch.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub start: u64,
    pub end: u64,
}

impl Default for Period {
    fn default() -> Self {
        Self { start: u64::MAX, end: 0 }
    }
}

impl Period {
    pub fn include(&mut self, entry: &Entry<'_>) {
        self.start = self.start.min(entry.moment(0.0));
        self.end = self.end.max(entry.moment(entry.record.duration_ms));
    }

    pub fn length(self) -> Duration {
        Duration::from_micros(self.end.saturating_sub(self.start))
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct System {
    pub seconds: f64,
    pub requests_per_second: Option<f64>,
    pub output_tokens: Option<u64>,
    /// These had output, so the token figures are too low by their share.
    pub requests_without_token_count: u64,
    pub tokens_per_second: Option<f64>,
    pub steady: Option<Steady>,
    /// Seconds from the first request, and tokens a second in the window around that time.
    #[serde(skip)]
    pub series: Vec<(f64, f64)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Steady {
    pub warm_up_seconds: f64,
    pub cool_down_seconds: f64,
    pub window_seconds: f64,
    pub tokens_per_second: f64,
    pub window_min: f64,
    pub window_p50: f64,
    pub window_max: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Throughput {
    pub period: Period,
    tokens: Option<u64>,
    uncounted: u64,
    curve: TokenCurve,
}

impl Throughput {
    pub fn add(&mut self, entry: &Entry<'_>) {
        let record = &entry.record;
        self.period.include(entry);
        let Some(tokens) = record.output_tokens else {
            self.uncounted += u64::from(record.outcome == Outcome::Completed || record.ttft_ms.is_some());
            return;
        };
        self.tokens = Some(self.tokens.unwrap_or(0).saturating_add(tokens));
        // An unstreamed reply does not show when its tokens were made.
        let last = record.last_output_ms.or(record.e2el_ms).unwrap_or(record.duration_ms);
        self.curve.add(entry.moment(record.ttft_ms.unwrap_or(0.0)), entry.moment(last), tokens);
    }

    pub fn summary(&self, requests: u64, options: &Options) -> System {
        let length = self.period.length();
        let seconds = length.as_secs_f64();
        let tokens_per_second = self.tokens.and_then(|tokens| system_tokens_per_second(tokens, length)).map(round_ms);
        let (steady, series) = tokens_per_second.and_then(|_| self.steady(options)).unzip();
        System {
            seconds: micros_to_seconds(length.as_micros() as u64),
            requests_per_second: super::share(requests as f64, seconds),
            output_tokens: self.tokens,
            requests_without_token_count: self.uncounted,
            tokens_per_second,
            steady,
            series: series.unwrap_or_default(),
        }
    }

    /// `None` if warm-up and cool-down leave nothing.
    fn steady(&self, options: &Options) -> Option<(Steady, Vec<(f64, f64)>)> {
        let Period { start, end } = self.period;
        let micros = |given: Option<Duration>| given.map_or((end - start) / 10, |given| given.as_micros() as u64);
        let (warm_up, cool_down) = (micros(options.warm_up), micros(options.cool_down));
        let length = (end - start).checked_sub(warm_up + cool_down).filter(|&length| length > 0)?;
        let window = micros(options.window).max(self.curve.resolution()).clamp(1, length);

        let before = self.curve.cumulative();
        let rate = |from: u64, length: u64| {
            let tokens = before(from + length) - before(from);
            // Rounding errors must not make an idle window negative.
            if tokens > 0.0 { round_ms(tokens / micros_to_seconds(length)) } else { 0.0 }
        };
        let (mut windows, mut min) = (<Distribution>::default(), f64::INFINITY);
        for offset in spread(length - window, ((length - window) * 10).div_ceil(window).min(MAX_WINDOWS)) {
            let rate = rate(start + warm_up + offset, window);
            windows.add(Some(rate));
            min = min.min(rate);
        }
        let windows = windows.stats();
        let steady = Steady {
            warm_up_seconds: micros_to_seconds(warm_up),
            cool_down_seconds: micros_to_seconds(cool_down),
            window_seconds: micros_to_seconds(window),
            tokens_per_second: rate(start + warm_up, length),
            window_min: min,
            window_p50: windows.p50?,
            window_max: windows.max?,
        };
        let point = |offset| (micros_to_seconds(offset + window / 2), rate(start + offset, window));
        Some((steady, spread(end - start - window, PLOTTED_POINTS).map(point).collect()))
    }
}

/// From 0 to `range` in equal steps, both ends included.
fn spread(range: u64, steps: u64) -> impl Iterator<Item = u64> {
    (0..=steps).map(move |step| (u128::from(range) * u128::from(step) / u128::from(steps.max(1))) as u64)
}

fn micros_to_seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}
