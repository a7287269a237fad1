"""The dashboard to open first. It reads only the proxy's own series, so it needs no rules."""

from . import promql, proxy, slowness, terms, workloads
from .grafana import Json, Query, Row, dashboard, heatmap, scatter, stat, timeseries
from .promql import select, share, total
from .selection import (
    APIS,
    BY_LABEL,
    LABEL_VARIABLES,
    PODS,
    RANGE,
    STEP,
    VARIABLES,
    failed_share,
    gauge,
    percentiles,
    quantile,
    rate,
    selected,
    token_rate,
)
from .terms import GENERATION, NO_REQUESTS, NOT_COMPACT, REPLICA, TOKEN_RATE

REQUESTS = "streamgauge_requests_total"
JUDGED = "streamgauge_slo_requests_total"
OUTPUT_TOKENS = "streamgauge_output_tokens_total"
TTFT = "streamgauge_ttft_seconds"
ITL = "streamgauge_itl_seconds"


def _p95_now(metric: str) -> str:
    """Keeps its NaN, or the last figure would stay on show after traffic has stopped."""
    return promql.quantile(95, metric, selected(metric), "", STEP)


def _summary_row() -> Row:
    ended = promql.increase(REQUESTS, selected(REQUESTS, GENERATION), "", RANGE)
    good = share(rate(JUDGED, 'result="good"'), rate(JUDGED))
    failed = failed_share(REQUESTS, GENERATION)
    hung = total(select("streamgauge_upstream_hung", PODS))
    return Row(
        "Now",
        columns=8,
        height=4,
        panels=[
            stat(
                "Requests in range",
                "short",
                "Generation requests that ended in the whole time range.",
                f"round({ended})",
                NO_REQUESTS,
                instant=True,
            ),
            stat(
                "Requests",
                "reqps",
                "Generation requests ending each second.",
                rate(REQUESTS, GENERATION),
                NO_REQUESTS,
            ),
            stat(
                "System TPS",
                TOKEN_RATE,
                terms.SYSTEM_TPS,
                token_rate(OUTPUT_TOKENS),
                terms.NO_TOKENS,
            ),
            stat("TTFT p95", "s", terms.TTFT, _p95_now(TTFT), "No streams just now"),
            stat("ITL p95", "s", terms.ITL, _p95_now(ITL), "No counted streams just now"),
            stat("Failed", "percentunit", terms.FAILED, failed, "No requests just now"),
            stat("Good", "percentunit", terms.GOOD, good, "No requests just now, or no --slo"),
            stat("Hung engines", "short", terms.HUNG, hung, terms.NO_PROXY),
        ],
    )


def _latency_row() -> Row:
    e2el, user_tps = "streamgauge_e2el_seconds", "streamgauge_tokens_per_second"
    histograms = [
        ("TTFT", "s", terms.TTFT, TTFT, terms.NO_STREAMS),
        ("ITL", "s", terms.ITL, ITL, terms.NO_PACE),
        ("E2EL", "s", terms.E2EL, e2el, terms.NO_COMPLETED),
        ("Tokens per second", TOKEN_RATE, terms.USER_TPS, user_tps, terms.NO_TOKENS + NOT_COMPACT),
    ]
    lines, maps = [], []
    for title, unit, text, metric, empty in histograms:
        queries = percentiles(metric, exemplars=True)
        if metric == user_tps:
            # The slowest users are in the low percentiles.
            queries = [Query(f"p{p}", quantile(p, metric), p == 1) for p in (50, 5, 1)]
        lines.append(timeseries(title, unit, text, queries, empty))
        text = f"{text} Colour is requests a second in each bucket."
        buckets = promql.buckets(metric, selected(metric), STEP)
        maps.append(heatmap(f"{title} distribution", unit, text, buckets, empty))
    by_model = [Query("{{model}}", quantile(95, TTFT, "model"))]
    by_pod = [Query("{{pod}}", quantile(95, TTFT, REPLICA))]
    detail = [
        timeseries("TTFT p95 by model", "s", terms.TTFT, by_model, terms.NO_STREAMS),
        timeseries("TTFT p95 by pod", "s", terms.TTFT, by_pod, terms.NO_STREAMS),
        timeseries(
            "First answer",
            "s",
            "From a request's arrival to its first output that is not reasoning.",
            percentiles("streamgauge_first_answer_seconds"),
            terms.NO_STREAMS + NOT_COMPACT,
        ),
        timeseries(
            "Gap between events",
            "s",
            "Time between two output events of one choice. It shows the pauses that ITL averages"
            " away. An event may hold several tokens.",
            percentiles("streamgauge_event_gap_seconds"),
            terms.NO_STREAMS,
        ),
    ]
    return Row("Latency", columns=4, panels=lines + maps + detail)


