"""Every panel, variable and rule on real stores, when fresh proxies have had their first requests.

Each pod has a namespace of its own name, so that the rules keep them apart too. All their requests
come between two scrapes.
"""

import http.client
import json
import math
import os
import re
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass

import pytest
from pytest import approx

import scraped
from generator import promql
from prometheus import Prometheus, prometheus, victoria_metrics
from scraped import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, REQUESTS, listening, old_proxy
from support import (
    DASHBOARDS,
    eventually,
    example,
    get,
    panels,
    rules,
    send_other_work,
    serving,
)

STEP, WINDOW = 3, 30
# Seconds after the requests by which they have left the window.
LATER = WINDOW + 6
STORES = ["oldest", "classic", "native", "both-with-created", "victoria-metrics"]
OVERVIEW, COMPARISON, FLEET = ({p["title"]: p for p in panels(path)} for path in DASHBOARDS)
TEAM = "--label=team=header:X-Team"
# These get the 50 requests. The first scrape of `unseen` comes after them.
FRESH = {"labelled": [TEAM], "unseen": [], "compact": ["--metrics=compact"]}
OTHERS = {"uncounted": [], "loading": [], "hung": ["--hang-after=2s"], "other-work": []}


class Scene:
    def __init__(self, stack, folder):
        self.stack, self.folder = stack, folder
        self.targets, self.urls, self.snapshots = {}, {}, {}
        self.gap_began = self.sent = False

    def serve(self, pod, handler):
        self.targets.setdefault(pod, []).append(self.stack.enter_context(listening(handler)))

    def start_proxies(self):
        engine = self.stack.enter_context(listening(scraped.Engine))
        command = [os.environ["STREAMGAUGE_BIN"], "sim", "--listen=127.0.0.1:0"]
        sim = self.stack.enter_context(serving(self.folder / "sim", r"http://([\d.:]+)", *command))
        for pod, flags in (FRESH | OTHERS).items():
            upstream = sim if pod == "other-work" else engine
            proxy = scraped.proxy(self.folder / pod, upstream, "--slo=e2el=1m", *flags)
            self.urls[pod], admin = self.stack.enter_context(proxy)
            self.snapshots[pod] = scraped.Snapshot(admin)
            self.serve(pod, self.snapshots[pod].handler())
        self.serve("labelled", scraped.exporter(scraped.four_engines))

    def start_old_proxies(self):
        def in_turn(first, then, last):
            return scraped.exporter(
                lambda: last if self.sent else then if self.gap_began else first
            )

        before, after = old_proxy(m=5000), old_proxy(m=5000, new=7)
        self.serve("old-unseen", in_turn([], [], before))
        self.serve("old-gap", in_turn(before, [], before))
        self.serve("old-new-model", in_turn(before, before, after))

    def start_stores(self):
        targets = [
            {"targets": addresses, "labels": {"namespace": pod, "pod": pod}}
            for pod, addresses in self.targets.items()
        ]
        job = {"job_name": "pods", "static_configs": targets}
        keeping_classic = job | {"always_scrape_classic_histograms": True}
        folders = {name: self.folder / f"store-{name}" for name in STORES}
        for folder in folders.values():
            folder.mkdir()
        oldest, classic, native, both, victoria = folders.values()
        features = ["native-histograms", "created-timestamp-zero-ingestion"]
        stores = [
            prometheus("oldest", oldest, [job], "exemplar-storage"),
            prometheus("newest", classic, [job]),
            prometheus("newest", native, [job], "native-histograms"),
            prometheus("newest", both, [keeping_classic], *features),
            victoria_metrics(victoria, [job]),
        ]
        self.stores = dict(zip(STORES, map(self.stack.enter_context, stores), strict=True))

    def wait_until_all_have(self, expr):
        for store in self.stores.values():
            eventually(lambda store=store: store.query(expr) or time.sleep(1), 3 * WINDOW)

    def wait_until_scraped_at(self, moment):
        self.wait_until_all_have(f"timestamp(up) > {moment + 3}")

    def send(self):
        for path in ("health", "health", "v1/models"):
            get(f"{self.urls['other-work']}/{path}")
        send_other_work(self.folder / "other-work")
        scraped.send(f"{self.urls['loading']}/api/generate", "", "load")
        scraped.send_all(self.urls["uncounted"], [("", "no usage")] * 5)
        for pod in FRESH:
            scraped.send_all(self.urls[pod], REQUESTS)
        for snapshot in self.snapshots.values():
            snapshot.take()
        self.sent = True

    def play(self):
        hung = http.client.HTTPConnection(self.urls["hung"].removeprefix("http://"))
        self.stack.enter_context(closing(hung))
        hung.request("POST", "/v1/completions", scraped.body("hang"))
        self.wait_until_all_have('count_over_time(streamgauge_build_info{pod="old-gap"}[1m]) > 2')
        self.gap_began = True
        for pod in self.snapshots.keys() - {"unseen"}:
            self.snapshots[pod].take()
        self.wait_until_scraped_at(time.time() + WINDOW + 3)
        self.send()
        self.sent_at = math.ceil(time.time())
        self.wait_until_scraped_at(self.sent_at + LATER)
        self.rule_groups = {name: one.api("rules")["groups"] for name, one in self.stores.items()}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with ExitStack() as stack:
        scene = Scene(stack, tmp_path_factory.mktemp("scene"))
        scene.start_proxies()
        scene.start_old_proxies()
        scene.start_stores()
        scene.play()
        yield scene


