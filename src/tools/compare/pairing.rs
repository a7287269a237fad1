//! Which of a server's figures match which of ours. They are matched by formula, never by name.
//!
//! Latencies are compared as means, since a server's buckets are too coarse for quantiles. A row gets no difference where
//! the sides define it differently or cover different requests, and a note then says why.

use super::cache::{self, CacheHits};
use super::counts::{ProxyCounts, SequenceCounts, is_streamed};
use super::engine::ServerKind;
use super::row::{Figure, Row};
use super::window::{ALL, ScrapedHistogram, Selection, SeriesFilter, is_any};

const UNSTREAMED: &str = "The server's figure includes unstreamed requests, which have none at the proxy.";
const NO_TTFT: &str = "The server's metrics have no TTFT.";
const BY_SEQUENCE: &str =
    "The server times each prompt and choice of a request apart, and the proxy the whole request.";
const BROKEN_OFF: &str = "Some requests broke off, and the two sides did not time the same ones.";
const OTHER_REPLIES: &str =
    "The two sides timed different replies. One that is unstreamed or comes in one piece has no ITL at the proxy.";
const UNSENT_TOKENS: &str = "Some requests broke off, and the server counts tokens of theirs that no usage reported.";
const NOT_GENERATION: &str = "The server's figure includes other workloads or prefill legs, and the proxy's does not.";
const OPEN: &str = "Some requests were open, and the two sides add their tokens at different moments.";
const WARM_UP: &str = "The server's figure includes the request that it sent itself as it started.";

/// A server times all its work in one histogram.
const E2EL_HISTOGRAMS: [&str; 5] = [
    "e2el_seconds",
    "pooling_e2el_seconds",
    "transcription_e2el_seconds",
    "speech_e2el_seconds",
    "prefill_leg_seconds",
];

pub(super) fn build(
    engine: ServerKind,
    proxy: &Selection<'_>,
    server: &Selection<'_>,
    traffic: &ProxyCounts,
    sequences: Option<&SequenceCounts>,
) -> Vec<Row> {
    let sides = Sides { engine, proxy, server, traffic, sequences };
    match engine {
        ServerKind::Vllm => sides.vllm(),
        ServerKind::Sglang => sides.sglang(),
        ServerKind::Tgi => sides.tgi(),
        ServerKind::Llamacpp => sides.llamacpp(),
    }
}

struct Sides<'a> {
    engine: ServerKind,
    proxy: &'a Selection<'a>,
    server: &'a Selection<'a>,
    traffic: &'a ProxyCounts,
    sequences: Option<&'a SequenceCounts>,
}

