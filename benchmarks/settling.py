"""How many generated instances `solve` settles within 10 s, by class.

Usage: python benchmarks/settling.py {ordinary,wide} FIRST_SEED COUNT
"""

import argparse
import math
import statistics
import time
from collections import Counter
from typing import NamedTuple

from generated import generated_instance, ordinary_instance
from tables import header, row

import fabopt

TIME_LIMIT_S, EARLY_S = 10.0, 3.0
KINDS = {"ordinary": ordinary_instance, "wide": generated_instance}
STATUSES = ("optimal", "infeasible", "feasible", "unknown")


class Result(NamedTuple):
    group: str
    status: str
    gap: float
    seconds: float


def solved(kind: str, seed: int) -> Result:
    instance, started = fabopt.parse_instance(KINDS[kind](seed)), time.perf_counter()
    solution = fabopt.solve(instance, time_limit_s=TIME_LIMIT_S)
    seconds, halls = time.perf_counter() - started, len(instance.site.halls)
    by_halls = "5 or more halls" if halls > 4 else "up to 4 halls"
    group = f"`{solution.objective_name}`" if kind == "ordinary" else by_halls
    gap = math.inf if solution.gap is None else solution.gap
    print(
        f"seed {seed}: {instance.compute.gpus} GPUs, {halls} halls, {len(instance.jobs)} jobs,",
        f"{solution.objective_name}: {solution.status}, gap {gap:.2%}, {seconds:.1f} s",
        flush=True,
    )
    return Result(group, solution.status, gap, seconds)


def print_class(name: str, results: list[Result]) -> None:
    counts = Counter(result.status for result in results)
    settled = [result for result in results if result.status in ("optimal", "infeasible")]
    gaps = [result.gap for result in results if result.status == "feasible"]
    row(
        name,
        *(counts[status] for status in STATUSES),
        f"{len(settled) / len(results):.1%}",
        f"{sum(result.seconds <= EARLY_S for result in settled) / len(results):.1%}",
        f"{max(gaps):.1%}" if gaps else "",
        f"{statistics.median(result.seconds for result in results):.1f} s",
        f"{max(result.seconds for result in results):.1f} s",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    # The first solve loads the kernels.
    fabopt.solve(fabopt.parse_instance(ordinary_instance(1)))
    seeds = range(options.first_seed, options.first_seed + options.count)
    results = [solved(options.kind, seed) for seed in seeds]
    header("Class", *STATUSES, "Settled", f"In {EARLY_S:g} s", "Widest gap", "Median", "Longest")
    for group in sorted({result.group for result in results}):
        print_class(group, [result for result in results if result.group == group])
    print_class("All", results)


if __name__ == "__main__":
    main()
