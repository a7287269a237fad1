"""The proxy's metrics as the oldest and the newest Prometheus see them."""

import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

import figures
import gauge
import prometheus
from stack import MODEL, Json, http

# Each histogram's key in the record, and how many of the record's units make one of its own.
HEADLINES = {
    "ttft_seconds": ("ttft_ms", 1000),
    "itl_seconds": ("itl_ms", 1000),
    "e2el_seconds": ("e2el_ms", 1000),
    "tokens_per_second": ("tokens_per_second", 1),
}
SCRAPERS = [(age, buckets) for age in prometheus.AGES for buckets in ("classic", "native")]
each_scraper = pytest.mark.parametrize(("age", "buckets"), SCRAPERS)


@dataclass
class Run:
    server: str
    proxy: gauge.Proxy
    records: list[Json]
    scrapers: dict[tuple[str, str], prometheus.Prometheus]


def send(url, number, longest):
    rng = random.Random(number)
    prompt = f"Describe the number {number}" + ", please" * rng.randrange(longest // 2)
    body = {
        "model": MODEL,
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": rng.randint(3, longest),
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    headers = {"traceparent": f"00-{rng.getrandbits(128):032x}-{rng.getrandbits(64):016x}-01"}
    http.post(f"{url}/v1/chat/completions", json=body, headers=headers).raise_for_status()


@pytest.fixture(scope="module", params=["llamacpp", "sim"])
def run(request, url_of, tmp_path_factory):
    """Traffic that four Prometheus servers watched. `sim` gives enough samples for a true p99."""
    folder = tmp_path_factory.mktemp("scraped")
    with ExitStack() as stack:
        if request.param == "sim":
            upstream = stack.enter_context(
                gauge.sim(folder, "--slots", "48", "--token-time", "8ms")
            )
            count, concurrency, longest = 2000, 64, 40
        else:
            upstream = url_of(request.param)
            count, concurrency, longest = 60, 3, 8
        proxy = stack.enter_context(gauge.proxy(upstream, folder, "--slo", "ttft=1s"))
        scrapers = {
            (age, buckets): stack.enter_context(
                prometheus.scraping(proxy.admin_address, folder, age, native=buckets == "native")
            )
            for age, buckets in SCRAPERS
        }
        for scraper in scrapers.values():
            scraper.wait_until("up", 1)
        with ThreadPoolExecutor(concurrency) as pool:
            list(pool.map(lambda number: send(proxy.url, number, longest), range(count)))
        records = proxy.records(count)
        ran = Run(request.param, proxy, records, scrapers)
        for (_, buckets), scraper in scrapers.items():
            scraper.wait_until("sum(streamgauge_requests_total)", count)
            for name in HEADLINES:
                scraper.wait_until(count_query(name, buckets), len(exact(ran, name)))
        yield ran


def count_query(name, buckets):
    if buckets == "native":
        return f"histogram_count(sum(streamgauge_{name}))"
    return f"sum(streamgauge_{name}_count)"


def series(name, buckets):
    return f"streamgauge_{name}" + ("" if buckets == "native" else "_bucket")


def exact(run, name):
    key, scale = HEADLINES[name]
    # A short stream may all come in one read, and then has no ITL.
    return [record[key] / scale for record in run.records if record[key] is not None]


@pytest.mark.parametrize("age", prometheus.AGES)
def test_promtool_accepts_the_metrics(run, age):
    metrics = run.proxy.metrics()
    command = [prometheus.program(age, "promtool"), "check", "metrics"]
    check = subprocess.run(command, input=metrics, capture_output=True, text=True, check=False)

    assert all(f"streamgauge_{name}_bucket" in metrics for name in HEADLINES)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


@each_scraper
def test_counters_sum_the_records(run, age, buckets):
    scraper = run.scrapers[age, buckets]
    completed = 'sum(streamgauge_requests_total{outcome="completed", api="chat", code="200"})'

    assert scraper.value("min_over_time(up[1h])") == 1
    assert scraper.value(completed) == len(run.records)
    for key in ("input_tokens", "output_tokens"):
        total = sum(record[key] for record in run.records)
        assert scraper.value(f"sum(streamgauge_{key}_total)") == total
    assert scraper.value("sum(streamgauge_dropped_total)") == 0


@each_scraper
def test_histogram_quantile_answers_a_dashboards_query(run, age, buckets):
    for name in HEADLINES:
        query = f"histogram_quantile(0.5, sum by (le) (rate({series(name, buckets)}[10m])))"
        values = exact(run, name)

        assert min(values) / 2 <= run.scrapers[age, buckets].value(query) <= max(values) * 2, name


@each_scraper
def test_exemplars_lead_to_the_request(run, age, buckets):
    by_trace = {record["trace_id"]: record for record in run.records}
    for name, (key, scale) in HEADLINES.items():
        found = run.scrapers[age, buckets].get("query_exemplars", query=series(name, buckets))
        exemplars = [exemplar for each in found["data"] for exemplar in each["exemplars"]]

        assert exemplars, name
        for exemplar in exemplars:
            record = by_trace[exemplar["labels"]["trace_id"]]
            assert float(exemplar["value"]) * scale == pytest.approx(record[key], abs=0.002)


def test_quantiles_beside_the_request_log(run):
    rows = []
    for name in HEADLINES:
        for q in (0.5, 0.9, 0.99):
            truth = figures.quantile(exact(run, name), q)
            errors = []
            for (_, buckets), scraper in run.scrapers.items():
                query = f"histogram_quantile({q}, sum by (le) ({series(name, buckets)}))"
                estimate = scraper.value(query)
                assert estimate > 0, query
                errors.append(f"{estimate / truth - 1:+.1%}")
            rows.append((name, f"p{q * 100:.0f}", f"{truth:.4g}", *errors))
    columns = (f"{each.version()} {buckets}" for (_, buckets), each in run.scrapers.items())
    figures.report(
        f"Error of histogram_quantile, {run.server}, {len(run.records)} requests",
        ("histogram", "", "exact", *columns),
        rows,
    )


def test_created_timestamps_put_a_zero_before_a_new_series(tmp_path):
    with (
        gauge.sim(tmp_path) as upstream,
        gauge.proxy(upstream, tmp_path) as proxy,
        prometheus.scraping(
            proxy.admin_address, tmp_path, "newest", native=False, created=True
        ) as scraper,
    ):
        scraper.wait_until("up", 1)
        send(proxy.url, 0, 8)
        for series in ('requests_total{outcome="completed",stream="true"}', "ttft_seconds_count"):
            scraper.wait_until(f"sum(streamgauge_{series})", 1)
            assert scraper.value(f"sum(min_over_time(streamgauge_{series}[1m]))") == 0
