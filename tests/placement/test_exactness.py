"""The search against brute force over node assignments."""

import math

import numpy as np
import pytest

import fabopt
from fabopt.performance.cluster import count_ranks
from fabopt.performance.training.layouts import layout_of
from fabopt.placement.capacity import may_fit
from fabopt.placement.families import Families
from fabopt.placement.host_pool import Pool
from fabopt.placement.traffic_limits import LOAD, REACH, SPREAD
from fabopt.solution.placed_score import gpus_on
from fabopt_formulations.slot_assignment import AssignmentModel
from placement_cases import BruteForce, small_case


@pytest.mark.parametrize("seed", range(1, 17))
def test_one_job_equals_brute_force(seed, tmp_path):
    path = tmp_path / "topology.conf"
    instance, free = small_case(seed, path)
    placed = fabopt.place(instance, path, nodes=free, gap=0, time_limit_s=300)
    best_s = BruteForce(instance, path, free).one_job()
    if math.isinf(best_s):
        assert placed.status == "infeasible"
        return
    (job,) = placed.jobs
    assert (placed.status, placed.gap) == ("optimal", 0)
    assert job.step_time_s == pytest.approx(best_s, rel=1e-9)
    assert job.step_time_s <= (job.baseline_step_time_s or math.inf)
    assert fabopt.verify(placed).ok


@pytest.mark.parametrize("seed", range(6))
def test_two_jobs_that_share_uplinks_equal_brute_force(seed, tmp_path):
    path = tmp_path / "topology.conf"
    instance, free = small_case(seed, path, [3, 2], topology="clos")
    placed = fabopt.place(instance, path, nodes=free, gap=0, time_limit_s=300)
    total = sum(job.weight for job in instance.jobs)
    pairs = zip(instance.jobs, placed.jobs, strict=True)
    weights = [job.weight / total / result.ideal_step_time_s for job, result in pairs]
    assert placed.status == "optimal"
    assert placed.objective == pytest.approx(BruteForce(instance, path, free).two_jobs(weights))
    assert fabopt.verify(placed).ok


@pytest.mark.parametrize("seed", range(8))
def test_a_repair_is_the_best_that_moves_only_the_failed_ranks(seed, tmp_path):
    path = tmp_path / "topology.conf"
    instance, free = small_case(seed, path, [4], topology="clos", spare=3)
    earlier = fabopt.place(instance, path, nodes=free)
    before = earlier.jobs[0].hosts
    failed = before[::2]
    placed = fabopt.place(instance, path, nodes=free, failed=failed, repair=earlier, gap=0)
    brute, (job,) = BruteForce(instance, path, free), placed.jobs
    hosts = brute.built.numbers(before, "")
    times_s = []
    for spares in brute.orderings(sorted(set(brute.free) - set(hosts)), len(failed)):
        trial = hosts.copy()
        trial[::2] = spares
        times_s.append(brute.time_s(0, [brute.record(job.layout)], trial.tolist()))
    assert (placed.status, job.layout) == ("optimal", earlier.jobs[0].layout)
    assert job.hosts[1::2] == before[1::2]
    assert set(job.replaced) == set(failed)
    assert job.step_time_s == pytest.approx(min(times_s), rel=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_capacity_never_rules_out_a_placement_that_exists(seed, tmp_path):
    """On clusters too large for brute force, for tilings and shuffles, with no host to spare."""
    path, rng = tmp_path / "topology.conf", np.random.default_rng(seed)
    instance, free = small_case(seed, path, [48], topology="clos", leaves=(3, 6), scale=3, spare=40)
    brute = BruteForce(instance, path, free)
    workload, cluster = brute.workloads[0], brute.built.cluster
    families = Families(workload, workload.job.gpus, Pool(workload, cluster, np.array(brute.free)))
    checked = 0
    for family in filter(None, map(families.get, range(60))):
        hosts = np.array(brute.free[: family.slots])
        pool, layout = Pool(workload, cluster, hosts), layout_of(family.layouts[0])
        for _ in range(4):
            cuts = [int(rng.choice(_divisors(family.slots)))]
            cuts.append(int(rng.choice(_divisors(family.slots // cuts[0]))))
            order = hosts.reshape(*cuts, -1).transpose(rng.permutation(3)).ravel()
            gpus = gpus_on(order, layout, pool.host_gpus)
            traffic, limits = count_ranks(workload, layout, cluster, gpus), np.empty((3, 6))
            limits[REACH] = pool.latencies_s.searchsorted(traffic["path_latency_s"])
            limits[LOAD], limits[SPREAD] = traffic["fabric_s_per_byte"], -traffic["domain_ranks"]
            assert may_fit(family.kinds, pool.units, pool.host_gpus, limits), (layout, order)
            assert (-limits[SPREAD] <= family.kinds["most_domain_ranks"]).all()
            checked += 1
    assert checked


def _divisors(number):
    return [d for d in range(1, number + 1) if number % d == 0]


def test_the_report_names_cp_sat_only_if_it_ran(tmp_path, monkeypatch):
    runs, solve, named = [], AssignmentModel.solve, set()
    monkeypatch.setattr(AssignmentModel, "solve", lambda *a: runs.append(a) or solve(*a))
    path = tmp_path / "topology.conf"
    for seed in range(3):
        instance, free = small_case(seed, path, [4], topology="clos", spare=3)
        earlier = fabopt.place(instance, path, nodes=free)
        runs.clear()
        failed = earlier.jobs[0].hosts[::2]
        placed = fabopt.place(instance, path, nodes=free, failed=failed, repair=earlier, gap=0)
        named.add(solver := placed.search.solver)
        assert ("CP-SAT" in solver) == bool(runs)
    assert len(named) == 2
