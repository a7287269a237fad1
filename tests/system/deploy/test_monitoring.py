"""The dashboards and rules as files. test_panels.py runs their queries."""

import json
import os
import re
import tempfile
from pathlib import Path

import pytest

import generate
import scraped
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
    get,
    panels,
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
    assert set((CHART / "files").iterdir()) <= set(outputs)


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
        assert panel["datasource"]["uid"] == "${datasource}"
        for target in panel["targets"]:
            for selector in re.findall(r"\w\{(.*?)\}", target["expr"]):
                assert 'namespace=~"$namespace"' in selector, panel["title"]
            assert set(re.findall(r"\[(.*?)\]", target["expr"])) <= {"$__rate_interval", "$__range"}


@each_dashboard
def test_the_fleet_reads_only_recordings_and_the_others_none(dashboard):
    queries = " ".join(target["expr"] for panel in panels(dashboard) for target in panel["targets"])
    named = set(re.findall(r"[\w:]*streamgauge[\w:]+", queries))
    recorded = {rule["record"] for rule in rules() if "record" in rule}
    assert named & recorded == (named if dashboard.stem == "fleet" else set())


def test_each_dashboard_fits_the_annotation_of_kubectl_apply():
    maps = [item for item in render({"dashboards": {"enabled": True}}) if "data" in item]
    assert len(maps) == len(DASHBOARDS)
    assert max(len(json.dumps(item)) for item in maps) < 250 * 1024


@pytest.mark.parametrize("engine", ["llamacpp", "vllm"])
def test_the_engines_metrics_are_in_a_recorded_scrape(engine):
    queries = [target["expr"] for panel in panels(DASHBOARDS[1]) for target in panel["targets"]]
    named = set(re.findall(rf"{engine}:\w+", " ".join(queries)))
    scrape = (ROOT / f"tests/fixtures/{engine}-metrics.txt").read_text()
    samples = set(re.findall(r"^[\w:]+", scrape, re.M))
    # A query also names each histogram without a suffix, in case it is stored as a native one.
    assert named and named <= samples | {name.removesuffix("_bucket") for name in samples}


# Grafana publishes its schema as TypeScript, so the compiler does the checking. Plain turns enums
# into the strings that JSON holds, and lets out the keys for which Grafana has defaults.
TYPES = """
import type { Dashboard, GraphFieldConfig } from "@grafana/schema";
import type * as heatmap from "PANELS/heatmap/panelcfg/x/HeatmapPanelCfg_types.gen";
import type * as stat from "PANELS/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as timeseries from "PANELS/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";
import type * as xychart from "PANELS/xychart/panelcfg/x/XYChartPanelCfg_types.gen";
type Plain<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]?: Plain<T[K]> } : T;
""".replace("PANELS", "@grafana/schema/dist/esm/raw/composable")
CUSTOM = {"timeseries": "GraphFieldConfig", "xychart": "xychart.FieldConfig"}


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
            values.append((CUSTOM[panel["type"]], custom))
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
        for name in re.findall(r"(?:\w+:)?\bstreamgauge[_:][a-z][\w:]*[\w*]", path.read_text())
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
