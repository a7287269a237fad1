"""Every panel, variable and rule on real stores, when fresh proxies have had their first requests.

All five stores scrape the same proxies. Each pod has a namespace of its own name, so that the rules
keep them apart too.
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
from prometheus import Prometheus, prometheus, victoria_metrics
from scraped import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, REQUESTS, listening
from support import DASHBOARDS, eventually, example, get, panels, rules, send_other_work, serving

# In seconds: the time between scrapes, and how long the stores go on scraping after the requests.
STEP, AFTERWARDS = 3, 45
STORES = ["oldest", "classic", "native", "both-with-created", "victoria-metrics"]
OVERVIEW, WORKLOADS, PROXY, FLEET, COMPARISON = (
    {panel["title"]: panel for panel in panels(path)} for path in DASHBOARDS
)
TEAM = "--label=team=header:X-Team"
# These get the 50 requests.
FRESH = {"labelled": [TEAM], "plain": [], "compact": ["--metrics=compact"]}
OTHERS = {
    "single": [],
    "uncounted": [],
    "loading": [],
    "hung": ["--hang-after=2s"],
    "other-work": [],
    "agents": [],
    "unlucky": [],
}


class Scene:
    def __init__(self, stack, folder):
        self.stack, self.folder = stack, folder
        self.targets, self.urls = {}, {}

    def start_proxies(self):
        engine = self.stack.enter_context(listening(scraped.Engine))
        command = [os.environ["STREAMGAUGE_BIN"], "sim", "--listen=127.0.0.1:0"]
        sim = self.stack.enter_context(serving(self.folder / "sim", r"http://([\d.:]+)", *command))
        for pod, flags in (FRESH | OTHERS).items():
            upstream = sim if pod in ("other-work", "agents") else engine
            proxy = scraped.proxy(self.folder / pod, upstream, "--slo=e2el=1m", *flags)
            self.urls[pod], admin = self.stack.enter_context(proxy)
            self.targets[pod] = [admin]
        self.targets["labelled"].append(self.stack.enter_context(listening(scraped.FourEngines)))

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
            eventually(lambda store=store: store.query(expr) or time.sleep(1), 3 * AFTERWARDS)

    def wait_in_vain(self, pod):
        connection = http.client.HTTPConnection(self.urls[pod].removeprefix("http://"))
        self.stack.enter_context(closing(connection))
        connection.request("POST", "/v1/completions", scraped.body("hang"))
        return connection

    def send(self):
        self.wait_in_vain("hung")
        leaving = self.wait_in_vain("unlucky")
        for pod in FRESH:
            scraped.send_all(self.urls[pod], REQUESTS)
        leaving.close()
        scraped.send_all(self.urls["unlucky"], [("", "break off")])
        scraped.send_all(self.urls["single"], [("", "answer")])
        scraped.send_all(self.urls["uncounted"], [("", "no usage")] * 5)
        scraped.send(f"{self.urls['loading']}/api/generate", "", "load")
        for path in ("health", "health", "v1/models"):
            get(f"{self.urls['other-work']}/{path}")
        send_other_work(self.folder / "other-work")
        scraped.converse(self.urls["agents"], "counted", with_usage=True)
        scraped.converse(self.urls["agents"], "uncounted", with_usage=False)

    def play(self):
        scraped_twice = "count(count_over_time(streamgauge_build_info[1m]) > 1)"
        self.wait_until_all_have(f"{scraped_twice} == {len(self.urls)}")
        self.start = math.floor(time.time()) - STEP
        self.send()
        self.end = math.ceil(time.time()) + AFTERWARDS
        self.wait_until_all_have(f"timestamp(up) > {self.end + STEP}")
        self.rule_groups = {name: one.api("rules")["groups"] for name, one in self.stores.items()}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with ExitStack() as stack:
        scene = Scene(stack, tmp_path_factory.mktemp("scene"))
        scene.start_proxies()
        scene.start_stores()
        scene.play()
        yield scene


@dataclass
class Grafana:
    """Asks a store what Grafana would at the end of the scene, with a window that covers it."""

    name: str
    store: Prometheus
    end: int
    window: int

    def expand(self, expr, **chosen):
        values = {
            "__rate_interval": f"{self.window}s",
            "__range": "1800s",
            "label": "model",
            **dict.fromkeys(["namespace", "pod", "model", "value"], ".*"),
            **chosen,
        }
        if "$api" in expr:
            values["api"] = "|".join(self.choices(variables(DASHBOARDS[0])["api"], **chosen))
        if "native_mean" in expr:
            variable = variables(DASHBOARDS[-1])["native_mean"]
            (row,) = self.store.query(self.expand(variable["query"][len("query_result") :]))
            values["native_mean"] = row["metric"]["function"]
        return re.sub(r"\$(?:(\w+)|\{(\w+)\})", lambda name: values[name[1] or name[2]], expr)

    def choices(self, variable, **chosen):
        query = self.expand(variable["query"], **chosen)
        if match := re.fullmatch(r"label_values\((.*), (\w+)\)", query):
            return self.store.api(f"label/{match[2]}/values", **{"match[]": match[1]})
        series = re.fullmatch(r"label_names\((.*)\)", query)[1]
        names = self.store.api("labels", **{"match[]": series})
        return [name for name in names if re.match(variable["regex"].strip("/"), name)]

    def series(self, expr, **chosen):
        """The labels and value of each series that has a number."""
        rows = self.store.query(self.expand(expr, **chosen), time=self.end)
        values = [(row["metric"], float(row["value"][1])) for row in rows]
        return [(labels, value) for labels, value in values if math.isfinite(value)]

    def shown(self, panel, pod, **chosen):
        """The value of each of a panel's lines, by its name in the legend."""
        lines = {}
        for target in panel["targets"]:
            legend = self.expand(target["legendFormat"], **chosen)
            for labels, value in self.series(target["expr"], namespace=pod, **chosen):
                name = re.sub(r"\{\{(\w+)\}\}", lambda key, of=labels: of.get(key[1], ""), legend)
                lines[name] = value
        return lines

    def one(self, panel, pod, **chosen):
        (value,) = self.shown(panel, pod, **chosen).values()
        return value

    def counted(self, panel, pod, **chosen):
        """The lines of a panel of rates that are not 0, as counts over the window."""
        lines = self.shown(panel, pod, **chosen)
        return {name: rate * self.window for name, rate in lines.items() if rate}


