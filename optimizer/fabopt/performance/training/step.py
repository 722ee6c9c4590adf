"""The time of a training step.

The proofs rely on one property: step time never falls when any `fabric_s_per_byte` or
`path_latency_s` grows, or any `domain_ranks` falls.
"""

import math
from typing import NamedTuple

from fabopt.instance.job import Layout
from fabopt.jit import kernel
from fabopt.performance.accuracy import step_time_error
from fabopt.performance.kernel_records import SELECTIVE, LayoutRow, Work
from fabopt.performance.traffic.flows import CP, EP, TP, Traffic
from fabopt.performance.training.compute import (
    DUALPIPE_BUBBLE,
    Compute,
    compute_of,
    straggler_share,
)
from fabopt.performance.training.layouts import layout_record
from fabopt.performance.training.memory import memory_bytes
from fabopt.performance.training.overlap import (
    cp_s,
    dispatch_s,
    ep_s,
    logits_s,
    offload_s,
    pp_hop_s,
    pp_s,
    tp_s,
)
from fabopt.performance.training.replicas import dp_s, update_s
from fabopt.performance.training.stack import overlaps_ep, replays_graphs, runs_dualpipe
from fabopt.performance.training.stage import Stage, checkpointed_share, chunk_layers, stage_of
from fabopt.performance.workload import Workload, model_flops
from fabopt.record import Record
from fabopt.structs import Table

# A layer without tensor parallelism launches no collectives: about this share of the work.
LAUNCHES_WITHOUT_TP = 0.7


class StepTime(Record):
    """A job's speed and memory under one layout and placement."""

    step_time_s: float
    step_time_error: float | None
    """The mean error on published runs of its class; null if there are none."""
    memory_gib: float
    mfu: float
    """The model's own arithmetic, over the peak at the job's precision of the GPUs used."""
    breakdown: dict[str, float]
    """Seconds that add up to the step. Traffic counts only as far as compute does not hide it."""


class StepParts(NamedTuple):
    """Seconds on the slowest stage. What they leave of the total is the pipeline's bubble."""

    total: float
    compute: float
    launch: float
    tp: float
    cp: float
    ep: float
    pp: float
    dp: float
    optimizer: float
    stragglers: float


@kernel
def launch_s(work: Work, layout: LayoutRow, stage: Stage, compute: Compute) -> float:
    """The time to launch a layer's kernels for a micro-batch."""
    launch_us = work.launch_us * (1.0 if layout.tp > 1 else LAUNCHES_WITHOUT_TP) * work.block_share
    launch_us *= work.graph_launches if replays_graphs(work, layout) else 1.0
    launch_us += stage.expert_share * work.routing_us * (work.fp8_launches if work.fp8 else 1.0)
    launch_us *= 1.0 if work.fused else work.unfused_factor
    return float((compute.forwards + 2) * 1e-6 * launch_us)


@kernel
def expert_waits_s(work: Work, layout: LayoutRow, stage: Stage, compute: Compute) -> float:
    """Experts are launched only when their tokens are counted. A paired pass fills that gap."""
    if overlaps_ep(work, layout):
        return 0.0
    experts = stage.expert_share * work.experts / layout.ep
    return float((compute.forwards + 2) * 1e-6 * work.expert_us * experts)


@kernel
def step_parts(work: Work, layout: LayoutRow, traffic: Table[Traffic]) -> StepParts:
    stage = stage_of(work, layout)
    tokens = layout.micro_batch * work.seq_len / layout.cp
    micro_batches = work.global_batch / (layout.dp * layout.micro_batch)
    checkpointed = checkpointed_share(work, layout, stage)
    is_selective = layout.recompute == SELECTIVE
    compute = compute_of(
        work, layout, stage, tokens, checkpointed, is_selective, layout.sequence_parallel
    )
    compute_s = compute.forward_s + compute.backward_s
    tensor_s = tp_s(work, layout, stage, compute, tokens, traffic)
    context_s, context_hidden_s = cp_s(work, layout, stage, compute, tokens, traffic)
    routed_s = dispatch_s(work, layout, stage, compute, tokens, traffic)
    expert_s, expert_hidden_s = ep_s(work, layout, compute, routed_s)
    gpu_s = compute_s + tensor_s + context_s + expert_s
    waits_s = offload_s(work, layout, stage, compute, tokens)
    waits_s += expert_waits_s(work, layout, stage, compute)
    layer_s = max(gpu_s + waits_s, launch_s(work, layout, stage, compute))
    # Data-parallel traffic can hide only in time when no other kind needs the NIC.
    idle_nic_s = compute_s + (tensor_s if traffic[TP].domain_ranks >= layout.tp else 0.0)
    idle_nic_s += expert_s if traffic[EP].domain_ranks >= layout.ep else -expert_hidden_s
    idle_nic_s -= context_hidden_s if traffic[CP].domain_ranks < layout.cp else 0.0

    hop_s = pp_hop_s(work, layout, stage, tokens, traffic)
    hops_s = pp_s(work, layout, stage, compute, hop_s)
    sharded_s, replica_s = dp_s(work, layout, stage, compute, max(idle_nic_s, 0.0), hop_s, traffic)

    # The slowest stage runs every micro-batch, and waits for the others to fill and to drain.
    deepest_s = stage.layers * layer_s
    gathered_s = logits_s(work, layout, tokens, traffic)
    head_s = compute.head_s + gathered_s
    last_s = stage.end_layers * layer_s + head_s
    per_chunk = chunk_layers(layout, stage) / stage.layers
    per_chunk *= DUALPIPE_BUBBLE if runs_dualpipe(work, layout) else 1.0
    busy_s = (micro_batches - per_chunk) * max(deepest_s, last_s)
    busy_s += per_chunk * (work.layers * layer_s + head_s)
    pipeline_s = micro_batches * hops_s + 2 * (layout.pp - 1) * hop_s
    data_s = micro_batches * sharded_s + replica_s
    optimizer_s = update_s(work, layout, stage)
    stragglers_s = busy_s * straggler_share(work, layout)

    layers = micro_batches * (stage.layers if deepest_s > last_s else stage.end_layers)
    heads = 0.0 if deepest_s > last_s else micro_batches
    return StepParts(
        busy_s + pipeline_s + data_s + optimizer_s + stragglers_s,
        layers * compute_s + heads * compute.head_s,
        layers * (layer_s - gpu_s),
        layers * tensor_s + heads * gathered_s,
        layers * context_s,
        layers * expert_s,
        pipeline_s,
        data_s,
        optimizer_s,
        stragglers_s,
    )


@kernel
def step_time_s(work: Work, layout: LayoutRow, traffic: Table[Traffic]) -> float:
    return step_parts(work, layout, traffic).total


def breakdown(workload: Workload, layout: Layout | LayoutRow, traffic: Table[Traffic]) -> StepTime:
    """The step time, in its parts."""
    record = layout_record(layout) if isinstance(layout, Layout) else layout
    parts = step_parts(workload.work, record, traffic)._asdict()
    total_s = parts.pop("total")
    bubble_s = max(total_s - sum(parts.values()), 0.0) if record.pp > 1 else 0.0
    gpus = math.prod(map(int, (record.tp, record.cp, record.pp, record.dp)))
    return StepTime(
        step_time_s=total_s,
        step_time_error=step_time_error(workload),
        memory_gib=memory_bytes(workload.work, record) / 2**30,
        mfu=model_flops(workload) / (total_s * gpus * workload.work.matmul_tflops * 1e12),
        breakdown={"compute": parts.pop("compute"), "bubble": bubble_s, **parts},
    )
