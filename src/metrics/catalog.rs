//! Every metric about inference requests: its name, its help, its labels and what feeds it.
//!
//! To add one, add an entry to the table of its kind. Each name gets the prefix `streamgauge_`, and
//! a counter's the suffix `_total`. Each metric has the labels of `SeriesKey` before its own,
//! and those of `--label` among them if it `is_labelled`.

use strum::{EnumCount, EnumIter, IntoEnumIterator, IntoStaticStr, VariantArray};

use super::family::LabelValue;
use super::prompt::PromptBytes;
use super::settings::MetricsDetail;
use crate::exchange::OpenSample;
use crate::record::{Outcome, PromptSize, Record, RequestClass, SloResult, TokenSource, Workload};

/// Which requests a metric is about. Most queries sum over `api`, where one embedding server would drag every
/// percentile down. So each class of request has latency histograms of its own.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    Only(RequestClass),
    AllBut(RequestClass),
    All,
}

impl Scope {
    pub const GENERATION: Self = Self::Only(RequestClass::Generation);
    pub const CALLERS: Self = Self::AllBut(RequestClass::PrefillLeg);

    pub fn has(self, class: RequestClass) -> bool {
        match self {
            Self::Only(only) => class == only,
            Self::AllBut(excluded) => class != excluded,
            Self::All => true,
        }
    }

    /// Whether a request of this workload can be in the scope. If not, its API has no such series.
    pub fn admits(self, workload: Workload) -> bool {
        self.has(RequestClass::new(workload, false)) || self.has(RequestClass::new(workload, true))
    }
}

/// A duration that is known while a request is still open, and is counted at once.
#[derive(Clone, Copy)]
pub(super) enum LiveDuration {
    FirstOutput,
    FirstAnswer,
    Gap,
    AddedDelay,
}

pub(super) enum HistogramFeed {
    Live(LiveDuration),
    /// `None` adds no sample.
    Record(fn(&Record) -> Option<f64>),
}

/// A histogram's own label. It has one part for each of that label's values.
#[derive(Clone, Copy)]
pub(super) enum Split {
    None,
    Stream,
    Input,
}

impl Split {
    pub const MAX_PARTS: usize = PromptSize::COUNT;

    /// `None` if the record lacks the label's value.
    pub fn part(self, record: &Record) -> Option<usize> {
        match self {
            Self::None => Some(0),
            Self::Stream => Some(usize::from(record.stream)),
            Self::Input => Some(PromptSize::of(record.input_tokens?) as usize),
        }
    }

    pub fn label(self, part: usize) -> Option<(&'static str, LabelValue)> {
        match self {
            Self::None => None,
            Self::Stream => Some(("stream", stream_value(part == 1))),
            Self::Input => Some(("input", <&str>::from(PromptSize::iter().nth(part)?).into())),
        }
    }
}

pub(super) struct HistogramSpec {
    pub name: &'static str,
    pub help: &'static str,
    pub scope: Scope,
    pub is_labelled: bool,
    /// The classic buckets' edges, unless `--buckets` gives others.
    pub edges: &'static [f64],
    /// The same with `--metrics compact`. `None` leaves the histogram out.
    pub compact_edges: Option<&'static [f64]>,
    pub split: Split,
    pub has_exemplars: bool,
    pub feed: HistogramFeed,
}