def all_of(count):
    """From `count` to half as much again. A rate is extrapolated, which only ever adds."""
    return approx(1.25 * count, abs=0.251 * count)


def share(value):
    """Two series that began a scrape apart are extrapolated differently."""
    return approx(value, rel=0.15)


@pytest.fixture(params=STORES)
def grafana(scene, request):
    return Grafana(request.param, scene.stores[request.param], scene.end, scene.end - scene.start)


each_fresh_pod = pytest.mark.parametrize("pod", FRESH)
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS, ids=lambda path: path.stem)


def variables(dashboard):
    listed = json.loads(dashboard.read_text())["templating"]["list"]
    return {variable["name"]: variable for variable in listed if variable["type"] == "query"}


def test_each_store_holds_the_histograms_that_its_name_says(grafana):
    native = grafana.store.query("streamgauge_ttft_seconds", time=grafana.end)
    classic = grafana.store.query("streamgauge_ttft_seconds_bucket", time=grafana.end)
    assert bool(native) == (grafana.name in ("native", "both-with-created"))
    assert bool(classic) == (grafana.name != "native")


@each_dashboard
def test_each_query_of_each_panel_has_numbers(grafana, dashboard):
    empty = [
        (panel["title"], target["legendFormat"])
        for panel in panels(dashboard)
        for target in panel["targets"]
        if not grafana.series(target["expr"])
    ]
    assert empty == []


def test_exemplars_are_found(scene):
    grafana = Grafana("oldest", scene.stores["oldest"], scene.end, 60)
    targets = [target for path in DASHBOARDS for one in panels(path) for target in one["targets"]]
    queries = [grafana.expand(target["expr"]) for target in targets if target["exemplar"]]
    assert queries
    for query in queries:
        assert grafana.store.api("query_exemplars", query=query, start=scene.start, end=scene.end)


def test_every_scraper_sees_a_single_first_request(grafana):
    assert grafana.counted(OVERVIEW["Requests"], "single") == {"Requests": all_of(1)}
    assert scraped.FIRST_OUTPUT_SECONDS < grafana.one(OVERVIEW["TTFT p95"], "single") < 10
    increase = 'sum(increase(streamgauge_requests_total{pod="single"}[$__rate_interval]))'
    assert grafana.series(increase) == [({}, all_of(1))]


