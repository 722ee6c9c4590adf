"""For each grid, a step time that none of its layouts beats, on any fabric and in any place.

Per token, the time that is counted here for a layer never rises with the size of a micro-batch. So
the slowest stage takes at least as long as if all its sequences were one micro-batch, and the
bubble as if each were its own.
"""

import numpy as np

from fabopt.jit import kernel
from fabopt.jit.threads import in_parts
from fabopt.performance.kernel_records import NO_RECOMPUTE, Grid, LayoutRow, Work
from fabopt.performance.traffic.closed_form import group_shape
from fabopt.performance.traffic.flows import CP, EP, GROUP_KINDS, TP, Traffic
from fabopt.performance.training.compute import DUALPIPE_BUBBLE, compute_of, straggler_share
from fabopt.performance.training.overlap import cp_s, dispatch_s, exposed_s, tp_s
from fabopt.performance.training.stack import overlaps_ep
from fabopt.performance.training.stage import Stage, stage_of
from fabopt.performance.training.step import expert_waits_s, launch_s
from fabopt.performance.workload import Workload
from fabopt.structs import Floats, Table, new_table

# Keeps a floor below a step time that differs from it only by rounding.
ROUNDING = 1e-12
GRID_WORK = 0.2


def grid_floors_s(workload: Workload, grids: Table[Grid]) -> Floats:
    # Of each grid's layouts, the one that would hide most if it fitted in memory.
    layouts = new_table(LayoutRow, len(grids))
    for name in Grid.__annotations__:
        layouts[name] = grids[name]
    pairs_up = workload.work.dualpipe & (grids["pp"] % 2 == 0)
    layouts["virtual_stages"], layouts["recompute"] = np.where(pairs_up, 1, 2), NO_RECOMPUTE
    layouts["sequence_parallel"] = True
    parts = in_parts(
        lambda rows: _floors_s(workload.work, layouts[rows], new_table(Traffic, GROUP_KINDS)),
        len(layouts),
        GRID_WORK * len(layouts),
    )
    return np.concatenate(parts)


@kernel
def most_domain_ranks(ranks: int, stride: int, host_gpus: int, domain_hosts: int) -> int:
    """Of one group. A host holds consecutive ranks, and a domain may hold any hosts."""
    return min(ranks, domain_hosts * -(-host_gpus // stride))


@kernel
def _layer_s(
    work: Work, layout: LayoutRow, stage: Stage, tokens: float, traffic: Table[Traffic]
) -> tuple[float, float]:
    """The least time of a layer, and of the head, for a micro-batch of so many tokens."""
    compute = compute_of(work, layout, stage, tokens, 0.0, False, True)
    compute_s = compute.forward_s + compute.backward_s
    expert_s = dispatch_s(work, layout, stage, compute, tokens, traffic)
    if overlaps_ep(work, layout):
        expert_s = exposed_s(work, expert_s, compute_s, 1 - work.ep_overlap)
    layer_s = compute_s + expert_s + expert_waits_s(work, layout, stage, compute)
    layer_s += cp_s(work, layout, stage, compute, tokens, traffic)[0]
    # Hidden beside the same products as the experts' traffic, it could favor small micro-batches.
    if not overlaps_ep(work, layout):
        split_s = tp_s(work, layout, stage, compute, tokens, traffic)
        # Only with experts is the sequence sure to be split, and a whole one may need less traffic.
        layout.sequence_parallel = work.expert_layers > 0
        layer_s += min(split_s, tp_s(work, layout, stage, compute, tokens, traffic))
        layout.sequence_parallel = True
    return max(layer_s, launch_s(work, layout, stage, compute)), compute.head_s


@kernel
def _floors_s(work: Work, layouts: Table[LayoutRow], traffic: Table[Traffic]) -> Floats:
    floors_s, hosts = np.empty(len(layouts)), work.domain_gpus // work.host_gpus
    for index in range(len(layouts)):
        layout = layouts[index]
        for kind in (TP, CP, EP):
            stride, ranks = group_shape(work, layout, kind)
            traffic[kind].domain_ranks = most_domain_ranks(ranks, stride, work.host_gpus, hosts)
        stage, sequences = stage_of(work, layout), work.global_batch // layout.dp
        tokens = work.seq_len / layout.cp
        layer_s, head_s = _layer_s(work, layout, stage, tokens * sequences, traffic)
        busy_s = max(stage.layers * layer_s, stage.end_layers * layer_s + head_s)
        chunks = stage.layers if sequences % layout.pp == 0 else 1.0
        chunks = max(chunks, 1 / DUALPIPE_BUBBLE) if work.dualpipe else chunks
        least_s = _layer_s(work, layout, stage, tokens, traffic)[0]
        bubble_s = (work.layers - stage.layers) * least_s / chunks
        floors_s[index] = (busy_s + bubble_s) * (1 + straggler_share(work, layout) - ROUNDING)
    return floors_s