impl Sides<'_> {
    fn vllm(&self) -> Vec<Row> {
        let e2el = self.theirs("e2e_request_latency_seconds");
        // Before 0.11, vLLM called the gap between two steps `time_per_output_token_seconds`. NIM has kept that name,
        // for engines other than vLLM too, and one sample for each request is no gap.
        let is_by_step = |old: &ScrapedHistogram| e2el.as_ref().is_none_or(|e2el| old.count != e2el.count);
        let gaps = self.theirs("inter_token_latency_seconds");
        let gaps = gaps.or(self.theirs("time_per_output_token_seconds").filter(is_by_step));
        let unstreamed = self.traffic.unstreamed > 0.0;
        // vLLM adds tokens as it goes.
        let settled = |row: Row| self.all_sent(row).incomparable_if(self.traffic.open > 0.0, OPEN);
        let input = self.server.growth("prompt_tokens", ALL);
        let mut rows = vec![
            self.requests(),
            settled(self.input_tokens(input)),
            settled(self.output_tokens(self.server.growth("generation_tokens", ALL))),
            self.ttft(self.theirs("time_to_first_token_seconds"))
                .note("vLLM leaves out reading the request and writing the reply, and times a first token that has no text.")
                .incomparable_if(unstreamed, UNSTREAMED),
            self.itl_by_request(self.theirs("request_time_per_output_token_seconds"))
                .note("This is vLLM's request_time_per_output_token_seconds, which records 0 for a one-token reply.")
                .incomparable_if(unstreamed, UNSTREAMED),
            Row::means(Figure::EventGapMs, self.ours("event_gap_seconds"), gaps)
                .note("This is vLLM's inter_token_latency_seconds: one sample for each step, even one that sends no text.")
                .incomparable_if(unstreamed, UNSTREAMED)
                .incomparable_if(self.traffic.audio > 0.0, NOT_GENERATION),
            self.e2el(e2el),
        ];
        rows.extend(self.cache(input, settled));
        rows
    }

    fn sglang(&self) -> Vec<Row> {
        // Only recent versions say which samples are of streams. Where only the warm-up is not, that takes it out.
        let has_warm_up = self.sequences.is_some_and(|sequences| sequences.warm_up > 0.0);
        let tells_streams = self.server.has_label("num_requests", "is_streaming");
        let is_warm_up_apart = has_warm_up && tells_streams && self.traffic.unstreamed == 0.0;
        let of_callers: SeriesFilter<'_> =
            &|labels| !is_warm_up_apart || is_streamed(labels) || !labels.contains_key("is_streaming");
        let without_warm_up = |row: Row, name: &str| {
            let is_apart = is_warm_up_apart && self.server.has_label(name, "is_streaming");
            let is_mixed = has_warm_up && !is_apart && row.reported.is_some();
            row.incomparable_if(is_mixed, WARM_UP)
        };
        let of_streams = |row: fn(&Self, Option<ScrapedHistogram>) -> Row, name: &str| {
            let streamed: SeriesFilter<'_> = &|labels| !is_any(labels, "is_streaming", &["false"]);
            let is_mixed = !self.server.has_label(&format!("{name}_count"), "is_streaming");
            let row = row(self, self.server.histogram(name, streamed));
            let has_warm_up = has_warm_up && row.reported.is_some();
            row.incomparable_if(is_mixed && self.traffic.unstreamed > 0.0, UNSTREAMED)
                .incomparable_if(is_mixed && has_warm_up, WARM_UP)
        };
        let itl = if self.theirs("request_time_per_output_token_seconds").is_some() {
            of_streams(Self::itl_by_request, "request_time_per_output_token_seconds")
        } else {
            self.itl(self.theirs("inter_token_latency_seconds")).incomparable(
                "This SGLang has one sample for each token, so long replies weigh more; ours is one for each request.",
            )
        };
        let broke_off = self.traffic.broken_off > 0.0;
        let input = self.server.growth("prompt_tokens", of_callers);
        let settled_input = |row| without_warm_up(self.all_sent(row), "prompt_tokens");
        let output = self.output_tokens(self.server.growth("generation_tokens", of_callers));
        let e2el = self.e2el(self.server.histogram("e2e_request_latency_seconds", of_callers));
        let mut rows = vec![
            self.requests()
                .incomparable_if(broke_off, "Some requests broke off, and SGLang counts those that it had begun."),
            settled_input(self.input_tokens(input)),
            without_warm_up(self.all_sent(output), "generation_tokens")
                .note("SGLang adds a request's tokens only when it finishes."),
            of_streams(Self::ttft, "time_to_first_token_seconds"),
            itl,
            without_warm_up(e2el, "e2e_request_latency_seconds_count"),
        ];
        rows.extend(self.cache(input, settled_input));
        rows
    }

    fn tgi(&self) -> Vec<Row> {
        const SUCCESSES: &str = "TGI counts the tokens of successful requests only, and some requests broke off.";
        let broke_off = self.traffic.broken_off > 0.0;
        vec![
            self.requests(),
            self.input_tokens(self.server.growth("request_input_length_sum", ALL))
                .incomparable_if(broke_off, SUCCESSES),
            self.output_tokens(self.server.growth("request_generated_tokens_sum", ALL))
                .incomparable_if(broke_off, SUCCESSES),
            self.ttft(None).note(NO_TTFT),
            self.itl(self.theirs("request_mean_time_per_token_duration"))
                .incomparable("TGI's time for each token includes the prefill, and divides by N, not N - 1."),
            self.e2el(self.theirs("request_duration")),
        ]
    }

    fn llamacpp(&self) -> Vec<Row> {
        let tokens = self.server.growth("tokens_predicted", ALL);
        let seconds = self.server.growth("tokens_predicted_seconds", ALL);
        let per_token =
            tokens.zip(seconds).map(|(count, seconds)| ScrapedHistogram { count, seconds, buckets: Vec::new() });
        let generating = self.proxy.growth("event_gap_seconds_sum", ALL);
        let in_replies = |quantity, name: &str| {
            let row = Row::means(quantity, self.ours(name), self.ours(&format!("server_{name}")));
            let is_partial = row.observed_samples != row.reported_samples;
            row.reported.map(|_| {
                row.incomparable_if(
                    is_partial,
                    "Not all of the same requests have both figures; compare a request log.",
                )
            })
        };
        // Only recent versions count the tokens that were in the cache.
        let read = self.server.growth("prompt_tokens", ALL);
        let input = read.zip(self.server.growth("prompt_tokens_cached", ALL)).map(|(read, cached)| read + cached);
        let settled = |row: Row| self.all_sent(row).incomparable_if(self.traffic.open > 0.0, OPEN);
        let rows = [
            Some(self.requests().note("llama.cpp does not count requests.")),
            Some(match input {
                Some(_) => settled(self.input_tokens(input)),
                None => self.input_tokens(read).incomparable("llama.cpp leaves out the tokens that were in its cache."),
            }),
            Some(self.output_tokens(tokens)),
            Some(self.ttft(None).note(NO_TTFT)),
            in_replies(Figure::TtftInRepliesMs, "ttft_seconds").map(|row| {
                row.note("llama.cpp's prompt time leaves out the wait for a slot, templating and tokenizing.")
            }),
            Some(self.itl(per_token).incomparable(
                "llama.cpp's counters give a mean over tokens, the first included; ours is over requests.",
            )),
            in_replies(Figure::ItlInRepliesMs, "itl_seconds"),
            Some(
                Row::totals(
                    Figure::GeneratingMs,
                    generating.map(|seconds| seconds * 1e3),
                    seconds.map(|seconds| seconds * 1e3),
                )
                .note("First to last token, summed over requests. llama.cpp also times an end token that has no text.")
                .incomparable_if(self.traffic.unstreamed > 0.0, UNSTREAMED)
                .incomparable_if(
                    self.traffic.open > 0.0,
                    "llama.cpp adds a request's time only when it ends, and some were open.",
                ),
            ),
            Some(self.e2el(None).note("llama.cpp's metrics have no E2EL.")),
        ];
        rows.into_iter().flatten().chain(self.cache(input, settled)).collect()
    }

    fn ours(&self, name: &str) -> Option<ScrapedHistogram> {
        self.proxy.histogram(name, ALL)
    }

    fn theirs(&self, name: &str) -> Option<ScrapedHistogram> {
        self.server.histogram(name, ALL)
    }

    fn requests(&self) -> Row {
        let observed = self.traffic.succeeded.requests;
        let Some(sequences) = self.sequences else { return Row::totals(Figure::Requests, Some(observed), None) };
        let further = sequences.expected - observed;
        let reported = (sequences.finished - further).max(0.0);
        let mut row = Row::totals(Figure::Requests, Some(observed), Some(reported));
        if sequences.warm_up > 0.0 {
            row = row.note("The server's own warm-up is taken off.");
        }
        if !sequences.has_split_requests {
            return row;
        }
        row.note("The server counts each prompt and choice as a request, so the further ones are taken off.")
            .incomparable_if(
                self.traffic.broken_off > 0.0 && reported != observed,
                "A request that broke off may have had some of them finished.",
            )
    }

    /// A reply that has no count adds nothing to a counter, which may not even exist then. So 0 needs evidence.
    fn our_tokens(&self, counter: &str, has_counts: bool, had_work: bool) -> Option<f64> {
        let tokens = self.proxy.count(counter, ALL);
        (tokens > 0.0 || has_counts || !had_work).then_some(tokens)
    }

    fn all_sent(&self, tokens: Row) -> Row {
        tokens.incomparable_if(self.traffic.broken_off > 0.0, UNSENT_TOKENS)
    }

    fn input_tokens(&self, reported: Option<f64>) -> Row {
        let traffic = self.traffic;
        let has_counts = traffic.with_usage + traffic.pooling_with_usage > 0.0;
        let observed = self.our_tokens("input_tokens", has_counts, traffic.accepted.requests + traffic.open > 0.0);
        self.of_same_prompts(Row::totals(Figure::InputTokens, observed, reported))
    }

    fn of_same_prompts(&self, row: Row) -> Row {
        let traffic = self.traffic;
        row.incomparable_if(
            traffic.with_usage < traffic.completed || traffic.pooling_with_usage < traffic.pooling,
            "Some replies had no usage, so the proxy's count leaves them out.",
        )
        .incomparable_if(
            self.sequences.is_some_and(|sequences| sequences.has_several_choices),
            "The server counts a prompt again for each choice, and a reply's usage counts it once.",
        )
        .incomparable_if(traffic.audio + traffic.prefill_legs > 0.0, NOT_GENERATION)
    }

    /// No rows if neither side knows. `settled` says when this engine's input tokens can't be compared.
    fn cache(&self, input: Option<f64>, settled: impl Fn(Row) -> Row) -> Vec<Row> {
        let (observed, reported) =
            (CacheHits::observed(self.proxy), CacheHits::reported(self.engine, self.server, input));
        if observed.is_none() && reported.is_none() {
            return Vec::new();
        }
        let (ours, theirs) = (observed.unwrap_or_default(), reported.unwrap_or_default());
        let mut tokens = Row::totals(Figure::CachedTokens, ours.tokens, theirs.tokens);
        let mut share = Row::totals(Figure::CachedShare, ours.share, theirs.share);
        if observed.is_some() {
            let is_partial =
                self.proxy.count("cache_reported_input_tokens", ALL) < self.proxy.count("input_tokens", ALL);
            tokens = settled(self.of_same_prompts(tokens)).incomparable_if(
                is_partial,
                "Only some replies said how much was cached, and the proxy's share is of those.",
            );
            if !tokens.notes.is_empty() {
                share.withhold_difference();
            }
        } else if self.traffic.has_generation() {
            tokens = tokens.note(cache::advice(self.engine));
        }
        tokens.notes.extend(theirs.note);
        vec![tokens, share]
    }

    fn output_tokens(&self, reported: Option<f64>) -> Row {
        let traffic = self.traffic;
        // Our counter rises during a reply, and only vLLM's does too. The histogram is of replies that have ended.
        let needs_ended = traffic.open > 0.0 && self.engine != ServerKind::Vllm;
        let ended = self.proxy.growth("request_output_tokens_sum", ALL).filter(|&sum| needs_ended && sum > 0.0);
        let observed = ended.or(self.our_tokens("output_tokens", traffic.with_tokens > 0.0, traffic.has_generation()));
        let mut row = Row::totals(Figure::OutputTokens, observed, reported);
        if traffic.with_tokens > traffic.with_usage {
            row = row.note("The tokenizer counted some replies, and it can't see an end token that has no text.");
        }
        let why = "Some replies had no usage and no tokenizer, so the proxy's count leaves them out.";
        row.incomparable_if(traffic.with_tokens < traffic.completed, why)
            .incomparable_if(needs_ended && ended.is_none(), OPEN)
            .incomparable_if(traffic.audio + traffic.prefill_legs > 0.0, NOT_GENERATION)
    }

    /// A latency of which each side has one sample for each request, if requests are whole and simple.
    fn latency(&self, quantity: Figure, observed: Option<ScrapedHistogram>, reported: Option<ScrapedHistogram>) -> Row {
        let row = Row::means(quantity, observed, reported);
        if row.reported.is_none() {
            return row;
        }
        let broke_off = self.traffic.broken_off > 0.0 && row.sample_counts_differ();
        row.incomparable_if(self.sequences.is_some_and(|sequences| sequences.has_split_requests), BY_SEQUENCE)
            .incomparable_if(broke_off, BROKEN_OFF)
    }

    fn ttft(&self, reported: Option<ScrapedHistogram>) -> Row {
        let has_audio = self.traffic.audio > 0.0 && reported.is_some();
        self.latency(Figure::TtftMs, self.ours("ttft_seconds"), reported).incomparable_if(has_audio, NOT_GENERATION)
    }

    fn itl(&self, reported: Option<ScrapedHistogram>) -> Row {
        self.latency(Figure::ItlMs, self.ours("itl_seconds"), reported)
            .incomparable_if(
                self.traffic.with_tokens < self.traffic.completed,
                "Some replies had no token count, and so no ITL at the proxy.",
            )
            .incomparable_if(self.traffic.audio > 0.0, NOT_GENERATION)
    }

    /// For a server that, like the proxy, has one sample for each request.
    fn itl_by_request(&self, reported: Option<ScrapedHistogram>) -> Row {
        let row = self.itl(reported);
        let is_incomparable = row.difference.is_some() && row.sample_counts_differ_widely();
        row.incomparable_if(is_incomparable, OTHER_REPLIES)
    }

    fn e2el(&self, reported: Option<ScrapedHistogram>) -> Row {
        let histograms = E2EL_HISTOGRAMS.iter().filter_map(|name| self.ours(name));
        let observed = histograms.filter(|histogram| histogram.count > 0.0).reduce(ScrapedHistogram::merged);
        self.latency(Figure::E2elMs, observed, reported)
    }
}
