"""The dashboards and rules as files. test_panels.py runs their queries."""

import json
import os
import re
import socket
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import generate
import scraped
from generator import queries
from prometheus import victoria_metrics
from support import (
    CHART,
    DASHBOARDS,
    EXAMPLES,
    ROOT,
    RULES,
    CommandFailed,
    demo,
    documents,
    eventually,
    example,
    get,
    only,
    panels,
    parent_chart,
    render,
    rules,
    run,
    send_other_work,
)

RULE_TESTS = ROOT / "dashboards/rules_test.yaml"
ALERTS = {rule["alert"] for rule in rules() if "alert" in rule}
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS, ids=lambda path: path.stem)


def test_generated_files_are_current():
    outputs = generate.outputs()
    stale = [path for path, text in outputs.items() if path.read_text() != text]
    assert not stale, "run dashboards/generate.py"
    assert set((CHART / "files").glob("*.json")) == set(outputs)


def test_the_chart_holds_the_only_copy_and_packs_it(tmp_path):
    assert {link.resolve() for link in (*DASHBOARDS, RULES)} == set((CHART / "files").iterdir())
    # Away from the repository, where a link in the chart would lead nowhere.
    run("cp", "-r", CHART, tmp_path)
    run("helm", "package", tmp_path / CHART.name, "--destination", tmp_path)
    (package,) = tmp_path.glob("*.tgz")
    values = example("monitoring-values.yaml")[0]
    assert render(values, chart=package) == render(values)
    as_dependency = render({"streamgauge": values}, chart=parent_chart(tmp_path))
    assert only(as_dependency, "PrometheusRule")["spec"] == documents(RULES.read_text())[0]
    assert [item["kind"] for item in as_dependency].count("ConfigMap") == len(DASHBOARDS)


def test_compose_mounts_no_link():
    """A link's target would be missing inside the container."""
    services = documents((ROOT / "compose.yaml").read_text())[0]["services"].values()
    for volume in (volume for service in services for volume in service.get("volumes", [])):
        source = ROOT / volume.split(":")[0]
        assert source.exists()
        assert not any(path.is_symlink() for path in (source, *source.glob("**/*")))


def all_queries():
    targets = [target for path in DASHBOARDS for one in panels(path) for target in one["targets"]]
    return [item["expr"] for item in (*targets, *rules())]


def test_queries_are_short_enough_to_read():
    longest = max(all_queries(), key=len)
    assert len(longest) < 450, longest
    assert statistics.median(map(len, all_queries())) < 250


def test_the_rules_and_dashboards_agree_on_failures_and_workloads():
    text = "\n".join(all_queries())
    assert set(re.findall(r'outcome!~".*?", code=~".*?"', text)) == {queries.FAILED}
    assert set(re.findall(r'api[=!]~"([^$].*?)"', text)) == {queries.OTHER_APIS}


def test_every_rate_has_two_samples_at_one_a_minute():
    for rule in rules():
        for minutes in re.findall(r"(?:rate|increase)\([^[]*\[(\d+)m\]", rule["expr"]):
            assert int(minutes) >= 3, rule
    for panel in (panel for path in DASHBOARDS for panel in panels(path)):
        for target in panel["targets"]:
            assert "$__rate_interval" not in target["expr"] or target["interval"] == "1m"


def test_an_alert_names_the_one_replica_that_is_down_over_otlp(tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "500")
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    (alert,) = [rule for rule in rules() if rule.get("alert") == "StreamgaugeUpstreamDown"]
    with ExitStack() as stack:
        store = stack.enter_context(victoria_metrics(tmp_path, []))
        flag = f"--otlp-endpoint=http://{store.address}/opentelemetry"
        engine = stack.enter_context(scraped.listening(scraped.Engine))
        refusing = stack.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        lost_engine = f"127.0.0.1:{refusing.getsockname()[1]}"
        for pod, upstream, prompt in [("well", engine, "answer"), ("down", lost_engine, "fail")]:
            as_the_chart_sets = f"service.namespace=prod,k8s.pod.name={pod}"
            monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", as_the_chart_sets)
            url, _ = stack.enter_context(scraped.proxy(tmp_path / pod, upstream, flag))
            scraped.send_all(url, [("", prompt)] * 5)
        eventually(lambda: store.query('rate(streamgauge_requests_total{code="200"}[3m]) > 0'))
        (firing,) = eventually(lambda: store.query(alert["expr"]))
    assert firing["metric"] == {"namespace": "prod", "pod": "down"}


@pytest.mark.parametrize("version", ["PROMETHEUS_OLDEST", "PROMETHEUS_NEWEST"])
def test_promtool_passes(version):
    promtool = Path(os.environ[version], "promtool")
    run(promtool, "check", "rules", "--lint-fatal", RULES)
    run(promtool, "test", "rules", RULE_TESTS)
    run(promtool, "check", "config", ROOT / "dashboards/compose/prometheus.yaml")


def test_each_alert_is_tested_silent_and_firing_and_has_a_runbook_entry():
    tests = documents(RULE_TESTS.read_text())[0]["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", [])]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == ALERTS
    assert {case["alertname"] for case in cases if "exp_alerts" not in case} == ALERTS
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert set(re.findall(r"^## (Streamgauge\w+)$", runbook, re.M)) == ALERTS


