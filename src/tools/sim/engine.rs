//! A batching engine: a queue, a number of slots, and tokens that slow as the slots fill.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::body::PieceSender;
use super::reply::{EngineTimings, Generation};
use super::request::SimRequest;
use super::wire::WireWriter;

/// Common words, so that a real tokenizer counts one token for each.
const WORDS: [&str; 24] = [
    " the", " river", " runs", " past", " an", " old", " stone", " bridge", " and", " we", " watch", " its", " water",
    " rise", " after", " each", " night", " of", " rain", " until", " it", " falls", " again", " as",
];
/// The longest reply, as a context window would cap it.
const MAX_TOKENS: u64 = 131_072;
/// Prefill takes this many token times, and one more for each `PREFILL_TOKENS_PER_STEP` of prompt.
const PREFILL_STEPS: f64 = 2.0;
const PREFILL_TOKENS_PER_STEP: f64 = 100.0;
/// How much longer a step would take with every slot busy. It is shared out over the slots, so each
/// further stream adds to total throughput however many there are.
const FULL_BATCH_SLOWDOWN: f64 = 0.5;

pub(super) struct BatchingEngine {
    /// tokio's semaphore is fair, which makes the queue first in, first out.
    free_slots: Semaphore,
    slots: usize,
    token_time: Duration,
    next_id: AtomicU64,
}

impl BatchingEngine {
    pub fn new(slots: usize, token_time: Duration) -> Self {
        let slots = slots.clamp(1, Semaphore::MAX_PERMITS);
        Self { free_slots: Semaphore::new(slots), slots, token_time, next_id: AtomicU64::new(1) }
    }

    /// Generates one reply, and streams it if there is a `sender`. Dropping the future frees its slot.
    pub async fn generate(&self, request: SimRequest, stall: Duration, sender: Option<PieceSender>) -> Generation {
        let arrived = Instant::now();
        let api = request.api;
        let mut reply =
            Generation::new(request.demand, self.next_id.fetch_add(1, Ordering::Relaxed), SystemTime::now());
        let limit = reply.request.max_tokens.map(|limit| limit.clamp(1, MAX_TOKENS));
        // Left to itself, the model writes 32 to 96 tokens.
        let length = limit.unwrap_or(32 + reply.id % 65 * 37 % 65);
        let mut writer = WireWriter::new(api.framing());
        if let Some(sender) = &sender {
            sender.send(writer.write(api.opening(&reply))).await;
        }

        let slot = self.free_slots.acquire().await;
        let scheduled = Instant::now();
        // Each deadline follows from the one before, so that the timer's rounding does not add up.
        let mut due = scheduled + self.prefill_time(reply.request.prompt_tokens);
        let mut first_token = None;
        for (index, word) in (0..length).zip(WORDS.into_iter().cycle()) {
            if index == length / 2 {
                due += stall;
            }
            wait_until(due).await;
            let now = Instant::now();
            let first = *first_token.get_or_insert(now);
            reply.push(word);
            if reply.tokens == length {
                reply.at_limit = limit.is_some();
                reply.timings =
                    Some(EngineTimings { queue: scheduled - arrived, prefill: first - scheduled, decode: now - first });
            }
            if let Some(sender) = &sender {
                sender.send(writer.write([api.token(&reply, word)])).await;
            }
            due += self.step_time(self.slots - self.free_slots.available_permits());
        }
        drop(slot);

        if let Some(sender) = &sender {
            sender.send(writer.finish(api.closing(&reply))).await;
        }
        reply
    }

    fn prefill_time(&self, prompt_tokens: u64) -> Duration {
        self.token_time.mul_f64(PREFILL_STEPS + prompt_tokens as f64 / PREFILL_TOKENS_PER_STEP)
    }

    fn step_time(&self, batch: usize) -> Duration {
        self.token_time.mul_f64(1.0 + FULL_BATCH_SLOWDOWN * batch.saturating_sub(1) as f64 / self.slots as f64)
    }
}

/// The timer would round even a past deadline up to its next millisecond.
pub(super) async fn wait_until(deadline: Instant) {
    if deadline > Instant::now() {
        tokio::time::sleep_until(deadline).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN_TIME: Duration = Duration::from_millis(20);

    #[test]
    fn each_further_stream_slows_the_rest_and_raises_total_throughput() {
        for slots in [1, 2, 8, 256] {
            let engine = BatchingEngine::new(slots, TOKEN_TIME);
            let throughput = |batch| batch as f64 / engine.step_time(batch).as_secs_f64();
            assert_eq!(engine.step_time(1), TOKEN_TIME);
            for batch in 1..slots {
                assert!(engine.step_time(batch + 1) > engine.step_time(batch));
                assert!(throughput(batch + 1) > throughput(batch));
            }
        }
    }

    #[test]
    fn prefill_grows_with_the_prompt() {
        let engine = BatchingEngine::new(8, TOKEN_TIME);
        assert_eq!(engine.prefill_time(100), Duration::from_millis(60));
        assert_eq!(engine.prefill_time(1000), Duration::from_millis(240));
    }
}
