"""Placement on fragmented, oversubscribed clusters, against Slurm's best and a greedy packing.

    python benchmarks/placement.py [--seeds N] [--jobs NAME,NAME]

Each cluster has about 12,288 nodes in 2 to 16 unequal islands, 1:1 to 3:1 at the leaf and a further
2:1 to 7:1 between islands, with 0 to 20% of its nodes taken at random. It prints a row for each
case, and then the distribution for each job.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tables

import fabopt
from fabopt.host_lists import expand_hosts
from fabopt.solution.built import built_of
from fabopt.solution.placed_score import exposed_s, score_jobs

NODES = 12_288


def _job(model: str, seq_len: int, batch: int, **layout: int) -> dict[str, Any]:
    return {"model": model, "seq_len": seq_len, "global_batch": batch, "layout": layout}


JOBS = {
    "llama3-405b": ("hgx-h100", _job("llama3-405b", 8192, 12288)),
    "gpt3-175b": ("hgx-h100", _job("gpt3-175b", 2048, 12288)),
    "mixtral-8x22b": ("hgx-h100", _job("mixtral-8x22b", 4096, 8192)),
    "qwen3-235b": ("hgx-h100", _job("qwen3-235b-a22b", 4096, 8192)),
    "deepseek-v3": ("hgx-h100", _job("deepseek-v3", 4096, 15360)),
    "llama3-405b-pinned": ("hgx-h100", _job("llama3-405b", 8192, 8192, tp=8, cp=1, pp=16, dp=512)),
    "deepseek-v3-pinned": (
        "hgx-h100",
        _job("deepseek-v3", 4096, 65536, tp=1, cp=1, ep=64, pp=16, dp=4096),
    ),
    "llama3-405b-nvl72": ("gb200-nvl72", _job("llama3-405b", 8192, 6144)),
    "deepseek-v3-nvl72": ("gb200-nvl72", _job("deepseek-v3", 4096, 15360)),
}


class Row(NamedTuple):
    """The figures of one case."""

    gap: float
    cpu_s: float
    exposed_over_baseline: float
    exposed_over_greedy: float
    step_over_baseline: float


def write_cluster(seed: int, node: str, path: Path) -> tuple[dict[str, Any], list[str], str]:
    """The instance without its jobs, the free nodes, and a label."""
    rng = np.random.default_rng(seed)
    leaf, host_gpus = (36, 4) if node == "gb200-nvl72" else (32, 8)
    leaves = NODES // leaf
    islands = int(rng.integers(2, 17))
    thin = {"leaf_oversubscription": int(rng.choice([1, 2, 3]))}
    thin["island_oversubscription"] = int(rng.choice([2, 4, 7]))
    taken, sizes = rng.uniform(0, 0.2), rng.uniform(0.4, 1.6, islands)
    ends = [0, *np.round(np.cumsum(sizes) / sizes.sum() * leaves).astype(int)]
    lines = [f"SwitchName=l{k} Nodes=n[{k * leaf}-{(k + 1) * leaf - 1}]" for k in range(leaves)]
    lines += [f"SwitchName=i{k} Switches=l[{ends[k]}-{ends[k + 1] - 1}]" for k in range(islands)]
    path.write_text("\n".join([*lines, f"SwitchName=core Switches=i[0-{islands - 1}]"]))
    free = [f"n{host}" for host in np.flatnonzero(rng.random(leaves * leaf) >= taken)]
    data = {"compute": {"node": node, "gpus": leaves * leaf * host_gpus}, "fabric": thin}
    return (
        data,
        free,
        "{:2} islands, {}:1 x {}:1, {:3.0%} taken".format(islands, *thin.values(), taken),
    )


def greedy_exposed_s(placed: Any) -> float:
    """The fullest islands, leaves and racks first; by stage or by pipeline, whichever is better."""
    built = built_of(placed.fabric, placed.catalog)
    (job,) = placed.jobs
    free = built.numbers(expand_hosts(placed.fabric.free_hosts, "free"), "free")
    keys = []
    for units in (
        built.cluster.domain_of_host,
        *(b.unit_of_host for b in built.cluster.levels),
    ):
        keys += [units[free], -np.bincount(units[free])[units[free]]]
    line = free[np.lexsort(keys)][: len(job.hosts)]
    layout, orders = job.layout, [line]
    run = int(np.lcm.reduce([layout.tp * layout.cp, layout.ep, built.host_gpus])) // built.host_gpus
    if len(line) % (run * layout.pp) == 0:
        orders.append(line.reshape(-1, layout.pp, run).transpose(1, 0, 2).ravel())
    workload = built.workload(placed.instance.jobs[0], placed.catalog, placed.time_model)
    return min(exposed_s(score_jobs([workload], [layout], built.cluster, [o])[0]) for o in orders)


def run_case(name: str, seed: int, path: Path) -> tuple[Row, str]:
    node, job = JOBS[name]
    data, free, label = write_cluster(seed, node, path)
    started_s = time.process_time()
    placed: Any = fabopt.place(fabopt.parse_instance(data | {"jobs": [job]}), path, nodes=free)
    cpu_s = time.process_time() - started_s
    (result,) = placed.jobs
    if not fabopt.verify(placed):
        raise RuntimeError(f"{name}, seed {seed}: the placement fails verification")
    row = Row(
        placed.gap,
        cpu_s,
        result.exposed_s / result.baseline_exposed_s,
        result.exposed_s / greedy_exposed_s(placed),
        result.step_time_s / result.baseline_step_time_s,
    )
    return row, label


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", default=",".join(JOBS))
    asked = parser.parse_args()
    rows = dict[str, list[Row]]()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "topology.conf")
        run_case("llama3-405b", 0, path)  # Compiles the kernels, or loads them.
        for name in asked.jobs.split(","):
            for seed in range(asked.seeds):
                row, label = run_case(name, seed, path)
                rows.setdefault(name, []).append(row)
                print(
                    f"{name:20}{label}  gap {row.gap:6.2%}  {row.cpu_s:4.1f} s  exposed "
                    f"{row.exposed_over_baseline:.2f} of baseline, "
                    f"{row.exposed_over_greedy:.2f} of greedy; step {row.step_over_baseline:.3f}",
                    flush=True,
                )
    print("\nLeast / median / most")
    tables.header(
        *("Job", "Gap within 0.5%", "Worst gap", "Most CPU s", "Slurm is enough"),
        *("Exposed traffic over baseline", "Over greedy", "Step time over baseline"),
    )
    for name, found in rows.items():
        gaps, cpus_s, *ratios = np.array(found).T
        spreads = [" / ".join(f"{x:.2f}" for x in np.quantile(r, [0, 0.5, 1])) for r in ratios]
        proven = f"{np.count_nonzero(gaps <= 0.005)} of {len(gaps)}"
        enough = sum(row.step_over_baseline * 1.005 >= 1 for row in found)
        tables.row(name, proven, f"{gaps.max():.2%}", f"{cpus_s.max():.1f}", enough, *spreads)


if __name__ == "__main__":
    main()
