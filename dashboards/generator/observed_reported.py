"""The dashboard that sets the proxy's figures beside the server's own."""

from .grafana import MODEL_PICKER, POD_PICKERS, Json, Row, dashboard, graph, variable
from .queries import MODELS, PODS, gauge, quantile, rate

NO_TIMINGS = "No reply had the server's timings, or --metrics compact is set"
NO_SERVER = "No requests in this time, or this server's /metrics is not scraped"
SERVER_MODELS = f'{PODS}, model_name=~"$model"'

# Older Prometheus lacks `histogram_avg`, and refuses a query that only names it. So this hidden
# variable holds that name where a store has only native histograms, and a harmless one elsewhere.
NATIVE_MEAN = variable(
    "native_mean",
    "native_mean",
    "query_result(label_replace(count(last_over_time(streamgauge_e2el_seconds[$__range])"
    " unless last_over_time(streamgauge_e2el_seconds_count[$__range])),"
    ' "function", "histogram_avg", "", "")'
    ' or on () label_replace(vector(1), "function", "abs", "", ""))',
) | {"regex": '/function="(\\w+)"/', "hide": 2, "skipUrlSync": True}


def _mean(metric: str, where: str) -> str:
    return f"{rate(f'{metric}_sum', where)}\n/ {rate(f'{metric}_count', where)}"


def _our_mean(metric: str) -> str:
    return f"{_mean(metric, MODELS)}\nor ${{native_mean}}({rate(metric, MODELS)})"


def _beside(server: str, figure: str, text: str, reported: str, empty: str = NO_SERVER) -> Json:
    observed = _our_mean(f"streamgauge_{figure.lower()}_seconds")
    lines = {"observed": observed, "reported": reported}
    return graph(f"{server}: mean {figure}", "s", text, lines, empty)


def _open_requests(server: str, running: str, waiting: str, where: str) -> Json:
    return graph(
        f"{server}: open requests",
        "short",
        "Requests open at the proxy, beside those that the server is running or has queued. Any"
        " excess is held between the two.",
        {
            "observed": gauge("streamgauge_requests_in_flight", MODELS),
            "reported running": gauge(running, where),
            "reported waiting": gauge(waiting, where),
        },
        NO_SERVER,
    )


def _latencies(server: str) -> list[Json]:
    """vLLM and SGLang name their histograms alike."""
    histograms = {
        "TTFT": f"{server.lower()}:time_to_first_token_seconds",
        "ITL": f"{server.lower()}:request_time_per_output_token_seconds",
        "E2EL": f"{server.lower()}:e2e_request_latency_seconds",
    }
    return [
        _beside(server, figure, f"What callers saw, beside {name}.", _mean(name, SERVER_MODELS))
        for figure, name in histograms.items()
    ]


REPLIES = [
    graph(
        "TTFT that the server leaves out",
        "s",
        "For each request, observed TTFT less the server's own. It is the server's HTTP handling,"
        " tokenizing and queueing.",
        {"p95": quantile(95, "streamgauge_ttft_residual_seconds", MODELS)},
        NO_TIMINGS,
    ),
    *(
        _beside(
            "Replies",
            figure,
            "What callers saw, beside the timings in the replies. llama.cpp and Ollama's own API"
            " send those, as does vLLM with --enable-per-request-metrics.",
            _our_mean(f"streamgauge_server_{figure.lower()}_seconds"),
            NO_TIMINGS,
        )
        for figure in ("TTFT", "ITL")
    ),
]

VLLM = [
    *_latencies("vLLM"),
    _open_requests("vLLM", "vllm:num_requests_running", "vllm:num_requests_waiting", SERVER_MODELS),
]

SGLANG = [
    *_latencies("SGLang"),
    # With priority scheduling, these have a series for each priority beside the total.
    _open_requests(
        "SGLang",
        "sglang:num_running_reqs",
        "sglang:num_queue_reqs",
        f'{SERVER_MODELS}, priority=""',
    ),
]

TGI = [
    _beside(
        "TGI",
        "E2EL",
        "What callers saw, beside tgi_request_duration. TGI exports no TTFT.",
        _mean("tgi_request_duration", PODS),
    ),
    _open_requests("TGI", "tgi_batch_current_size", "tgi_queue_size", PODS),
]

LLAMACPP = [
    _beside(
        "llama.cpp",
        "ITL",
        "What callers saw, beside all decoding time over all tokens. Long replies weigh more in"
        " the server's figure.",
        f"{rate('llamacpp:tokens_predicted_seconds_total', PODS)}\n"
        f"/ {rate('llamacpp:tokens_predicted_total', PODS)}",
    ),
    _open_requests("llama.cpp", "llamacpp:requests_processing", "llamacpp:requests_deferred", PODS),
]

DASHBOARD = dashboard(
    "observed-reported",
    "Observed and reported",
    "The proxy's figures beside the server's own. Select the pods of one kind of server.",
    [*POD_PICKERS, MODEL_PICKER, NATIVE_MEAN],
    [
        Row("From the timings in each reply", [REPLIES]),
        Row("vLLM", [VLLM]),
        Row("SGLang", [SGLANG], collapsed=True),
        Row("TGI", [TGI], collapsed=True),
        Row("llama.cpp", [LLAMACPP], collapsed=True),
    ],
)
