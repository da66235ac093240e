#!/usr/bin/env python3
"""Rewrites the tables and the chart of docs/performance.md from the benchmarks' JSON.

Usage: bench/report.py GPU_JSON VIRTUAL_JSON...

The page has the rows that a user decides by, and lists every figure that misses its target. Each file is one
column. The chart shows the first two files.
"""

import json
import math
import re
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"

# The rows of each table: a title, and a pattern for the names of its figures. Of several, the worst is shown.
COSTS = {
    "`ScopedDevice` / a hand-written guard": "ScopedDevice / get-and-compare",
    "`EventPool::wait` / record and wait by hand": "EventPool::wait / record and wait by hand",
    "A provider's run / the same calls by hand": "provider run / same calls by hand: user's stream",
    "Launching 256 kernels / a raw launch": "Graph::launch / (raw|bare) launch: straight, 256",
    "Launching two branches / a raw launch": "Graph::launch / raw (launch|branching graph): paths2, 256",
    "A key's hit / a launch": "cache hit, key included / Graph::launch",
    "No key / eager calls": "no key, unchanged / eager calls|eager calls / no key, unchanged",
    "No key, one scalar changing / eager calls": "no key, one scalar changing / eager calls",
    "Restating a command / capturing again": "re-capture, update, launch / restate, submit",
    "Serial schedule / a raw graph of four branches": "raw branching graph / serial schedule: paths4, 256",
    "Host-driven While / an eager loop": "Eager kernels, copy and wait / host-driven While: 5 kernels",
    "A compiled subgraph, graphs on / off": "fused node, graphs on / off, tensors that stay: 64 kernels",
    "`--check` / unchecked": "--check / unchecked: .*",
}
PEERS = {
    "A provider's run / PyTorch's device guard alone": "provider run / c10 CUDAGuard: .*",
    "`EventPool::wait` / CCCL's": "CCCL wait / EventPool::wait",
    "A launch / PyTorch's replay": "Graph::launch / PyTorch replay: .*",
    "Allocating and freeing / PyTorch's allocator": "PyTorch allocate and free / pool",
    "Reserved in place / PyTorch's tightest allocator": "pool reserved / PyTorch's least: .*",
    "Reserved in segments / PyTorch's default": "segments reserved / PyTorch's default: .*",
    "A model's time / PyTorch's fastest allocator": "job with the pool / PyTorch's fastest: .*",
}
# The tables give the library's cost first. The benchmarks give these families the other way round.
INVERTED = {
    "eager calls / no key, unchanged",
    "re-capture, update, launch / restate, submit",
    "raw branching graph / serial schedule",
    "Eager kernels, copy and wait / host-driven While",
    "CCCL wait / EventPool::wait",
    "PyTorch allocate and free / pool",
}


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

    @property
    def name(self) -> str:
        return f"{self.family}: {self.variant}" if self.variant else self.family


@dataclass(frozen=True)
class Cost:
    """The library's cost as a multiple of another, and in its own unit."""

    median: float
    low: float
    high: float
    own: str


@dataclass(frozen=True)
class Results:
    runtime: str
    hardware: str
    virtual_gpus: bool
    figures: list[Figure]

    def cost(self, pattern: str) -> Cost | None:
        costs = [cost_of(one) for one in self.figures if re.fullmatch(pattern, one.name)]
        return max(costs, key=lambda cost: cost.median, default=None)


def load(path: str) -> Results:
    data = json.loads(Path(path).read_text())
    figures = [Figure(**entry) for entry in data["figures"]]
    return Results(data["runtime"], data["hardware"], data["virtual_gpus"], figures)


def cost_of(one: Figure) -> Cost:
    if one.family in INVERTED:
        return Cost(1 / one.median, 1 / one.p90, 1 / one.p10, amount(one.denominator_ns, one.unit))
    return Cost(one.median, one.p10, one.p90, amount(one.numerator_ns, one.unit))


def amount(value: float, unit: str) -> str:
    return duration(value) if unit == "ns" else f"{value:.{0 if value >= 10 else 1}f} {unit}"


def duration(nanoseconds: float) -> str:
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= scale:
            return f"{nanoseconds / scale:.3g} {unit}"
    return f"{nanoseconds:.0f} ns"


