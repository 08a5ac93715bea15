"""Running the rows of the benchmark, and its report."""

import argparse
import asyncio
import json
import os
import platform
import random
from dataclasses import replace
from statistics import median
from typing import Any

from . import measure
from .measure import Sample
from .rows import ROWS, Row, Target
from .stores import Stores, temporary_stores

_LABEL = "Scripted model: these figures are harness overhead, not task success."

Figures = dict[str, dict[str, Any]]  # by harness, and then by what was measured


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rows", nargs="+", choices=[*ROWS, "all"], default=["read"], help="default: read"
    )
    parser.add_argument("--postgres", action="store_true", help="put every harness on Postgres")
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown; default: 3")
    parser.add_argument("--steps", type=int, help="use this many steps in every row")
    parser.add_argument("--seed", type=int, help="of the results; default: a new one each time")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def run(args: argparse.Namespace) -> int:
    os.environ["LANGSMITH_TRACING"] = "false"
    seed = random.randrange(10**6) if args.seed is None else args.seed
    engine = "Postgres" if args.postgres else "SQLite"
    if not args.json:
        print(f"{_LABEL}\n{os.cpu_count()} cores, Python {platform.python_version()}", end="")
        print(f", {engine}, seed {seed}")
    results = []
    for row in _chosen(args, seed):
        with temporary_stores(postgres=args.postgres) as stores:
            results.append(_compare(row, stores, max(args.repeats, 1)))
        if not args.json:
            _print(results[-1])
    if args.json:
        report = {"model": _LABEL, "engine": engine, "seed": seed, "rows": results}
        print(json.dumps(report, indent=2))
    return 0


def _chosen(args: argparse.Namespace, seed: int) -> list[Row]:
    rows = [row for name in ROWS if name in args.rows for row in ROWS[name]]
    if "all" in args.rows:  # on Postgres, those that have a target
        rows = [row for each in ROWS.values() for row in each if row.targets or not args.postgres]
    changes: dict[str, Any] = {"seed": seed} | ({"steps": args.steps} if args.steps else {})
    return list(dict.fromkeys(replace(r, workload=replace(r.workload, **changes)) for r in rows))


def _compare(row: Row, stores: Stores, repeats: int) -> dict[str, Any]:
    """The harnesses take turns, so that a slow minute on the machine hits them all."""
    entrants = row.entrants()
    warm_up = row.take if row.take in (measure.startup, measure.imports) else measure.steps
    few = replace(row.workload, steps=2, ends_in_approval=False)
    for name in row.harnesses:
        asyncio.run(warm_up(name, few, stores, row.interface))
    samples: dict[str, list[Sample]] = {label: [] for label in entrants}
    for _ in range(1 if row.take is measure.memory else repeats):
        for label, (name, workload) in entrants.items():
            samples[label].append(asyncio.run(row.take(name, workload, stores, row.interface)))
    figures: Figures = {
        label: {
            "wall_ms": median(sample.wall for sample in taken),
            "cpu_ms": median(sample.cpu for sample in taken),
            "disk_kib": taken[0].disk,
            "counts": taken[0].counts,
        }
        for label, taken in samples.items()
    }
    ours, *peers = figures
    return {
        "what": row.what,
        "workload": str(row.workload),
        "interface": row.interface,
        "harnesses": figures,
        "surefoot_over": {
            peer: figures[ours]["wall_ms"] / figures[peer]["wall_ms"] for peer in peers
        },
        "targets": [_judged(target, figures) for target in row.targets],
    }


def _judged(target: Target, figures: Figures) -> dict[str, Any]:
    ours, *peers = figures
    peer = target.peer or min(peers, key=lambda name: figures[name][target.figure])
    ratio = figures[ours][target.figure] / figures[peer][target.figure]
    return vars(target) | {"peer": peer, "ratio": ratio, "met": ratio <= target.at_most}


def _print(result: dict[str, Any]) -> None:
    print(f"\n{result['what']} by {result['interface']} ({result['workload']})")
    print(f"  {'':<22}{'wall ms':>10}{'CPU ms':>10}{'KiB':>10}{'first/this':>12}")
    for name, figures in result["harnesses"].items():
        disk = "" if figures["disk_kib"] is None else f"{figures['disk_kib']:.1f}"
        ratio = f"{over:.2f}" if (over := result["surefoot_over"].get(name)) else ""
        times = f"{figures['wall_ms']:>10.2f}{figures['cpu_ms']:>10.2f}"
        print(f"  {name:<22}{times}{disk:>10}{ratio:>12}", flush=True)
        for what, count in figures["counts"].items():
            print(f"    {what:<24}{count:>6.1f}")
    for target in result["targets"]:
        wanted = f"{target['figure']} at most {target['at_most']:g} of {target['peer']}"
        verdict = "met" if target["met"] else "MISSED"
        print(f"  target: {wanted}: {target['ratio']:.2f}, {verdict}", flush=True)