pub(super) const HISTOGRAMS: &[HistogramSpec] = &[
    HistogramSpec {
        name: "ttft_seconds",
        help: "Time from a request's arrival to its first output",
        scope: Scope::GENERATION,
        is_labelled: true,
        edges: WAIT_EDGES,
        compact_edges: Some(FEW_WAIT_EDGES),
        split: Split::None,
        has_exemplars: true,
        feed: HistogramFeed::Live(LiveDuration::FirstOutput),
    },
    HistogramSpec {
        name: "first_answer_seconds",
        help: "Time to the first output that is not reasoning",
        scope: Scope::GENERATION,
        is_labelled: false,
        edges: WAIT_EDGES,
        compact_edges: None,
        split: Split::None,
        has_exemplars: false,
        feed: HistogramFeed::Live(LiveDuration::FirstAnswer),
    },
    HistogramSpec {
        name: "itl_seconds",
        help: "Mean time between the output tokens of one completed stream",
        scope: Scope::GENERATION,
        is_labelled: true,
        edges: PACE_EDGES,
        compact_edges: Some(FEW_PACE_EDGES),
        split: Split::None,
        has_exemplars: true,
        feed: HistogramFeed::Record(|record| seconds(record.itl_ms)),
    },
    HistogramSpec {
        name: "event_gap_seconds",
        help: "Time between two output events of one choice",
        scope: Scope::GENERATION,
        is_labelled: false,
        edges: PACE_EDGES,
        compact_edges: Some(&[0.05, 0.2, 1.0, 5.0, 20.0]),
        split: Split::None,
        has_exemplars: false,
        feed: HistogramFeed::Live(LiveDuration::Gap),
    },
    HistogramSpec {
        name: "e2el_seconds",
        help: "Time to the last output of a completed request",
        scope: Scope::GENERATION,
        is_labelled: true,
        edges: WHOLE_EDGES,
        compact_edges: Some(FEW_WHOLE_EDGES),
        split: Split::Stream,
        has_exemplars: true,
        feed: HistogramFeed::Record(|record| seconds(record.e2el_ms)),
    },
    HistogramSpec {
        name: "completion_seconds",
        help: "Time to the done signal",
        scope: Scope::GENERATION,
        is_labelled: false,
        edges: WHOLE_EDGES,
        compact_edges: None,
        split: Split::Stream,
        has_exemplars: false,
        feed: HistogramFeed::Record(|record| seconds(record.completion_ms)),
    },
    HistogramSpec {
        name: "headers_seconds",
        help: "Time to the head of the response",
        scope: Scope::GENERATION,
        is_labelled: false,
        edges: WAIT_EDGES,
        compact_edges: None,
        split: Split::Stream,
        has_exemplars: false,
        feed: HistogramFeed::Record(|record| seconds(record.headers_ms)),
    },
    HistogramSpec {
        name: "tokens_per_second",
        help: "One completed request's output tokens over its E2EL",
        scope: Scope::GENERATION,
        is_labelled: false,
        edges: RATE_EDGES,
        compact_edges: None,
        split: Split::Stream,
        has_exemplars: true,
        feed: HistogramFeed::Record(|record| record.tokens_per_second),
    },
    HistogramSpec {
        name: "request_output_tokens",
        help: "Output tokens of one request",
        scope: Scope::GENERATION,
        is_labelled: false,
        edges: TOKEN_EDGES,
        compact_edges: None,
        split: Split::Stream,
        has_exemplars: false,
        feed: HistogramFeed::Record(|record| record.output_tokens.map(|tokens| tokens as f64)),
    },
    HistogramSpec {
        name: "request_input_tokens",
        help: "Input tokens of one request",
        scope: Scope::GENERATION,
        is_labelled: false,
        edges: TOKEN_EDGES,
        compact_edges: Some(FEW_TOKEN_EDGES),
        split: Split::None,
        has_exemplars: false,
        feed: HistogramFeed::Record(|record| record.input_tokens.map(|tokens| tokens as f64)),
    },
    HistogramSpec {
        name: "ttft_by_input_seconds",
        help: "TTFT by the prompt's size in tokens",
        scope: Scope::GENERATION,
        is_labelled: false,
        edges: FEW_WAIT_EDGES,
        compact_edges: None,
        split: Split::Input,
        has_exemplars: false,
        feed: HistogramFeed::Record(|record| seconds(record.ttft_ms)),
    },
    HistogramSpec {
        name: "server_ttft_seconds",
        help: "TTFT as the server reports it in the reply",
        scope: Scope::GENERATION,
        is_labelled: false,
        edges: WAIT_EDGES,
        compact_edges: None,
        split: Split::None,
        has_exemplars: false,
        feed: HistogramFeed::Record(|record| seconds(record.server?.ttft_ms)),
    },
    HistogramSpec {
        name: "server_itl_seconds",
        help: "ITL as the server reports it in the reply",
        scope: Scope::GENERATION,
        is_labelled: false,
        edges: PACE_EDGES,
        compact_edges: None,
        split: Split::None,
        has_exemplars: false,
        feed: HistogramFeed::Record(|record| seconds(record.server?.itl_ms)),
    },
    HistogramSpec {
        name: "ttft_residual_seconds",
        help: "Observed minus reported TTFT of one request, at least 0",
        scope: Scope::GENERATION,
        is_labelled: false,
        edges: WAIT_EDGES,
        compact_edges: None,
        split: Split::None,
        has_exemplars: false,
        feed: HistogramFeed::Record(|record| seconds(record.ttft_residual_ms())),
    },
    HistogramSpec {
        name: "added_delay_seconds",
        help: "Time from the kernel's receipt of a piece until the proxy passed it on",
        scope: Scope::All,
        is_labelled: false,
        edges: DELAY_EDGES,
        compact_edges: Some(&[0.001, 0.01, 0.1]),
        split: Split::None,
        has_exemplars: false,
        feed: HistogramFeed::Live(LiveDuration::AddedDelay),
    },
    HistogramSpec {
        name: "pooling_e2el_seconds",
        help: "Time to the whole reply of a completed embeddings, rerank or classify request",
        scope: Scope::Only(RequestClass::Pooling),
        is_labelled: false,
        edges: POOLING_EDGES,
        compact_edges: Some(FEW_POOLING_EDGES),
        split: Split::None,
        has_exemplars: true,
        feed: HistogramFeed::Record(|record| seconds(record.e2el_ms)),
    },
    HistogramSpec {
        name: "pooling_input_tokens",
        help: "Input tokens of one embeddings, rerank or classify request",
        scope: Scope::Only(RequestClass::Pooling),
        is_labelled: false,
        edges: TOKEN_EDGES,
        compact_edges: Some(&[100.0, 1e3, 1e4, 1e5, 1e6, 1e7]),
        split: Split::None,
        has_exemplars: false,
        feed: HistogramFeed::Record(|record| record.input_tokens.map(|tokens| tokens as f64)),
    },
    HistogramSpec {
        name: "transcription_ttft_seconds",
        help: "Time to a streamed transcription's first text",
        scope: Scope::Only(RequestClass::Transcription),
        is_labelled: false,
        edges: WAIT_EDGES,
        compact_edges: Some(FEW_WAIT_EDGES),
        split: Split::None,
        has_exemplars: true,
        feed: HistogramFeed::Record(|record| seconds(record.ttft_ms)),
    },
    HistogramSpec {
        name: "transcription_e2el_seconds",
        help: "Time to the last text of a completed transcription",
        scope: Scope::Only(RequestClass::Transcription),
        is_labelled: false,
        edges: WHOLE_EDGES,
        compact_edges: Some(FEW_WHOLE_EDGES),
        split: Split::None,
        has_exemplars: true,
        feed: HistogramFeed::Record(|record| seconds(record.e2el_ms)),
    },
    HistogramSpec {
        name: "speech_ttft_seconds",
        help: "Time to the first audio",
        scope: Scope::Only(RequestClass::Speech),
        is_labelled: false,
        edges: WAIT_EDGES,
        compact_edges: Some(FEW_WAIT_EDGES),
        split: Split::None,
        has_exemplars: true,
        feed: HistogramFeed::Record(|record| seconds(record.ttft_ms)),
    },
    HistogramSpec {
        name: "speech_e2el_seconds",
        help: "Time to the last audio of a completed request",
        scope: Scope::Only(RequestClass::Speech),
        is_labelled: false,
        edges: WHOLE_EDGES,
        compact_edges: Some(FEW_WHOLE_EDGES),
        split: Split::None,
        has_exemplars: true,
        feed: HistogramFeed::Record(|record| seconds(record.e2el_ms)),
    },
    HistogramSpec {
        name: "prefill_leg_seconds",
        help: "Time to the done signal of a prefill leg",
        scope: Scope::Only(RequestClass::PrefillLeg),
        is_labelled: false,
        edges: WAIT_EDGES,
        compact_edges: Some(&[0.1, 0.5, 1.0, 2.5, 10.0, 40.0, 160.0, 640.0]),
        split: Split::None,
        has_exemplars: true,
        feed: HistogramFeed::Record(|record| seconds(record.completion_ms)),
    },
];

