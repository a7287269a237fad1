"""The dashboard about the proxy itself."""

from .grafana import POD_PICKERS, Row, dashboard, graph
from .queries import PODS, REPLICA, REPLICA_LEGEND, gauge, quantile, rate

NO_PROXY = "No proxy found"
NO_PROCESS = "No proxy on Linux found"


def _of_proxies(expr: str) -> dict[str, str]:
    """Most exporters have the `process_*` metrics, so this keeps only the proxies' own."""
    return {REPLICA_LEGEND: f"{expr}\nand on ({REPLICA}) streamgauge_build_info{{{PODS}}}"}


FORWARDING = [
    graph(
        "Added delay p99",
        "s",
        "How long a piece of a reply waits in the proxy. Under 1 ms is normal.",
        {REPLICA_LEGEND: quantile(99, "streamgauge_added_delay_seconds", PODS, REPLICA)},
        "No replies through a proxy on Linux",
    ),
    graph(
        "Refused requests",
        "reqps",
        "Requests that the proxy answered with 503, because it had reached --max-connections.",
        {REPLICA_LEGEND: rate("streamgauge_overload_refusals_total", PODS, REPLICA)},
        NO_PROXY,
    ),
    graph(
        "Proxies",
        "short",
        "How many proxies are reporting, by version.",
        {"{{version}}": gauge("streamgauge_build_info", PODS, "version")},
        NO_PROXY,
        stacked=True,
    ),
]

RESOURCES = [
    graph(
        "CPU",
        "suffix: cores",
        "The CPU that each proxy uses.",
        _of_proxies(f"rate(process_cpu_seconds_total{{{PODS}}}[$__rate_interval])"),
        NO_PROCESS,
    ),
    graph(
        "Memory",
        "bytes",
        "Resident memory, tokenizers included.",
        _of_proxies(f"process_resident_memory_bytes{{{PODS}}}"),
        NO_PROCESS,
    ),
    graph(
        "File descriptors",
        "percentunit",
        "Open descriptors as a share of the limit. A stream holds two.",
        _of_proxies(f"process_open_fds{{{PODS}}} / process_max_fds{{{PODS}}}"),
        NO_PROCESS,
    ),
]

MEASURING = [
    graph(
        "Dropped measurements",
        "ops",
        "Measurements given up so that traffic would not wait. The runbook explains each reason.",
        {"{{reason}}": rate("streamgauge_dropped_total", PODS, "reason")},
        NO_PROXY,
    ),
    graph(
        "Source of token counts",
        "reqps",
        "Where each request's count came from. Those under none have no ITL.",
        {"{{source}}": rate("streamgauge_token_counts_total", PODS, "source")},
        stacked=True,
    ),
    graph(
        "Tokenizer load failures",
        "ops",
        "Failed tries to load a --tokenizer. The proxy's log gives the cause.",
        {REPLICA_LEGEND: rate("streamgauge_tokenizer_load_failures_total", PODS, REPLICA)},
        NO_PROXY,
    ),
    graph(
        "Other paths",
        "reqps",
        "Requests that are forwarded without being measured, by status. If there are many more"
        " than health checks and scrapes, inference may need a --route.",
        {
            "{{code}}": rate("streamgauge_passthrough_requests_total", PODS, "code"),
            "health checks and scrapes": rate(
                "streamgauge_passthrough_monitoring_requests_total", PODS
            ),
        },
    ),
]

DASHBOARD = dashboard(
    "proxy",
    "Proxy",
    "The health of the proxy itself.",
    POD_PICKERS,
    [
        Row("Is it in the way?", [FORWARDING, RESOURCES]),
        Row("Does it measure everything?", [MEASURING]),
    ],
)
