"""Grafana's JSON for panels, rows and variables."""

from dataclasses import dataclass
from itertools import count
from string import ascii_uppercase
from typing import Any

from .promql import indented

Json = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24
LEGEND = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
# Series whose name means the same on every panel keep one colour.
COLOURS = {
    "completed": "green",
    "good": "green",
    "slow": "orange",
    "failed": "red",
    "observed": "blue",
    "reported": "orange",
    "residual": "purple",
}


@dataclass
class Query:
    legend: str
    expr: str
    exemplars: bool = False


@dataclass
class Row:
    title: str
    panels: list[Json]
    columns: int = 3
    height: int = 8
    collapsed: bool = False


def _panel(
    kind: str, title: str, unit: str, description: str, queries: list[Query], empty: str
) -> Json:
    """`empty` is what the panel says when it has nothing to show."""
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": DATASOURCE,
        "targets": [
            {
                "refId": ascii_uppercase[index],
                "expr": indented(query.expr),
                "legendFormat": query.legend,
                "exemplar": query.exemplars,
                "range": True,
            }
            for index, query in enumerate(queries)
        ],
        "fieldConfig": {"defaults": {"unit": unit, "noValue": empty}, "overrides": []},
    }


def _named(name: str) -> Json:
    return {"matcher": {"id": "byName", "options": name}}


def _override(name: str, setting: str, value: object) -> Json:
    return {**_named(name), "properties": [{"id": setting, "value": value}]}


def stat(
    title: str, unit: str, description: str, expr: str, empty: str, instant: bool = False
) -> Json:
    panel = _panel("stat", title, unit, description, [Query(title, expr)], empty)
    panel["targets"][0] |= {"instant": instant, "range": not instant}
    panel["fieldConfig"]["defaults"]["color"] = {"mode": "fixed", "fixedColor": "blue"}
    nan = {"type": "special", "options": {"match": "nan", "result": {"text": empty}}}
    panel["fieldConfig"]["defaults"]["mappings"] = [nan]
    # "last" and not "lastNotNull", which would go on showing a figure after traffic has stopped.
    panel["options"] = {"reduceOptions": {"calcs": ["last"]}, "graphMode": "area"}
    return panel


def timeseries(
    title: str, unit: str, description: str, queries: list[Query], empty: str, stacked: bool = False
) -> Json:
    panel = _panel("timeseries", title, unit, description, queries, empty)
    panel["fieldConfig"]["defaults"]["custom"] = {
        "axisSoftMin": 0,
        "fillOpacity": 30 if stacked else 0,
        "stacking": {"mode": "normal" if stacked else "none"},
    }
    legends = {query.legend for query in queries}
    if legends & {"{{outcome}}", "{{result}}"}:
        legends |= {"completed", "good", "slow", "failed"}
    panel["fieldConfig"]["overrides"] = [
        _override(name, "color", {"mode": "fixed", "fixedColor": colour})
        for name, colour in COLOURS.items()
        if name in legends
    ]
    panel["options"] = {"legend": LEGEND, "tooltip": {"mode": "multi", "sort": "desc"}}
    return panel


def heatmap(title: str, unit: str, description: str, expr: str, empty: str) -> Json:
    query = Query("{{le}}", expr, exemplars=True)
    panel = _panel("heatmap", title, "reqps", description, [query], empty)
    panel["targets"][0]["format"] = "heatmap"
    panel["maxDataPoints"] = 60
    panel["options"] = {
        "calculate": False,
        "cellValues": {"unit": "reqps"},
        "color": {"mode": "scheme", "scheme": "Viridis", "steps": 64},
        "exemplars": {"color": "rgba(255,0,255,0.7)"},
        "filterValues": {"le": 1e-9},
        "rowsFrame": {"layout": "le"},
        "yAxis": {"unit": unit},
    }
    return panel


def scatter(title: str, unit: str, description: str, x: Query, y: Query, empty: str) -> Json:
    panel = _panel("xychart", title, unit, description, [x, y], empty)
    # Without a version, Grafana takes the options for those of the older XY chart.
    panel["pluginVersion"] = "11.5.0"
    panel["transformations"] = [{"id": "joinByField", "options": {"byField": "Time"}}]
    panel["fieldConfig"]["defaults"]["custom"] = {"show": "points", "axisSoftMin": 0}
    panel["fieldConfig"]["overrides"] = [_override(x.legend, "unit", "short")]
    series = {
        "frame": {"matcher": {"id": "byIndex", "options": 0}},
        "x": _named(x.legend),
        "y": _named(y.legend),
    }
    panel["options"] = {"mapping": "manual", "series": [series], "legend": LEGEND}
    return panel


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
        width = GRID_WIDTH // row.columns
        bottom = top + 1
        for index, panel in enumerate(row.panels):
            line, column = divmod(index, row.columns)
            y = top + 1 + line * row.height
            position = {"x": column * width, "y": y, "w": width, "h": row.height}
            parent = header["panels"] if row.collapsed else panels
            parent.append({"id": next(ids), "gridPos": position, **panel})
            bottom = y + row.height
        top = top + 1 if row.collapsed else bottom
    return panels


def _variable(name: str, title: str, query: str) -> Json:
    return {
        "type": "query",
        "name": name,
        "label": title,
        "datasource": DATASOURCE,
        "query": query,
        "refresh": 2,  # Whenever the time range changes.
        "sort": 1,
    }


def _starting_at_all(value: str) -> Json:
    return {"includeAll": True, "allValue": value, "current": {"text": "All", "value": "$__all"}}


def values_of(label: str, series: str, name: str = "", title: str = "") -> Json:
    name = name or label
    variable = _variable(name, title or name.capitalize(), f"label_values({series}, {label})")
    # This All also matches series without the label, as outside Kubernetes.
    return variable | _starting_at_all(".*") | {"multi": True}


def label_picker(series: str, default: str, hidden: list[str]) -> Json:
    """The variable `label`, whose choices are the names of the series' labels.

    With no series yet there are no choices, and an empty name would break every query. Grafana
    then falls back to All, so that stands for the default.
    """
    variable = _variable("label", "Label", f"label_names({series})") | _starting_at_all(default)
    return variable | {
        "description": f"What to split and filter by, such as a --label. All means {default}.",
        "regex": f"/^(?!(?:{'|'.join(hidden)})$).+/",
    }


def answer_to(expr: str, name: str, label: str) -> Json:
    """A hidden variable that holds one label of a query's result."""
    variable = _variable(name, name, f"query_result({expr})")
    return variable | {"regex": f'/{label}="(\\w+)"/', "hide": 2, "skipUrlSync": True}


def dashboard(
    uid: str, title: str, description: str, variables: list[Json], rows: list[Row]
) -> Json:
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
        "uid": uid,
        "title": title,
        "description": description,
        "tags": ["streamgauge"],
        "schemaVersion": 39,
        "graphTooltip": 1,  # One crosshair across the panels.
        "refresh": "30s",
        "time": {"from": "now-30m", "to": "now"},
        "links": [siblings],
        "templating": {"list": [source, *variables]},
        "panels": _lay_out(rows),
    }