@each_fresh_pod
def test_the_first_requests_are_counted(grafana, pod):
    assert grafana.counted(OVERVIEW["Requests"], pod) == {"Requests": all_of(50)}
    outcomes = {"completed": all_of(45), "http_error": all_of(5)}
    assert grafana.counted(OVERVIEW["Outcomes"], pod) == outcomes
    assert grafana.counted(OVERVIEW["Failures by $label"], pod) == {"m": all_of(5)}
    assert grafana.counted(OVERVIEW["Output tokens"], pod) == {"m": all_of(45 * OUTPUT_TOKENS)}
    assert grafana.one(OVERVIEW["Failed"], pod) == share(0.1)
    assert grafana.one(OVERVIEW["Within SLO"], pod) == share(0.9)
    assert grafana.one(OVERVIEW["Cache hits by $label"], pod) == share(CACHED_TOKENS / INPUT_TOKENS)


@each_fresh_pod
def test_the_first_requests_have_quantiles(grafana, pod):
    assert scraped.FIRST_OUTPUT_SECONDS < grafana.one(OVERVIEW["TTFT p95"], pod) < 10
    assert 0.01 < grafana.one(OVERVIEW["ITL p95"], pod) < 1
    assert 0.5 < grafana.shown(OVERVIEW["Time to last token (E2EL)"], pod)["p95"] < 30


def test_no_failures_read_as_0(grafana):
    assert grafana.one(OVERVIEW["Failed"], "single") == 0
    assert grafana.one(FLEET["Failed"], "single") == 0
    assert grafana.one(FLEET["Within SLO"], "single") == 1


def test_a_label_splits_and_filters(grafana):
    split = {"pod": "labelled", "label": "team"}
    teams = {"search": all_of(30), "batch": all_of(20)}
    assert grafana.counted(OVERVIEW["Requests by $label"], **split) == teams
    assert grafana.counted(OVERVIEW["Failures by $label"], **split) == {"batch": all_of(5)}
    assert grafana.counted(OVERVIEW["Requests"], value="batch", **split) == {"Requests": all_of(20)}
    assert grafana.one(OVERVIEW["Failed"], value="batch", **split) == share(0.25)
    for title, panel in OVERVIEW.items():
        if "$label" in title and not title.startswith(("Failures", "Cache misses")):
            lines = grafana.shown(panel, **split)
            assert {line.split()[0] for line in lines} == {"search", "batch"}, title
        elif grafana.shown(panel, "labelled"):
            assert grafana.shown(panel, value="batch", **split), title


def test_the_value_variable_names_the_panels_that_ignore_it():
    description = variables(DASHBOARDS[0])["value"]["description"]
    for title, panel in OVERVIEW.items():
        assert (title in description) == ("$value" not in panel["targets"][0]["expr"]), title


def test_other_workloads_are_on_their_own_dashboard_only(grafana):
    assert grafana.counted(OVERVIEW["Requests"], "other-work") == {}
    outcomes = {f"{api} completed": all_of(1) for api in ("embeddings", "transcription", "speech")}
    assert grafana.counted(WORKLOADS["Outcomes"], ".*") == outcomes


def test_an_engine_that_hangs_on_its_first_request_shows(grafana):
    assert grafana.one(OVERVIEW["Hung engines"], "hung") == 1
    assert grafana.shown(OVERVIEW["Longest silence"], "hung")["waiting"] > AFTERWARDS - 2 * STEP
    assert grafana.one(OVERVIEW["Waiting requests"], "hung") == approx(1, abs=0.2)


def test_cache_misses_show_with_their_cost_in_tokens_or_else_in_bytes(grafana):
    misses = {"counted prompt_changed": all_of(1), "uncounted prompt_changed": all_of(1)}
    assert grafana.counted(OVERVIEW["Cache misses by $label"], "agents") == misses
    cost = {"counted tokens": all_of(100), "uncounted bytes": all_of(400)}
    assert grafana.counted(OVERVIEW["Read again by $label"], "agents") == cost
    assert grafana.shown(OVERVIEW["Reusable by $label"], "agents") == {"counted": 0, "uncounted": 0}
    assert grafana.one(OVERVIEW["Reusable by $label"], "plain") == share(44 / 45)


def test_a_model_load_shows(grafana):
    assert grafana.counted(OVERVIEW["Model loading"], "loading") == {"m": all_of(6)}


def test_other_paths_show_their_health_checks(grafana):
    paths = {"200": all_of(3), "health checks and scrapes": all_of(2)}
    assert grafana.counted(PROXY["Other paths"], "other-work") == paths


def test_prompt_sizes_show(grafana):
    assert INPUT_TOKENS / 2 < grafana.one(OVERVIEW["Prompt size"], "plain") < INPUT_TOKENS * 2