def _traffic_row() -> Row:
    silence = f"max by (phase) ({select('streamgauge_longest_silence_seconds', APIS)})"
    return Row(
        "Traffic",
        panels=[
            timeseries(
                "System TPS by model",
                TOKEN_RATE,
                terms.SYSTEM_TPS,
                [Query("{{model}}", token_rate(OUTPUT_TOKENS, by="model"))],
                terms.NO_TOKENS,
                stacked=True,
            ),
            timeseries(
                "Outcomes",
                "reqps",
                "Requests ending each second. Each has exactly one outcome, so the top of the"
                " stack is the request rate.",
                [Query("{{outcome}}", rate(REQUESTS, GENERATION, "outcome"))],
                NO_REQUESTS,
                stacked=True,
            ),
            timeseries(
                "Goodput",
                "reqps",
                f"Goodput is the rate of good requests. {terms.GOOD}",
                [Query("{{result}}", rate(JUDGED, by="result"))],
                terms.NO_SLO,
                stacked=True,
            ),
            timeseries(
                "Open requests",
                "short",
                "Requests open at each scrape: waiting for their first output, or generating.",
                [Query("{{phase}}", gauge("streamgauge_requests_in_flight", by="phase"))],
                NO_REQUESTS,
                stacked=True,
            ),
            timeseries(
                "Stalled requests",
                "short",
                "Open requests that have been silent for longer than --stall-after.",
                [Query("{{phase}}", gauge("streamgauge_requests_stalled", by="phase"))],
                NO_REQUESTS,
                stacked=True,
            ),
            timeseries(
                "Longest silence",
                "s",
                "The longest that any open request had been silent, at each scrape.",
                [Query("{{phase}}", silence)],
                NO_REQUESTS,
            ),
        ],
    )


def _concurrency_row() -> Row:
    smoothed = f"avg_over_time({select('streamgauge_requests_in_flight', APIS)}[{STEP.duration}])"
    load = Query("Open requests a replica", f"avg({total(smoothed, REPLICA)})")
    latencies = [("TTFT", TTFT, terms.NO_STREAMS), ("ITL", ITL, terms.NO_PACE)]
    return Row(
        "Latency against concurrency",
        columns=2,
        panels=[
            scatter(
                f"{name} against concurrency",
                "s",
                "Each point is one moment of the time range: the mean number of open requests on a"
                f" replica, and the p95 {name} at that moment. Capacity is where the points turn"
                " upward.",
                x=load,
                y=Query(f"{name} p95", quantile(95, metric)),
                empty=empty,
            )
            for name, metric, empty in latencies
        ],
    )


def build() -> Json:
    rows = [
        _summary_row(),
        _latency_row(),
        slowness.row(),
        _traffic_row(),
        _concurrency_row(),
        *workloads.rows(),
        proxy.row(),
    ]
    for row in rows:
        for panel in row.panels:
            if not any(BY_LABEL in target["expr"] for target in panel["targets"]):
                panel["description"] += " The Value filter does not narrow this."
    return dashboard(
        "streamgauge-overview",
        "streamgauge / Overview",
        "Latency, throughput and outcomes of LLM requests, as seen in front of the server.",
        [*VARIABLES, *LABEL_VARIABLES],
        rows,
    )
