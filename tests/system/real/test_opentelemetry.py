"""Our OTLP, as real receivers take it."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import gauge
import otel_tui
import prometheus
from stack import HERE, http, installed

REQUESTS = 200
# Each with the conventions' histogram of the same samples.
HEADLINES = {
    "ttft_seconds": "gen_ai_server_time_to_first_token_seconds",
    "itl_seconds": "gen_ai_server_time_per_output_token_seconds",
    "e2el_seconds": "gen_ai_server_request_duration_seconds",
    "tokens_per_second": None,
}


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    with gauge.sim(tmp_path_factory.mktemp("sim"), "--slots", "24", "--token-time", "3ms") as url:
        yield url


def chat(url, number):
    body = {
        "model": "sim",
        "messages": [{"role": "user", "content": "word " * number}],
        "max_tokens": 3 + number % 20,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    headers = {"traceparent": f"00-{number + 1:032x}-{1:016x}-01"}
    http.post(f"{url}/v1/chat/completions", json=body, headers=headers).raise_for_status()


@pytest.mark.parametrize("aggregation", ["explicit", "base2_exponential"])
def test_a_store_gets_the_same_quantiles_as_prometheus_scrapes(sim, aggregation, tmp_path):
    native = aggregation != "explicit"
    with ExitStack() as stack:
        pushed = stack.enter_context(prometheus.receiving(tmp_path))
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"{pushed.url}/opentelemetry",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION": (
                f"{aggregation}_bucket_histogram"
            ),
            "OTEL_METRIC_EXPORT_INTERVAL": "300",
            "OTEL_TRACES_EXPORTER": "none",
        }
        proxy = stack.enter_context(gauge.proxy(sim, tmp_path, env=env))
        scraped = stack.enter_context(
            prometheus.scraping(proxy.admin_address, tmp_path, "newest", native=native)
        )
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda number: chat(proxy.url, number), range(REQUESTS)))
        for store in (pushed, scraped):
            store.wait_until("sum(streamgauge_requests_total)", REQUESTS)

        # VictoriaMetrics rounds an exponential bucket's bounds to four digits. The next bucket is
        # 4.4% away, so a wrong index would still show.
        tolerance = 2e-3 if native else 1e-9
        # A whole rank can fall on an empty bucket, where each store picks another end. None of
        # these shares gives one.
        for share in (0.101, 0.501, 0.951, 0.991):
            for ours, conventional in HEADLINES.items():
                name = f"streamgauge_{ours}"
                series = f"sum({name})" if native else f"sum by (le) ({name}_bucket)"
                expected = scraped.value(f"histogram_quantile({share}, {series})")
                assert expected > 0
                # Their explicit bounds are the conventions', so only exponential ones can agree.
                for sent in (name, conventional) if native and conventional else (name,):
                    series = f"sum by (le, vmrange) ({sent}_bucket)"
                    found = pushed.value(f"histogram_quantile({share}, {series})")
                    assert found == pytest.approx(expected, rel=tolerance)

        records = proxy.records(REQUESTS)
        for ours, conventional in HEADLINES.items():
            if conventional:
                samples = [record[ours.replace("_seconds", "_ms")] for record in records]
                seconds = [ms / 1e3 for ms in samples if ms is not None]
                assert pushed.value(f"sum({conventional}_count)") == len(seconds)
                assert pushed.value(f"sum({conventional}_sum)") == pytest.approx(sum(seconds))

        def names(store):
            every = store.get("label/__name__/values")["data"]
            ours = (name for name in every if name.startswith(("streamgauge_", "process_")))
            return {re.sub("_(bucket|count|sum)$", "", name) for name in ours}

        assert names(pushed) == names(scraped)
        assert proxy.total("dropped_total") == 0


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_span_of_the_python_sdk_is_the_parent_of_ours(sim, protocol, tmp_path):
    with otel_tui.viewer() as viewer:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": viewer.urls[protocol],
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "OTEL_METRIC_EXPORT_INTERVAL": "200",
        }
        with gauge.proxy(sim, tmp_path, env=env) as proxy:
            client = [installed("opentelemetry") / "bin/python", HERE / "traced_client.py"]
            traces = f"{viewer.urls['http/protobuf']}/v1/traces"
            client += [proxy.url.removeprefix("http://"), traces]
            parent = subprocess.check_output(client, text=True).strip()
            record = proxy.record()

            viewer.showing("ask-the-model")
            viewer.showing("chat sim")
            # This opens the trace, and then moves down from its root.
            viewer.press("\r")
            viewer.showing(f"span id: {parent}")
            viewer.press("\x1b[B")
            details = viewer.showing(f"span id: {record['id']}")
            assert f"parent span id: {parent}" in details
            assert "gen_ai.usage.output_tokens: 5" in details
            assert proxy.total("dropped_total") == 0
        assert "WARN" not in proxy.process.log_file.read_text()