@dataclass
class Grafana:
    """Asks a store what Grafana would."""

    name: str
    store: Prometheus
    sent_at: int

    def expand(self, expr, **chosen):
        values = {
            "__rate_interval": f"{WINDOW}s",
            "__rate_interval_ms": str(WINDOW * 1000),
            "__range": "1800s",
            "__range_s": "1800",
            "label": "model",
            **dict.fromkeys(["namespace", "pod", "model", "api", "value"], ".*"),
            **chosen,
        }
        if "native_mean" in expr:
            variable = variables(DASHBOARDS[1])["native_mean"]
            (row,) = self.store.query(self.expand(variable["query"][len("query_result") :]))
            values["native_mean"] = row["metric"]["function"]
        return re.sub(r"\$(?:(\w+)|\{(\w+)\})", lambda name: values[name[1] or name[2]], expr)

    def series(self, expr, start, end, instant=False, **chosen):
        """Each series' labels and finite values. A native histogram stands as its count."""
        query, start, end = self.expand(expr, **chosen), self.sent_at + start, self.sent_at + end
        if instant:
            rows = self.store.query(query, time=end)
            rows = [row | {"values": [row["value"]]} for row in rows]
        else:
            # VictoriaMetrics looks back only one step for a range of one point.
            span = {"start": start - 2 * STEP, "end": end, "step": STEP}
            rows = self.store.api("query_range", query=query, **span)["result"]
        found = []
        for row in rows:
            counts = [(at, histogram["count"]) for at, histogram in row.get("histograms", [])]
            values = [float(value) for at, value in row.get("values", counts) if at >= start]
            if finite := [value for value in values if math.isfinite(value)]:
                found.append((row["metric"], finite))
        return found

    def shown(self, panel, pod, after=10, **chosen):
        """The value of each of a panel's lines, by its name in the legend."""
        lines = {}
        for target in panel["targets"]:
            legend = self.expand(target["legendFormat"], **chosen)
            query = (target["expr"], after, after, target.get("instant", False))
            for labels, (value,) in self.series(*query, namespace=pod, **chosen):
                name = re.sub(r"\{\{(\w+)\}\}", lambda key, of=labels: of.get(key[1], ""), legend)
                lines[name] = value
        return lines

    def one(self, panel, pod, **options):
        (value,) = self.shown(panel, pod, **options).values()
        return value

    def counted(self, title, pod, **chosen):
        """The lines of a panel of rates that are not 0, as counts over the window."""
        lines = self.shown(OVERVIEW[title], pod, **chosen)
        return {name: round(rate * WINDOW, 6) for name, rate in lines.items() if rate}


