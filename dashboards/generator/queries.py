"""The selectors and the kinds of query that the dashboards share."""

PODS = 'namespace=~"$namespace", pod=~"$pod"'
MODELS = f'{PODS}, model=~"$model"'

# Outside Kubernetes a scraped proxy has no pod label, so the instance names it.
REPLICA = "namespace, pod, instance"
REPLICA_LEGEND = "{{pod}} {{instance}}"

# rules.yaml has the next two as well.
OTHER_APIS = "embeddings|rerank|classify|transcription|speech"
# A status of 4xx is the caller's mistake, but for 408, 429, and the 424 of TGI's failed engine.
FAILED = 'outcome!~"completed|empty|cancelled|unmeasured", code=~"2..|408|424|429|5..|none"'


def total(expr: str, by: str = "") -> str:
    return f"sum by ({by}) ({expr})" if by else f"sum({expr})"


def gauge(metric: str, where: str, by: str = "") -> str:
    return total(f"{metric}{{{where}}}", by)


def rate(metric: str, where: str, by: str = "") -> str:
    return total(f"rate({metric}{{{where}}}[$__rate_interval])", by)


def share(metric: str, where: str, part: str, by: str = "") -> str:
    return f"{rate(metric, f'{where}, {part}', by)}\n/ {rate(metric, where, by)}"


def quantile(percent: int, metric: str, where: str, by: str = "") -> str:
    """From native buckets, which are finer, or else from classic ones."""
    native = rate(metric, where, by)
    classic = rate(f"{metric}_bucket", where, f"le, {by}" if by else "le")
    return "\nor ".join(f"histogram_quantile({percent / 100}, {one})" for one in (native, classic))


def percentiles(metric: str, where: str) -> dict[str, str]:
    return {f"p{percent}": quantile(percent, metric, where) for percent in (50, 95, 99)}
