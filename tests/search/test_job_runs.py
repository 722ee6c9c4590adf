"""The kernels that follow a job along the line lay it out as the evaluator does."""

import random
from itertools import pairwise

import numpy as np
import pytest

from brute_force import line_of
from fabopt.fabric.capacities import campus_latency_s, paths_of
from fabopt.performance.traffic.closed_form import Run
from fabopt.placement.line_order import job_line
from fabopt.search.bounds.network_views import NetworkViews
from fabopt.search.line.job_runs import MOST_PARTS, RUNS_A_PIECE, Part, job_runs
from fabopt.solution.job_view import Line
from fabopt.structs import new_table
from random_designs import random_designs, space_of


def deep_cluster(rng):
    nodes, halls = rng.randint(30, 90), rng.randint(2, 5)
    return {
        "compute": {"node": "hgx-h100", "gpus": 8 * nodes, "spare_nodes": rng.choice([0, 3])},
        "site": {
            "halls": [{"name": f"h{h}", "power_kw": 22 * nodes / halls} for h in range(halls)]
        },
        "fabric": {"switch": "qm9700", "tier_count": rng.choice([2, 3, 4]), "planes": 1}
        | {"leaf_position": "middle-of-row"},
        "networks": "none",
    }


def units_of_runs(view, design, start, nodes, halls_at_once):
    """Each unit's first node along the job's line, its nodes, and the cost of its way out."""
    fills = np.array(sorted(filter(None, design.hall_nodes), reverse=True))
    runs, parts = new_table(Run, RUNS_A_PIECE * (len(fills) + 2)), new_table(Part, MOST_PARTS)
    steps = [(0, len(fills))] if halls_at_once else pairwise(range(len(fills) + 1))
    for first, end in steps:
        active = design.context.active_nodes
        count, _ = job_runs(view, start, nodes, fills[:end], active, first, 0.0, True, parts, runs)
        for run in runs[:count]:
            for unit in range(run.units):
                yield run.first_node + unit * run.unit_nodes, run.unit_nodes, run.exit_s_per_byte


def units_of_strip(view, design, line):
    paths = paths_of(design.context, design.shape)
    levels = Line(design, line).strip(paths, campus_latency_s(design), 0).levels
    for index, level in enumerate(levels):
        for (first, end), gbps in zip(pairwise([0, *level.ends]), level.exit_gbps, strict=True):
            is_hall = index == len(paths.exits)
            whole = 0 if is_hall else view.exit_s_per_byte[index] * paths.exits[index].gbps
            yield first, end - first, whole / gbps


def test_the_runs_are_the_units_of_the_jobs_line():
    checked = 0
    for rng in map(random.Random, range(12)):
        space = space_of(deep_cluster(rng))
        for partials, design in random_designs(space, rng):
            view, active = NetworkViews(space, partials[-1], None).table[0], design.is_active
            for _ in range(6 * (np.count_nonzero(design.hall_nodes) > 1)):
                start, end = sorted(rng.sample(range(active.sum() + 1), 2))
                line = job_line(design, start, end - start)
                assert line.tolist() == line_of(design, np.flatnonzero(active)[start:end])
                expected = np.array(sorted(units_of_strip(view, design, line)))
                for halls_at_once in (True, False):
                    units = sorted(units_of_runs(view, design, start, end - start, halls_at_once))
                    assert np.array(units) == pytest.approx(expected, rel=1e-9, abs=0)
                checked += 1
    assert checked > 200
