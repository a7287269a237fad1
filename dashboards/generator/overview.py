"""The dashboard to open first: is it healthy, and if not, who is affected and why?"""

from .grafana import (
    MODEL_PICKER,
    POD_PICKERS,
    TIME_RATE,
    TOKEN_RATE,
    Row,
    dashboard,
    graph,
    picker,
    stat,
    variable,
)
from .queries import (
    FAILED,
    MODELS,
    OTHER_APIS,
    PODS,
    REPLICA,
    REPLICA_LEGEND,
    gauge,
    percentiles,
    quantile,
    rate,
    share,
    total,
)

REQUESTS = "streamgauge_requests_total"
TTFT = "streamgauge_ttft_seconds"
ITL = "streamgauge_itl_seconds"

APIS = f'{MODELS}, api=~"$api"'
# Only for the metrics that carry the labels of --label. It would empty any other.
CHOSEN = f'{APIS}, $label=~"$value"'

NO_STREAMS = "No streams in this time"
NO_TOKENS = "No token counts: the proxy's log says why"

# With no value of its own, All stands for the listed APIs, which keeps other workloads out.
API = picker(
    "api", "API", f'label_values({REQUESTS}{{{MODELS}, api!~"{OTHER_APIS}"}}, api)', all_value=""
)
LABEL = variable("label", "Label", f"label_names({REQUESTS})") | {
    "description": "What to split by: the model, the pod, or a --label such as a team.",
    "regex": "/^(?!(?:__name__|code|outcome|stream)$).+/",
    "current": {"text": "model", "value": "model"},
    # Before the first request there is nothing to choose, and Grafana falls back to All.
    "includeAll": True,
    "allValue": "model",
}
VALUE = picker("value", "Value", f"label_values({REQUESTS}{{{APIS}}}, $label)") | {
    "description": "Shows only these values of Label. It does not narrow Hung engines,"
    " Longest silence, Waiting requests, Prompt size or Model loading."
}

NOW = [
    stat(
        "Requests",
        "reqps",
        "Generation requests that end each second.",
        rate(REQUESTS, CHOSEN),
        "No requests",
    ),
    stat(
        "Failed",
        "percentunit",
        "The share of requests that failed. A caller's own mistake or cancellation is no failure.",
        share(REQUESTS, CHOSEN, FAILED),
        "No requests",
        red_from=0.05,
    ),
    stat(
        "Within SLO",
        "percentunit",
        "The share of requests that met every limit of --slo. One that lacks a figure, as an"
        " unstreamed one lacks TTFT, has not met that limit.",
        share("streamgauge_slo_requests_total", CHOSEN, 'result="good"'),
        "No requests, or no --slo",
    ),
    stat(
        "TTFT p95",
        "s",
        "Time to first token. One stream in twenty waited longer.",
        quantile(95, TTFT, CHOSEN),
        "No streams",
    ),
    stat(
        "ITL p95",
        "s",
        "Time between tokens. One stream in twenty was slower.",
        quantile(95, ITL, CHOSEN),
        "No streams with token counts",
    ),
    stat(
        "Hung engines",
        "short",
        "Engines that have kept requests waiting for --hang-after with no progress at all.",
        gauge("streamgauge_upstream_hung", PODS),
        "No proxy found",
        red_from=1,
    ),
]

LATENCY = [
    graph(
        "Time to first token (TTFT)",
        "s",
        "From a streamed request's arrival to its first output.",
        percentiles(TTFT, CHOSEN),
        NO_STREAMS,
    ),
    graph(
        "Time between tokens (ITL)",
        "s",
        "The mean time from one token to the next, for each stream. Other tools call it TPOT.",
        percentiles(ITL, CHOSEN),
        NO_TOKENS,
    ),
    graph(
        "Time to last token (E2EL)",
        "s",
        "From a completed request's arrival to its last output. Longer replies raise it too.",
        percentiles("streamgauge_e2el_seconds", CHOSEN),
    ),
]

TRAFFIC = [
    graph(
        "Outcomes",
        "reqps",
        "Requests that end each second, by how they ended.",
        {"{{outcome}}": f"{rate(REQUESTS, CHOSEN, 'outcome')} > 0"},
        stacked=True,
    ),
    graph(
        "Output tokens",
        TOKEN_RATE,
        "Tokens generated each second, over all requests whose count is known.",
        # The counter stands still while no count is known, which must not read as 0.
        {"{{model}}": f"{rate('streamgauge_output_tokens_total', CHOSEN, 'model')} > 0"},
        NO_TOKENS,
        stacked=True,
    ),
    graph(
        "Longest silence",
        "s",
        "The longest that any open stream has gone without progress. A line that only climbs is a"
        " stuck stream.",
        {"{{phase}}": f"max by (phase) (streamgauge_longest_silence_seconds{{{APIS}}})"},
    ),
]

