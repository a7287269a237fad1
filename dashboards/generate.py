#!/usr/bin/env python3
"""The source of both dashboards. Run it to rewrite the JSON files and the chart's copies."""

import json
from pathlib import Path

from grafana import Json, Query, Row, dashboard, heatmap, scatter, stat, timeseries

HERE = Path(__file__).resolve().parent
CHART_FILES = HERE.parent / "charts/streamgauge/files"

PODS = 'namespace=~"$namespace", pod=~"$pod"'
MODELS = f'{PODS}, model=~"$model"'
REQUESTS = f'{MODELS}, api=~"$api"'
POOLING_APIS = "embeddings|rerank|classify"
# The counter of requests has every workload. The histograms and gauges need no such filter.
ONLY_GENERATION = f'api!~"{POOLING_APIS}|transcription|speech"'
GENERATION = f"{REQUESTS}, {ONLY_GENERATION}"
REPLICA = "namespace, pod, instance"
BUILD = f"streamgauge_build_info{{{PODS}}}"


def total(expr: str, by: str = "") -> str:
    return f"sum by ({by}) ({expr})" if by else f"sum({expr})"


def rate(metric: str, where: str = REQUESTS, by: str = "") -> str:
    return total(f"rate({metric}{{{where}}}[$__rate_interval])", by)


def gauge(metric: str, where: str = REQUESTS, by: str = "") -> str:
    return total(f"{metric}{{{where}}}", by)


def quantile(percent: int, metric: str, where: str = REQUESTS, by: str = "le") -> str:
    return f"histogram_quantile({percent / 100}, {rate(f'{metric}_bucket', where, by)})"


def mean(metric: str, where: str = REQUESTS) -> str:
    return f"{rate(f'{metric}_sum', where)} / {rate(f'{metric}_count', where)}"


def share(part: str, whole: str) -> str:
    """A ratio that reads 0, and not "no data", while only the whole has series."""
    return f"({part} or 0 * {whole}) / {whole}"


def percentiles(metric: str, exemplars: bool = False) -> list[Query]:
    return [Query(f"p{p}", quantile(p, metric), exemplars and p == 99) for p in (50, 95, 99)]


def own(expr: str) -> str:
    """Keeps streamgauge's share of a `process_*` metric, which most exporters have."""
    return total(f"{expr} and on (job, instance) {BUILD}", REPLICA)


TTFT = "From a request's arrival to its first answer, reasoning or tool-call output. Streams only."
ITL = (
    "For each completed stream, (last output - first output) / (output tokens - 1),"
    " less reasoning tokens that were never streamed. Other tools call it TPOT."
)
E2EL = (
    "From a request's arrival to its last output, or to the end of an unstreamed body."
    " Completed requests only."
)
USER_TPS = "For each completed request, output tokens / E2EL: the rate that one user sees."
SYSTEM_TPS = "Output tokens a second, over all selected requests whose token count is known."
FAILED = (
    "Requests that ended incomplete, stream_error, malformed, upstream_error or timeout, or with"
    " status 408, 424, 429 or 5xx, as a share of all. Other 4xx statuses and cancellations are"
    " not failures."
)
GOOD = "A request is good if it completes within every limit of --slo. Empty without that flag."
LOAD = (
    "Each point is one moment of the time range: the mean number of open requests on a replica,"
    " and the p95 {} at that moment. Capacity is where the points turn upward."
)
# In step with model:streamgauge_failures:rate5m in rules.yaml.
FAILURES = (
    'outcome=~"incomplete|stream_error|malformed|upstream_error|timeout"',
    'outcome="http_error", code=~"408|424|429|5.."',
)


def failed_share(metric: str, where: str) -> str:
    failures = " or ".join(rate(metric, f"{where}, {kind}", "outcome") for kind in FAILURES)
    return share(total(failures), rate(metric, where))


def summary_row() -> Row:
    failed = failed_share("streamgauge_requests_total", GENERATION)
    requests = rate("streamgauge_requests_total", GENERATION)
    good = rate("streamgauge_slo_requests_total", f'{REQUESTS}, result="good"')
    judged = rate("streamgauge_slo_requests_total")
    return Row(
        "Now",
        columns=6,
        height=4,
        panels=[
            stat("Requests", "reqps", "Generation requests ending each second.", requests),
            stat(
                "System TPS", "suffix: tok/s", SYSTEM_TPS, rate("streamgauge_output_tokens_total")
            ),
            stat("TTFT p95", "s", TTFT, quantile(95, "streamgauge_ttft_seconds")),
            stat("ITL p95", "s", ITL, quantile(95, "streamgauge_itl_seconds")),
            stat("Failed", "percentunit", FAILED, failed),
            stat("Good", "percentunit", GOOD, share(good, judged)),
        ],
    )


