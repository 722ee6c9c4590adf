"""`place` on a solution starts from its placement."""

import math
import random

import pytest

import fabopt

MODELS = ("llama3-8b", "llama3-70b", "mixtral-8x7b")


def thin_cluster(seed):
    """One to three jobs of odd sizes, on small blocks and islands with few uplinks."""
    rng = random.Random(seed)
    sizes = [8 * rng.randint(8, 30) for _ in range(rng.choice([1, 2, 3]))]
    jobs = [
        {"name": f"j{index}", "model": rng.choice(MODELS), "gpus": gpus}
        | {"seq_len": 4096, "global_batch": rng.choice([96, 128, 240])}
        for index, gpus in enumerate(sizes)
    ]
    fabric = {"switch": "qm9700", "tier_count": 3, "rails": rng.choice([1, 2]), "planes": 1}
    fabric |= {"leaf_oversubscription": 3, "island_oversubscription": 7, "uplink_gbps": 400}
    compute = {"node": "dgx-h100", "gpus": sum(sizes), "spare_nodes": rng.choice([0, 2])}
    data = {"compute": compute, "jobs": jobs, "fabric": fabric, "networks": "none"}
    return data | {"objective": "cost", "max_slowdown": 3}


def crowded_cluster(seed):
    """Two to four weighted jobs, some of which end in the middle of a server or rack."""
    rng, data = random.Random(seed), thin_cluster(seed)
    node, node_gpus = rng.choice([("dgx-h100", 8)] * 3 + [("gb200-nvl72", 72)])
    sizes = [rng.choice([4, 8, 8]) * rng.randint(10, 30) for _ in range(rng.randint(2, 4))]
    data["jobs"] = [
        {"name": f"j{index}", "model": rng.choice(MODELS), "gpus": gpus, "seq_len": 4096}
        | {"global_batch": rng.choice([96, 128, 240]), "weight": rng.choice([1, 1, 5])}
        for index, gpus in enumerate(sizes)
    ]
    data["compute"] |= {"node": node, "gpus": math.ceil(sum(sizes) / node_gpus) * node_gpus}
    if node_gpus == 72:
        data["fabric"] |= {"tier_count": 2, "rails": 4, "island_oversubscription": None}
    return data | {"objective": rng.choice(["cost", "cost", "cost", "goodput"])}


def solved(data):
    return fabopt.solve(fabopt.parse_instance(data), explain="none")


def check_no_worse(data, time_limit_s=1e-9):
    """With the jobs renamed and reversed."""
    solution = solved(data)
    jobs = [job | {"name": f"new-{job['name']}"} for job in reversed(data["jobs"])]
    instance = fabopt.parse_instance(data | {"jobs": jobs})
    placed = fabopt.place(instance, solution, time_limit_s=time_limit_s)

    def slowdown(results):
        rows = zip(instance.jobs, results, placed.jobs, strict=True)
        return sum(job.weight * it.step_time_s / own.ideal_step_time_s for job, it, own in rows)

    assert slowdown(placed.jobs) <= slowdown(solution.jobs[::-1]) * (1 + 1e-11)
    assert fabopt.verify(placed).problems == ()
    return placed


def test_with_no_time_to_search_it_is_no_worse_whatever_the_jobs_are_called():
    cases = [*map(thin_cluster, (0, 1, 5, 8, 27)), *map(crowded_cluster, (0, 2, 3, 9, 26, 29, 35))]
    holds_idle = [any(job.idle_hosts for job in check_no_worse(data).jobs) for data in cases]
    assert any(holds_idle) and not all(holds_idle)


@pytest.mark.parametrize("seed", [2, 35])
def test_a_search_from_there_is_no_worse(seed):
    check_no_worse(crowded_cluster(seed), time_limit_s=0.3)


def test_jobs_that_ask_for_more_whole_nodes_than_there_are_still_run():
    job = {"model": "llama3-8b", "seq_len": 4096, "global_batch": 120}
    jobs = [job | {"name": "a", "gpus": 20}, job | {"name": "b", "gpus": 12}]
    check_no_worse({"compute": {"node": "dgx-h100", "gpus": 32}, "jobs": jobs}, time_limit_s=0.3)


def test_verify_refuses_an_idle_host_that_another_job_uses():
    solution = solved(thin_cluster(5))
    placed = fabopt.place(solution.instance, solution, time_limit_s=1e-9)
    first, *others = placed.jobs
    jobs = first.model_copy(update={"idle_hosts": others[0].hosts[0]}), *others
    assert "listed twice" in fabopt.verify(placed.model_copy(update={"jobs": jobs})).problems[0]


def test_it_does_not_start_from_a_failed_host_or_a_layout_that_is_no_longer_permitted():
    data = thin_cluster(1)
    del data["jobs"][0]["gpus"]
    solution = solved(data)
    lost = f"node{solution.jobs[0].placement.nodes[0][0] + 1:04}"
    placed = fabopt.place(solution.instance, solution, failed=[lost], time_limit_s=1e-9)
    assert lost not in placed.jobs[0].hosts
    data["jobs"][0]["layout"] = {"recompute": "full"}
    placed = fabopt.place(fabopt.parse_instance(data), solution, time_limit_s=1e-9)
    assert placed.jobs[0].layout.recompute == "full" != solution.jobs[0].layout.recompute
