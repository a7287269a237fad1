"""Our OTLP, as real receivers take it."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import gauge
import otel_tui
import prometheus
from stack import HERE, http, installed, wait_for

REQUESTS = 200
HEADLINES = ("ttft_seconds", "itl_seconds", "e2el_seconds", "tokens_per_second")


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
def test_prometheus_gets_the_same_quantiles_as_from_its_scrape(sim, aggregation, tmp_path):
    native = aggregation != "explicit"
    with ExitStack() as stack:
        pushed = stack.enter_context(prometheus.receiving(tmp_path))
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"{pushed.url}/api/v1/otlp",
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

        def quantile(store, share, name):
            series = f"sum({name})" if native else f"sum by (le) ({name}_bucket)"
            value = store.value(f"histogram_quantile({share}, {series})")
            assert value > 0
            return pytest.approx(value, rel=1e-9)

        for share in (0.1, 0.5, 0.95, 0.99):
            for name in (f"streamgauge_{name}" for name in HEADLINES):
                assert quantile(pushed, share, name).expected == quantile(scraped, share, name)
            for theirs, ours in [
                ("time_to_first_token", "ttft"),
                ("time_per_output_token", "itl"),
                ("request_duration", "e2el"),
            ]:
                conventional = quantile(pushed, share, f"gen_ai_server_{theirs}_seconds").expected
                # Their explicit bounds are the conventions', so only exponential ones can agree.
                if native:
                    assert conventional == quantile(scraped, share, f"streamgauge_{ours}_seconds")

        def names(store):
            every = store.get("label/__name__/values")["data"]
            return {name for name in every if name.startswith(("streamgauge_", "process_"))}

        assert names(pushed) == names(scraped)
        assert pushed.get("query_exemplars", query='{__name__=~"streamgauge_ttft_s.*"}')["data"]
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
            urls = [proxy.url, f"{viewer.urls['http/protobuf']}/v1/traces"]
            parent = subprocess.check_output([*client, *urls], text=True).strip()
            record = proxy.record()

            viewer.showing("ask-the-model")
            print(viewer.showing("chat sim"))
            viewer.press("\r")
            print(viewer.showing("span id"))
            viewer.press("\x1b[B")
            print(viewer.showing(f"span id: {record['id']}"))
            print(parent, wait_for)
            assert proxy.total("dropped_total") == 0
        assert "WARN" not in proxy.process.log_file.read_text()