def latency_row() -> Row:
    histograms = [
        ("TTFT", "s", TTFT, "streamgauge_ttft_seconds"),
        ("ITL", "s", ITL, "streamgauge_itl_seconds"),
        ("E2EL", "s", E2EL, "streamgauge_e2el_seconds"),
        ("Tokens per second", "suffix: tok/s", USER_TPS, "streamgauge_tokens_per_second"),
    ]
    lines, maps = [], []
    for title, unit, text, metric in histograms:
        queries = percentiles(metric, exemplars=True)
        if metric == "streamgauge_tokens_per_second":
            # The slowest users are in the low percentiles.
            queries = [Query(f"p{p}", quantile(p, metric), p == 1) for p in (50, 5, 1)]
        lines.append(timeseries(title, unit, text, queries))
        text = f"{text} Colour is requests a second in each bucket."
        maps.append(heatmap(f"{title} distribution", unit, text, rate(f"{metric}_bucket", by="le")))
    by_model = quantile(95, "streamgauge_ttft_seconds", by="le, model")
    by_pod = quantile(95, "streamgauge_ttft_seconds", by=f"le, {REPLICA}")
    detail = [
        timeseries("TTFT p95 by model", "s", TTFT, [Query("{{model}}", by_model)]),
        timeseries("TTFT p95 by pod", "s", TTFT, [Query("{{pod}}", by_pod)]),
        timeseries(
            "First answer",
            "s",
            "From a request's arrival to its first output that is not reasoning.",
            percentiles("streamgauge_first_answer_seconds"),
        ),
        timeseries(
            "Gap between events",
            "s",
            "Time between two output events of one choice. It shows the pauses that ITL averages"
            " away. An event may hold several tokens.",
            percentiles("streamgauge_event_gap_seconds"),
        ),
    ]
    return Row("Latency", columns=4, panels=lines + maps + detail)


def traffic_row() -> Row:
    silence = f"max by (phase) (streamgauge_longest_silence_seconds{{{REQUESTS}}})"
    return Row(
        "Traffic",
        panels=[
            timeseries(
                "System TPS by model",
                "suffix: tok/s",
                SYSTEM_TPS,
                [Query("{{model}}", rate("streamgauge_output_tokens_total", by="model"))],
                stacked=True,
            ),
            timeseries(
                "Outcomes",
                "reqps",
                "Requests ending each second. Each has exactly one outcome, so the top of the"
                " stack is the request rate.",
                [Query("{{outcome}}", rate("streamgauge_requests_total", GENERATION, "outcome"))],
                stacked=True,
            ),
            timeseries(
                "Goodput",
                "reqps",
                f"Goodput is the rate of good requests. {GOOD}",
                [Query("{{result}}", rate("streamgauge_slo_requests_total", by="result"))],
                stacked=True,
            ),
            timeseries(
                "Open requests",
                "short",
                "Requests open at each scrape: waiting for their first output, or generating.",
                [Query("{{phase}}", gauge("streamgauge_requests_in_flight", by="phase"))],
                stacked=True,
            ),
            timeseries(
                "Stalled requests",
                "short",
                "Open requests that have been silent for longer than --stall-after.",
                [Query("{{phase}}", gauge("streamgauge_requests_stalled", by="phase"))],
                stacked=True,
            ),
            timeseries(
                "Longest silence",
                "s",
                "The longest that any open request had been silent, at each scrape.",
                [Query("{{phase}}", silence)],
            ),
        ],
    )


def concurrency_row() -> Row:
    smoothed = f"avg_over_time(streamgauge_requests_in_flight{{{REQUESTS}}}[$__rate_interval])"
    load = Query("Open requests a replica", f"avg({total(smoothed, REPLICA)})")
    latencies = {"TTFT": "streamgauge_ttft_seconds", "ITL": "streamgauge_itl_seconds"}
    return Row(
        "Latency against concurrency",
        columns=2,
        panels=[
            scatter(
                f"{name} against concurrency",
                "s",
                LOAD.format(name),
                x=load,
                y=Query(f"{name} p95", quantile(95, metric)),
            )
            for name, metric in latencies.items()
        ],
    )