/// The index in `HISTOGRAMS` of the histogram that `duration` feeds. A gap is counted for every event,
/// so callers work this out at compile time, which also makes a missing entry a compile error.
pub(super) const fn histogram_fed_by(duration: LiveDuration) -> usize {
    let mut index = 0;
    loop {
        if let HistogramFeed::Live(feed) = HISTOGRAMS[index].feed
            && feed as u8 == duration as u8
        {
            return index;
        }
        index += 1;
    }
}

/// What the counters know of a request that has ended.
pub(super) struct EndedRequest<'a> {
    pub record: &'a Record,
    /// `None` without `--slo`, or if the request says nothing about the server.
    pub slo_result: Option<SloResult>,
    /// The output tokens that were added to their total while the request was open.
    pub credited_tokens: u64,
}

/// A counter that adds up an amount, and has no labels of its own. Unknown is not 0, so it has no series until a
/// request has the amount.
pub(super) struct TotalSpec {
    pub name: &'static str,
    pub help: &'static str,
    pub scope: Scope,
    pub is_labelled: bool,
    pub amount: fn(&EndedRequest<'_>) -> Option<u64>,
    /// How much of the amount is 1 in a scrape.
    pub per_unit: f64,
}

/// The index in `TOTALS` of the one total that also grows while a request is open.
pub(super) const OUTPUT_TOKENS: usize = 0;

pub(super) const TOTALS: &[TotalSpec] = &[
    TotalSpec {
        name: "output_tokens",
        help: "Output tokens, whose rate is the system's throughput",
        scope: Scope::GENERATION,
        is_labelled: true,
        amount: |ended| Some(ended.record.output_tokens?.saturating_sub(ended.credited_tokens)),
        per_unit: 1.0,
    },
    TotalSpec {
        name: "input_tokens",
        help: "Input tokens, as the server reports them",
        scope: Scope::CALLERS,
        is_labelled: true,
        amount: |ended| ended.record.input_tokens,
        per_unit: 1.0,
    },
    TotalSpec {
        name: "cached_input_tokens",
        help: "Input tokens that the server read from its cache",
        scope: Scope::CALLERS,
        is_labelled: true,
        amount: |ended| Some(ended.record.cached_tokens?.min(ended.record.input_tokens?)),
        per_unit: 1.0,
    },
    TotalSpec {
        name: "cache_reported_input_tokens",
        help: "Input tokens of the replies that say how many were cached",
        scope: Scope::CALLERS,
        is_labelled: true,
        amount: |ended| ended.record.cached_tokens.and(ended.record.input_tokens),
        per_unit: 1.0,
    },
    TotalSpec {
        name: "prompt_bytes",
        help: "Bytes of the prompts that the server read",
        scope: Scope::GENERATION,
        is_labelled: true,
        amount: |ended| Some(PromptBytes::of(ended.record)?.all),
        per_unit: 1.0,
    },
    TotalSpec {
        name: "reusable_prompt_bytes",
        help: "Those of the prompt bytes that a prefix cache could have had",
        scope: Scope::GENERATION,
        is_labelled: true,
        amount: |ended| Some(PromptBytes::of(ended.record)?.reusable),
        per_unit: 1.0,
    },
    TotalSpec {
        name: "reread_prompt_bytes",
        help: "Those of the prompt bytes that cache misses had the server read again",
        scope: Scope::GENERATION,
        is_labelled: true,
        amount: |ended| Some(PromptBytes::of(ended.record)?.reread),
        per_unit: 1.0,
    },
    TotalSpec {
        name: "reread_input_tokens",
        help: "Input tokens that cache misses had the server read again",
        scope: Scope::GENERATION,
        is_labelled: true,
        amount: |ended| {
            let is_known = PromptBytes::of(ended.record).is_some() && ended.record.input_tokens.is_some();
            is_known.then(|| ended.record.reread_tokens().unwrap_or(0))
        },
        per_unit: 1.0,
    },
    TotalSpec {
        name: "repeated_requests",
        help: "Requests with the same prompt as one just before, as with a retry",
        scope: Scope::GENERATION,
        is_labelled: true,
        amount: |ended| ended.record.conversation.as_ref().map(|_| ended.record.repeats.is_some().into()),
        per_unit: 1.0,
    },
    TotalSpec {
        name: "harmless_cancellations",
        help: "Cancelled requests whose client left too soon to have given up, or was itself at fault",
        scope: Scope::CALLERS,
        is_labelled: false,
        amount: |ended| Some(u64::from(ended.record.outcome == Outcome::Cancelled && !ended.record.is_abandoned())),
        per_unit: 1.0,
    },
    TotalSpec {
        name: "interrupted_seconds",
        help: "Time that streams lost to other requests' prefill",
        scope: Scope::All,
        is_labelled: true,
        amount: |ended| micros(ended.record.interrupted_ms),
        per_unit: 1e6,
    },
    TotalSpec {
        name: "interrupting_seconds",
        help: "Time that these requests' prefill cost other streams",
        scope: Scope::All,
        is_labelled: true,
        amount: |ended| micros(ended.record.interrupted_others_ms),
        per_unit: 1e6,
    },
    TotalSpec {
        name: "model_load_seconds",
        help: "Time that the server says it spent loading the model",
        scope: Scope::All,
        is_labelled: false,
        amount: |ended| micros(ended.record.server?.load_ms),
        per_unit: 1e6,
    },
];

/// A counter of ended requests or of their parts, by labels of its own.
pub(super) struct CounterSpec {
    pub name: &'static str,
    pub help: &'static str,
    pub scope: Scope,
    pub is_labelled: bool,
    pub labels: &'static [&'static str],
    /// A request's value for each of `labels`, or `None` if it is not counted.
    pub values: fn(&EndedRequest<'_>) -> Option<Vec<LabelValue>>,
    /// What a request adds. Adding 0 makes no series.
    pub amount: fn(&Record) -> Option<u64>,
    /// The series with these values exist from the start, so that a share of failures reads 0 and not "no data".
    pub initial_values: fn(MetricsDetail) -> Vec<Vec<LabelValue>>,
    pub needs_slo: bool,
}

/// A record is added to this counter last, and a scrape reads it first. So a scrape that counts a
/// request here also has that request in every other metric, unless that is a new series which it is shown at 0.
pub(super) const REQUESTS: CounterSpec = CounterSpec {
    name: "requests",
    help: "Inference requests that have ended",
    scope: Scope::CALLERS,
    is_labelled: true,
    labels: &["stream", "outcome", "code"],
    values: |ended| Some(request_values(ended.record.stream, ended.record.outcome, ended.record.code())),
    amount: |_| Some(1),
    initial_values: likely_request_values,
    needs_slo: false,
};

pub(super) const COUNTERS: &[CounterSpec] = &[
    CounterSpec {
        name: "token_counts",
        help: "Requests, by where their count of output tokens came from",
        scope: Scope::GENERATION,
        is_labelled: false,
        labels: &["source"],
        values: |ended| Some(vec![source_value(ended.record.token_source)]),
        amount: |_| Some(1),
        initial_values: |_| {
            let sources = [Some(TokenSource::Usage), Some(TokenSource::Tokenizer), None];
            sources.map(|source| vec![source_value(source)]).into()
        },
        needs_slo: false,
    },
    CounterSpec {
        name: "slo_requests",
        help: "Requests, by whether they met every latency limit",
        scope: Scope::GENERATION,
        is_labelled: true,
        labels: &["result"],
        values: |ended| Some(vec![ended.slo_result?.name().into()]),
        amount: |_| Some(1),
        initial_values: |_| SloResult::VARIANTS.iter().map(|result| vec![result.name().into()]).collect(),
        needs_slo: true,
    },
    CounterSpec {
        name: "finish_reasons",
        help: "Requests, by why the server ended their output",
        scope: Scope::GENERATION,
        is_labelled: false,
        labels: &["reason"],
        values: |ended| Some(reason_values(FinishClass::of(ended.record.finish_reason.as_deref()?))),
        amount: |_| Some(1),
        initial_values: |detail| match detail {
            MetricsDetail::Full => FinishClass::iter().map(reason_values).collect(),
            MetricsDetail::Compact => Vec::new(),
        },
        needs_slo: false,
    },
    CounterSpec {
        name: "cache_misses",
        help: "Requests whose conversation's history was read again, by why",
        scope: Scope::GENERATION,
        is_labelled: true,
        labels: &["reason"],
        values: |ended| Some(vec![<&str>::from(ended.record.cache_miss?).into()]),
        amount: |_| Some(1),
        // Not every reason can be seen on every server, and a 0 would say that it had been ruled out.
        initial_values: |_| Vec::new(),
        needs_slo: false,
    },
    CounterSpec {
        name: "prefill_legs",
        help: "Requests that have ended and that asked only for a prefill",
        scope: Scope::Only(RequestClass::PrefillLeg),
        is_labelled: false,
        labels: &["outcome", "code"],
        values: |ended| Some(vec![ended.record.outcome.name().into(), code_value(ended.record.code())]),
        amount: |_| Some(1),
        initial_values: |_| Vec::new(),
        needs_slo: false,
    },
    // Engines count sequences, not requests. With these three, `compare` can turn one count into the other.
    CounterSpec {
        name: "further_prompts",
        help: "Prompts beyond the first of each request",
        scope: Scope::All,
        is_labelled: false,
        labels: &["outcome"],
        values: outcome_values,
        amount: |record| record.prompts?.checked_sub(1),
        initial_values: |_| Vec::new(),
        needs_slo: false,
    },
    CounterSpec {
        name: "further_choices",
        help: "Choices beyond the first of each prompt",
        scope: Scope::All,
        is_labelled: false,
        labels: &["outcome"],
        values: outcome_values,
        amount: |record| record.sequences?.checked_sub(record.prompts?),
        initial_values: |_| Vec::new(),
        needs_slo: false,
    },
    CounterSpec {
        name: "forked_prompts",
        help: "Prompts for which several choices were asked",
        scope: Scope::All,
        is_labelled: false,
        labels: &["outcome"],
        values: outcome_values,
        amount: |record| if record.sequences > record.prompts { record.prompts } else { None },
        initial_values: |_| Vec::new(),
        needs_slo: false,
    },
];

/// A gauge that each scrape works out from the open requests, with the label `phase`.
pub(super) struct GaugeSpec {
    pub name: &'static str,
    pub help: &'static str,
    pub scope: Scope,
    /// Takes one more request into the value, which starts at 0.
    pub fold: fn(f64, &OpenSample) -> f64,
}

pub(super) const GAUGES: &[GaugeSpec] = &[
    GaugeSpec {
        name: "requests_in_flight",
        help: "Generation requests that are open",
        scope: Scope::GENERATION,
        fold: |count, _| count + 1.0,
    },
    GaugeSpec {
        name: "requests_stalled",
        help: "Streams with no progress for longer than --stall-after",
        scope: Scope::GENERATION,
        fold: |count, request| count + f64::from(request.stalled),
    },
    GaugeSpec {
        name: "longest_silence_seconds",
        help: "The longest that any open request has now gone without output",
        scope: Scope::GENERATION,
        fold: |longest, request| longest.max(request.silence.as_secs_f64()),
    },
    GaugeSpec {
        name: "other_requests_in_flight",
        help: "Open requests of the other workloads, and open prefill legs",
        scope: Scope::AllBut(RequestClass::Generation),
        fold: |count, _| count + 1.0,
    },
    GaugeSpec {
        name: "sequences_in_flight",
        help: "Prompts times choices of all open requests",
        scope: Scope::All,
        fold: |count, request| count + request.sequences.unwrap_or(1).max(1) as f64,
    },
];

fn seconds(ms: Option<f64>) -> Option<f64> {
    Some(ms? / 1e3)
}

fn micros(ms: Option<f64>) -> Option<u64> {
    Some((ms? * 1e3).round() as u64)
}

/// The values of the label `reason`. Each API has its own words for why output ended, and a server may invent
/// more, so they are sorted into a few classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum FinishClass {
    Stop,
    Length,
    ToolCalls,
    ContentFilter,
    Other,
}

