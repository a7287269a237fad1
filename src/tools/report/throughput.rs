//! The system's rates: over the whole log, and over its steady part.
//!
//! System TPS is all known output tokens, those of failed requests too, over the time from the first request to the last
//! response. It covers all replicas together, and includes idle time.
//!
//! A long time with no request open may be a gap in the logs, so `without_breaks` leaves it out. Long means a minute, or
//! in a log of over an hour, about a fiftieth of its span.
//!
//! A record does not say when each token came. So for the sliding window, a request's tokens are spread evenly from its
//! first output to its last, or over the whole of an unstreamed request. The window moves by a tenth of its length, in at
//! most 2,000 steps. Above 1,000 requests, time is kept in bins of about 1/8,000 of the logs' span.

use std::time::Duration;

use serde::Serialize;

use super::options::Analysis;
use crate::record::{Distribution, Period, Record, Summary, round_ms, share, system_tokens_per_second};

const MAX_WINDOWS: u64 = 2000;
const PLOTTED_POINTS: u64 = 200;

#[derive(Clone, Debug, Serialize)]
pub struct Throughput {
    pub seconds: f64,
    pub requests_per_second: Option<f64>,
    pub output_tokens: Option<u64>,
    /// These had output, so the token figures are too low by their share.
    pub requests_without_token_count: u64,
    pub tokens_per_second: Option<f64>,
    pub steady: Option<Steady>,
    /// `None` unless the records have a break in them.
    pub without_breaks: Option<WithoutBreaks>,
    /// The times that have records, in order.
    #[serde(skip)]
    pub busy: Vec<Period>,
}

/// The rates over the time that has records. In a break the log may be missing, so its traffic is unknown.
#[derive(Clone, Debug, Serialize)]
pub struct WithoutBreaks {
    pub breaks: Vec<Period>,
    pub seconds: f64,
    pub requests_per_second: Option<f64>,
    pub tokens_per_second: Option<f64>,
    pub steady: Option<Steady>,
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
    /// For the plot, a line for each busy period: the busy seconds so far, and tokens a second in the window there.
    #[serde(skip)]
    pub series: Vec<Vec<(f64, f64)>>,
}

impl Throughput {
    pub fn new(summary: &Summary, curve: &TokenCurve, busy: Vec<Period>, analysis: &Analysis) -> Self {
        let length = summary.period.length();
        let tokens_per_second = summary.system_tokens_per_second().map(round_ms);
        Self {
            seconds: micros_to_seconds(summary.period.micros()),
            requests_per_second: share(summary.requests() as f64, length.as_secs_f64()),
            output_tokens: summary.output_tokens,
            requests_without_token_count: summary.uncounted,
            tokens_per_second,
            steady: tokens_per_second.and_then(|_| Steady::new(&[summary.period], curve, analysis)),
            without_breaks: (busy.len() > 1).then(|| WithoutBreaks::new(summary, curve, &busy, analysis)),
            busy,
        }
    }
}

impl WithoutBreaks {
    fn new(summary: &Summary, curve: &TokenCurve, busy: &[Period], analysis: &Analysis) -> Self {
        let length: Duration = busy.iter().map(|period| period.length()).sum();
        let tokens_per_second = summary.output_tokens.and_then(|tokens| system_tokens_per_second(tokens, length));
        Self {
            breaks: busy.windows(2).map(|pair| Period { start: pair[0].end, end: pair[1].start }).collect(),
            seconds: length.as_secs_f64(),
            requests_per_second: share(summary.requests() as f64, length.as_secs_f64()),
            tokens_per_second: tokens_per_second.map(round_ms),
            steady: tokens_per_second.and_then(|_| Steady::new(busy, curve, analysis)),
        }
    }
}

impl Steady {
    /// `None` if warm-up and cool-down leave nothing. All times in here are microseconds of the busy periods,
    /// laid end to end.
    fn new(busy: &[Period], curve: &TokenCurve, analysis: &Analysis) -> Option<Self> {
        let whole: u64 = busy.iter().map(|period| period.micros()).sum();
        let or_a_tenth = |given: Option<Duration>| given.map_or(whole / 10, |given| given.as_micros() as u64);
        let warm_up = or_a_tenth(analysis.warm_up);
        let cool_down = or_a_tenth(analysis.cool_down);
        if warm_up + cool_down >= whole {
            return None;
        }
        let length = whole - warm_up - cool_down;
        let window = or_a_tenth(analysis.window).max(curve.resolution()).clamp(1, length);

        let tokens_before = curve.cumulative();
        let rate = |from: u64, length: u64| {
            let tokens = tokens_before(moment(busy, from + length)) - tokens_before(moment(busy, from));
            // Rounding errors must not make an idle window negative.
            if tokens > 0.0 { round_ms(tokens / micros_to_seconds(length)) } else { 0.0 }
        };
        // The window slides by a tenth of its length at a time.
        let steps = ((length - window) * 10).div_ceil(window).min(MAX_WINDOWS);
        let mut rates = Distribution::default();
        let mut window_min = f64::INFINITY;
        for offset in spread(length - window, steps) {
            let rate = rate(warm_up + offset, window);
            rates.add(Some(rate));
            window_min = window_min.min(rate);
        }
        let rates = rates.stats();
        let mut series = Vec::new();
        let mut start = 0;
        for period in busy {
            let window = window.min(period.micros()).max(1);
            let point = |offset| (micros_to_seconds(start + offset + window / 2), rate(start + offset, window));
            let points = PLOTTED_POINTS / busy.len() as u64;
            series.push(spread(period.micros().saturating_sub(window), points).map(point).collect());
            start += period.micros();
        }
        Some(Self {
            warm_up_seconds: micros_to_seconds(warm_up),
            cool_down_seconds: micros_to_seconds(cool_down),
            window_seconds: micros_to_seconds(window),
            tokens_per_second: rate(warm_up, length),
            window_min,
            window_p50: rates.p50?,
            window_max: rates.max?,
            series,
        })
    }
}

