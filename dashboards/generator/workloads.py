"""The overview's rows for work other than generation."""

from .grafana import Json, Query, Row, timeseries
from .promql import known
from .selection import failed_share, gauge, percentiles, rate, token_rate
from .terms import FAILED, GENERATION, NO_REQUESTS, POOLING_APIS, TOKEN_RATE

POOLING = f'api=~"{POOLING_APIS}"'


def _row(name: str, counter: str, where: str, own_panels: list[Json], title: str = "") -> Row:
    """Most servers have one workload, so these rows start collapsed."""
    panels = [
        timeseries(
            f"{name}: outcomes",
            "reqps",
            "Requests ending each second.",
            [Query("{{outcome}}", rate(counter, where, "outcome"))],
            NO_REQUESTS,
            stacked=True,
        ),
        timeseries(
            f"{name}: failed",
            "percentunit",
            FAILED,
            [Query("failed", known(failed_share(counter, where)))],
            NO_REQUESTS,
        ),
        timeseries(
            f"{name}: open requests",
            "short",
            "Requests open at each scrape.",
            [Query("{{api}}", gauge("streamgauge_other_requests_in_flight", where, "api"))],
            NO_REQUESTS,
            stacked=True,
        ),
    ]
    return Row(title or name, panels + own_panels, collapsed=True)


def _latency(title: str, until: str, name: str) -> Json:
    queries = percentiles(f"streamgauge_{name}_seconds", exemplars=True)
    return timeseries(title, "s", f"From a request's arrival to {until}", queries, NO_REQUESTS)


def rows() -> list[Row]:
    pooling = [
        _latency("Pooling: E2EL", "the end of its embeddings, ranks or scores.", "pooling_e2el"),
        timeseries(
            "Pooling: input tokens",
            TOKEN_RATE,
            "Input tokens a second, where the server reports them.",
            [Query("{{api}}", token_rate("streamgauge_input_tokens_total", POOLING, "api"))],
            "No such request reported its input tokens",
            stacked=True,
        ),
        timeseries(
            "Pooling: request size",
            "suffix: tok",
            "Input tokens of one request, over all its texts.",
            percentiles("streamgauge_pooling_input_tokens"),
            "No such request reported its input tokens",
        ),
    ]
    transcription = [
        _latency(
            "Transcription: TTFT",
            "its first text, upload included. Streams only.",
            "transcription_ttft",
        ),
        _latency("Transcription: E2EL", "its last text, upload included.", "transcription_e2el"),
    ]
    speech = [
        _latency("Speech: first audio", "its first audio.", "speech_ttft"),
        _latency("Speech: last audio", "its last audio.", "speech_e2el"),
    ]
    prefill = _latency(
        "Prefill legs: duration",
        "its reply, where a router asks for the prefill alone. The caller is measured on the"
        " server that decodes.",
        "prefill_leg",
    )
    requests = "streamgauge_requests_total"
    return [
        _row("Pooling", requests, POOLING, pooling, "Pooling: embeddings, rerank and classify"),
        _row("Transcription", requests, 'api="transcription"', transcription),
        _row("Speech", requests, 'api="speech"', speech),
        _row("Prefill legs", "streamgauge_prefill_legs_total", GENERATION, [prefill]),
    ]
