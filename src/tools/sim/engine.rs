//! A batching engine: a queue, a number of slots, tokens that slow as the slots fill, and prefills that hold them up.
//!
//! With T for `--token-time`, and four bytes of prompt to a token:
//!
//! - Requests beyond the slots wait in order of arrival, and a client that leaves frees its slot.
//! - A request looks in the prefix cache when it gets its slot, and its prompt is kept there once it has been read.
//! - The first token takes 2 T, and another T for each 100 tokens of prompt that are not cached.
//! - A prompt of more than 100 such tokens freezes the other streams for that further time. With `--prefill-chunk`, they
//!   get a token after each chunk.
//! - Each further token takes T × (1 + 0.5 × (busy slots − 1) / slots).

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::sync::{RwLock, Semaphore};
use tokio::time::Instant;

use super::api::SimApi;
use super::body::PieceSender;
use super::cache::PrefixCache;
use super::reply::{EngineTimings, Generation};
use super::request::SimRequest;
use super::scenario::Scenario;
use super::wire::WireWriter;

#[derive(Clone, Copy, Debug)]
pub struct SimSettings {
    /// Played for every request. With none, the server acts like a batching engine.
    pub scenario: Option<Scenario>,
    /// How many requests are generated at once. The rest queue.
    pub slots: usize,
    /// The time between two tokens of a stream that runs alone.
    pub token_time: Duration,
    /// How many tokens of a prompt are read before the streams get their next token. With none, all are.
    pub prefill_chunk: Option<NonZero<u64>>,
    /// How many tokens the prefix cache holds. With 0, replies have no count of cached tokens.
    pub cache_tokens: usize,
}

impl Default for SimSettings {
    fn default() -> Self {
        Self {
            scenario: None,
            slots: 8,
            token_time: Duration::from_millis(20),
            prefill_chunk: None,
            cache_tokens: 250_000,
        }
    }
}

/// Common words, so that a real tokenizer counts one token for each.
const WORDS: [&str; 24] = [
    " the", " river", " runs", " past", " an", " old", " stone", " bridge", " and", " we", " watch", " its", " water",
    " rise", " after", " each", " night", " of", " rain", " until", " it", " falls", " again", " as",
];
/// The longest reply, as a context window would cap it.
const MAX_TOKENS: u64 = 131_072;
/// Prefill takes this many token times, and one more for each `PREFILL_TOKENS_PER_STEP` of prompt.
const PREFILL_STEPS: u32 = 2;
const PREFILL_TOKENS_PER_STEP: u64 = 100;
/// How much longer a step would take with every slot busy. It is shared out over the slots, so each
/// further stream adds to total throughput however many there are.
const FULL_BATCH_SLOWDOWN: f64 = 0.5;

pub(super) struct BatchingEngine {
    /// tokio's semaphore is fair, which makes the queue first in, first out.
    free_slots: Semaphore,
    slots: usize,
    token_time: Duration,
    prefill_chunk: u64,
    /// A chunk of prefill has this to itself. The lock is fair, so each stream gets a token between two chunks.
    compute: RwLock<()>,
    cache: Option<Mutex<PrefixCache>>,
    next_id: AtomicU64,
}

impl BatchingEngine {
    pub fn new(settings: &SimSettings) -> Self {
        let slots = settings.slots.clamp(1, Semaphore::MAX_PERMITS);
        Self {
            free_slots: Semaphore::new(slots),
            slots,
            token_time: settings.token_time,
            prefill_chunk: settings.prefill_chunk.map_or(u64::MAX, NonZero::get),
            compute: RwLock::new(()),
            cache: (settings.cache_tokens > 0).then(|| Mutex::new(PrefixCache::new(settings.cache_tokens))),
            next_id: AtomicU64::new(1),
        }
    }

