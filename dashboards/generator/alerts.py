"""The alerts. Each has an entry in docs/runbook.md and tests in rules_test.yaml."""

from .promql import TARGET, any_samples, less, minutes, quantile, rate, total
from .recordings import slo_miss_ratio, slo_misses
from .rule_file import Alert
from .terms import FAILING_CODE, GENERATION, REPLICA

POD = "{{ or $labels.pod $labels.instance }}"
PERCENT = "{{ $value | humanizePercentage }}"
REQUESTS = "streamgauge_requests_total"
PREFILL_LEGS = "streamgauge_prefill_legs_total"


def _rate(metric: str, window_minutes: int, where: str = "", by: str = REPLICA) -> str:
    return rate(metric, where, by, minutes(window_minutes))


def _burn(factor: float, long_minutes: int, short_minutes: int) -> str:
    """The long window shows that it matters, and the short one that it is still happening."""
    limit = f"{factor} * (1 - scalar(max(streamgauge:slo_target:ratio)))"
    return (
        f"{slo_miss_ratio(long_minutes).name} > {limit}\n"
        f"and {slo_miss_ratio(short_minutes).name} > {limit}\n"
        # One miss on a quiet model is no reason to wake anyone.
        f"and {slo_misses(long_minutes)} >= 3"
    )


def slo() -> list[Alert]:
    missed = f"{PERCENT} of requests for {{{{ $labels.model }}}} were slow or failed"
    return [
        Alert(
            "StreamgaugeSloFastBurn",
            "critical",
            "2m",
            _burn(14.4, 60, 5),
            "A 30-day SLO budget would be spent in about two days.",
            f"{missed} over 1h, which is over 14.4 times the budget.",
        ),
        Alert(
            "StreamgaugeSloSlowBurn",
            "warning",
            "15m",
            _burn(6, 360, 30),
            "A 30-day SLO budget would be spent in five days.",
            f"{missed} over 6h, which is over 6 times the budget.",
        ),
    ]


def _no_progress() -> str:
    """A wait alone may be a queue or an unstreamed reply, so nothing else may be moving either.

    Clients may give up before they count as stalled, and max_over_time bridges the gaps between
    their tries. Each other API is judged by itself, except transcription, where one long file is a
    long wait.
    """
    completed = 'outcome="completed"'
    generation = [
        total('max_over_time(streamgauge_requests_in_flight{phase="waiting"}[2m])', REPLICA),
        _rate(REQUESTS, 2, f"{GENERATION}, {completed}"),
        # A store may hold no histogram at all, and a running count of tokens still moves.
        _rate("streamgauge_output_tokens_total", 2),
    ]
    streaming = any_samples("streamgauge_event_gap_seconds", REPLICA, minutes(2))
    api = f"{REPLICA}, api"
    waiting = 'streamgauge_other_requests_in_flight{api!="transcription", phase="waiting"}'
    others = [
        total(f"max_over_time({waiting}[2m])", api),
        _rate(REQUESTS, 2, completed, api),
        _rate(PREFILL_LEGS, 2, 'outcome=~"completed|empty"', api),
    ]
    unless = " > 0\nunless "
    return f"(\n{unless.join(generation)}{unless}{streaming}\n) or (\n{unless.join(others)} > 0\n)"


def _often_failing(failures: str, requests: str) -> str:
    """The second line keeps one failure on a quiet model from raising an alert."""
    return f"{failures} / {requests} > 0.05\nand {failures} * 300 >= 3"


def _other_paths_failing() -> str:
    """An endpoint picker's scrapes outnumber all else, so the rest is also judged without them."""
    counters = ("passthrough_requests", "passthrough_monitoring_requests")
    failures = [_rate(f"streamgauge_{name}_total", 5, FAILING_CODE) for name in counters]
    requests = [_rate(f"streamgauge_{name}_total", 5) for name in counters]
    without_monitoring = _often_failing(less(*failures), less(*requests))
    return f"{_often_failing(failures[0], requests[0])}\nor {without_monitoring}"