ROW_TITLES = {"Pooling": "Pooling: embeddings, rerank and classify"}


def workload_row(name: str, counter: str, where: str, own_panels: list[Json]) -> Row:
    """Most servers have one workload, so these rows start collapsed."""
    panels = [
        timeseries(
            f"{name}: outcomes",
            "reqps",
            "Requests ending each second.",
            [Query("{{outcome}}", rate(counter, where, "outcome"))],
            stacked=True,
        ),
        timeseries(
            f"{name}: failed",
            "percentunit",
            FAILED,
            [Query("failed", failed_share(counter, where))],
        ),
        timeseries(
            f"{name}: open requests",
            "short",
            "Requests open at each scrape.",
            [Query("{{api}}", gauge("streamgauge_other_requests_in_flight", where, "api"))],
            stacked=True,
        ),
    ]
    return Row(ROW_TITLES.get(name, name), panels + own_panels, collapsed=True)


def workload_rows() -> list[Row]:
    def latency(title: str, text: str, metric: str) -> Json:
        queries = percentiles(f"streamgauge_{metric}_seconds", exemplars=True)
        return timeseries(title, "s", f"From a request's arrival to {text}", queries)

    def of(apis: str) -> str:
        return f'{REQUESTS}, api=~"{apis}"'

    pooling = [
        latency("Pooling: E2EL", "the end of its embeddings, ranks or scores.", "pooling_e2el"),
        timeseries(
            "Pooling: input tokens",
            "suffix: tok/s",
            "Input tokens a second, where the server reports them.",
            [Query("{{api}}", rate("streamgauge_input_tokens_total", of(POOLING_APIS), "api"))],
            stacked=True,
        ),
        timeseries(
            "Pooling: request size",
            "suffix: tok",
            "Input tokens of one request, over all its texts.",
            percentiles("streamgauge_pooling_input_tokens"),
        ),
    ]
    transcription = [
        latency(
            "Transcription: TTFT",
            "its first text, upload included. Streams only.",
            "transcription_ttft",
        ),
        latency("Transcription: E2EL", "its last text, upload included.", "transcription_e2el"),
    ]
    speech = [
        latency("Speech: first audio", "its first audio.", "speech_ttft"),
        latency("Speech: last audio", "its last audio.", "speech_e2el"),
    ]
    prefill = [
        latency(
            "Prefill legs: duration",
            "its reply, where a router asks for the prefill alone. The caller is measured"
            " on the server that decodes.",
            "prefill_leg",
        )
    ]
    requests = "streamgauge_requests_total"
    return [
        workload_row("Pooling", requests, of(POOLING_APIS), pooling),
        workload_row("Transcription", requests, of("transcription"), transcription),
        workload_row("Speech", requests, of("speech"), speech),
        workload_row("Prefill legs", "streamgauge_prefill_legs_total", GENERATION, prefill),
    ]


