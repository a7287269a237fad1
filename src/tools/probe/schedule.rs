//! The requests of an open loop, and when each is due.
//!
//! A later turn of a conversation has no time of its own. It is due once its client would have sent it: after the turn
//! before it has been answered, and the pause that the log shows.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::iter;
use std::time::Duration;

use fastrand::Rng;

use super::body::Message;
use super::options::LoadLimits;
use super::prompts::NumberedPrompts;
use super::text::SyntheticText;
use crate::record::Labels;
use crate::tools::traffic::{Traffic, Wait};

/// Without a limit, Poisson arrivals would never end.
const DEFAULT_REQUESTS: usize = 100;
/// Times are added to an instant, and a bound keeps that from overflowing.
const LATEST: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) struct PlannedRequest {
    pub index: usize,
    /// The time since the start.
    pub due: Duration,
    pub messages: Vec<Message>,
    /// Whether a later turn quotes its reply.
    pub is_quoted: bool,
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

enum Content<'a> {
    Replay { traffic: &'a Traffic, text: SyntheticText },
    Numbered { prompts: NumberedPrompts, max_tokens: u32 },
}

/// When a request is due, and its index.
type Slot = (Duration, usize);

pub(super) struct Schedule<'a> {
    pub count: usize,
    /// When the last request is due, if the server is as fast as the log's.
    pub span: Duration,
    content: Content<'a>,
    /// The requests that wait for no other, from the one after `next_fixed`.
    fixed: Box<dyn Iterator<Item = Slot> + 'a>,
    next_fixed: Option<Slot>,
    /// For each request, the turns that wait for it.
    waiting: HashMap<usize, Vec<(usize, Wait)>>,
    released: BinaryHeap<Reverse<Slot>>,
}

impl<'a> Schedule<'a> {
    /// The limits go by the log's times, so that a slow server and a fast one get the same requests.
    pub fn replay(traffic: &'a Traffic, speed: f64, text: SyntheticText, limits: LoadLimits) -> Self {
        let times = traffic.requests.iter().map(move |request| request.arrival.as_secs_f64() / speed);
        let is_fixed = |index: usize| traffic.requests[index].after.is_none();
        let mut schedule = Self::new(times, limits, is_fixed, Content::Replay { traffic, text });
        for (index, request) in traffic.requests.iter().enumerate().take(schedule.count) {
            let Some((previous, wait)) = request.after else { continue };
            let wait = match wait {
                Wait::AfterEnd(pause) => Wait::AfterEnd(bounded(pause.as_secs_f64() / speed)),
                Wait::AfterStart(gap) => Wait::AfterStart(bounded(gap.as_secs_f64() / speed)),
            };
            schedule.waiting.entry(previous).or_default().push((index, wait));
        }
        schedule
    }

    pub fn poisson(rate: f64, seed: u64, prompts: NumberedPrompts, max_tokens: u32, mut limits: LoadLimits) -> Self {
        if limits.duration.is_none() {
            limits.requests.get_or_insert(DEFAULT_REQUESTS);
        }
        let mut rng = Rng::with_seed(seed);
        // The gaps between Poisson arrivals are exponential.
        let times = iter::successors(Some(0.0), move |time| Some(time - (1.0 - rng.f64()).ln() / rate));
        Self::new(times, limits, |_| true, Content::Numbered { prompts, max_tokens })
    }

    fn new(
        seconds: impl Iterator<Item = f64> + Clone + 'a,
        limits: LoadLimits,
        is_fixed: impl Fn(usize) -> bool + 'a,
        content: Content<'a>,
    ) -> Self {
        let times = seconds
            .map(bounded)
            .take_while(move |&due| limits.duration.is_none_or(|duration| due < duration))
            .take(limits.requests.unwrap_or(usize::MAX));
        let (count, span) = (times.clone().count(), times.clone().last().unwrap_or_default());
        let mut fixed = Box::new(times.zip(0..).filter(move |&(_, index)| is_fixed(index)));
        Self {
            count,
            span,
            content,
            next_fixed: fixed.next(),
            fixed,
            waiting: HashMap::new(),
            released: BinaryHeap::new(),
        }
    }

    fn next_slot(&self) -> Option<Slot> {
        self.next_fixed.into_iter().chain(self.released.peek().map(|slot| slot.0)).min()
    }

    /// `None` while all that are left wait for an open request.
    pub fn next_due(&self) -> Option<Duration> {
        self.next_slot().map(|(due, _)| due)
    }

    /// The next request, which is sent `now`. Each prompt is made only then, since all of them may not fit in memory.
    pub fn take(&mut self, now: Duration) -> Option<PlannedRequest> {
        let (due, index) = self.next_slot()?;
        if self.next_fixed == Some((due, index)) {
            self.next_fixed = self.fixed.next();
        } else {
            self.released.pop();
        }
        for &(next, wait) in self.waiting.get(&index).into_iter().flatten() {
            if let Wait::AfterStart(gap) = wait {
                self.released.push(Reverse((now + gap, next)));
            }
        }
        Some(self.content.plan(index, due))
    }

    /// The request at this index has ended, with a reply of this text and this many tokens.
    pub fn note_ended(&mut self, index: usize, now: Duration, reply: &[u8], tokens: u32) {
        if let Content::Replay { traffic, text } = &mut self.content {
            text.note_reply(traffic.requests[index].prompt, String::from_utf8_lossy(reply).into(), tokens);
        }
        for (next, wait) in self.waiting.remove(&index).into_iter().flatten() {
            if let Wait::AfterEnd(pause) = wait {
                self.released.push(Reverse((now + pause, next)));
            }
        }
    }
}

impl Content<'_> {
    fn plan(&mut self, index: usize, due: Duration) -> PlannedRequest {
        match self {
            Self::Replay { traffic, text } => {
                let request = &traffic.requests[index];
                PlannedRequest {
                    index,
                    due,
                    messages: text.messages(&traffic.prompts.segments(request.prompt)),
                    is_quoted: text.awaits_reply(request.prompt),
                    model: request.caller.model.clone(),
                    stream: request.stream,
                    labels: request.caller.labels.clone(),
                    wanted: WantedTokens {
                        input: Some(traffic.prompts.tokens(request.prompt)),
                        cached: request.cached_tokens,
                        output: request.output_tokens,
                    },
                }
            }
            Self::Numbered { prompts, max_tokens } => PlannedRequest {
                index,
                due,
                messages: vec![Message::user(prompts.next_prompt())],
                is_quoted: false,
                model: None,
                stream: true,
                labels: Labels::new(),
                wanted: WantedTokens { input: None, cached: None, output: *max_tokens },
            },
        }
    }
}

fn bounded(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.min(LATEST.as_secs_f64()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrivals(seed: u64) -> Vec<f64> {
        let limits = LoadLimits { requests: None, duration: Some(Duration::from_secs(500)), max_open: 1 };
        let mut schedule = Schedule::poisson(20.0, seed, NumberedPrompts::new(String::new()), 1, limits);
        iter::from_fn(|| schedule.take(Duration::ZERO)).map(|request| request.due.as_secs_f64()).collect()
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