def engine() -> list[Alert]:
    unreachable = 'outcome="upstream_error"'
    return [
        # The gauge has waited for --hang-after already. It also falls to 0 while nothing is open,
        # as when the replica is out of rotation, which must not end the alert.
        Alert(
            "StreamgaugeUpstreamHung",
            "critical",
            "0s",
            f"max by ({REPLICA}) (max_over_time(streamgauge_upstream_hung[5m])) == 1",
            "The server has stopped producing output.",
            f"Streamed requests on {POD} have waited for --hang-after with no output from any.",
        ),
        Alert(
            "StreamgaugeUpstreamDown",
            "critical",
            "3m",
            "\nor ".join(
                f"{_rate(counter, 2, unreachable)}\n/ {_rate(counter, 2)} > 0.9"
                for counter in (REQUESTS, PREFILL_LEGS)
            ),
            "The proxy cannot reach its inference server.",
            f"{PERCENT} of requests through {POD} get no connection or a broken one.",
        ),
        Alert(
            "StreamgaugeNoProgress",
            "critical",
            "10m",
            _no_progress(),
            "The server accepts requests and produces nothing.",
            f"{{{{ $value }}}} requests on {POD} are waiting, and none there has had output for 10"
            " minutes.",
        ),
        Alert(
            "StreamgaugeStreamsStalled",
            "warning",
            "5m",
            total('streamgauge_requests_stalled{phase="generating"}', f"{REPLICA}, model") + " > 0",
            "Streams have gone silent part way through.",
            f"{{{{ $value }}}} streams of {{{{ $labels.model }}}} on {POD} have been silent for"
            " longer than --stall-after.",
        ),
        Alert(
            "StreamgaugeHighFailureRatio",
            "warning",
            "10m",
            _often_failing("model:streamgauge_failures:rate5m", "model:streamgauge_requests:rate5m")
            + "\nor "
            + _often_failing(
                "api:streamgauge_other_failures:rate5m", "api:streamgauge_other_requests:rate5m"
            ),
            "Over 5% of inference requests fail.",
            PERCENT + " of {{ with $labels.api }}{{ . }} {{ end }}requests for {{ $labels.model }}"
            " are failing.",
        ),
        # Health checks fail while a model loads, so this waits longer.
        Alert(
            "StreamgaugeOtherPathsFailing",
            "warning",
            "20m",
            _other_paths_failing(),
            "Over 5% of the requests that are not measured fail.",
            f"{PERCENT} of requests to other paths through {POD} are failing.",
        ),
    ]


def _adds_delay() -> str:
    """A pause shows only in the pieces that came during it, and at most as the time since the
    newest of them. So this looks at the tail, and its limit is ten times what is normal.

    A tail needs 300 samples, or one a second. No query can count a native histogram's samples on
    every store, so tokens or requests stand in for them.
    """
    delay = "streamgauge_added_delay_seconds"
    counters = (f"{delay}_count", "streamgauge_output_tokens_total", REQUESTS)
    busy = "\nor ".join(f"{_rate(counter, 5)} >= 1" for counter in counters)
    return f"(\n{quantile(99, delay, '', REPLICA, minutes(5))}\n) > 0.01\nand (\n{busy}\n)"


def proxy() -> list[Alert]:
    return [
        Alert(
            "StreamgaugeProxyOverloaded",
            "critical",
            "3m",
            f"{_rate('streamgauge_overload_refusals_total', 2)} > 0",
            "The proxy is at --max-connections, and answers 503.",
            POD + " refuses {{ $value | humanize }} requests a second.",
        ),
        Alert(
            "StreamgaugeProxyAddsDelay",
            "warning",
            "10m",
            _adds_delay(),
            "The proxy itself holds replies up, so the server looks slower than it is.",
            f"One piece in a hundred waits {{{{ $value | humanizeDuration }}}} or more in {POD}.",
        ),
        Alert(
            "StreamgaugeMeasurementsDropped",
            "warning",
            "15m",
            f"{_rate('streamgauge_dropped_total', 5, by=f'{REPLICA}, reason')} > 0",
            "The proxy is giving up measurements. Traffic is not affected.",
            POD + " drops {{ $value | humanize }} measurements a second ({{ $labels.reason }}).",
        ),
        # A target is ours if it once had our build_info, so this needs no job name. A new pod may
        # reuse an old one's address, so its name must match too.
        Alert(
            "StreamgaugeProxyDown",
            "warning",
            "5m",
            f"up == 0 and on ({TARGET}) last_over_time(streamgauge_build_info[6h])",
            "Prometheus cannot scrape a proxy, so the other alerts are blind to it.",
            f"{POD} has not answered a scrape for 5 minutes.",
        ),
    ]
