//! What explains that one stretch of streams had a longer TTFT than those before it.
//!
//! If the tokens to prefill grew by half or more, the cause is longer prompts or a colder cache: whichever brought a third
//! of them. If a third of the added time was in the queue, the cause is queueing. But more prefill makes a queue by
//! itself, so beside it, queueing is a cause only if requests also arrived faster.

use super::conditions::Conditions;
use super::sample::StreamSample;
use super::statistics::Growth;

/// The least growth of TTFT, or of a cause, that is worth a word.
pub const NOTABLE: f64 = 1.5;
/// A machine's own speed can swing twofold, so only a rise beyond this needs another explanation.
pub const BEYOND_MACHINE_NOISE: f64 = 2.5;
/// A cause must account for this share of what was added.
const SIZEABLE: f64 = 1.0 / 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RiseCause {
    LongerPrompts,
    ColderCache,
    Queueing,
}

/// Two stretches of one model's streams, each in order of arrival.
pub struct BeforeAndAfter<'a> {
    earlier: &'a [StreamSample],
    later: &'a [StreamSample],
    pub before: Conditions,
    pub after: Conditions,
    pub ttft: Growth,
}

impl<'a> BeforeAndAfter<'a> {
    /// `None` unless TTFT grew notably.
    pub fn of_rise(earlier: &'a [StreamSample], later: &'a [StreamSample]) -> Option<Self> {
        let ttft = growth(earlier, later, |sample| Some(sample.ttft_ms))?;
        if ttft.factor() < NOTABLE {
            return None;
        }
        Some(Self { earlier, later, before: Conditions::of(earlier), after: Conditions::of(later), ttft })
    }

    /// The root causes. There are none where the data does not decide.
    pub fn causes(&self) -> Vec<RiseCause> {
        let has_queue = self.has_longer_queue();
        let mut causes = Vec::new();
        // A queue multiplies what the prompts add. Without one, they must have grown about as much as TTFT.
        if let Some(prefill) = self.more_prefill()
            && (has_queue || self.ttft.factor() <= prefill.factor().powf(NOTABLE) * BEYOND_MACHINE_NOISE)
        {
            causes = self.causes_of_more_prefill();
        }
        // More prefill makes a queue by itself, so the queue is then a cause only if more requests came too.
        if has_queue && (causes.is_empty() || self.has_surge()) {
            causes.push(RiseCause::Queueing);
        }
        causes
    }

    /// Whether requests arrived faster than chance would make them.
    pub fn has_surge(&self) -> bool {
        let spacing = |samples: &[StreamSample]| {
            let spacings = samples.windows(2).map(|pair| (pair[1].wait.start - pair[0].wait.start) as f64);
            spacings.collect::<Vec<f64>>().into_iter()
        };
        Growth::between(spacing(self.later), spacing(self.earlier)).is_some_and(|rate| rate.at_least(4.0) >= NOTABLE)
    }

    fn growth(&self, value: fn(&StreamSample) -> Option<f64>) -> Option<Growth> {
        growth(self.earlier, self.later, value)
    }

    /// How much a figure grew, if both stretches have it.
    fn added(&self, figure: fn(&Conditions) -> Option<f64>) -> Option<f64> {
        Some(figure(&self.after)? - figure(&self.before)?)
    }

    /// By the best measure that both stretches have.
    fn more_prefill(&self) -> Option<Growth> {
        let prefill = if self.added(|side| side.cached_tokens).is_some() {
            self.growth(|sample| sample.prompt.uncached())?
        } else if self.added(|side| side.input_tokens).is_some() {
            self.growth(|sample| sample.prompt.tokens)?
        } else {
            self.growth(|sample| sample.prompt.bytes)?
        };
        (prefill.factor() >= NOTABLE && prefill.at_least(3.5) > 1.0).then_some(prefill)
    }

    /// Longer prompts lower the cached share too, so this goes by tokens: those added, and those no longer cached.
    fn causes_of_more_prefill(&self) -> Vec<RiseCause> {
        let added = self.added(|side| side.input_tokens).unwrap_or(0.0).max(0.0);
        let no_longer_cached = (-self.added(|side| side.cached_tokens).unwrap_or(0.0)).max(0.0);
        let sizeable = SIZEABLE * (added + no_longer_cached);
        let mut causes = Vec::new();
        if added >= sizeable {
            causes.push(RiseCause::LongerPrompts);
        }
        if no_longer_cached > sizeable {
            causes.push(RiseCause::ColderCache);
        }
        causes
    }

    fn has_longer_queue(&self) -> bool {
        let sizeable = SIZEABLE * self.added(|side| side.ttft_mean_ms).unwrap_or(0.0).max(0.0);
        if let Some(queue_ms) = self.added(|side| side.queue_ms) {
            return queue_ms > sizeable;
        }
        let Some((before, after)) = self.before.concurrency.zip(self.after.concurrency) else { return false };
        if after < 1.25 * before {
            return false;
        }
        if let Some(residual_ms) = self.added(|side| side.residual_ms) {
            return residual_ms > sizeable && self.ttft.factor() >= 2.0;
        }
        // A slower engine also has more requests open, but it slows their ITL as much as their TTFT.
        let itl = self.growth(|sample| sample.itl_ms).map_or(1.0, Growth::factor);
        self.ttft.factor() >= BEYOND_MACHINE_NOISE.max(NOTABLE * itl)
    }
}

fn growth(earlier: &[StreamSample], later: &[StreamSample], value: fn(&StreamSample) -> Option<f64>) -> Option<Growth> {
    Growth::between(earlier.iter().filter_map(value), later.iter().filter_map(value))
}
