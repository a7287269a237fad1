"""The overview's row that tells the causes of slowness apart."""

from .grafana import Json, Query, Row, timeseries
from .promql import known, select, total
from .selection import APIS, STEP, percentiles, quantile, rate, token_rate
from .terms import (
    CACHED,
    GENERATION,
    INTERRUPTED,
    ITL,
    NO_CACHE,
    NO_PACE,
    NO_REQUESTS,
    NO_STREAMS,
    NO_TOKENS,
    NOT_COMPACT,
    REPLICA,
    TIME_RATE,
    TOKEN_RATE,
    TTFT,
)

NO_INPUT = "No reply reported its input tokens"


def _by_label(expr: str) -> list[Query]:
    return [Query("{{$label}}", expr)]


def _who() -> list[Json]:
    return [
        timeseries(
            "Who waits: TTFT p95 by $label",
            "s",
            TTFT,
            _by_label(quantile(95, "streamgauge_ttft_seconds", "$label")),
            NO_STREAMS,
        ),
        timeseries(
            "Who crawls: ITL p95 by $label",
            "s",
            ITL,
            _by_label(quantile(95, "streamgauge_itl_seconds", "$label")),
            NO_PACE,
        ),
        timeseries(
            "Who asks: requests by $label",
            "reqps",
            "Generation requests ending each second.",
            _by_label(rate("streamgauge_requests_total", GENERATION, "$label")),
            NO_REQUESTS,
            stacked=True,
        ),
        timeseries(
            "Who sends: input tokens by $label",
            TOKEN_RATE,
            "Input tokens a second, cached ones included.",
            _by_label(token_rate("streamgauge_input_tokens_total", GENERATION, "$label")),
            NO_TOKENS,
            stacked=True,
        ),
    ]


def _before_first_output() -> list[Json]:
    cached = rate("streamgauge_cached_input_tokens_total", by="$label")
    reported = rate("streamgauge_cache_reported_input_tokens_total", by="$label")
    waiting = select("streamgauge_requests_in_flight", f'{APIS}, phase="waiting"')
    return [
        timeseries(
            "Longer prompts? Input tokens",
            "suffix: tok",
            "Input tokens of one request. If these rose with TTFT, while TTFT for each size stayed"
            " level, longer prompts are the cause.",
            percentiles("streamgauge_request_input_tokens"),
            NO_INPUT + NOT_COMPACT,
        ),
        timeseries(
            "Longer prompts? TTFT p95 by size",
            "s",
            "TTFT for each class of input tokens. If a class has slowed, size is not the cause:"
            " look at the cache, the queue and model loads.",
            [Query("{{input}}", quantile(95, "streamgauge_ttft_by_input_seconds", "input"))],
            "No stream reported its input tokens" + NOT_COMPACT,
        ),
        timeseries(
            "A colder cache? Cached share by $label",
            "percentunit",
            CACHED,
            _by_label(known(f"{cached} / {reported}")),
            NO_CACHE,
        ),
        timeseries(
            "A queue? Waiting requests",
            "short",
            "The mean number of requests that have had no output yet. A queue raises it, and TTFT"
            " for every size. An unstreamed request waits until its whole reply comes.",
            [Query("{{pod}}", total(f"avg_over_time({waiting}[{STEP.duration}])", REPLICA))],
            NO_REQUESTS,
        ),
    ]


def _interruptions() -> list[Json]:
    return [
        timeseries(
            "A noisy neighbour? Time lost by $label",
            TIME_RATE,
            f"{INTERRUPTED} These are the ones who suffered.",
            _by_label(rate("streamgauge_interrupted_seconds_total", by="$label")),
            "No stream has ended",
            stacked=True,
        ),
        timeseries(
            "A noisy neighbour? Loss caused by $label",
            TIME_RATE,
            f"{INTERRUPTED} These are the ones whose prompts took the time.",
            _by_label(rate("streamgauge_interrupting_seconds_total", by="$label")),
            "No request has ended",
            stacked=True,
        ),
        timeseries(
            "A model load? Time spent loading",
            TIME_RATE,
            "Seconds that requests waited for their model to load, each second.",
            [Query("{{model}}", rate("streamgauge_model_load_seconds_total", by="model"))],
            "No reply reported a load time, as Ollama's own API does",
            stacked=True,
        ),
        timeseries(
            "Longer replies? Finish reasons",
            "reqps",
            "Why replies ended. More of length means that more run to their token limit.",
            [Query("{{reason}}", rate("streamgauge_finish_reasons_total", by="reason"))],
            "No reply gave a finish reason",
            stacked=True,
        ),
    ]


def row() -> Row:
    panels = [*_who(), *_before_first_output(), *_interruptions()]
    return Row("Who or what is making it slow", panels, columns=4)
