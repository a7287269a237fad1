"""The dashboard for work other than generation."""

from .grafana import MODEL_PICKER, POD_PICKERS, TOKEN_RATE, Json, Row, dashboard, graph
from .queries import FAILED, MODELS, OTHER_APIS, gauge, quantile, rate, share

REQUESTS = "streamgauge_requests_total"
OTHERS = f'{MODELS}, api=~"{OTHER_APIS}"'


def _p95(title: str, text: str, metric: str) -> Json:
    return graph(f"{title} p95", "s", text, {"{{model}}": quantile(95, metric, MODELS, "model")})


TRAFFIC = [
    graph(
        "Outcomes",
        "reqps",
        "Requests that end each second, by API and by how they ended.",
        {"{{api}} {{outcome}}": f"{rate(REQUESTS, OTHERS, 'api, outcome')} > 0"},
        stacked=True,
    ),
    graph(
        "Failed",
        "percentunit",
        "The share of requests that failed. A caller's own mistake or cancellation is no failure.",
        {"{{api}}": share(REQUESTS, OTHERS, FAILED, "api")},
    ),
    graph(
        "Open requests",
        "short",
        "Requests that have not ended yet. Those of a generation API are prefill legs.",
        {"{{api}}": gauge("streamgauge_other_requests_in_flight", MODELS, "api")},
        stacked=True,
    ),
]

POOLING = [
    _p95("Reply time", "From arrival to the end of the reply.", "streamgauge_pooling_e2el_seconds"),
    graph(
        "Input tokens",
        TOKEN_RATE,
        "Tokens read each second, where the server reports them.",
        {"{{api}}": f"{rate('streamgauge_input_tokens_total', OTHERS, 'api')} > 0"},
        "No such request reported its input tokens",
        stacked=True,
    ),
]

AUDIO = [
    _p95(
        "Transcription: first text",
        "From a streamed request's arrival to its first text, upload included.",
        "streamgauge_transcription_ttft_seconds",
    ),
    _p95(
        "Transcription: last text",
        "From arrival to the last text, upload included.",
        "streamgauge_transcription_e2el_seconds",
    ),
    _p95(
        "Speech: first audio", "From arrival to the first audio.", "streamgauge_speech_ttft_seconds"
    ),
    _p95(
        "Speech: last audio", "From arrival to the last audio.", "streamgauge_speech_e2el_seconds"
    ),
]

PREFILL = [
    graph(
        "Prefill outcomes",
        "reqps",
        "Requests in which a router asks for the prefill alone. The caller's own request is"
        " measured on the server that decodes.",
        {"{{outcome}}": f"{rate('streamgauge_prefill_legs_total', MODELS, 'outcome')} > 0"},
        stacked=True,
    ),
    _p95("Prefill time", "From arrival to the reply.", "streamgauge_prefill_leg_seconds"),
]

DASHBOARD = dashboard(
    "workloads",
    "Other workloads",
    "Embeddings, rerank, classify, transcription, speech and prefill legs.",
    [*POD_PICKERS, MODEL_PICKER],
    [
        Row("Is it healthy?", [TRAFFIC]),
        Row("Embeddings, rerank and classify", [POOLING]),
        Row("Audio", [AUDIO]),
        Row("Prefill legs", [PREFILL]),
    ],
)
