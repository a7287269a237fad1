"""The recording rules. Those that start with `model:` or `pod:` are of generation alone."""

from .promql import both, increase, minutes, quantile, rate, select, share, total
from .rule_file import Recording
from .terms import FAILURES, GENERATION, OTHER_APIS, REPLICA

MODEL = "namespace, model"
FIVE_MINUTES = minutes(5)
REQUESTS = "streamgauge_requests_total"


def _rate(metric: str, where: str = "", by: str = MODEL) -> str:
    return rate(metric, where, by, FIVE_MINUTES)


def _p95(metric: str, by: str = MODEL) -> str:
    return quantile(95, metric, "", by, FIVE_MINUTES)


def generation() -> list[Recording]:
    requests = "model:streamgauge_requests:rate5m"
    failures = "\nor ".join(
        _rate(REQUESTS, both(GENERATION, kind), f"{MODEL}, outcome") for kind in FAILURES
    )
    cached = _rate("streamgauge_cached_input_tokens_total")
    reported = _rate("streamgauge_cache_reported_input_tokens_total")
    pod = f"{REPLICA}, model"
    return [
        Recording(requests, _rate(REQUESTS, GENERATION)),
        Recording(
            "model:streamgauge_failures:rate5m", f"{total(failures, MODEL)}\nor 0 * {requests}"
        ),
        Recording(
            "model:streamgauge_output_tokens:rate5m", _rate("streamgauge_output_tokens_total")
        ),
        Recording("model:streamgauge_ttft_seconds:p95_5m", _p95("streamgauge_ttft_seconds")),
        Recording("model:streamgauge_itl_seconds:p95_5m", _p95("streamgauge_itl_seconds")),
        Recording("model:streamgauge_e2el_seconds:p95_5m", _p95("streamgauge_e2el_seconds")),
        Recording("model:streamgauge_cached_input_tokens:ratio_rate5m", f"{cached}\n/ {reported}"),
        Recording(
            "model:streamgauge_interrupted_seconds:rate5m",
            _rate("streamgauge_interrupted_seconds_total", GENERATION),
        ),
        Recording("pod:streamgauge_ttft_seconds:p95_5m", _p95("streamgauge_ttft_seconds", pod)),
        Recording(
            "pod:streamgauge_requests_in_flight:avg5m",
            total("avg_over_time(streamgauge_requests_in_flight[5m])", pod),
        ),
    ]


def other_workloads() -> list[Recording]:
    """Each other API is kept apart, so that a busy one can't hide another's failures."""
    outcomes = "api:streamgauge_other_outcomes:rate5m"
    requests = "api:streamgauge_other_requests:rate5m"
    api = f"{MODEL}, api"
    others = _rate(REQUESTS, f'api=~"{OTHER_APIS}"', f"{api}, outcome, code")
    legs = _rate("streamgauge_prefill_legs_total", by=f"{MODEL}, outcome, code")
    failures = "\nor ".join(select(outcomes, kind) for kind in FAILURES)
    return [
        Recording(outcomes, f'{others}\nor label_replace({legs}, "api", "prefill_leg", "", "")'),
        Recording(requests, total(outcomes, api)),
        Recording(
            "api:streamgauge_other_failures:rate5m", f"{total(failures, api)}\nor 0 * {requests}"
        ),
    ]


def slo_misses(window_minutes: int) -> str:
    where = 'result!="good"'
    return increase("streamgauge_slo_requests_total", where, MODEL, minutes(window_minutes))


def slo_miss_ratio(window_minutes: int) -> Recording:
    window = minutes(window_minutes)
    judged = increase("streamgauge_slo_requests_total", "", MODEL, window)
    name = f"model:streamgauge_slo_misses:ratio_rate{window.duration}"
    return Recording(name, share(slo_misses(window_minutes), judged))


def slo() -> list[Recording]:
    # The share of requests that should be good. The chart sets it from prometheusRule.sloTarget.
    target = Recording("streamgauge:slo_target:ratio", "vector(0.99)")
    return [target, *(slo_miss_ratio(window) for window in (5, 30, 60, 360))]