@each_dashboard
def test_each_panel_is_explained_and_follows_the_variables(dashboard):
    assert panels(dashboard)
    for panel in panels(dashboard):
        defaults = panel["fieldConfig"]["defaults"]
        assert panel["description"] and defaults["unit"] and defaults["noValue"], panel["title"]
        assert len(re.findall(r"\.( |$)", panel["description"])) <= 2, panel["title"]
        assert panel["datasource"]["uid"] == "${datasource}"
        for target in panel["targets"]:
            for selector in re.findall(r"\w\{(.*?)\}", target["expr"]):
                assert 'namespace=~"$namespace"' in selector, panel["title"]
            assert set(re.findall(r"\[(.*?)\]", target["expr"])) <= {"$__rate_interval"}


@each_dashboard
def test_the_fleet_reads_only_recordings_and_the_others_none(dashboard):
    text = " ".join(target["expr"] for panel in panels(dashboard) for target in panel["targets"])
    named = set(re.findall(r"[\w:]*streamgauge[\w:]+", text))
    recorded = {rule["record"] for rule in rules() if "record" in rule}
    assert named & recorded == (named if dashboard.stem == "fleet" else set())


def test_each_dashboard_is_far_under_the_256_kib_that_kubectl_apply_allows():
    maps = [item for item in render({"dashboards": {"enabled": True}}) if "data" in item]
    assert len(maps) == len(DASHBOARDS)
    assert max(len(json.dumps(item)) for item in maps) < 64 * 1024


@pytest.mark.parametrize("engine", ["llamacpp", "vllm"])
def test_the_engines_metrics_are_in_a_recorded_scrape(engine):
    named = set(re.findall(rf"{engine}:\w+", " ".join(all_queries())))
    scrape = (ROOT / f"tests/fixtures/{engine}-metrics.txt").read_text()
    samples = set(re.findall(r"^[\w:]+", scrape, re.M))
    assert named and named <= samples


# Grafana publishes its schema as TypeScript, so the compiler does the checking. Plain turns enums
# into the strings that JSON holds, and lets out the keys for which Grafana has defaults.
TYPES = """
import type { Dashboard, GraphFieldConfig } from "@grafana/schema";
import type * as stat from "PANELS/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as timeseries from "PANELS/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";
type Plain<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]?: Plain<T[K]> } : T;
""".replace("PANELS", "@grafana/schema/dist/esm/raw/composable")


def type_check(values, package="@grafana/schema"):
    lines = [f"({json.dumps(value)}) satisfies Plain<{kind}>;" for kind, value in values]
    schema = Path(os.environ["GRAFANA_SCHEMA"])
    flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "preserve"]
    with tempfile.NamedTemporaryFile("w", dir=schema, suffix=".ts") as source:
        print(TYPES.replace("@grafana/schema", package), *lines, sep="\n", file=source, flush=True)
        run(schema / "node_modules/.bin/tsc", *flags, source.name)


@each_dashboard
@pytest.mark.parametrize("package", ["oldest-schema", "@grafana/schema"])
def test_matches_grafanas_schema(dashboard, package):
    values = [("Dashboard", json.loads(dashboard.read_text()))]
    for panel in panels(dashboard):
        values.append((f"{panel['type']}.Options", panel["options"]))
        if custom := panel["fieldConfig"]["defaults"].get("custom"):
            values.append(("GraphFieldConfig", custom))
    type_check(values, package)


def test_the_schema_check_sees_a_wrong_key_and_a_wrong_value():
    wrong = [
        ("Dashboard", {"panels": [{"type": "stat", "gridPos": {"width": 1}}]}),
        ("stat.Options", {"graphMode": "aera"}),
    ]
    with pytest.raises(CommandFailed, match=r"(?s)width.*aera"):
        type_check(wrong)


def test_every_metric_that_is_named_exists_and_every_drop_is_explained(tmp_path):
    files = [*DASHBOARDS, RULES, ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    files += EXAMPLES.glob("*.yaml")
    recorded = {rule["record"] for rule in rules() if "record" in rule}
    named = {
        name: path.name
        for path in files
        for name in re.findall(r"(?:\w+:)?\bstreamgauge[_:][a-z][\w:]*[a-z\d*]", path.read_text())
        if "_" in name and name not in recorded
    }
    assert "streamgauge_ttft_seconds_bucket" in named
    runbook = (ROOT / "docs/runbook.md").read_text()

    # Some series exist only once a reply has reported the cache or a model load.
    with (
        scraped.listening(scraped.Engine) as engine,
        scraped.proxy(tmp_path / "proxy.log", engine) as (url, admin),
    ):
        scraped.send(f"{url}/v1/completions", "", "answer")
        scraped.send(f"{url}/api/generate", "", "load")
        eventually(lambda: "model_load" in get(f"http://{admin}/metrics"), 10)
        reported = get(f"http://{admin}/metrics")

    def all_scraped():
        scrape = get(f"http://{address}/metrics") + reported
        samples = set(re.findall(r"^\w+", scrape, re.M))
        # Prose may name a histogram without a suffix, or a family as streamgauge_server_*.
        known = samples | {name.removesuffix("_bucket") for name in samples}
        missing = {
            name: where
            for name, where in named.items()
            if not any(re.fullmatch(name.replace("*", ".*"), sample) for sample in known)
        }
        assert not missing
        assert [
            why
            for why in re.findall(r'dropped_total\{reason="(\w+)"', scrape)
            if why not in runbook
        ] == []
        return True

    with demo(tmp_path / "demo.log") as address:
        send_other_work(tmp_path / "demo.log")
        eventually(all_scraped, 60)