    /// Generates one reply, and streams it if there is a `sender`. Dropping the future frees its slot.
    pub async fn generate(&self, request: SimRequest, stall: Duration, sender: Option<PieceSender>) -> Generation {
        let arrived = Instant::now();
        let api = request.api;
        let mut reply =
            Generation::new(request.generation, self.next_id.fetch_add(1, Ordering::Relaxed), SystemTime::now());
        let limit = reply.request.max_tokens.map(|limit| limit.clamp(1, MAX_TOKENS));
        // Left to itself, the model writes 32 to 96 tokens.
        let length = limit.unwrap_or(32 + reply.id % 65 * 37 % 65);
        let mut writer = WireWriter::new(api.framing());
        if let Some(sender) = &sender
            && !api.opens_with_usage()
        {
            sender.send(writer.write(api.opening(&reply))).await;
        }

        let slot = self.free_slots.acquire().await;
        let scheduled = Instant::now();
        if reply.request.cached_tokens.is_none() {
            reply.request.cached_tokens =
                self.cache(api).map(|cache| cache.cached_tokens(&reply.request.model, &request.prompt));
        }
        if let Some(sender) = &sender
            && api.opens_with_usage()
        {
            sender.send(writer.write(api.opening(&reply))).await;
        }
        // Each deadline follows from the one before, so that the timer's rounding does not add up.
        let mut due = self.prefill(reply.request.uncached_tokens(), scheduled).await;
        if let Some(mut cache) = self.cache(api) {
            cache.keep(&reply.request.model, &request.prompt);
        }
        let mut first_token = None;
        for (index, word) in (0..length).zip(WORDS.into_iter().cycle()) {
            if index == length / 2 {
                due += stall;
            }
            wait_until(due).await;
            if index > 0 {
                due = self.after_other_prefill(due).await;
            }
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

    /// A pooling model reads each input whole, so it has no cache.
    fn cache(&self, api: &dyn SimApi) -> Option<MutexGuard<'_, PrefixCache>> {
        let cache = self.cache.as_ref().filter(|_| !api.is_one_pass())?;
        Some(cache.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Returns when the first token is due. A prompt that fits in one step holds nobody up.
    async fn prefill(&self, prompt_tokens: u64, scheduled: Instant) -> Instant {
        let begun = scheduled + self.token_time * PREFILL_STEPS;
        if prompt_tokens <= PREFILL_TOKENS_PER_STEP {
            let due = begun + self.time_to_read(prompt_tokens);
            wait_until(due).await;
            return self.after_other_prefill(due).await;
        }
        wait_until(begun).await;
        let mut tokens_left = prompt_tokens;
        while tokens_left > 0 {
            let chunk = tokens_left.min(self.prefill_chunk);
            let _compute = self.compute.write().await;
            wait_until(Instant::now() + self.time_to_read(chunk)).await;
            tokens_left -= chunk;
        }
        Instant::now()
    }

    /// Waits out the chunk that is being read, if any, and returns when a token that was `due` can be sent.
    async fn after_other_prefill(&self, due: Instant) -> Instant {
        if self.compute.try_read().is_ok() {
            return due;
        }
        drop(self.compute.read().await);
        Instant::now()
    }

    fn time_to_read(&self, prompt_tokens: u64) -> Duration {
        self.token_time.mul_f64(prompt_tokens as f64 / PREFILL_TOKENS_PER_STEP as f64)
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
            let engine = BatchingEngine::new(&SimSettings { slots, token_time: TOKEN_TIME, ..Default::default() });
            let throughput = |batch| batch as f64 / engine.step_time(batch).as_secs_f64();
            assert_eq!(engine.step_time(1), TOKEN_TIME);
            for batch in 1..slots {
                assert!(engine.step_time(batch + 1) > engine.step_time(batch));
                assert!(throughput(batch + 1) > throughput(batch));
            }
        }
    }

    /// The milliseconds until the first and the last token of a reply that is asked for after `wait_ms`.
    async fn reply_ms(engine: &BatchingEngine, wait_ms: u64, prompt_tokens: usize, tokens: u64) -> (u128, u128) {
        tokio::time::sleep(Duration::from_millis(wait_ms)).await;
        let body = serde_json::json!({"prompt": "word".repeat(prompt_tokens), "max_tokens": tokens}).to_string();
        let request = SimRequest::parse("POST", "/v1/completions", body.as_bytes()).unwrap();
        let timings = engine.generate(request, Duration::ZERO, None).await.timings.unwrap();
        (timings.prefill.as_millis(), timings.total().as_millis())
    }

    fn engine(prefill_chunk: u64) -> BatchingEngine {
        let prefill_chunk = NonZero::new(prefill_chunk);
        BatchingEngine::new(&SimSettings {
            slots: 10,
            token_time: TOKEN_TIME,
            prefill_chunk,
            scenario: None,
            cache_tokens: 0,
        })
    }

    #[tokio::test(start_paused = true)]
    async fn prefill_grows_with_the_prompt() {
        assert_eq!(reply_ms(&engine(0), 0, 100, 1).await.0, 60);
        assert_eq!(reply_ms(&engine(0), 0, 1000, 1).await.0, 240);
    }

    #[tokio::test(start_paused = true)]
    async fn a_cached_prefix_is_not_read_again() {
        let engine = BatchingEngine::new(&SimSettings { token_time: TOKEN_TIME, ..Default::default() });
        assert_eq!(reply_ms(&engine, 0, 1600, 1).await.0, 360);
        assert_eq!(reply_ms(&engine, 0, 1700, 1).await.0, 60);
    }

    #[tokio::test(start_paused = true)]
    async fn a_whole_prefill_freezes_a_stream_and_a_chunked_one_slows_it() {
        // The stream has tokens at 60, 80 and 100 ms, and the long prompt is read from 110 to 1110.
        for (chunk, last_token_ms) in [(0, 1130), (1000, 510)] {
            let engine = engine(chunk);
            let (stream, long) = tokio::join!(reply_ms(&engine, 0, 100, 5), reply_ms(&engine, 70, 5000, 1));
            assert_eq!((stream.1, long.0), (last_token_ms, 1040));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_short_prompt_has_no_first_token_during_a_whole_prefill() {
        let engine = engine(0);
        let (long, short) = tokio::join!(reply_ms(&engine, 0, 5000, 1), reply_ms(&engine, 200, 100, 1));
        assert_eq!((long.0, short.0), (1040, 840));
    }
}
