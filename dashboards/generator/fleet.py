"""The dashboard for many replicas. It reads only recording rules, so its cost stays small."""

from .grafana import TOKEN_RATE, Json, Row, dashboard, graph, picker

NAMESPACES = '{namespace=~"$namespace"}'
MODELS = '{namespace=~"$namespace", model=~"$model"}'
REQUESTS = "model:streamgauge_requests:rate5m"
EMPTY = "No such requests, or the recording rules are not installed"


def _by_model(title: str, unit: str, text: str, expr: str) -> Json:
    return graph(title, unit, text, {"{{namespace}} {{model}}": expr}, EMPTY)


def _highest_pods(title: str, unit: str, text: str, rule: str) -> Json:
    return graph(title, unit, text, {"{{pod}} {{model}}": f"topk(10, {rule}{MODELS})"}, EMPTY)


HEALTH = [
    _by_model("Requests", "reqps", "Generation requests that end each second.", REQUESTS + MODELS),
    _by_model(
        "Failed",
        "percentunit",
        "The share of requests that failed. A caller's own mistake or cancellation is no failure.",
        f"model:streamgauge_failures:rate5m{MODELS}\n/ {REQUESTS}{MODELS}",
    ),
    _by_model(
        "Within SLO",
        "percentunit",
        "The share of requests that are known to have met every limit of --slo."
        " It needs that flag.",
        f"model:streamgauge_slo_good:ratio_rate5m{MODELS}",
    ),
]

SPEED = [
    _by_model(
        "TTFT p95",
        "s",
        "Time to first token. One stream in twenty waited longer.",
        f"model:streamgauge_ttft_seconds:p95_5m{MODELS}",
    ),
    _by_model(
        "ITL p95",
        "s",
        "Time between tokens. One stream in twenty was slower.",
        f"model:streamgauge_itl_seconds:p95_5m{MODELS}",
    ),
    _by_model(
        "Output tokens",
        TOKEN_RATE,
        "Tokens generated each second, over all requests whose count is known.",
        f"model:streamgauge_output_tokens:rate5m{MODELS} > 0",
    ),
]

OUTLIERS = [
    _highest_pods(
        "Slowest pods",
        "s",
        "The ten pods with the highest TTFT p95 at each moment.",
        "pod:streamgauge_ttft_seconds:p95_5m",
    ),
    _highest_pods(
        "Busiest pods",
        "short",
        "The ten pods with the most open requests at each moment.",
        "pod:streamgauge_requests_in_flight:avg5m",
    ),
]

DASHBOARD = dashboard(
    "fleet",
    "Fleet",
    "Every model and the pods that stand out, from the recording rules.",
    [
        picker("namespace", "Namespace", f"label_values({REQUESTS}, namespace)"),
        picker("model", "Model", f"label_values({REQUESTS}{NAMESPACES}, model)"),
    ],
    [
        Row("Each model, over 5 minutes", [HEALTH, SPEED]),
        Row("Pods that stand out, over 5 minutes", [OUTLIERS]),
    ],
)