/// The moment by which the busy periods have lasted for `offset`.
fn moment(busy: &[Period], mut offset: u64) -> u64 {
    for period in busy {
        if offset <= period.micros() {
            return period.start + offset;
        }
        offset -= period.micros();
    }
    busy.last().map_or(0, |period| period.end)
}

/// From 0 to `range` in equal steps, both ends included.
fn spread(range: u64, steps: u64) -> impl Iterator<Item = u64> {
    (0..=steps).map(move |step| (u128::from(range) * u128::from(step) / u128::from(steps.max(1))) as u64)
}

fn micros_to_seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

/// Up to this many requests are kept as they are.
const MAX_EXACT_SPANS: usize = 1000;
const BINS: u64 = 1 << 14;

/// Tokens produced at an even pace from one moment to a later one.
#[derive(Clone, Copy, Debug)]
struct Span {
    from: u64,
    to: u64,
    tokens: f64,
}

/// How many tokens had been produced by any moment, which is in microseconds since the epoch.
#[derive(Clone, Debug, Default)]
pub struct TokenCurve {
    spans: Vec<Span>,
    bins: Option<Bins>,
}

impl TokenCurve {
    pub fn add(&mut self, record: &Record) {
        let Some(tokens) = record.output_tokens else { return };
        // An unstreamed reply does not show when its tokens were made, so they are spread over the whole wait.
        let first_ms = record.ttft_ms.unwrap_or(0.0);
        let last_ms = record.last_output_ms.or(record.e2el_ms).unwrap_or(record.duration_ms);
        // A span needs a length, so output that came all at once gets the microsecond before it.
        let to = record.epoch_micros(last_ms).max(1);
        let from = record.epoch_micros(first_ms).min(to - 1);
        let span = Span { from, to, tokens: tokens as f64 };
        if let Some(bins) = &mut self.bins {
            return bins.add(span);
        }
        self.spans.push(span);
        if self.spans.len() > MAX_EXACT_SPANS {
            let bins = self.bins.insert(Bins::new(0, span.from, span.from));
            for span in std::mem::take(&mut self.spans) {
                bins.add(span);
            }
        }
    }

    /// Microseconds within which the time of a token is not known.
    fn resolution(&self) -> u64 {
        self.bins.as_ref().map_or(0, |bins| 1 << bins.shift)
    }

    /// A function from a moment to the tokens produced before it.
    fn cumulative(&self) -> Box<dyn Fn(u64) -> f64 + '_> {
        let Some(bins) = &self.bins else {
            let part =
                |span: &Span, at: u64| (at.clamp(span.from, span.to) - span.from) as f64 / (span.to - span.from) as f64;
            return Box::new(move |at| self.spans.iter().map(|span| span.tokens * part(span, at)).sum());
        };
        let mut total = 0.0;
        let mut before = vec![0.0];
        for (_, tokens) in bins.totals() {
            total += tokens;
            before.push(total);
        }
        Box::new(move |at| {
            let position = at.saturating_sub(bins.first << bins.shift) as f64 / (1u64 << bins.shift) as f64;
            match before.get(position as usize..) {
                Some([start, end, ..]) => start + (end - start) * position.fract(),
                _ => total,
            }
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Bin {
    tokens: f64,
    /// Added to this bin and every later one, so that a long span costs no more than a short one.
    step: f64,
}

/// A ring of bins, aligned to the epoch, that double in width whenever the log outgrows them.
#[derive(Clone, Debug)]
struct Bins {
    /// A bin is `1 << shift` microseconds wide.
    shift: u32,
    first: u64,
    last: u64,
    ring: Vec<Bin>,
}

impl Bins {
    fn new(shift: u32, first: u64, last: u64) -> Self {
        Self { shift, first, last, ring: vec![Bin::default(); BINS as usize] }
    }

    fn bin(&mut self, number: u64) -> &mut Bin {
        &mut self.ring[(number % BINS) as usize]
    }

    fn add(&mut self, span: Span) {
        while self.last.max(span.to >> self.shift) - self.first.min(span.from >> self.shift) >= BINS {
            self.widen();
        }
        let shift = self.shift;
        let first = span.from >> shift;
        let last = span.to >> shift;
        self.first = self.first.min(first);
        self.last = self.last.max(last);
        if first == last {
            self.bin(first).tokens += span.tokens;
            return;
        }
        let pace = span.tokens / (span.to - span.from) as f64;
        self.bin(first).tokens += pace * (((first + 1) << shift) - span.from) as f64;
        self.bin(last).tokens += pace * (span.to - (last << shift)) as f64;
        if last > first + 1 {
            self.bin(first + 1).step += pace * (1u64 << shift) as f64;
            self.bin(last).step -= pace * (1u64 << shift) as f64;
        }
    }

    fn widen(&mut self) {
        let mut wider = Self::new(self.shift + 1, self.first / 2, self.last / 2);
        for (number, tokens) in self.totals() {
            wider.bin(number / 2).tokens += tokens;
        }
        *self = wider;
    }

    /// Each bin's number and its tokens, with the steps applied.
    fn totals(&self) -> impl Iterator<Item = (u64, f64)> {
        (self.first..=self.last).scan(0.0, |level, number| {
            let bin = self.ring[(number % BINS) as usize];
            *level += bin.step;
            Some((number, bin.tokens + *level))
        })
    }
}
