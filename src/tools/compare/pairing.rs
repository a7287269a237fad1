//! Which of a server's figures match which of ours. They are matched by formula, never by name.

use super::engine::ServerKind;
use super::row::{Figure, Row};
use super::traffic::{Traffic, further_choices};
use super::window::{ALL, ScrapedHistogram, Selection, SeriesFilter, is_any};

const UNSTREAMED: &str = "The server's figure includes unstreamed requests, which have none at the proxy.";
const NO_TTFT: &str = "The server's metrics have no TTFT.";

pub(super) fn build(engine: ServerKind, proxy: &Selection<'_>, server: &Selection<'_>, traffic: &Traffic) -> Vec<Row> {
    let sides = Sides { proxy, server, traffic };
    match engine {
        ServerKind::Vllm => sides.vllm(),
        ServerKind::Sglang => sides.sglang(),
        ServerKind::Tgi => sides.tgi(),
        ServerKind::Llamacpp => sides.llamacpp(),
    }
}

struct Sides<'a> {
    proxy: &'a Selection<'a>,
    server: &'a Selection<'a>,
    traffic: &'a Traffic,
}

impl Sides<'_> {
    fn vllm(&self) -> Vec<Row> {
        let finished =
            self.server.growth("request_success", &|labels| !is_any(labels, "finished_reason", &["abort", "error"]));
        // Before 0.11, vLLM called the gap between two steps `time_per_output_token_seconds`.
        let gaps = self.theirs("inter_token_latency_seconds").or(self.theirs("time_per_output_token_seconds"));
        let unstreamed = self.traffic.unstreamed > 0.0;
        vec![
            self.requests(finished.map(|finished| finished - further_choices(self.server))),
            self.input_tokens(self.server.growth("prompt_tokens", ALL)),
            self.output_tokens(self.server.growth("generation_tokens", ALL)),
            self.ttft(self.theirs("time_to_first_token_seconds"))
                .note("vLLM leaves out reading the request and writing the reply, and times a first token that has no text.")
                .unlike_if(unstreamed, UNSTREAMED),
            self.itl(self.theirs("request_time_per_output_token_seconds"))
                .note("This is vLLM's request_time_per_output_token_seconds, which records 0 for a one-token reply.")
                .unlike_if(unstreamed, UNSTREAMED),
            Row::means(Figure::EventGapMs, self.ours("event_gap_seconds"), gaps)
                .note("This is vLLM's inter_token_latency_seconds: one sample for each step, even one that sends no text.")
                .unlike_if(unstreamed, UNSTREAMED),
            self.e2el(self.theirs("e2e_request_latency_seconds")),
        ]
    }

    fn sglang(&self) -> Vec<Row> {
        // Only recent versions say which samples are of streams.
        let of_streams = |row: fn(&Self, Option<ScrapedHistogram>) -> Row, name: &str| {
            let streamed: SeriesFilter<'_> = &|labels| !is_any(labels, "is_streaming", &["false"]);
            let mixed =
                self.traffic.unstreamed > 0.0 && !self.server.has_label(&format!("{name}_count"), "is_streaming");
            row(self, self.server.histogram(name, streamed)).unlike_if(mixed, UNSTREAMED)
        };
        let itl = if self.theirs("request_time_per_output_token_seconds").is_some() {
            of_streams(Self::itl, "request_time_per_output_token_seconds")
        } else {
            self.itl(self.theirs("inter_token_latency_seconds")).unlike(
                "This SGLang has one sample for each token, so long replies weigh more; ours is one for each request.",
            )
        };
        vec![
            self.requests(self.server.growth("num_requests", ALL))
                .note("SGLang may also count a request that was aborted."),
            self.input_tokens(self.server.growth("prompt_tokens", ALL)),
            self.output_tokens(self.server.growth("generation_tokens", ALL))
                .note("SGLang adds a request's tokens only when it finishes."),
            of_streams(Self::ttft, "time_to_first_token_seconds"),
            itl,
            self.e2el(self.theirs("e2e_request_latency_seconds")),
        ]
    }

    fn tgi(&self) -> Vec<Row> {
        const SUCCESSES: &str = "TGI counts the tokens of successful requests only, and some requests broke off.";
        let broke_off = self.traffic.broken_off > 0.0;
        vec![
            self.requests(self.server.growth("request_success", ALL)),
            self.input_tokens(self.server.growth("request_input_length_sum", ALL)).unlike_if(broke_off, SUCCESSES),
            self.output_tokens(self.server.growth("request_generated_tokens_sum", ALL)).unlike_if(broke_off, SUCCESSES),
            self.ttft(None).note(NO_TTFT),
            self.itl(self.theirs("request_mean_time_per_token_duration"))
                .unlike("TGI's time for each token includes the prefill, and divides by N, not N - 1."),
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
                row.unlike_if(is_partial, "Not all of the same requests have both figures; compare a request log.")
            })
        };
        let rows = [
            Some(self.requests(None).note("llama.cpp does not count requests.")),
            Some(
                self.input_tokens(self.server.growth("prompt_tokens", ALL))
                    .unlike("llama.cpp leaves out the tokens that were in its cache."),
            ),
            Some(self.output_tokens(tokens)),
            Some(self.ttft(None).note(NO_TTFT)),
            in_replies(Figure::TtftInRepliesMs, "ttft_seconds").map(|row| {
                row.note("llama.cpp's prompt time leaves out the wait for a slot, templating and tokenizing.")
            }),
            Some(
                self.itl(per_token)
                    .unlike("llama.cpp's counters give a mean over tokens, the first included; ours is over requests."),
            ),
            in_replies(Figure::ItlInRepliesMs, "itl_seconds"),
            Some(
                Row::totals(
                    Figure::GeneratingMs,
                    generating.map(|seconds| seconds * 1e3),
                    seconds.map(|seconds| seconds * 1e3),
                )
                .note("First to last token, summed over requests. llama.cpp also times an end token that has no text.")
                .unlike_if(self.traffic.unstreamed > 0.0, UNSTREAMED)
                .unlike_if(
                    self.traffic.open > 0.0,
                    "llama.cpp adds a request's time only when it ends, and some were open.",
                ),
            ),
            Some(self.e2el(None).note("llama.cpp's metrics have no E2EL.")),
        ];
        rows.into_iter().flatten().collect()
    }

    fn ours(&self, name: &str) -> Option<ScrapedHistogram> {
        self.proxy.histogram(name, ALL)
    }

    fn theirs(&self, name: &str) -> Option<ScrapedHistogram> {
        self.server.histogram(name, ALL)
    }

    fn requests(&self, reported: Option<f64>) -> Row {
        Row::totals(Figure::Requests, Some(self.traffic.succeeded), reported)
    }

    fn input_tokens(&self, reported: Option<f64>) -> Row {
        self.tokens(Figure::InputTokens, "input_tokens", self.traffic.with_usage, reported).unlike_if(
            self.traffic.with_usage < self.traffic.completed,
            "Some replies had no usage, so the proxy's count is too low.",
        )
    }

    fn output_tokens(&self, reported: Option<f64>) -> Row {
        let mut row = self.tokens(Figure::OutputTokens, "output_tokens", self.traffic.with_tokens, reported);
        if self.traffic.with_tokens > self.traffic.with_usage {
            row = row.note("The tokenizer counted some replies, and it can't see an end token that has no text.");
        }
        let why = "Some replies had no token count, so the proxy's is too low; start it with --tokenizer.";
        row.unlike_if(self.traffic.with_tokens < self.traffic.completed, why)
    }

    fn tokens(&self, quantity: Figure, name: &str, counted_requests: f64, reported: Option<f64>) -> Row {
        let is_known = counted_requests > 0.0 || self.traffic.completed == 0.0;
        Row::totals(quantity, is_known.then(|| self.proxy.growth(name, ALL).unwrap_or(0.0)), reported)
    }

    fn ttft(&self, reported: Option<ScrapedHistogram>) -> Row {
        Row::means(Figure::TtftMs, self.ours("ttft_seconds"), reported)
    }

    fn itl(&self, reported: Option<ScrapedHistogram>) -> Row {
        Row::means(Figure::ItlMs, self.ours("itl_seconds"), reported).unlike_if(
            self.traffic.with_tokens < self.traffic.completed,
            "Some replies had no token count, and so no ITL at the proxy.",
        )
    }

    fn e2el(&self, reported: Option<ScrapedHistogram>) -> Row {
        Row::means(Figure::E2elMs, self.ours("e2el_seconds"), reported)
    }
}
