"""Grafana's JSON for panels, rows and variables."""

from dataclasses import dataclass
from itertools import count
from string import ascii_uppercase
from typing import Any

from .queries import PODS

Json = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24
HEIGHTS = {"stat": 4, "timeseries": 8}
TOKEN_RATE = "suffix: tok/s"
TIME_RATE = "suffix: s/s"
NO_REQUESTS = "No such requests in this time"


def _target(ref: str, legend: str, expr: str) -> Json:
    # Exemplars lead from the slowest requests to their traces.
    target: Json = {"refId": ref, "expr": expr, "legendFormat": legend, "exemplar": legend == "p99"}
    if "$__rate_interval" in expr:
        # Grafana makes the window four times this. Without it, it assumes a sample every 15 s,
        # and a store that gets one a minute has no rate.
        target["interval"] = "1m"
    return target


def _panel(kind: str, title: str, unit: str, text: str, lines: dict[str, str], empty: str) -> Json:
    """`lines` has a query for each legend. `empty` is shown when they give nothing."""
    return {
        "type": kind,
        "title": title,
        "description": text,
        "datasource": DATASOURCE,
        "targets": [
            _target(ascii_uppercase[index], legend, expr)
            for index, (legend, expr) in enumerate(lines.items())
        ],
        "fieldConfig": {"defaults": {"unit": unit, "noValue": empty}, "overrides": []},
    }


def stat(title: str, unit: str, text: str, expr: str, empty: str, red_from: float = 0) -> Json:
    """One figure, for the end of the time range."""
    panel = _panel("stat", title, unit, text, {title: expr}, empty)
    panel["targets"][0] |= {"instant": True, "range": False}
    steps: list[Json] = [{"color": "text", "value": None}]
    if red_from:
        steps.append({"color": "red", "value": red_from})
    panel["fieldConfig"]["defaults"] |= {
        "thresholds": {"mode": "absolute", "steps": steps},
        # A quantile or a share of no requests is NaN.
        "mappings": [{"type": "special", "options": {"match": "nan", "result": {"text": empty}}}],
    }
    panel["options"] = {"reduceOptions": {"calcs": ["last"]}, "graphMode": "none"}
    return panel


def graph(
    title: str,
    unit: str,
    text: str,
    lines: dict[str, str],
    empty: str = NO_REQUESTS,
    stacked: bool = False,
) -> Json:
    panel = _panel("timeseries", title, unit, text, lines, empty)
    panel["fieldConfig"]["defaults"]["custom"] = {
        "axisSoftMin": 0,
        "fillOpacity": 30 if stacked else 0,
        "stacking": {"mode": "normal" if stacked else "none"},
    }
    panel["options"] = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    return panel


@dataclass
class Row:
    title: str
    # The panels of each line share the dashboard's width.
    lines: list[list[Json]]
    collapsed: bool = False


def _lay_out(rows: list[Row]) -> list[Json]:
    panels: list[Json] = []
    ids = count(1)
    top = 0
    for row in rows:
        header: Json = {
            "type": "row",
            "id": next(ids),
            "title": row.title,
            "collapsed": row.collapsed,
            "gridPos": {"x": 0, "y": top, "w": GRID_WIDTH, "h": 1},
            "panels": [],
        }
        panels.append(header)
        top += 1
        parent = header["panels"] if row.collapsed else panels
        for line in row.lines:
            width, height = GRID_WIDTH // len(line), HEIGHTS[line[0]["type"]]
            for column, panel in enumerate(line):
                position = {"x": column * width, "y": top, "w": width, "h": height}
                parent.append({"id": next(ids), "gridPos": position, **panel})
            top += height
    return panels


def variable(name: str, title: str, query: str) -> Json:
    return {
        "type": "query",
        "name": name,
        "label": title,
        "datasource": DATASOURCE,
        "query": query,
        "refresh": 2,  # Whenever the time range changes.
        "sort": 1,
    }


def picker(name: str, title: str, query: str, all_value: str = ".*") -> Json:
    """A variable that starts at All. `.*` also matches series that lack the label."""
    return variable(name, title, query) | {
        "multi": True,
        "includeAll": True,
        "allValue": all_value,
        "current": {"text": "All", "value": "$__all"},
    }


POD_PICKERS = [
    picker("namespace", "Namespace", "label_values(streamgauge_build_info, namespace)"),
    picker("pod", "Pod", 'label_values(streamgauge_build_info{namespace=~"$namespace"}, pod)'),
]
MODEL_PICKER = picker(
    "model", "Model", f"label_values(streamgauge_requests_total{{{PODS}}}, model)"
)


def dashboard(name: str, title: str, text: str, variables: list[Json], rows: list[Row]) -> Json:
    source = {
        "type": "datasource",
        "name": "datasource",
        "label": "Data source",
        "query": "prometheus",
        # Without this, Grafana takes the first source by name.
        "current": {"text": "default", "value": "default"},
    }
    siblings = {
        "type": "dashboards",
        "title": "streamgauge",
        "tags": ["streamgauge"],
        "includeVars": True,
        "keepTime": True,
    }
    return {
        "uid": f"streamgauge-{name}",
        "title": f"streamgauge / {title}",
        "description": text,
        "tags": ["streamgauge"],
        "schemaVersion": 39,
        "graphTooltip": 1,  # One crosshair across the panels.
        "refresh": "30s",
        "time": {"from": "now-30m", "to": "now"},
        "links": [siblings],
        "templating": {"list": [source, *variables]},
        "panels": _lay_out(rows),
    }
