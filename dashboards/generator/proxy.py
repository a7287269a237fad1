"""The overview's row about the proxy itself."""

from . import promql
from .grafana import Json, Query, Row, timeseries
from .promql import both, less, select, total
from .selection import BUILD, PODS, STEP, quantile, rate
from .terms import FAILING_CODE, NO_PROXY, NO_REQUESTS, REPLICA

NO_PROCESS = "No proxy on Linux was scraped"


def _of_proxies(expr: str) -> list[Query]:
    """Keeps streamgauge's share of a `process_*` metric, which most exporters have."""
    return [Query("{{pod}}", total(f"{expr} and on (job, instance) {BUILD}", REPLICA))]


def _rate_for_all_models(metric: str, by: str, where: str = "") -> str:
    return promql.rate(metric, both(PODS, where), by, STEP)


def _resources() -> list[Json]:
    return [
        timeseries(
            "Proxies",
            "short",
            "Proxies that answered their last scrape, by version.",
            [Query("{{version}}", total(BUILD, "version"))],
            NO_PROXY,
            stacked=True,
        ),
        timeseries(
            "CPU",
            "suffix: cores",
            "The proxy's CPU time a second.",
            _of_proxies(f"rate({select('process_cpu_seconds_total', PODS)}[{STEP.duration}])"),
            NO_PROCESS,
        ),
        timeseries(
            "Memory",
            "bytes",
            "Resident memory, tokenizers included.",
            _of_proxies(select("process_resident_memory_bytes", PODS)),
            NO_PROCESS,
        ),
        timeseries(
            "File descriptors",
            "percentunit",
            "Open descriptors as a share of the limit. A stream holds two.",
            _of_proxies(f"{select('process_open_fds', PODS)} / {select('process_max_fds', PODS)}"),
            NO_PROCESS,
        ),
    ]


def _unmeasured() -> list[Json]:
    requests = "streamgauge_requests_total"
    unreadable = rate(requests, 'outcome="unmeasured"')
    load_failures = _rate_for_all_models("streamgauge_tokenizer_load_failures_total", REPLICA)
    return [
        timeseries(
            "Dropped measurements",
            "ops",
            "Measurements given up so that traffic would not wait, over all models and APIs.",
            [Query("{{reason}}", _rate_for_all_models("streamgauge_dropped_total", "reason"))],
            NO_PROXY,
        ),
        timeseries(
            "Source of token counts",
            "reqps",
            "Where each request's count came from. Those under none add nothing to ITL or any"
            " token rate: give the proxy a --tokenizer.",
            [Query("{{source}}", rate("streamgauge_token_counts_total", by="source"))],
            NO_REQUESTS,
            stacked=True,
        ),
        timeseries(
            "Tokenizers that failed to load",
            "ops",
            "Failed tries to load a --tokenizer. The proxy's log gives the cause, and the server's"
            " own counts are used meanwhile.",
            [Query("{{pod}}", load_failures)],
            NO_PROXY,
        ),
        timeseries(
            "Unreadable replies",
            "reqps",
            "2xx replies in a type or encoding that the proxy can't read.",
            [Query("unmeasured", f"{unreadable}\nor 0 * {rate(requests)}")],
            NO_REQUESTS,
        ),
    ]


def _forwarding() -> list[Json]:
    other_paths = "streamgauge_passthrough_requests_total"
    or_zero = f"\nor on () 0 * sum({BUILD})"
    unmonitored = less(
        _rate_for_all_models(other_paths, ""),
        _rate_for_all_models("streamgauge_passthrough_monitoring_requests_total", ""),
    )
    refusals = _rate_for_all_models("streamgauge_overload_refusals_total", REPLICA)
    return [
        timeseries(
            "Other paths",
            "reqps",
            "Requests forwarded without being measured, less scrapes and health checks, of which an"
            " endpoint picker sends many. If inference traffic lands here, add a --route.",
            [Query("passed through", f"clamp_min({unmonitored}, 0){or_zero}")],
            NO_PROXY,
        ),
        timeseries(
            "Failures on other paths",
            "reqps",
            "Unmeasured requests that got 408, 424, 429 or 5xx, with scrapes, health checks and the"
            " proxy's own refusals.",
            [Query("{{code}}", _rate_for_all_models(other_paths, "code", FAILING_CODE) + or_zero)],
            NO_PROXY,
            stacked=True,
        ),
        timeseries(
            "Refused by the proxy",
            "reqps",
            "Requests that the proxy answered with 503, as --max-connections was reached.",
            [Query("{{pod}}", refusals)],
            NO_PROXY,
        ),
        timeseries(
            "Added delay p99",
            "s",
            "From the kernel's receipt of a piece of a reply until the proxy passed it on."
            " Under 1 ms is normal. A wait for a slow client is left out.",
            [Query("{{pod}}", quantile(99, "streamgauge_added_delay_seconds", REPLICA))],
            "No replies through a proxy on Linux",
        ),
    ]


def row() -> Row:
    panels = [*_resources(), *_unmeasured(), *_forwarding()]
    return Row("The proxy, and what it could not measure", panels, columns=4)