@pytest.fixture(params=STORES)
def grafana(scene, request):
    return Grafana(request.param, scene.stores[request.param], scene.sent_at)


each_fresh_pod = pytest.mark.parametrize("pod", FRESH)


def variables(dashboard):
    listed = json.loads(dashboard.read_text())["templating"]["list"]
    return {variable["name"]: variable for variable in listed if variable["type"] == "query"}


def test_each_store_holds_the_histograms_that_its_name_says(grafana):
    native = grafana.store.query("streamgauge_ttft_seconds", time=grafana.sent_at + 10)
    classic = grafana.store.query("streamgauge_ttft_seconds_bucket", time=grafana.sent_at + 10)
    assert bool(native) == (grafana.name in ("native", "both-with-created"))
    assert bool(classic) == (grafana.name != "native")


@pytest.mark.parametrize("dashboard", DASHBOARDS, ids=lambda path: path.stem)
def test_each_query_of_each_panel_has_numbers(grafana, dashboard):
    empty = [
        (panel["title"], target["legendFormat"])
        for panel in panels(dashboard)
        for target in panel["targets"]
        if not grafana.series(target["expr"], 10, WINDOW)
    ]
    assert empty == []


def test_exemplars_are_found(scene):
    grafana = Grafana("oldest", scene.stores["oldest"], scene.sent_at)
    for panel in OVERVIEW.values():
        for expr in (target["expr"] for target in panel["targets"] if target["exemplar"]):
            span = {"start": scraped.STARTED, "end": time.time()}
            assert grafana.store.api("query_exemplars", query=grafana.expand(expr), **span)


@each_fresh_pod
def test_the_first_requests_are_counted(grafana, pod):
    assert grafana.one(OVERVIEW["Requests in range"], pod) == 50
    assert grafana.counted("Requests", pod) == {"Requests": 50}
    assert grafana.counted("Outcomes", pod) == {"completed": 45, "http_error": 5}
    assert grafana.counted("Goodput", pod) == {"good": 45, "failed": 5}
    assert grafana.counted("System TPS by model", pod) == {"m": 45 * OUTPUT_TOKENS}
    assert grafana.counted("Longer replies? Finish reasons", pod) == {"length": 45}
    assert grafana.one(OVERVIEW["Failed"], pod) == approx(0.1)
    assert grafana.one(OVERVIEW["Good"], pod) == approx(0.9)
    cached = OVERVIEW["A colder cache? Cached share by $label"]
    assert grafana.one(cached, pod) == approx(CACHED_TOKENS / INPUT_TOKENS)
    assert max(grafana.counted("TTFT distribution", pod).values()) == 45


@each_fresh_pod
def test_the_first_requests_have_quantiles(grafana, pod):
    assert scraped.FIRST_OUTPUT_SECONDS < grafana.one(OVERVIEW["TTFT p95"], pod) < 10
    assert 0.01 < grafana.one(OVERVIEW["ITL p95"], pod) < 1
    assert 0.5 < grafana.shown(OVERVIEW["E2EL"], pod)["p95"] < 30


@each_fresh_pod
def test_the_first_requests_count_once_and_then_leave_the_window(grafana, pod):
    expr = OVERVIEW["Requests"]["targets"][0]["expr"]
    ((_, rates),) = grafana.series(expr, -WINDOW, LATER, namespace=pod)
    # Once the 0 of a created timestamp has left the window, `rate` takes over, and it extrapolates.
    tolerance = 0.25 if grafana.name == "both-with-created" else 1e-6
    assert max(rates) * WINDOW == approx(50, rel=tolerance)
    assert rates[-1] == 0
    assert grafana.one(OVERVIEW["Requests in range"], pod, after=LATER) == 50


