"""Compares the time model's bandwidth term with SimGrid, on seeded random fabrics.

Usage: python benchmarks/contention.py [FABRICS [FABRICS_WITH_SPLIT_NODES [HASHED_FABRICS]]]
It needs Debian's python3-simgrid.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

import tables

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from contention_cases import Comparison, compare

SLOW_UPLINKS = {"queue_pairs": 2, "uplink_gbps": 200}


def print_table(title: str, rows: list[Comparison]) -> None:
    gpus = [row.gpus for row in rows]
    print(f"\n{title}: {len({row.seed for row in rows})} fabrics, {min(gpus)} to {max(gpus)} GPUs")
    tables.header("Runs", "Count", "Mean error", "Bias", "Worst error", "Within 5%")
    groups = defaultdict(list)
    for label in ("{0.access}", "{0.placement}", "{0.collective}", "{0.ratio:g}:1", "all"):
        for row in rows:
            groups[label.format(row)].append(row.error)
    for row in rows:
        if row.model_s > 1.1 * row.nics_alone_s:
            groups["bound by uplinks"].append(row.error)
    for name, errors in groups.items():
        sizes = [abs(error) for error in errors]
        within = sum(size <= 0.05 for size in sizes)
        worst = max(errors, key=abs)
        means = f"{mean(sizes):.1%}", f"{mean(errors):+.1%}"
        tables.row(name, len(sizes), *means, f"{worst:+.1%}", within)
    print("Worst:", max(rows, key=lambda row: abs(row.error)), flush=True)


def main(fabrics: int = 30, split: int = 10, hashed: int = 6) -> None:
    small = {"most_nodes": 48, "pieces": 6_000, "uplink_gbps": 400}
    errors: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as name:
        for title, count, options in (
            ("Stages fill whole nodes", fabrics, {}),
            ("Stages end inside a node", split, {"whole_nodes": False}),
            *((f"Hashed, {n} queue pairs", hashed, small | {"queue_pairs": n}) for n in (1, 4, 16)),
            ("Hashed, 4 queue pairs, any leaves", hashed, {"most_nodes": 32, "queue_pairs": 4}),
            ("Hashed, 2 queue pairs, 200G uplinks", min(hashed, 4), small | SLOW_UPLINKS),
        ):
            runs = (compare(seed, Path(name), **options) for seed in range(count))
            if rows := [row for run in runs for row in run]:
                print_table(title, rows)
                errors[title] = [row.error for row in rows]
    print()
    tables.header("Case", "Runs", "Mean error", "Worst")
    for title, each in errors.items():
        tables.row(title, len(each), f"{mean(map(abs, each)):.1%}", f"{max(each, key=abs):+.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
