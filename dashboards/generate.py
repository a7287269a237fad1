#!/usr/bin/env python3
"""Rewrites the dashboards, the rules and the chart's copies of them from generator/."""

import json
from pathlib import Path

from generator import alerts, fleet, observed_reported, overview, recordings
from generator.rule_file import rule_file

HERE = Path(__file__).resolve().parent
CHART_FILES = HERE.parent / "charts/streamgauge/files"


def outputs() -> dict[Path, str]:
    """Every generated file, with the text that it should have."""
    dashboards = {
        "overview.json": overview.build(),
        "observed-reported.json": observed_reported.build(),
        "fleet.json": fleet.build(),
    }
    texts = {name: json.dumps(model, indent=2) + "\n" for name, model in dashboards.items()}
    texts["rules.yaml"] = rule_file(
        {
            "streamgauge.rules": [*recordings.generation(), *recordings.other_workloads()],
            "streamgauge.slo": [*recordings.slo(), *alerts.slo()],
            "streamgauge.alerts": [*alerts.engine(), *alerts.proxy()],
        }
    )
    return {folder / name: text for name, text in texts.items() for folder in (HERE, CHART_FILES)}


if __name__ == "__main__":
    for path, content in outputs().items():
        path.write_text(content)