def test_panels_without_token_counts_are_empty_and_say_why(grafana):
    assert grafana.counted(OVERVIEW["Requests"], "uncounted") == {"Requests": all_of(5)}
    for title in ("Output tokens", "ITL p95", "Time between tokens (ITL)", "Prompt size"):
        assert not grafana.shown(OVERVIEW[title], "uncounted"), title
        assert "token counts" in OVERVIEW[title]["fieldConfig"]["defaults"]["noValue"]
    assert not grafana.shown(OVERVIEW["Cache hits by $label"], "uncounted")


def test_exactly_the_panels_that_compact_metrics_empty_say_so(grafana):
    for title, panel in (OVERVIEW | PROXY | COMPARISON).items():
        lines = {pod: grafana.shown(panel, pod) for pod in ("plain", "compact")}
        if "{{" in panel["targets"][0]["legendFormat"]:
            lacks_lines = not lines["compact"]
        else:
            lacks_lines = len(lines["compact"]) < len(lines["plain"])
        if lines["plain"]:
            assert lacks_lines == ("compact" in panel["fieldConfig"]["defaults"]["noValue"]), title


def test_totals_are_the_sum_of_the_pods(grafana):
    assert grafana.counted(OVERVIEW["Requests"], "|".join(FRESH)) == {"Requests": all_of(150)}


def test_observed_and_reported_means(grafana):
    for title in (title for title in COMPARISON if ": mean" in title):
        lines = grafana.shown(COMPARISON[title], "labelled")
        reported = 0.03 if title == "Replies: mean ITL" else 0.25
        assert lines["reported"] == approx(reported, rel=0.01), title
        assert lines["observed"] > (0.01 if "ITL" in title else scraped.FIRST_OUTPUT_SECONDS), title


def test_sglangs_priorities_are_not_added_to_its_total(grafana):
    lines = grafana.shown(COMPARISON["SGLang: open requests"], "labelled")
    assert lines["reported running"] == lines["reported waiting"] == 1


def test_the_proxys_memory_leaves_out_the_engines(grafana):
    assert grafana.one(PROXY["Memory"], "labelled") < 1e12


@each_dashboard
def test_each_variable_has_values(grafana, dashboard):
    for name, variable in variables(dashboard).items():
        if name == "label":
            labels = {"team", "model", "api", "namespace", "pod", "job", "instance"}
            assert set(grafana.choices(variable)) == labels
        elif name != "native_mean":
            assert grafana.choices(variable), name


@each_fresh_pod
def test_the_fleet_dashboard_counts_the_first_requests(grafana, pod):
    def shown(title):
        return grafana.one(FLEET[title], pod)

    assert shown("Requests") * 300 > 49.9
    assert shown("Output tokens") / shown("Requests") == share(45 * OUTPUT_TOKENS / 50)
    assert shown("Failed") == share(0.1)
    assert shown("Within SLO") == share(0.9)
    assert scraped.FIRST_OUTPUT_SECONDS < shown("TTFT p95") < 10


def test_every_rule_evaluates_and_every_recording_has_numbers(scene, grafana):
    groups = scene.rule_groups[grafana.name]
    assert [rule["health"] for group in groups for rule in group["rules"]] == ["ok"] * len(rules())
    recordings = [rule["record"] for rule in rules() if "record" in rule]
    assert [name for name in recordings if not grafana.series(name)] == []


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
    if grafana.name == "victoria-metrics":
        # It divides a young series' rise by its age, and not by the window. So one failure looks
        # like several for up to 100 seconds, which is far less than these two wait before firing.
        for warning in ("HighFailureRatio", "HighUnansweredRatio"):
            assert active.pop((warning, "unlucky"), "pending") == "pending"
    assert active == {
        # One caller who waits on a cold start pages nobody.
        ("UpstreamStuck", "hung"): "pending",
        **{("HighFailureRatio", pod): "pending" for pod in FRESH},
        **{("SloSlowBurn", pod): "pending" for pod in FRESH},
    }


def test_gaps_between_events_show_progress_only_while_there_are_some(grafana):
    (rule,) = [one for one in rules() if one.get("record") == "replica:streamgauge_progress:any3m"]
    gaps_only = re.sub(r"streamgauge_\w+_total", "absent_total", rule["expr"])
    assert "uncounted" in [labels["pod"] for labels, _ in grafana.series(gaps_only)]
    assert not grafana.series(gaps_only.replace("[3m]", "[15s]"))


def test_the_autoscaling_query_gives_one_number(grafana):
    (trigger,) = example("autoscaling-keda.yaml")[0]["spec"]["triggers"]
    query = trigger["metadata"]["query"].replace("default", "hung").replace("vllm-.*", "hung")
    assert grafana.series(query) == [({}, approx(1, abs=0.2))]
