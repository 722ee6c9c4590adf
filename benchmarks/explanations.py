"""Times explanations beside the search, in seconds of CPU: `python benchmarks/explanations.py`."""

import json
import time
from pathlib import Path

from generated import ordinary_instance
from tables import header, row

import fabopt

INSTANCES = Path(__file__).parents[1] / "instances"
JOB = {"model": "llama3-70b", "seq_len": 8192, "global_batch": 512}


def example(name, **fields):
    return json.loads((INSTANCES / f"{name}.json").read_text()) | fields


def with_halls(name, change):
    data = example(name)
    data["site"]["halls"] = [hall | change(hall) for hall in data["site"]["halls"]]
    return data


def less_power(hall):
    return {"power_kw": 0.8 * hall["power_kw"]}


CASES = {
    "1,024 GPUs": {"compute": {"node": "dgx-h100", "gpus": 1024}, "jobs": [JOB]},
    **{n: example(n) for n in ("colo-2k", "gpt3-4k", "scenarios", "moe-nvl72", "campus-100k")},
    "colo-2k, 20% less power": with_halls("colo-2k", less_power),
    "campus-100k, 20% less power": with_halls("campus-100k", less_power),
    "campus-100k, air-cooled": with_halls("campus-100k", lambda _: {"cooling": "air"}),
    "campus-100k, $50M": example("campus-100k", budget={"network_usd": 50e6}),
    "campus-100k, two tiers": example("campus-100k", fabric={"switch": "qm9700", "tier_count": 2}),
    **{f"ordinary-{seed}": ordinary_instance(seed) for seed in (26, 30, 63)},
}


def cpu_s(instance, explain):
    times_s = []
    for _ in range(2):
        start = time.process_time()
        fabopt.solve(instance, explain=explain)
        times_s.append(time.process_time() - start)
    return min(times_s)


if __name__ == "__main__":
    header("Instance", "Solve without", "Explanation")
    for label, data in CASES.items():
        instance = fabopt.parse_instance(data)
        without_s = cpu_s(instance, "none")
        row(label, f"{without_s:.2f}", f"{cpu_s(instance, 'quick') - without_s:.2f}")