impl FinishClass {
    /// The numbers are Gemini's, for a client that asks for enums as integers.
    fn of(reason: &str) -> Self {
        match reason.to_ascii_lowercase().as_str() {
            "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "word" | "complete" | "completed" | "1" => {
                Self::Stop
            }
            "length" | "max_tokens" | "max_output_tokens" | "limit" | "model_context_window_exceeded" | "2" => {
                Self::Length
            }
            "tool_calls" | "tool_call" | "tool_use" | "function_call" => Self::ToolCalls,
            "content_filter" | "refusal" | "safety" | "recitation" | "blocklist" | "prohibited_content" | "3" | "4" => {
                Self::ContentFilter
            }
            _ => Self::Other,
        }
    }
}

fn reason_values(class: FinishClass) -> Vec<LabelValue> {
    vec![<&str>::from(class).into()]
}

fn stream_value(stream: bool) -> LabelValue {
    if stream { "true".into() } else { "false".into() }
}

pub(super) fn code_value(status: Option<u16>) -> LabelValue {
    match status {
        Some(status) => status.to_string().into(),
        None => "none".into(),
    }
}

fn source_value(source: Option<TokenSource>) -> LabelValue {
    match source {
        Some(TokenSource::Usage) => "usage".into(),
        Some(TokenSource::Tokenizer) => "tokenizer".into(),
        None => "none".into(),
    }
}