def proxy_row() -> Row:
    cpu = own(f"rate(process_cpu_seconds_total{{{PODS}}}[$__rate_interval])")
    memory = own(f"process_resident_memory_bytes{{{PODS}}}")
    files = own(f"process_open_fds{{{PODS}}} / process_max_fds")
    unmeasured = rate("streamgauge_requests_total", f'{REQUESTS}, outcome="unmeasured"')
    unmeasured += f" or 0 * {rate('streamgauge_requests_total')}"
    passthrough = rate("streamgauge_passthrough_requests_total", PODS) + f" or 0 * sum({BUILD})"
    failing = f'{PODS}, code=~"408|424|429|5.."'
    failing_paths = rate("streamgauge_passthrough_requests_total", failing, "code")
    delay = quantile(99, "streamgauge_added_delay_seconds", by=f"le, {REPLICA}")
    return Row(
        "The proxy, and what it could not measure",
        columns=4,
        panels=[
            timeseries(
                "Proxies",
                "short",
                "Proxies that answered their last scrape, by version.",
                [Query("{{version}}", total(BUILD, "version"))],
                stacked=True,
            ),
            timeseries(
                "CPU", "suffix: cores", "The proxy's CPU time a second.", [Query("{{pod}}", cpu)]
            ),
            timeseries(
                "Memory",
                "bytes",
                "Resident memory, tokenizers included.",
                [Query("{{pod}}", memory)],
            ),
            timeseries(
                "File descriptors",
                "percentunit",
                "Open descriptors as a share of the limit. A stream holds two.",
                [Query("{{pod}}", files)],
            ),
            timeseries(
                "Dropped measurements",
                "ops",
                "Measurements given up so that traffic would not wait, over all models and APIs.",
                [Query("{{reason}}", rate("streamgauge_dropped_total", PODS, "reason"))],
            ),
            timeseries(
                "Source of token counts",
                "reqps",
                "Where each request's count came from. Those under none add nothing to ITL or any"
                " token rate: give the proxy a --tokenizer.",
                [Query("{{source}}", rate("streamgauge_token_counts_total", by="source"))],
                stacked=True,
            ),
            timeseries(
                "Unreadable replies",
                "reqps",
                "2xx replies in a type or encoding that the proxy can't read.",
                [Query("unmeasured", unmeasured)],
            ),
            timeseries(
                "Other paths",
                "reqps",
                "Requests forwarded without being measured, such as health checks. If inference"
                " traffic lands here, add a --route.",
                [Query("passed through", passthrough)],
            ),
            timeseries(
                "Failures on other paths",
                "reqps",
                "Those of them that got 408, 424, 429 or 5xx, with the proxy's own refusals.",
                [Query("{{code}}", f"{failing_paths} or 0 * sum({BUILD})")],
                stacked=True,
            ),
            timeseries(
                "Refused by the proxy",
                "reqps",
                "Requests that the proxy answered with 503, as --max-connections was reached.",
                [Query("{{pod}}", rate("streamgauge_overload_refusals_total", PODS, REPLICA))],
            ),
            timeseries(
                "Added delay p99",
                "s",
                "From the kernel's receipt of a piece of a reply until the proxy passed it on."
                " Under 1 ms is normal. A wait for a slow client is left out. Linux only.",
                [Query("{{pod}}", delay)],
            ),
        ],
    )


def per_request_row() -> Row:
    needs = (
        " Needs timings in the reply: llama.cpp, Ollama's own API, or vLLM with"
        " --enable-per-request-metrics."
    )
    pairs = [
        ("TTFT", TTFT, "streamgauge_ttft_seconds", "streamgauge_server_ttft_seconds"),
        ("ITL", ITL, "streamgauge_itl_seconds", "streamgauge_server_itl_seconds"),
    ]
    return Row(
        "From the timings in each reply",
        panels=[
            timeseries(
                "TTFT residual",
                "s",
                "For each request, observed TTFT less the server's own. It is the HTTP handling,"
                f" tokenizing and queueing that the server leaves out, not proxy overhead.{needs}",
                percentiles("streamgauge_ttft_residual_seconds"),
            ),
            *(
                timeseries(
                    f"Mean {name}",
                    "s",
                    f"{text} Reported covers only the replies that have timings.{needs}",
                    [Query("observed", mean(ours)), Query("reported", mean(theirs))],
                )
                for name, text, ours, theirs in pairs
            ),
        ],
    )


def beside(title: str, text: str, observed: str, reported: str) -> Json:
    return timeseries(
        title,
        "s",
        f"{text} The residual is observed less reported.",
        [
            Query("observed", observed),
            Query("reported", reported),
            Query("residual", f"{observed} - {reported}"),
        ],
    )


def load_panels(name: str, where: str, tokens: str, running: str, waiting: str) -> list[Json]:
    return [
        timeseries(
            f"{name}: system TPS",
            "suffix: tok/s",
            f"Output tokens a second, beside the rate of {tokens}. Counts that are added when a"
            " request ends make a short window lumpy.",
            [
                Query("observed", rate("streamgauge_output_tokens_total", MODELS)),
                Query("reported", rate(tokens, where)),
            ],
        ),
        timeseries(
            f"{name}: open requests",
            "short",
            f"Requests open at the proxy, beside {running} and {waiting}. Any excess is held"
            " between the two.",
            [
                Query("observed", gauge("streamgauge_requests_in_flight", MODELS)),
                Query("reported running", gauge(running, where)),
                Query("reported waiting", gauge(waiting, where)),
            ],
        ),
    ]


