"""Tables of measured figures. They depend on the machine, so they are printed and not asserted."""

import math
from collections.abc import Iterable, Sequence

TABLES: list[str] = []


def report(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Adds a Markdown table to the end of the run's output."""
    cells = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in r] for r in rows]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    lines = [
        "| " + " | ".join(map(str.ljust, row, widths)) + " |"
        for row in (header, ["-" * width for width in widths], *cells)
    ]
    TABLES.append("\n".join([title, "", *lines, ""]))


def quantile(values: Iterable[float], q: float) -> float:
    """By nearest rank, so always a value that was observed."""
    ordered = sorted(values)
    return ordered[max(math.ceil(q * len(ordered)), 1) - 1]
