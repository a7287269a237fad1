//! How many tokens had been produced by any moment, from requests that come in any order.
//!
//! Moments are microseconds since the epoch.

use crate::record::Record;

/// Up to this many requests are kept as they are.
const EXACT: usize = 1000;
const BINS: u64 = 1 << 14;

/// Tokens produced at an even pace from one moment to a later one.
#[derive(Clone, Copy, Debug)]
struct Run {
    from: u64,
    to: u64,
    tokens: f64,
}

#[derive(Clone, Debug, Default)]
pub struct TokenCurve {
    runs: Vec<Run>,
    bins: Option<Bins>,
}

impl TokenCurve {
    pub fn add(&mut self, record: &Record) {
        let Some(tokens) = record.output_tokens else { return };
        // An unstreamed reply does not show when its tokens were made, so they are spread over the whole wait.
        let first_ms = record.ttft_ms.unwrap_or(0.0);
        let last_ms = record.last_output_ms.or(record.e2el_ms).unwrap_or(record.duration_ms);
        // A run needs a length, so output that came all at once gets the microsecond before it.
        let to = record.epoch_micros(last_ms).max(1);
        let from = record.epoch_micros(first_ms).min(to - 1);
        let run = Run { from, to, tokens: tokens as f64 };
        if let Some(bins) = &mut self.bins {
            return bins.add(run);
        }
        self.runs.push(run);
        if self.runs.len() > EXACT {
            let bins = self.bins.insert(Bins::new(0, run.from, run.from));
            for run in std::mem::take(&mut self.runs) {
                bins.add(run);
            }
        }
    }

    /// Microseconds within which the time of a token is not known.
    pub fn resolution(&self) -> u64 {
        self.bins.as_ref().map_or(0, |bins| 1 << bins.shift)
    }

    /// A function from a moment to the tokens produced before it.
    pub fn cumulative(&self) -> Box<dyn Fn(u64) -> f64 + '_> {
        let Some(bins) = &self.bins else {
            let part = |run: &Run, at: u64| (at.clamp(run.from, run.to) - run.from) as f64 / (run.to - run.from) as f64;
            return Box::new(move |at| self.runs.iter().map(|run| run.tokens * part(run, at)).sum());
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
    /// Added to this bin and every later one, so that a long run costs no more than a short one.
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

    fn add(&mut self, run: Run) {
        while self.last.max(run.to >> self.shift) - self.first.min(run.from >> self.shift) >= BINS {
            self.widen();
        }
        let shift = self.shift;
        let first = run.from >> shift;
        let last = run.to >> shift;
        self.first = self.first.min(first);
        self.last = self.last.max(last);
        if first == last {
            self.bin(first).tokens += run.tokens;
            return;
        }
        let pace = run.tokens / (run.to - run.from) as f64;
        self.bin(first).tokens += pace * (((first + 1) << shift) - run.from) as f64;
        self.bin(last).tokens += pace * (run.to - (last << shift)) as f64;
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
