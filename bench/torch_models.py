#!/usr/bin/env python3
"""Runs real models with MemoryPool as PyTorch's allocator, and with each of PyTorch's own.

Usage: bench/torch_models.py LIBRARY JSON

It adds its figures to the JSON of scripts/bench.
"""

import json
import math
import os
import random
import statistics
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import report
import torch_job

PEERS = ("default", "expandable", "cudaMallocAsync")
QUICK = bool(os.environ.get("STREAMGUARD_BENCH_QUICK"))
ROUNDS = 1 if QUICK else 3

Outcomes = dict[tuple[str, str], list[dict[str, float]]]


def run_round(library: str, allocators: tuple[str, ...], outcomes: Outcomes) -> None:
    """Each job has a process, and so a cold allocator. They all start up together, and then run in turn."""
    jobs = {
        (model, allocator): subprocess.Popen(
            [sys.executable, torch_job.__file__, library, allocator, model, "0.1" if QUICK else "1"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for model in torch_job.MODELS
        for allocator in random.sample(allocators, len(allocators))
    }
    for key, job in jobs.items():
        if job.stdout is None or job.stdout.readline() != "ready\n":
            sys.exit(f"error: {key} did not start")
    for key, job in jobs.items():
        output, _ = job.communicate("\n")
        if job.returncode != 0:
            sys.exit(f"error: {key} failed")
        outcomes.setdefault(key, []).append(json.loads(output))


def compare(
    family: str, model: str, outcomes: Outcomes, ours: str, peers: tuple[str, ...], unit: str, bound: float
) -> report.Figure:
    """Compares with the peer whose median is the least."""
    values = {name: [each[unit] for each in outcomes[model, name]] for name in (ours, *peers)}
    best = min(peers, key=lambda name: statistics.median(values[name]))
    ratios = sorted(a / b for a, b in zip(values[ours], values[best]))
    medians = [statistics.median(each) for each in (ratios, values[ours], values[best])]
    variant = f"{model} ({best})" if len(peers) > 1 else model
    return report.Figure(
        family,
        variant,
        medians[0],
        ratios[0],
        ratios[-1],
        medians[1],
        medians[2],
        unit,
        bound,
        None,
        medians[0] <= bound,
    )


def main(library: str, path: str) -> None:
    outcomes: Outcomes = {}
    for number in range(ROUNDS):
        # Only the time differs from round to round.
        run_round(library, ("pool", *PEERS, *(("segments",) if number == 0 else ())), outcomes)
    for (model, allocator), runs in outcomes.items():
        if not math.isclose(runs[0]["checksum"], outcomes[model, "default"][0]["checksum"], rel_tol=1e-4):
            sys.exit(f"error: {model} gives another result with the allocator {allocator}")
    figures = [
        compare(family, model, outcomes, ours, peers, unit, bound)
        for family, ours, peers, unit, bound in (
            ("pool reserved / PyTorch's least", "pool", PEERS, "MiB", 1.03),
            ("segments reserved / PyTorch's default", "segments", PEERS[:1], "MiB", 1),
            ("job with the pool / PyTorch's fastest", "pool", PEERS, "ns", 1.03),
        )
        for model in torch_job.MODELS
    ]
    print("\nPool: real models")
    for one in figures:
        ratio = f"{one.median:.2f} [{one.p10:.2f}–{one.p90:.2f}]"
        amounts = " / ".join(report.amount(each, one.unit) for each in (one.numerator_ns, one.denominator_ns))
        print(f"  {one.name}  {ratio}  {amounts}  ≤ {one.at_most:g}, {'met' if one.met else 'missed'}")
    results = json.loads(Path(path).read_text())
    results["figures"] += map(asdict, figures)
    Path(path).write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
