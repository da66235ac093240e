#!/usr/bin/env python3
"""Rewrites the tables and the chart of docs/performance.md from the benchmarks' JSON.

Usage: bench/report.py GPU_JSON VIRTUAL_JSON...

The runs on virtual GPUs share one table, with a column for each. The chart shows the first two files.
"""

import json
import math
import re
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"


@dataclass(frozen=True)
class Figure:
    family: str
    variant: str
    median: float
    p10: float
    p90: float
    numerator_ns: float
    denominator_ns: float
    unit: str = "ns"
    at_most: float | None = None
    at_least: float | None = None
    met: bool | None = None

    def use_of_target(self, ratio: float) -> float:
        """The ratio as a multiple of its target, turned so that 1 or less meets it."""
        if self.at_most is not None:
            return ratio / self.at_most
        return (self.at_least or 0) / ratio


@dataclass(frozen=True)
class Row:
    """One figure, or the range of many that differ only in their variant."""

    title: str
    figures: list[Figure]

    def worst(self) -> Figure:
        if self.figures[0].met is None:
            return max(self.figures, key=lambda figure: figure.median)
        return max(self.figures, key=lambda figure: figure.use_of_target(figure.median))


@dataclass(frozen=True)
class Results:
    runtime: str
    hardware: str
    rows: list[Row]


def load(path: str) -> Results:
    data = json.loads(Path(path).read_text())
    families: dict[str, list[Figure]] = {}
    for entry in data["figures"]:
        families.setdefault(entry["family"], []).append(Figure(**entry))
    rows = []
    for family, figures in families.items():
        if len(figures) > 5:
            rows.append(Row(f"{family}: worst of {len(figures)}", figures))
        else:
            rows += [Row(f"{family}: {one.variant}" if one.variant else family, [one]) for one in figures]
    return Results(data["runtime"], data["hardware"], rows)


def amount(value: float, unit: str) -> str:
    return duration(value) if unit == "ns" else f"{value:.{0 if value >= 10 else 1}f} {unit}"


def duration(nanoseconds: float) -> str:
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= scale:
            return f"{nanoseconds / scale:.3g} {unit}"
    return f"{nanoseconds:.0f} ns"


def number(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 10 else f"{ratio:.1f}" if ratio < 100 else f"{ratio:.0f}"


def median(one: Figure) -> str:
    return f"{number(one.median)} [{number(one.p10)}–{number(one.p90)}]"


def times(one: Figure) -> str:
    return f"{amount(one.numerator_ns, one.unit)} / {amount(one.denominator_ns, one.unit)}"


def verdict(one: Figure) -> str:
    if one.met is None:
        return ""
    bound = f"≤ {one.at_most:g}" if one.at_most is not None else f"≥ {one.at_least:g}"
    return f"{bound}, {'met' if one.met else '**missed**'}"


def markdown(caption: str, head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([f"{caption}.", "", lines[0], "|---" * len(head) + "|", *lines[1:]])


def gpu_table(results: Results) -> str:
    rows = []
    for row in results.rows:
        one = row.worst()
        title = row.title
        if len(row.figures) > 1:
            best = (min if one.at_least is None else max)(figure.median for figure in row.figures)
            title += f" ({one.variant}; the best is {number(best)})"
        rows.append([title, median(one), times(one), verdict(one)])
    return markdown(
        f"{results.runtime}; {results.hardware}", ["Ratio", "Median [spread]", "Times", "Target"], rows
    )


def virtual_table(all_results: list[Results]) -> str:
    cells: dict[str, list[str]] = {}
    for column, results in enumerate(all_results):
        for row in results.rows:
            one = row.worst()
            parts = filter(None, (median(one), times(one), verdict(one)))
            cells.setdefault(row.title, [""] * len(all_results))[column] = "<br>".join(parts)
    return markdown(
        " and ".join(sorted({results.hardware for results in all_results})),
        ["Ratio", *(results.runtime for results in all_results)],
        [[title, *row] for title, row in cells.items()],
    )


def chart(all_results: list[Results]) -> str:
    """One dot for each row with a target, on a logarithmic axis where 1 is that target."""
    left, width, step, top = 430, 360, 20, 40
    low, high = 1 / 8, 2

    def x(use: float) -> float:
        return round(left + width * math.log(min(max(use, low), high) / low) / math.log(high / low), 1)

    body = []
    y = top
    for results in all_results:
        y += step
        body.append(f'<text x="8" y="{y}" font-weight="bold">{escape(results.runtime)}</text>')
        for row in results.rows:
            one = row.worst()
            if one.met is None:
                continue
            y += step
            colour = "#1a7f37" if one.met else "#cf222e"
            ends = [x(one.use_of_target(ratio)) for ratio in (one.p10, one.p90)]
            body += [
                f'<text x="{left - 12}" y="{y}" text-anchor="end">{escape(row.title)}</text>',
                f'<path d="M{ends[0]} {y - 4}H{ends[1]}" stroke="{colour}" stroke-width="2"/>',
                f'<circle cx="{x(one.use_of_target(one.median))}" cy="{y - 4}" r="4" fill="{colour}"/>',
            ]
        y += step // 2
    axis = [f'<text x="{left}" y="16">Cost as a multiple of what the target allows (less is better)</text>']
    for tick, label in ((1 / 8, "1/8"), (1 / 4, "1/4"), (1 / 2, "1/2"), (1, "target"), (2, "2")):
        axis += [
            f'<text x="{x(tick)}" y="{top - 4}" text-anchor="middle">{label}</text>',
            f'<path d="M{x(tick)} {top}V{y}" stroke="{"#444" if tick == 1 else "#ddd"}"/>',
        ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 30}" height="{y + 10}" '
        'font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *axis, *body, "</svg>\n"])


def main(arguments: list[str]) -> int:
    if len(arguments) < 2:
        print(__doc__, file=sys.stderr)
        return 2
    try:
        all_results = [load(path) for path in arguments]
    except (OSError, ValueError, KeyError, TypeError) as error:
        print(f"error: expected JSON files from scripts/bench: {error}", file=sys.stderr)
        return 1
    page = DOCS / "performance.md"
    text = page.read_text()
    for name, table in (("gpu", gpu_table(all_results[0])), ("virtual", virtual_table(all_results[1:]))):
        before, _, after = re.split(f"<!-- /?{name} table -->", text)
        text = f"{before}<!-- {name} table -->\n{table}\n<!-- /{name} table -->{after}"
    page.write_text(text)
    (DOCS / "performance.svg").write_text(chart(all_results[:2]))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