WHO = [
    graph(
        "Failures by $label",
        "reqps",
        "Requests that fail each second. Choose pod under Label to look for one bad replica.",
        {"{{$label}}": rate(REQUESTS, f"{CHOSEN}, {FAILED}", "$label")},
        "No failures",
    ),
    graph(
        "TTFT p95 by $label",
        "s",
        "Who waits longest for a first token.",
        {"{{$label}}": quantile(95, TTFT, CHOSEN, "$label")},
        NO_STREAMS,
    ),
    graph(
        "ITL p95 by $label",
        "s",
        "Whose tokens come most slowly.",
        {"{{$label}}": quantile(95, ITL, CHOSEN, "$label")},
        NO_TOKENS,
    ),
    graph(
        "TTFT p95 by replica",
        "s",
        "One line above the others is a slow or overloaded replica.",
        {REPLICA_LEGEND: quantile(95, TTFT, CHOSEN, REPLICA)},
        NO_STREAMS,
    ),
]

WAITING = f'streamgauge_requests_in_flight{{{APIS}, phase="waiting"}}'
LOAD = [
    graph(
        "Requests by $label",
        "reqps",
        "Requests that end each second. If this rose with TTFT, it shows whose load grew.",
        {"{{$label}}": rate(REQUESTS, CHOSEN, "$label")},
        stacked=True,
    ),
    graph(
        "Waiting requests",
        "short",
        "Requests that have had no output yet, on each replica. If this rose with TTFT, there is"
        " a queue.",
        {REPLICA_LEGEND: total(f"avg_over_time({WAITING}[$__rate_interval])", REPLICA)},
    ),
    graph(
        "Prompt size",
        "suffix: tok",
        "Input tokens in one request. Longer prompts take longer to read, which raises TTFT.",
        {"p95": quantile(95, "streamgauge_request_input_tokens", APIS)},
        "No token counts",
    ),
]

CACHED = rate("streamgauge_cached_input_tokens_total", CHOSEN, "$label")
CACHE_REPORTED = rate("streamgauge_cache_reported_input_tokens_total", CHOSEN, "$label")
REUSABLE = rate("streamgauge_reusable_prompt_bytes_total", CHOSEN, "$label")
PROMPTS = rate("streamgauge_prompt_bytes_total", CHOSEN, "$label")
REREAD_TOKENS = rate("streamgauge_reread_input_tokens_total", CHOSEN, "$label")
REREAD_BYTES = rate("streamgauge_reread_prompt_bytes_total", CHOSEN, "$label")
NO_PROMPTS = "No prompts, or --no-conversations is set"
CACHE = [
    graph(
        "Reusable by $label",
        "percentunit",
        "The share of the prompts that a cache could have had. If it is low, look at the clients or"
        " the routing, and if only the cache's hits are low, at the engine.",
        {"{{$label}}": f"{REUSABLE}\n/ {PROMPTS}"},
        NO_PROMPTS,
    ),
    graph(
        "Cache hits by $label",
        "percentunit",
        "The share of input tokens that the server read from its cache. When it falls, the same"
        " prompts take longer.",
        {"{{$label}}": f"{CACHED}\n/ {CACHE_REPORTED}"},
        "No reply reported cached tokens",
    ),
    graph(
        "Cache misses by $label",
        "reqps",
        "Turns whose history was read again. Move what changes to the end (prompt_changed), route"
        " by session (served_elsewhere), or give the cache more room (not_kept).",
        {"{{$label}} {{reason}}": rate("streamgauge_cache_misses_total", CHOSEN, "$label, reason")},
        "No miss was seen",
        stacked=True,
    ),
    graph(
        "Read again by $label",
        "suffix:/s",
        "What the misses cost each second, in input tokens. Where the server does not count its"
        " input, it is in bytes of prompt.",
        {
            "{{$label}} tokens": REREAD_TOKENS,
            "{{$label}} bytes": f"{REREAD_BYTES}\nunless {REREAD_TOKENS}",
        },
        NO_PROMPTS,
    ),
]

ENGINE = [
    graph(
        "Interruptions caused by $label",
        TIME_RATE,
        "Time that other streams stood still while the engine read these callers' prompts. It is"
        " inferred from timing.",
        {"{{$label}}": rate("streamgauge_interrupting_seconds_total", CHOSEN, "$label")},
        stacked=True,
    ),
    graph(
        "Model loading",
        TIME_RATE,
        "Time that requests waited for their model to load.",
        {"{{model}}": rate("streamgauge_model_load_seconds_total", APIS, "model")},
        "No load was reported. Only Ollama's own API does so",
        stacked=True,
    ),
]

DASHBOARD = dashboard(
    "overview",
    "Overview",
    "Whether text generation is healthy, and if not, who is affected and why.",
    [*POD_PICKERS, MODEL_PICKER, API, LABEL, VALUE],
    [
        Row("Is it healthy?", [NOW, LATENCY, TRAFFIC]),
        Row("Who is affected?", [WHO]),
        Row("Why?", [LOAD, CACHE, ENGINE]),
    ],
)
