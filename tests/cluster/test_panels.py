"""Every panel, variable and rule on a real Prometheus that scrapes two demos."""

import json
import math
import re
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from prometheus import prometheus
from support import DASHBOARDS, demo, eventually, example, panels, rules, send_other_work

VERSIONS = ["oldest", "newest"]
PANELS = {panel["title"]: panel for dashboard in DASHBOARDS for panel in panels(dashboard)}
STARTED = time.time()


class Engines(BaseHTTPRequestHandler):
    """Stands in for four servers' /metrics: ten requests a second, each figure 0.25 s."""

    def do_GET(self):
        count = 10 * (time.time() - STARTED)
        lines = []
        for engine in ("vllm", "sglang"):
            model = 'model_name="m"'
            for name in (
                "time_to_first_token",
                "request_time_per_output_token",
                "e2e_request_latency",
            ):
                metric = f"{engine}:{name}_seconds"
                lines += [f'{metric}_bucket{{{model},le="{le}"}} {count}' for le in (1, "+Inf")]
                lines += [
                    f"{metric}_sum{{{model}}} {count / 4}",
                    f"{metric}_count{{{model}}} {count}",
                ]
            lines.append(f"{engine}:generation_tokens_total{{{model}}} {count}")
        lines += [
            'vllm:num_requests_running{model_name="m"} 1',
            'vllm:num_requests_waiting{model_name="m"} 1',
            'sglang:num_running_reqs{model_name="m"} 1',
            'sglang:num_queue_reqs{model_name="m"} 1',
            f"tgi_request_duration_sum {count / 4}",
            f"tgi_request_duration_count {count}",
            f"tgi_request_generated_tokens_sum {count}",
            "tgi_batch_current_size 1",
            "tgi_queue_size 1",
            f"llamacpp:tokens_predicted_seconds_total {count / 4}",
            f"llamacpp:tokens_predicted_total {count}",
            "llamacpp:requests_processing 1",
            "llamacpp:requests_deferred 1",
            # The engine's own process, which must stay out of the proxy's panels.
            "process_resident_memory_bytes 1e12",
        ]
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write("\n".join([*lines, ""]).encode())

    def log_message(self, *_):
        pass


@contextmanager
def steady_other_work(log):
    stop = threading.Event()

    def send():
        while not stop.wait(1):
            send_other_work(log)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        stop.set()
        sender.join()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ExitStack() as stack:
        engines = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Engines))
        threading.Thread(target=engines.serve_forever, daemon=True).start()
        stack.callback(engines.shutdown)
        targets = []
        for pod in ("vllm-a", "vllm-b"):
            log = tmp_path_factory.mktemp(pod) / "log"
            admin = stack.enter_context(demo(log))
            stack.enter_context(steady_other_work(log))
            addresses = [admin, f"127.0.0.1:{engines.server_port}"]
            targets.append({"targets": addresses, "labels": {"namespace": "default", "pod": pod}})
        jobs = [{"job_name": "pods", "static_configs": targets}]
        started = {
            version: stack.enter_context(
                prometheus(version, tmp_path_factory.mktemp(version), jobs)
            )
            for version in VERSIONS
        }
        for server in started.values():
            eventually(lambda s=server: s.query("min(count_over_time(up[1m])) >= 20"))
        yield started


@pytest.fixture(params=VERSIONS)
def server(servers, request):
    return servers[request.param]


def expand(expr, **chosen):
    """Fills in variables as Grafana does, with All for any not chosen."""
    expr = expr.replace("$__rate_interval", "1m")
    return re.sub(r"\$(namespace|pod|model|api)\b", lambda name: chosen.get(name[1], ".*"), expr)


def numbers(server, expr, **parameters):
    values = [float(row["value"][1]) for row in server.query(expr, **parameters)]
    return [value for value in values if math.isfinite(value)]


@pytest.mark.parametrize("title", PANELS)
def test_each_query_of_the_panel_has_data(server, title):
    for target in PANELS[title]["targets"]:
        expr = expand(target["expr"])
        eventually(lambda expr=expr: numbers(server, expr), 20)
        if target["exemplar"]:
            assert server.api("query_exemplars", query=expr, start=STARTED, end=time.time())


@pytest.mark.parametrize("title", ["Requests", "System TPS", "Open requests", "Goodput"])
def test_totals_are_the_sum_of_the_replicas(server, title):
    expr, moment = PANELS[title]["targets"][0]["expr"], time.time() - 2
    a, b, both = (
        sum(numbers(server, expand(expr, pod=pod), time=moment))
        for pod in ("vllm-a", "vllm-b", ".*")
    )
    assert a > 0 and b > 0 and both == pytest.approx(a + b)


@pytest.mark.parametrize("title", [title for title in PANELS if ": mean" in title])
def test_the_residual_is_observed_less_reported(server, title):
    moment = time.time() - 2
    (observed,), (reported,), (residual,) = (
        numbers(server, expand(target["expr"]), time=moment) for target in PANELS[title]["targets"]
    )
    assert reported == pytest.approx(0.25)
    assert residual == pytest.approx(observed - 0.25)


def test_the_proxys_memory_leaves_out_the_engines(server):
    memory = numbers(server, expand(PANELS["Memory"]["targets"][0]["expr"]))
    assert len(memory) == 2 and max(memory) < 1e12


def test_each_variable_has_values_that_narrow_the_panels(server):
    requests = PANELS["Requests"]["targets"][0]["expr"]
    for variable in json.loads(DASHBOARDS[0].read_text())["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        values = server.api(f"label/{label}/values", **{"match[]": expand(series)})
        assert any(
            numbers(server, expand(requests, **{label: re.escape(v).replace("\\", "\\\\")}))
            for v in values
        )
        assert not numbers(server, expand(requests, **{label: "absent"}))


def test_every_rule_evaluates_and_every_recording_has_data(server):
    for rule in rules():
        if "record" in rule:
            eventually(lambda name=rule["record"]: numbers(server, name), 60)
    groups = server.api("rules")["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


def test_the_autoscaling_query_gives_one_number(server):
    (trigger,) = example("autoscaling-keda.yaml")[0]["spec"]["triggers"]
    (load,) = numbers(server, trigger["metadata"]["query"])
    assert load > 0
