//! The requests of an open loop, each with the time at which it is due.

use std::iter;
use std::time::Duration;

use fastrand::Rng;

use super::options::LoadLimits;
use super::prompts::{NumberedPrompts, SyntheticText};
use crate::record::Labels;
use crate::tools::traffic::Traffic;

/// Without a limit, Poisson arrivals would never end.
const DEFAULT_REQUESTS: usize = 100;
/// Times are added to an instant, and a bound keeps that from overflowing.
const LATEST: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) struct PlannedRequest {
    /// The time since the start.
    pub due: Duration,
    pub prompt: String,
    /// The model that the log names.
    pub model: Option<String>,
    pub stream: bool,
    pub labels: Labels,
    pub wanted: WantedTokens,
}

#[derive(Clone, Copy)]
pub(super) struct WantedTokens {
    pub input: Option<u32>,
    pub cached: Option<u32>,
    pub output: u32,
}

pub(super) struct Schedule<'a> {
    pub count: usize,
    /// When the last request is due.
    pub span: Duration,
    /// Each prompt is made only when its turn is next, since all of them may not fit in memory.
    pub requests: Box<dyn Iterator<Item = PlannedRequest> + 'a>,
}

impl<'a> Schedule<'a> {
    pub fn replay(traffic: &'a Traffic, speed: f64, text: SyntheticText, limits: LoadLimits) -> Self {
        let times = traffic.requests.iter().map(move |request| request.arrival.as_secs_f64() / speed);
        Self::new(times, limits, move |index, due| {
            let request = &traffic.requests[index];
            PlannedRequest {
                due,
                prompt: text.prompt(&traffic.prompt_parts(index)),
                model: request.caller.model.clone(),
                stream: request.stream,
                labels: request.caller.labels.clone(),
                wanted: WantedTokens {
                    input: Some(request.input_tokens),
                    cached: request.cached_tokens,
                    output: request.output_tokens,
                },
            }
        })
    }

    pub fn poisson(
        rate: f64,
        seed: u64,
        mut prompts: NumberedPrompts,
        max_tokens: u32,
        mut limits: LoadLimits,
    ) -> Self {
        if limits.duration.is_none() {
            limits.requests.get_or_insert(DEFAULT_REQUESTS);
        }
        let mut rng = Rng::with_seed(seed);
        // The gaps between Poisson arrivals are exponential.
        let times = iter::successors(Some(0.0), move |time| Some(time - (1.0 - rng.f64()).ln() / rate));
        Self::new(times, limits, move |_, due| PlannedRequest {
            due,
            prompt: prompts.next_prompt(),
            model: None,
            stream: true,
            labels: Labels::new(),
            wanted: WantedTokens { input: None, cached: None, output: max_tokens },
        })
    }

    fn new(
        seconds: impl Iterator<Item = f64> + Clone + 'a,
        limits: LoadLimits,
        mut plan: impl FnMut(usize, Duration) -> PlannedRequest + 'a,
    ) -> Self {
        let times = seconds
            .map(|seconds| Duration::from_secs_f64(seconds.min(LATEST.as_secs_f64())))
            .take_while(move |&due| limits.duration.is_none_or(|duration| due < duration))
            .take(limits.requests.unwrap_or(usize::MAX));
        Self {
            count: times.clone().count(),
            span: times.clone().last().unwrap_or_default(),
            requests: Box::new(times.enumerate().map(move |(index, due)| plan(index, due))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrivals(seed: u64) -> Vec<f64> {
        let limits = LoadLimits { requests: None, duration: Some(Duration::from_secs(500)), max_open: 1 };
        let schedule = Schedule::poisson(20.0, seed, NumberedPrompts::new(String::new()), 1, limits);
        schedule.requests.map(|request| request.due.as_secs_f64()).collect()
    }

    #[test]
    fn poisson_arrivals_have_their_rate_and_exponential_gaps() {
        let times = arrivals(0);
        assert!((9_700..10_300).contains(&times.len()), "{}", times.len());
        // 1/e of exponential gaps are longer than their mean.
        let long_gaps = times.windows(2).filter(|pair| pair[1] - pair[0] > 0.05).count();
        assert!((3_500..3_860).contains(&long_gaps), "{long_gaps}");
    }

    #[test]
    fn the_seed_decides_the_arrivals() {
        assert_eq!(arrivals(7), arrivals(7));
        assert_ne!(arrivals(7), arrivals(8));
    }
}