@pytest.mark.parametrize("pod", ["old-unseen", "old-gap"])
def test_an_old_proxys_past_is_no_burst(grafana, pod):
    recorded = 'model:streamgauge_requests:rate5m{namespace="$namespace"}'
    shown = [OVERVIEW[title]["targets"][0]["expr"] for title in ("Requests", "Requests in range")]
    for expr in (*shown, recorded):
        ((_, values),) = grafana.series(expr, -2 * WINDOW, LATER, namespace=pod)
        assert set(values) == {0}


def test_a_new_model_on_an_old_proxy_is_counted(grafana):
    assert grafana.counted("Who asks: requests by $label", "old-new-model") == {"new": 7}
    assert grafana.one(OVERVIEW["Requests in range"], "old-new-model") == 7


def test_a_label_splits_and_filters(grafana):
    split = {"pod": "labelled", "label": "team"}
    assert grafana.counted("Who asks: requests by $label", **split) == {"search": 30, "batch": 20}
    tokens = grafana.counted("Who sends: input tokens by $label", **split)
    assert tokens == {"search": 30 * INPUT_TOKENS, "batch": 15 * INPUT_TOKENS}
    assert grafana.counted("Requests", value="batch", **split) == {"Requests": 20}
    assert grafana.one(OVERVIEW["Failed"], value="batch", **split) == approx(0.25)
    for title, panel in OVERVIEW.items():
        if "$label" in title:
            assert set(grafana.shown(panel, **split)) == {"search", "batch"}, title
        elif grafana.shown(panel, "labelled"):
            assert grafana.shown(panel, value="batch", **split), title


def test_a_model_load_shows(grafana):
    assert grafana.counted("A model load? Time spent loading", "loading") == {"m": 6}


def test_other_paths_leave_out_health_checks(grafana):
    assert grafana.counted("Other paths", "other-work") == {"passed through": 1}


def test_prompt_sizes_show(grafana):
    assert list(grafana.shown(OVERVIEW["Longer prompts? TTFT p95 by size"], "unseen")) == [
        "256-1023"
    ]
    median = grafana.shown(OVERVIEW["Longer prompts? Input tokens"], "unseen")["p50"]
    assert INPUT_TOKENS / 2 < median < INPUT_TOKENS * 2


def test_panels_without_token_counts_are_empty_and_say_why(grafana):
    assert grafana.counted("Requests", "uncounted") == {"Requests": 5}
    for title in ("System TPS", "ITL", "Tokens per second", "Who sends: input tokens by $label"):
        assert not grafana.shown(OVERVIEW[title], "uncounted"), title
        assert "token counts" in OVERVIEW[title]["fieldConfig"]["defaults"]["noValue"]
    assert not grafana.shown(OVERVIEW["A colder cache? Cached share by $label"], "uncounted")


def test_exactly_the_panels_that_compact_metrics_empty_say_so(grafana):
    for title, panel in (OVERVIEW | COMPARISON).items():
        lines = {pod: grafana.shown(panel, pod) for pod in ("unseen", "compact")}
        if panel["type"] == "heatmap" or "{{" in panel["targets"][0]["legendFormat"]:
            lacks_lines = not lines["compact"]
        else:
            lacks_lines = len(lines["compact"]) < len(lines["unseen"])
        if lines["unseen"]:
            assert lacks_lines == ("compact" in panel["fieldConfig"]["defaults"]["noValue"]), title


def test_totals_are_the_sum_of_the_pods(grafana):
    assert grafana.counted("Requests", "|".join(FRESH)) == {"Requests": 150}


