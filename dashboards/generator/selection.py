"""The variables of the dashboards that read the proxy's own series, and queries that obey them."""

from . import promql
from .grafana import Json, Query, label_picker, values_of
from .promql import Window, both, known, select, share, total
from .terms import FAILURES

PODS = 'namespace=~"$namespace", pod=~"$pod"'
MODELS = f'{PODS}, model=~"$model"'
APIS = f'{MODELS}, api=~"$api"'
BY_LABEL = '$label=~"$value"'
BUILD = select("streamgauge_build_info", PODS)

STEP = Window("$__rate_interval", "$__rate_interval_ms / 1000", PODS)
RANGE = Window("$__range", "$__range_s", PODS)

# The metrics that carry the labels of --label. A filter on one would empty any other.
LABELLED = {
    f"streamgauge_{name}"
    for name in (
        "requests_total",
        "input_tokens_total",
        "output_tokens_total",
        "cached_input_tokens_total",
        "cache_reported_input_tokens_total",
        "slo_requests_total",
        "interrupted_seconds_total",
        "interrupting_seconds_total",
        "ttft_seconds",
        "itl_seconds",
        "e2el_seconds",
    )
}

VARIABLES = [
    values_of("namespace", "streamgauge_build_info"),
    values_of("pod", 'streamgauge_build_info{namespace=~"$namespace"}'),
    values_of("model", select("streamgauge_requests_total", PODS)),
    values_of("api", select("streamgauge_requests_total", MODELS), title="API"),
]
LABEL_VARIABLES: list[Json] = [
    label_picker(
        "streamgauge_requests_total",
        default="model",
        hidden=["__name__", "code", "outcome", "stream"],
    ),
    values_of("$label", select("streamgauge_requests_total", APIS), name="value"),
]


def selected(metric: str, where: str = "") -> str:
    return both(APIS, BY_LABEL if metric in LABELLED else "", where)


def gauge(metric: str, where: str = "", by: str = "") -> str:
    return total(select(metric, selected(metric, where)), by)


def rate(metric: str, where: str = "", by: str = "") -> str:
    return promql.rate(metric, selected(metric, where), by, STEP)


def token_rate(metric: str, where: str = "", by: str = "") -> str:
    """A counter of tokens stays at 0 while no count is known, which must not read as no tokens."""
    return f"{rate(metric, where, by)}\nand {gauge(metric, where, by)} > 0"


def quantile(percent: int, metric: str, by: str = "") -> str:
    return known(promql.quantile(percent, metric, selected(metric), by, STEP))


def percentiles(metric: str, exemplars: bool = False) -> list[Query]:
    return [Query(f"p{p}", quantile(p, metric), exemplars and p == 99) for p in (50, 95, 99)]


def failed_share(metric: str, where: str) -> str:
    failures = "\nor ".join(rate(metric, both(where, kind), "outcome") for kind in FAILURES)
    return share(total(failures), rate(metric, where))