def cell(cost: Cost | None) -> str:
    return f"{cost.median:.2f} [{cost.low:.2f}–{cost.high:.2f}]<br>{cost.own}" if cost else ""


def markdown(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def cost_table(rows: dict[str, str], columns: list[Results]) -> str:
    cells = [
        [title, *(cell(results.cost(pattern)) for results in columns)] for title, pattern in rows.items()
    ]
    for title, *figures in cells:
        if not any(figures):
            raise ValueError(f"no file has a figure for the row: {title}")
    return markdown(["Ratio", *(results.runtime for results in columns)], cells)


def missed_table(columns: list[Results]) -> str:
    rows = []
    for results in columns:
        for one in results.figures:
            if one.met is False:
                target = f"≤ {one.at_most:g}" if one.at_most is not None else f"≥ {one.at_least:g}"
                rows.append([one.name, results.runtime, f"{one.median:.2f}", target])
    return markdown(["Benchmark", "Runtime", "Median", "Target"], rows) if rows else "None is missed."


def machines(columns: list[Results]) -> str:
    runtimes: dict[str, list[str]] = {}
    for results in columns:
        machine = f"virtual GPUs on {results.hardware}" if results.virtual_gpus else results.hardware
        runtimes.setdefault(machine, []).append(results.runtime)
    return "\n".join(f"- {' and '.join(names)}: {machine}." for machine, names in runtimes.items())


def chart(columns: list[Results]) -> str:
    """One dot with its spread for each row and runtime, on a logarithmic axis."""
    left, width, step, top = 310, 420, 26, 44
    low, high = 1 / 64, 4
    colours = ("#cf222e", "#1a7f37")
    bottom = top + step * len(COSTS) + 6

    def x(ratio: float) -> float:
        return round(left + width * math.log(min(max(ratio, low), high) / low) / math.log(high / low), 1)

    body = [f'<text x="{left}" y="16">The library\'s cost as a multiple of the other (less is better)</text>']
    for tick, label in ((1 / 64, "1/64"), (1 / 16, "1/16"), (1 / 4, "1/4"), (1, "1"), (2, "2"), (4, "4")):
        body += [
            f'<text x="{x(tick)}" y="{top - 6}" text-anchor="middle">{label}</text>',
            f'<path d="M{x(tick)} {top}V{bottom}" stroke="{"#444" if tick == 1 else "#ddd"}"/>',
        ]
    for index, (results, colour) in enumerate(zip(columns, colours, strict=True)):
        body.append(f'<text x="{8 + 80 * index}" y="16" fill="{colour}">● {escape(results.runtime)}</text>')
    for row, (title, pattern) in enumerate(COSTS.items()):
        y = top + step * row + step // 2
        body.append(
            f'<text x="{left - 12}" y="{y + 4}" text-anchor="end">{escape(title.replace("`", ""))}</text>'
        )
        for results, colour, at in zip(columns, colours, (y - 4, y + 4), strict=True):
            if cost := results.cost(pattern):
                body += [
                    f'<path d="M{x(cost.low)} {at}H{x(cost.high)}" stroke="{colour}" stroke-width="2"/>',
                    f'<circle cx="{x(cost.median)}" cy="{at}" r="4" fill="{colour}"/>',
                ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 20}" height="{bottom + 10}" '
        'font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *body, "</svg>\n"])


def main(arguments: list[str]) -> int:
    if len(arguments) < 2:
        print(__doc__, file=sys.stderr)
        return 2
    try:
        gpu, *virtual = (load(path) for path in arguments)
        columns = [*virtual, gpu]
        parts = {
            "costs": cost_table(COSTS, columns),
            "peers": cost_table(PEERS, [gpu]),
            "missed": missed_table(columns),
            "machines": machines(columns),
        }
    except (OSError, ValueError, KeyError, TypeError) as error:
        print(f"error: expected JSON files from scripts/bench: {error}", file=sys.stderr)
        return 1
    page = DOCS / "performance.md"
    text = page.read_text()
    for name, part in parts.items():
        before, _, after = re.split(f"<!-- /?{name} -->", text)
        text = f"{before}<!-- {name} -->\n{part}\n<!-- /{name} -->{after}"
    page.write_text(text)
    (DOCS / "performance.svg").write_text(chart([virtual[0], gpu]))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
