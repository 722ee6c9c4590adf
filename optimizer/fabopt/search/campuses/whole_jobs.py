"""Bounds on the jobs that lie whole on one campus, and on the room that they leave."""

import math
from collections.abc import Sequence

import numpy as np

from fabopt.objectives import FAR
from fabopt.performance.strip import Strip
from fabopt.search.campuses.pacing import FREE_NETWORK, first_step
from fabopt.search.sizing import Run, Sizing
from fabopt.structs import Ints

MOST_HOMES, MOST_SHRINKING = 16, 4
"""Beyond so many ways, or so many times its ideal time, a job is taken to need no room."""


def whole_job_s(sizing: Sizing, task: int, nodes: int) -> float:
    """On so many nodes, with an ideal network."""
    nodes = min(nodes, sizing.allotments[task])
    pick = sizing.servers.scorers_of(task)[0].ideal.fastest(nodes) if nodes > 0 else None
    return pick.step_time_s if pick else math.inf


def whole_run(sizing: Sizing, task: int, nodes: int) -> Run:
    return _run(sizing, task, whole_job_s(sizing, task, nodes))


def asked_run(sizing: Sizing, task: int, nodes: int, cutoff_s: float = math.inf) -> Run:
    """If it asks for the GPUs of so many nodes. It may be given more nodes to spread them over."""
    scorer = sizing.servers.scorers_of(task)[0].scorer
    pick = scorer.fastest(Strip(sizing.active_nodes, nodes * sizing.servers.node.gpus), cutoff_s)
    return _run(sizing, task, max(pick.step_time_s, sizing.ideals_s[task]) if pick else math.inf)


def _run(sizing: Sizing, task: int, time_s: float) -> Run:
    """With the goodput that makes it as useful as any run of that time can be."""
    return Run(None, time_s, min(time_s / sizing.ideal_runs[task].useful_step_s, 1))


def beside(sizing: Sizing, task: int) -> list[int]:
    """The other jobs of its scenario, the largest first."""
    jobs = sizing.in_standard_order(sizing.scenarios[sizing.tasks[task].scenario])
    return [other for other in jobs if other != task]


def floors_beside(sizing: Sizing, tasks: Sequence[int], room: int) -> list[Run]:
    """By job, its best run if those beside these each lie in at most so many nodes."""
    housed = {other for task in tasks for other in beside(sizing, task)}
    pairs = enumerate(sizing.allotments)
    return [whole_run(sizing, task, room if task in housed else nodes) for task, nodes in pairs]


def score_with(sizing: Sizing, floors: Sequence[Run], task: int, useful_s: float) -> float:
    """With all other jobs at their floors. It takes an array as it takes a number."""
    times_s = [run.useful_step_s for run in floors]
    return sizing.score_at([*times_s[:task], useful_s, *times_s[task + 1 :]], FREE_NETWORK)


def allowance_s(sizing: Sizing, task: int, limit: float) -> float:
    """For a useful step, with all other jobs at their best."""
    floors_s = [run.useful_step_s for run in sizing.ideal_runs]
    return min(sizing.allowance_s(task, floors_s, FREE_NETWORK, limit), FAR * floors_s[task])


def fewest_nodes(sizing: Sizing, task: int, limit: float) -> int:
    """That it must ask for to keep to a score."""
    cutoff_s = allowance_s(sizing, task, limit)
    if cutoff_s > MOST_SHRINKING * sizing.ideals_s[task]:
        return 1
    return first_step(
        sizing.allotments[task],
        lambda n: asked_run(sizing, task, n, cutoff_s).step_time_s < math.inf,
    )


def rooms_left(rooms: Sequence[int], campuses: Sequence[int], sizes: Sequence[int]) -> Ints:
    """By campus, for each way to house jobs of these sizes on those campuses."""
    lefts, homes = np.array([rooms]), np.eye(len(rooms), dtype=np.int64)[list(campuses)]
    for nodes in sizes:
        if len(lefts) <= MOST_HOMES:
            housed = lefts[:, None] - homes * nodes
            lefts = np.unique(housed[(housed >= 0).all(axis=2)], axis=0)
    return lefts
