"""Prometheus's YAML for rules."""

import json
from dataclasses import dataclass
from textwrap import indent

from .promql import indented


@dataclass
class Recording:
    name: str
    expr: str


@dataclass
class Alert:
    name: str
    severity: str
    # How long `expr` must hold.
    pending: str
    expr: str
    summary: str
    description: str


def _yaml(rule: Recording | Alert) -> str:
    expr = f"  expr: |-\n{indent(indented(rule.expr), '    ')}\n"
    if isinstance(rule, Recording):
        return f"- record: {rule.name}\n{expr}"
    # A JSON string is also a YAML one.
    return (
        f"- alert: {rule.name}\n{expr}"
        f"  for: {rule.pending}\n"
        f"  labels:\n    severity: {rule.severity}\n"
        f"  annotations:\n    summary: {json.dumps(rule.summary)}\n"
        f"    description: {json.dumps(rule.description)}\n"
    )


def rule_file(groups: dict[str, list[Recording | Alert]]) -> str:
    text = (
        "# Written by dashboards/generate.py. docs/runbook.md says what to do about each alert.\n"
        "# dashboards/generator/promql.py explains the long form of each rate.\n"
        "groups:\n"
    )
    for name, rules in groups.items():
        text += f"  - name: {name}\n    rules:\n"
        text += indent("".join(_yaml(rule) for rule in rules), " " * 6)
    return text
