#!/usr/bin/env python3
"""Writes the dashboards from generator/.

They go into the chart, since Helm reads only a chart's own files. This folder links to them.
"""

import json
from pathlib import Path

from generator import fleet, observed_reported, overview, proxy, workloads

CHART_FILES = Path(__file__).resolve().parents[1] / "charts/streamgauge/files"


def outputs() -> dict[Path, str]:
    """Every generated file, with the text that it should have."""
    dashboards = {
        "overview.json": overview.DASHBOARD,
        "workloads.json": workloads.DASHBOARD,
        "proxy.json": proxy.DASHBOARD,
        "fleet.json": fleet.DASHBOARD,
        "observed-reported.json": observed_reported.DASHBOARD,
    }
    return {
        CHART_FILES / name: json.dumps(dashboard, indent=2) + "\n"
        for name, dashboard in dashboards.items()
    }


if __name__ == "__main__":
    for path, content in outputs().items():
        path.write_text(content)
