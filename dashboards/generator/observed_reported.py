"""The dashboard that sets the proxy's figures beside the server's own."""

from . import promql
from .grafana import Json, Query, Row, answer_to, dashboard, timeseries
from .promql import both, select, total
from .selection import APIS, MODELS, PODS, STEP, VARIABLES, percentiles
from .terms import E2EL, ITL, NOT_COMPACT, TOKEN_RATE, TTFT

NO_TIMINGS = "No reply had the server's timings" + NOT_COMPACT
NO_ENGINE = "No requests in this time, or this server's /metrics is not scraped"


def _rate(metric: str, where: str) -> str:
    return promql.rate(metric, where, "", STEP)


def _mean(metric: str, where: str) -> str:
    return promql.mean(metric, where, STEP)


def _per_request_row() -> Row:
    needs = (
        " Needs timings in the reply: llama.cpp, Ollama's own API, or vLLM with"
        " --enable-per-request-metrics."
    )
    pairs = [
        ("TTFT", TTFT, "streamgauge_ttft_seconds", "streamgauge_server_ttft_seconds"),
        ("ITL", ITL, "streamgauge_itl_seconds", "streamgauge_server_itl_seconds"),
    ]
    residual = timeseries(
        "TTFT residual",
        "s",
        "For each request, observed TTFT less the server's own. It is the HTTP handling,"
        f" tokenizing and queueing that the server leaves out, not proxy overhead.{needs}",
        percentiles("streamgauge_ttft_residual_seconds"),
        NO_TIMINGS,
    )
    means = [
        timeseries(
            f"Mean {name}",
            "s",
            f"{text} Reported covers only the replies that have timings.{needs}",
            [Query("observed", _mean(ours, APIS)), Query("reported", _mean(theirs, APIS))],
            NO_TIMINGS,
        )
        for name, text, ours, theirs in pairs
    ]
    return Row("From the timings in each reply", [residual, *means])


def _beside(title: str, text: str, observed: str, reported: str) -> Json:
    queries = [
        Query("observed", observed),
        Query("reported", reported),
        Query("residual", f"{observed} - {reported}"),
    ]
    text = f"{text} The residual is observed less reported."
    return timeseries(title, "s", text, queries, NO_ENGINE)


def _system_tps(name: str, tokens: str, where: str) -> Json:
    return timeseries(
        f"{name}: system TPS",
        TOKEN_RATE,
        f"Output tokens a second, beside the rate of {tokens}. Counts that are added when a"
        " request ends make a short window lumpy.",
        [
            Query("observed", _rate("streamgauge_output_tokens_total", MODELS)),
            Query("reported", _rate(tokens, where)),
        ],
        NO_ENGINE,
    )


def _open_requests(name: str, running: str, waiting: str, where: str) -> Json:
    return timeseries(
        f"{name}: open requests",
        "short",
        f"Requests open at the proxy, beside {running} and {waiting}. Any excess is held between"
        " the two.",
        [
            Query("observed", total(select("streamgauge_requests_in_flight", MODELS))),
            Query("reported running", total(select(running, where))),
            Query("reported waiting", total(select(waiting, where))),
        ],
        NO_ENGINE,
    )


def _histogram_engine_row(name: str, running: str, waiting: str, totals: str = "") -> Row:
    """vLLM and SGLang name their histograms alike. `totals` picks among the gauges' series."""
    prefix = name.lower()
    where = f'{PODS}, model_name=~"$model"'
    ttft = f"{prefix}:time_to_first_token_seconds"
    pairs = [
        ("TTFT", f"{TTFT} {name} also counts unstreamed requests.", "ttft", ttft),
        ("ITL", ITL, "itl", f"{prefix}:request_time_per_output_token_seconds"),
        ("E2EL", E2EL, "e2el", f"{prefix}:e2e_request_latency_seconds"),
    ]
    means = [
        _beside(
            f"{name}: mean {title}",
            f"{text} Reported is {theirs}.",
            _mean(f"streamgauge_{ours}_seconds", MODELS),
            _mean(theirs, where),
        )
        for title, text, ours, theirs in pairs
    ]
    tail = timeseries(
        f"{name}: TTFT p95",
        "s",
        f"{TTFT} {name}'s buckets are coarse, so trust the means for small differences.",
        [
            Query("observed", promql.quantile(95, "streamgauge_ttft_seconds", MODELS, "", STEP)),
            Query("reported", promql.quantile(95, ttft, where, "", STEP)),
        ],
        NO_ENGINE,
    )
    load = [
        _system_tps(name, f"{prefix}:generation_tokens_total", where),
        _open_requests(name, running, waiting, both(where, totals)),
    ]
    return Row(name, [*means, tail, *load], collapsed=name != "vLLM")


def _tgi_row() -> Row:
    panels = [
        _beside(
            "TGI: mean E2EL",
            f"{E2EL} Reported is tgi_request_duration. TGI exports no TTFT.",
            _mean("streamgauge_e2el_seconds", MODELS),
            _mean("tgi_request_duration", PODS),
        ),
        _system_tps("TGI", "tgi_request_generated_tokens_sum", PODS),
        _open_requests("TGI", "tgi_batch_current_size", "tgi_queue_size", PODS),
    ]
    return Row("TGI", panels, collapsed=True)


def _llamacpp_row() -> Row:
    name, tokens = "llama.cpp", "llamacpp:tokens_predicted_total"
    panels = [
        _beside(
            f"{name}: mean ITL",
            f"{ITL} Reported is all decoding time over all tokens, so long replies weigh more.",
            _mean("streamgauge_itl_seconds", MODELS),
            f"{_rate('llamacpp:tokens_predicted_seconds_total', PODS)} / {_rate(tokens, PODS)}",
        ),
        _system_tps(name, tokens, PODS),
        _open_requests(name, "llamacpp:requests_processing", "llamacpp:requests_deferred", PODS),
    ]
    return Row(name, panels, collapsed=True)


def build() -> Json:
    return dashboard(
        "streamgauge-observed-reported",
        "streamgauge / Observed and reported",
        "The proxy's figures beside the server's own. Select the pods of one kind of server."
        " Servers have no API label, so that variable applies to the first row only.",
        [*VARIABLES, answer_to(promql.NATIVE_MEAN, name="native_mean", label="function")],
        [
            _per_request_row(),
            _histogram_engine_row("vLLM", "vllm:num_requests_running", "vllm:num_requests_waiting"),
            # With priority scheduling, these have a series for each priority beside the total.
            _histogram_engine_row(
                "SGLang", "sglang:num_running_reqs", "sglang:num_queue_reqs", 'priority=""'
            ),
            _tgi_row(),
            _llamacpp_row(),
        ],
    )
