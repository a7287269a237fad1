"""The dashboard for many replicas. It reads only recording rules, so its cost stays small."""

from . import terms
from .grafana import Json, Query, Row, dashboard, timeseries, values_of
from .promql import known, select

MODELS = 'namespace=~"$namespace", model=~"$model"'
WORST = 10


def _recorded(rule: str) -> str:
    return select(rule, MODELS)


def _panel(title: str, unit: str, text: str, expr: str, empty: str, legend: str) -> Json:
    empty = f"{empty}. Are the recording rules installed?"
    return timeseries(title, unit, text, [Query(legend, expr)], empty)


def _by_model(title: str, unit: str, text: str, expr: str, empty: str = terms.NO_REQUESTS) -> Json:
    return _panel(title, unit, text, known(expr), empty, "{{namespace}}/{{model}}")


def _worst_pods(title: str, unit: str, text: str, rule: str, empty: str) -> Json:
    text = f"The {WORST} highest at each moment. {text}"
    expr = f"topk({WORST}, {known(_recorded(rule))})"
    return _panel(title, unit, text, expr, empty, "{{pod}} {{model}}")


def _models_row() -> Row:
    requests = _recorded("model:streamgauge_requests:rate5m")
    failures = _recorded("model:streamgauge_failures:rate5m")
    # The rate is also 0 where no count is known.
    tokens = _recorded("model:streamgauge_output_tokens:rate5m") + " > 0"
    misses = _recorded("model:streamgauge_slo_misses:ratio_rate5m")
    cached = _recorded("model:streamgauge_cached_input_tokens:ratio_rate5m")
    lost = _recorded("model:streamgauge_interrupted_seconds:rate5m")
    latencies = [
        ("TTFT", terms.TTFT, "model:streamgauge_ttft_seconds:p95_5m", terms.NO_STREAMS),
        ("ITL", terms.ITL, "model:streamgauge_itl_seconds:p95_5m", terms.NO_PACE),
        ("E2EL", terms.E2EL, "model:streamgauge_e2el_seconds:p95_5m", terms.NO_COMPLETED),
    ]
    panels = [
        _by_model("Requests", "reqps", "Generation requests ending each second.", requests),
        _by_model("Failed", "percentunit", terms.FAILED, f"{failures} / {requests}"),
        _by_model("System TPS", terms.TOKEN_RATE, terms.SYSTEM_TPS, tokens, "No counted tokens"),
        *(
            _by_model(f"{name} p95", "s", text, _recorded(rule), empty)
            for name, text, rule, empty in latencies
        ),
        _by_model("Good", "percentunit", terms.GOOD, f"1 - {misses}", "No requests, or no --slo"),
        _by_model("Cached share", "percentunit", terms.CACHED, cached, terms.NO_CACHE),
        _by_model("Time lost to neighbours", terms.TIME_RATE, terms.INTERRUPTED, lost),
    ]
    return Row("Each model, over 5 minutes", panels)


def _pods_row() -> Row:
    panels = [
        _worst_pods(
            "Slowest pods: TTFT p95",
            "s",
            terms.TTFT,
            "pod:streamgauge_ttft_seconds:p95_5m",
            terms.NO_STREAMS,
        ),
        _worst_pods(
            "Busiest pods: open requests",
            "short",
            "The mean number of open generation requests.",
            "pod:streamgauge_requests_in_flight:avg5m",
            terms.NO_REQUESTS,
        ),
    ]
    return Row("Pods that stand out, over 5 minutes", panels, columns=2)


def build() -> Json:
    requests = "model:streamgauge_requests:rate5m"
    return dashboard(
        "streamgauge-fleet",
        "streamgauge / Fleet",
        "Every model and its outlying pods, from the recording rules.",
        [
            values_of("namespace", requests),
            values_of("model", select(requests, 'namespace=~"$namespace"')),
        ],
        [_models_row(), _pods_row()],
    )
