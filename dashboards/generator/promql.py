"""The query idioms. Each gives the same answer on Prometheus and on VictoriaMetrics.

A series appears with its first requests already counted, and `rate` sees only what comes after a
first sample. So for a series born inside the window, its whole value stands in for its increase.
It replaces the usual figure and is never added to it, so nothing counts twice where the store
knows of births by itself.
"""

from dataclasses import dataclass

TARGET = "job, instance, namespace, pod"
# How long discovery and the first scrape of a new process may take.
FIRST_SCRAPE_SECONDS = 60


@dataclass(frozen=True)
class Window:
    duration: str
    seconds: str
    # Matchers for the targets of interest. They only save work.
    targets: str = ""


def minutes(count: int) -> Window:
    duration = f"{count}m" if count % 60 else f"{count // 60}h"
    return Window(duration, str(count * 60))


def both(*matchers: str) -> str:
    return ", ".join(matcher for matcher in matchers if matcher)


def select(metric: str, where: str = "") -> str:
    return f"{metric}{{{where}}}" if where else metric


def total(expr: str, by: str = "") -> str:
    return f"sum by ({by}) ({expr})" if by else f"sum({expr})"


def share(part: str, whole: str) -> str:
    """A ratio that reads 0, and not "no data", while only the whole has series."""
    return f"({part} or 0 * {whole}) / {whole}"


def less(whole: str, part: str) -> str:
    """A difference that is the whole while the part has no series."""
    return f"({whole} - {part}\nor {whole})"


def known(expr: str) -> str:
    """Drops the NaN of a quantile or ratio of nothing, which a graph would draw as a blank."""
    return f"({expr}) >= 0"


def _scrapes(metric: str, window: Window) -> str:
    """A series that is 1 at each good scrape of the targets that have this metric."""
    if metric.startswith("streamgauge_"):
        return "streamgauge_build_info"
    return select("up", window.targets)


def _born(metric: str, where: str, window: Window) -> str:
    """The value of each series that is known to have begun at 0 inside the window.

    An old series is also missing before a gap in scrapes ends, before its target is first scraped,
    and before its target's labels change. So being missing at the window's start counts only if a
    scrape worked then, under today's labels, or if the process is about as young as the window.
    """
    series, span = select(metric, where), window.duration
    scrapes = _scrapes(metric, window)
    relabelled = f"last_over_time({scrapes}[{span}]) unless {scrapes} offset {span}"
    watched = f"{scrapes} offset {span} == 1 unless on ({TARGET}) ({relabelled})"
    start = f"last_over_time({select('process_start_time_seconds', window.targets)}[{span}])"
    young = f"time() - {start} < {window.seconds} + {FIRST_SCRAPE_SECONDS}"
    return (
        f"(last_over_time({series}[{span}]) unless {series} offset {span})\n"
        f"and on ({TARGET}) (\n{watched}\nor {young}\n)"
    )


def rate(metric: str, where: str, by: str, window: Window) -> str:
    usual = f"rate({select(metric, where)}[{window.duration}])"
    return total(f"\n(\n{_born(metric, where, window)}\n) / ({window.seconds})\nor {usual}\n", by)


def increase(metric: str, where: str, by: str, window: Window) -> str:
    """A counter's growth over a long window, in which two more things are likely.

    Scraping may have begun inside it. A series that is present, with fewer samples than its target
    has scrapes, was born since. And a series may have been reset, so its value is not all of it.
    """
    series = select(metric, where)
    samples = f"{series}[{window.duration}]"
    scrapes = f"min by ({TARGET}) (count_over_time({_scrapes(metric, window)}[{window.duration}]))"
    late = (
        f"({series} unless {series} offset {window.duration})\n"
        f"and count_over_time({samples}) < on ({TARGET}) group_left () {scrapes}"
    )
    born = f"(\n{_born(metric, where, window)}\nor {late}\n) unless resets({samples}) > 0"
    return total(f"\n{born}\nor increase({samples})\n", by)


def quantile(percent: int, metric: str, where: str, by: str, window: Window) -> str:
    """From native buckets, which are finer, or else from classic ones."""
    native = rate(metric, where, by, window)
    classic = rate(f"{metric}_bucket", where, both("le", by), window)
    return "\nor ".join(f"histogram_quantile({percent / 100}, {one})" for one in (native, classic))


def any_samples(metric: str, by: str, window: Window) -> str:
    """Has a value where a histogram grew.

    VictoriaMetrics refuses `histogram_count`, but only a histogram with samples has a quantile.
    """
    native = known(f"histogram_quantile(1, {rate(metric, '', by, window)})")
    return f"(\n{rate(f'{metric}_count', '', by, window)} > 0\nor {native}\n)"


def buckets(metric: str, where: str, window: Window) -> str:
    """Classic buckets, or else native ones. A heatmap can't draw both."""
    classic = rate(f"{metric}_bucket", where, "le", window)
    native = rate(metric, where, "", window)
    return f"{classic}\nor {native} unless on () {select(f'{metric}_count', where)}"


# No function for a native histogram's mean exists everywhere: VictoriaMetrics lacks `histogram_sum`
# and older Prometheus lacks `histogram_avg`, and either refuses a query that only names it. So a
# dashboard asks this first, and where no native mean is needed gets a function that all have.
NATIVE_MEAN = (
    "label_replace(count(last_over_time(streamgauge_e2el_seconds[$__range])"
    " unless last_over_time(streamgauge_e2el_seconds_count[$__range])),"
    ' "function", "histogram_avg", "", "")'
    ' or on () label_replace(vector(1), "function", "abs", "", "")'
)


def mean(metric: str, where: str, window: Window) -> str:
    """Needs the variable `native_mean`, which holds the answer to NATIVE_MEAN."""
    sums, counts, native = (rate(metric + end, where, "", window) for end in ("_sum", "_count", ""))
    return f"({sums} / {counts}\nor ${{native_mean}}({native}))"


def indented(expr: str) -> str:
    """Indents the lines of a query by the brackets that earlier lines leave open."""
    lines, depth = [], 0
    for line in expr.splitlines():
        depth -= line.startswith(")")
        lines.append("  " * depth + line)
        depth += line.endswith("(")
    return "\n".join(lines)