def histogram_engine_row(name: str, running: str, waiting: str, collapsed: bool) -> Row:
    """vLLM and SGLang give the same names to their latency histograms."""
    prefix = name.lower()
    where = f'{PODS}, model_name=~"$model"'
    ttft = f"{prefix}:time_to_first_token_seconds"
    pairs = [
        ("TTFT", f"{TTFT} {name} also counts unstreamed requests.", "ttft", ttft),
        ("ITL", ITL, "itl", f"{prefix}:request_time_per_output_token_seconds"),
        ("E2EL", E2EL, "e2el", f"{prefix}:e2e_request_latency_seconds"),
    ]
    means = [
        beside(
            f"{name}: mean {title}",
            f"{text} Reported is {theirs}.",
            mean(f"streamgauge_{ours}_seconds", MODELS),
            mean(theirs, where),
        )
        for title, text, ours, theirs in pairs
    ]
    tail = timeseries(
        f"{name}: TTFT p95",
        "s",
        f"{TTFT} {name}'s buckets are coarse, so trust the means for small differences.",
        [
            Query("observed", quantile(95, "streamgauge_ttft_seconds", MODELS)),
            Query("reported", quantile(95, ttft, where)),
        ],
    )
    load = load_panels(name, where, f"{prefix}:generation_tokens_total", running, waiting)
    return Row(name, [*means, tail, *load], collapsed=collapsed)


def tgi_row() -> Row:
    e2el = beside(
        "TGI: mean E2EL",
        f"{E2EL} Reported is tgi_request_duration. TGI exports no TTFT.",
        mean("streamgauge_e2el_seconds", MODELS),
        mean("tgi_request_duration", PODS),
    )
    load = load_panels(
        "TGI", PODS, "tgi_request_generated_tokens_sum", "tgi_batch_current_size", "tgi_queue_size"
    )
    return Row("TGI", [e2el, *load], collapsed=True)


def llamacpp_row() -> Row:
    tokens = "llamacpp:tokens_predicted_total"
    itl = beside(
        "llama.cpp: mean ITL",
        f"{ITL} Reported is all decoding time over all tokens, so long replies weigh more.",
        mean("streamgauge_itl_seconds", MODELS),
        f"{rate('llamacpp:tokens_predicted_seconds_total', PODS)} / {rate(tokens, PODS)}",
    )
    load = load_panels(
        "llama.cpp", PODS, tokens, "llamacpp:requests_processing", "llamacpp:requests_deferred"
    )
    return Row("llama.cpp", [itl, *load], collapsed=True)


# Each variable is a label, with the series in which to look for its values.
VARIABLES = {
    "namespace": "streamgauge_build_info",
    "pod": 'streamgauge_build_info{namespace=~"$namespace"}',
    "model": f"streamgauge_requests_total{{{PODS}}}",
    "api": f"streamgauge_requests_total{{{MODELS}}}",
}


def outputs() -> dict[Path, str]:
    """Every generated file, with the text that it should have."""
    overview = dashboard(
        "streamgauge-overview",
        "streamgauge / Overview",
        "Latency, throughput and outcomes of LLM requests, as seen in front of the server.",
        VARIABLES,
        [
            summary_row(),
            latency_row(),
            traffic_row(),
            concurrency_row(),
            *workload_rows(),
            proxy_row(),
        ],
    )
    comparison = dashboard(
        "streamgauge-observed-reported",
        "streamgauge / Observed and reported",
        "The proxy's figures beside the server's own. Select the pods of one kind of server."
        " Servers have no API label, so that variable applies to the first row only.",
        VARIABLES,
        [
            per_request_row(),
            histogram_engine_row(
                "vLLM", "vllm:num_requests_running", "vllm:num_requests_waiting", collapsed=False
            ),
            histogram_engine_row(
                "SGLang", "sglang:num_running_reqs", "sglang:num_queue_reqs", collapsed=True
            ),
            tgi_row(),
            llamacpp_row(),
        ],
    )
    files = {CHART_FILES / "rules.yaml": (HERE / "rules.yaml").read_text()}
    for name, model in {"overview.json": overview, "observed-reported.json": comparison}.items():
        files[HERE / name] = files[CHART_FILES / name] = json.dumps(model, indent=2) + "\n"
    return files


if __name__ == "__main__":
    for path, content in outputs().items():
        path.write_text(content)