fn outcome_values(ended: &EndedRequest<'_>) -> Option<Vec<LabelValue>> {
    Some(vec![ended.record.outcome.name().into()])
}

fn request_values(stream: bool, outcome: Outcome, status: Option<u16>) -> Vec<LabelValue> {
    vec![stream_value(stream), outcome.name().into(), code_value(status)]
}

fn likely_request_values(detail: MetricsDetail) -> Vec<Vec<LabelValue>> {
    // One failure is enough to make their share 0.
    if detail == MetricsDetail::Compact {
        return vec![request_values(true, Outcome::HttpError, Some(503))];
    }
    let endings = [
        (Outcome::Completed, 200),
        (Outcome::Incomplete, 200),
        (Outcome::StreamError, 200),
        (Outcome::HttpError, 424),
        (Outcome::HttpError, 429),
        (Outcome::HttpError, 500),
        (Outcome::HttpError, 503),
        (Outcome::UpstreamError, 200),
        (Outcome::UpstreamError, 502),
        (Outcome::Timeout, 200),
        (Outcome::Timeout, 504),
    ];
    let mut values = Vec::new();
    for (outcome, status) in endings {
        for stream in [false, true] {
            values.push(request_values(stream, outcome, Some(status)));
        }
    }
    values
}

// Two histograms can be compared only at edges that both have, so each list for generation holds all of
// vLLM's edges for the same quantity, and each short list is a part of its long one.
const WAIT_EDGES: &[f64] = &[
    0.001, 0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.15, 0.2, 0.25, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 2.5,
    3.5, 5.0, 7.5, 10.0, 15.0, 20.0, 30.0, 40.0, 60.0, 80.0, 160.0, 320.0, 640.0, 1280.0, 2560.0,
];
const PACE_EDGES: &[f64] = &[
    0.0005, 0.001, 0.0015, 0.002, 0.003, 0.004, 0.005, 0.0075, 0.01, 0.0125, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05,
    0.06, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 1.5, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0, 80.0,
];
const WHOLE_EDGES: &[f64] = &[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0, 1.5, 2.0, 2.5, 3.5, 5.0, 7.5, 10.0, 15.0,
    20.0, 30.0, 40.0, 50.0, 60.0, 90.0, 120.0, 180.0, 240.0, 360.0, 480.0, 720.0, 960.0, 1440.0, 1920.0, 3840.0,
    7680.0,
];
const FEW_WAIT_EDGES: &[f64] = &[0.02, 0.04, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 160.0, 640.0];
const FEW_PACE_EDGES: &[f64] = &[0.005, 0.01, 0.015, 0.025, 0.05, 0.075, 0.1, 0.2, 0.5, 2.5];
const FEW_WHOLE_EDGES: &[f64] = &[0.3, 1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 120.0, 480.0];
const POOLING_EDGES: &[f64] = &[
    0.0005, 0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.8,
    1.0, 1.5, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0,
];
const FEW_POOLING_EDGES: &[f64] = &[0.005, 0.01, 0.015, 0.025, 0.05, 0.075, 0.1, 0.2, 0.5, 2.5, 10.0, 30.0, 120.0];
const RATE_EDGES: &[f64] = &[
    0.1, 0.5, 1.0, 2.0, 3.0, 5.0, 7.5, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0, 80.0, 100.0, 125.0, 150.0,
    200.0, 300.0, 500.0, 750.0, 1000.0, 2000.0, 5000.0,
];
const TOKEN_EDGES: &[f64] = &[
    1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5, 1e6, 2e6, 5e6,
    1e7,
];
const FEW_TOKEN_EDGES: &[f64] = &[1e3, 1e4, 1e5, 1e6, 1e7];
const DELAY_EDGES: &[f64] = &[0.0001, 0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0];
