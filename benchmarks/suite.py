"""Times every command and library call, on small and large inputs, with peak memory.

Usage: python benchmarks/suite.py [PART ...] [--peer-python PYTHON]
"""

import argparse
import json
import math
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from generated import large_catalog, varied_halls
from processes import run_fabopt
from tables import header, row
from timed_tasks import Bench, Task, call_s, timing_of

import fabopt
from fabopt.fabric.records import Shape
from fabopt.search.bounds.step_time import StepTimeBounds
from fabopt.search.candidates.design_space import DesignSpace
from fabopt.search.candidates.listing import Listing, Subset
from fabopt.search.evaluation import evaluate
from fabopt.search.problem import Problem
from fabopt.stopping import StoppingRule

ROOT = Path(__file__).resolve().parents[1]
CAMPUS = ROOT / "instances/campus-100k.json"


def cluster(gpus: int, **more: Any) -> dict[str, Any]:
    model = "llama3-405b" if gpus > 4096 else "llama3-70b"
    job = {"model": model, "seq_len": 8192, "global_batch": max(gpus // 8, 1024)}
    return {"compute": {"node": "hgx-h100", "gpus": gpus}, "jobs": [job], **more}


def saved(folder: Path, name: str, data: dict[str, Any]) -> Path:
    (path := folder / f"{name}.json").write_text(json.dumps(data))
    return path


def solves(folder: Path, _: argparse.Namespace) -> None:
    """Solving, with verification and the quick explanation."""
    header("Instance", "Process", "Call", "Status", "Gap")
    empty_cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
    first = run_fabopt("solve", CAMPUS, "-o", folder / "s.json", **empty_cache)
    row("campus-100k, first run", first, "", "", "")
    nodes = ["hgx-h100", "hgx-h200", "dgx-b200"]
    free = {
        "compute": {"node": nodes, "gpus": {"min": 49152, "max": 98304}},
        "objective": "goodput",
    }
    names = "campus-100k", "gpt3-4k", "colo-2k", "superpod-760", "moe-nvl72", "best-60mw"
    paths = [ROOT / f"instances/{name}.json" for name in (*names, "fleet-4k", "two-campuses")]
    paths += [saved(folder, "campus-goodput", json.loads(CAMPUS.read_text()) | free)]
    paths += [
        saved(folder, f"{n}-gpus", cluster(n)) for n in (1024, 10_240, 102_400, 524_288, 1_024_000)
    ]
    fabopt.solve(fabopt.load(paths[2]))
    for path in paths:
        whole = run_fabopt("solve", path, "-o", folder / "s.json")
        solution, seconds = (
            fabopt.load_solution(folder / "s.json"),
            call_s(partial(fabopt.solve, fabopt.load(path))),
        )
        row(path.stem, whole, f"{seconds:.2f} s", solution.status, f"{solution.gap:.2%}")


def commands(folder: Path, _: argparse.Namespace) -> None:
    """Every command and library call, on a small and a large cluster."""
    small = Bench(folder / "small", infiniband(1_280)).tasks()
    large = Bench(folder / "large", infiniband(40_960), repeats=10).tasks()
    header("Command or call", "1,280 GPUs: process", "Call", "40,960 GPUs: process", "Call")
    for name, task in small.items():
        row(name, *timing_of(task).cells, *timing_of(large[name], is_warm=True).cells)
    print()
    header("Command or call", "Process", "Call")
    row("--help", run_fabopt("--help"), "")
    init = Task("init", lambda: fabopt.init(folder / "called.json"), ["init", folder / "new.json"])
    row("init", *timing_of(init, is_warm=True).cells)
    row("schema", *timing_of(Task("schema", fabopt.schema, ["schema"])).cells)
    row("builtin_catalog", *timing_of(Task("builtin_catalog", fabopt.builtin_catalog)).cells)
    campus = Bench(folder / "campus", json.loads(CAMPUS.read_text())).tasks()
    for name in ("export xlsx", "frontier", "study of 50 budgets"):
        row(f"{name}, campus-100k", *timing_of(campus[name], is_warm=True).cells)


def infiniband(gpus: int, jobs: int = 1, halls: int = 0) -> dict[str, Any]:
    """A cluster that every export can hold. Its jobs differ, and share the GPUs evenly."""
    models = "llama3-70b", "mixtral-8x22b", "gpt3-175b"
    job = {"seq_len": 4096, "global_batch": gpus // jobs, "gpus": gpus // jobs}
    data = {
        "compute": {"node": "dgx-b200", "gpus": gpus},
        "jobs": [{"name": f"job-{n}", "model": models[n % 3], **job} for n in range(jobs)],
        "fabric": {"switch": "qm9700"},
    }
    if halls:
        node = fabopt.builtin_catalog().nodes["dgx-b200"]
        data["site"] = {"halls": varied_halls(random.Random(0), halls, gpus // 8, node, 1.4)}
    return data


def growth(folder: Path, _: argparse.Namespace) -> None:
    """Time and memory at ten times the halls, jobs, catalog and links."""
    any_switch = infiniband(15_360) | {"fabric": {}}
    ten_catalogs = any_switch | {"catalog": large_catalog(random.Random(0))}
    usual = "solve", "verify", "report"
    on_links = "export links", "export xlsx", "place on cables", "audit --instance"
    axes = {
        "Halls: 3, 30": (infiniband(15_360, halls=3), infiniband(15_360, halls=30), usual),
        "Jobs: 3, 30": (
            infiniband(15_360, jobs=3),
            infiniband(15_360, jobs=30),
            (*usual, "place on a solution"),
        ),
        "Catalog: ours, ten of it": (any_switch, ten_catalogs, (*usual, "catalog")),
        "Links: 10,240 and 102,400 GPUs": (
            infiniband(10_240),
            infiniband(102_400),
            (*usual, *on_links, "expand by a quarter"),
        ),
    }
    header(
        *("What grows", "Command", "Base: process", "Call", "Ten times: process", "Call"),
        *("Call's time", "Peak memory"),
    )
    for index, (axis, (*both, names)) in enumerate(axes.items()):
        benches = [Bench(folder / f"{index}-{size}", data) for size, data in enumerate(both)]
        tasks = [bench.tasks() for bench in benches]
        ends = ", ".join(f"{b.solution.status} at {b.solution.gap:.1%}" for b in benches)
        for name in names:
            base = timing_of(tasks[0][name], is_warm=name == "solve")
            more = timing_of(tasks[1][name], is_warm=True)
            slower = f"x {more.call_s / base.call_s:.1f}" if base.call_s >= 0.001 else ""
            factors = slower, f"x {more.peak_mib / base.peak_mib:.1f}"
            label = f"solve ({ends})" if name == "solve" else name
            row(axis, label, *base.cells, *more.cells, *factors)


def exhaustive(_: Path, __: argparse.Namespace) -> None:
    """The search, beside scoring every design."""
    header("Search", "Designs scored", "Seconds", "Step time (s)", "Network ($)")
    data = cluster(256, fabric={"switch": "tomahawk5", "tier_count": 2})
    data["compute"]["spare_nodes"] = 0
    instance = fabopt.parse_instance(data)
    fabopt.solve(instance)
    started, solution = time.perf_counter(), fabopt.solve(instance, gap=0, explain="none")
    row(
        "solve at gap 0",
        "",
        f"{time.perf_counter() - started:.2f}",
        solution.objective,
        solution.cost and solution.cost.network_usd,
    )
    started = time.perf_counter()
    (sizing,) = Problem(instance, fabopt.catalog_of(instance)).sizings
    space, results = DesignSpace(sizing, StoppingRule(0, math.inf)), []
    for shape in _every_shape(space):
        design = space.design(shape, 0, (sizing.nodes,))
        if design.footprints["holds_nodes"][0] and design.footprints["holds_core"][0]:
            evaluation = evaluate(sizing, design)
            results.append((evaluation.score, round(evaluation.network_usd, 2)))
    row("every design", len(results), f"{time.perf_counter() - started:.2f}", *min(results))


def _every_shape(space: DesignSpace) -> Iterator[Shape]:
    """With no limit on cost or score, no bound drops any."""
    stop = StoppingRule(0, math.inf)
    for subset in (Subset.ROUND_SIZES, Subset.OTHER_SIZES):
        listing = Listing(StepTimeBounds(space, math.inf, stop), subset, stop)
        while listing.floor_usd < math.inf:
            if finished := listing.advance(math.inf, math.inf):
                yield from finished.partials.shapes


def evaluator(_: Path, options: argparse.Namespace) -> None:
    """The evaluator's rate, beside its peer's."""
    peer = ["--peer-python", options.peer_python] if options.peer_python else []
    subprocess.run([sys.executable, ROOT / "benchmarks/evaluator.py", *peer], check=True)


def main() -> None:
    parts = {part.__name__: part for part in (solves, commands, growth, exhaustive, evaluator)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--peer-python", help="a Python that has llm-analysis")
    options = parser.parse_args()
    for name in options.parts or parts:
        print(f"\n{name}: {parts[name].__doc__}\n", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options)


if __name__ == "__main__":
    main()