def test_the_residual_is_observed_less_reported(grafana):
    for title in (title for title in COMPARISON if ": mean" in title):
        lines = grafana.shown(COMPARISON[title], "labelled")
        assert lines["reported"] == approx(0.25), title
        assert lines["residual"] == approx(lines["observed"] - 0.25), title
    lines = grafana.shown(COMPARISON["Mean TTFT"], "labelled")
    assert lines["reported"] == approx(0.25) and lines["observed"] > scraped.FIRST_OUTPUT_SECONDS


def test_sglangs_priorities_are_not_added_to_its_total(grafana):
    lines = grafana.shown(COMPARISON["SGLang: open requests"], "labelled")
    assert lines["reported running"] == lines["reported waiting"] == 1


def test_the_proxys_memory_leaves_out_the_engines(grafana):
    assert grafana.one(OVERVIEW["Memory"], "labelled") < 1e12


@pytest.mark.parametrize("dashboard", DASHBOARDS, ids=lambda path: path.stem)
def test_each_variable_has_values(grafana, dashboard):
    for variable in variables(dashboard).values():
        query = grafana.expand(variable["query"])
        if match := re.fullmatch(r"label_values\((.*), (\w+)\)", query):
            assert grafana.store.api(f"label/{match[2]}/values", **{"match[]": match[1]})
        elif match := re.fullmatch(r"label_names\((.*)\)", query):
            names = grafana.store.api("labels", **{"match[]": match[1]})
            offered = {name for name in names if re.match(variable["regex"].strip("/"), name)}
            assert offered == {"team", "model", "api", "namespace", "pod", "job", "instance"}


@each_fresh_pod
def test_the_fleet_dashboard_counts_the_first_requests(grafana, pod):
    def shown(title):
        return grafana.one(FLEET[title], pod, after=WINDOW)

    assert shown("Requests") * 300 == approx(50)
    assert shown("System TPS") * 300 == approx(45 * OUTPUT_TOKENS)
    assert shown("Failed") == approx(0.1)
    assert shown("Good") == approx(0.9)
    assert shown("Cached share") == approx(CACHED_TOKENS / INPUT_TOKENS)
    assert scraped.FIRST_OUTPUT_SECONDS < shown("TTFT p95") < 10


def test_every_rule_evaluates_and_every_recording_has_numbers(scene, grafana):
    groups = scene.rule_groups[grafana.name]
    assert [rule["health"] for group in groups for rule in group["rules"]] == ["ok"] * len(rules())
    for name in (rule["record"] for rule in rules() if "record" in rule):
        assert grafana.series(name, 10, WINDOW), name


def test_the_right_alerts_are_active(scene, grafana):
    groups = scene.rule_groups[grafana.name]
    active = {
        (rule["name"].removeprefix("Streamgauge"), alert["labels"]["namespace"]): alert["state"]
        for group in groups
        for rule in group["rules"]
        for alert in rule.get("alerts") or []
        # A busy machine really does delay the proxy.
        if rule["name"] != "StreamgaugeProxyAddsDelay"
    }
    assert active == {
        ("UpstreamHung", "hung"): "firing",
        ("NoProgress", "hung"): "pending",
        **{("HighFailureRatio", pod): "pending" for pod in FRESH},
        **{("SloSlowBurn", pod): "pending" for pod in FRESH},
    }


def test_gaps_between_events_show_progress_only_while_there_are_some(grafana):
    window = promql.Window(f"{WINDOW}s", str(WINDOW))
    streaming = promql.any_samples("streamgauge_event_gap_seconds", "pod", window)
    assert "uncounted" in [labels["pod"] for labels, _ in grafana.series(streaming, 10, 10)]
    assert not grafana.series(streaming, LATER, LATER)


def test_the_autoscaling_query_gives_one_number(grafana):
    (trigger,) = example("autoscaling-keda.yaml")[0]["spec"]["triggers"]
    query = trigger["metadata"]["query"].replace("default", "hung").replace("vllm-.*", "hung")
    assert grafana.series(query, WINDOW, WINDOW) == [({}, [approx(1, abs=0.2)])]
