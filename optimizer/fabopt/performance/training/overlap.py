"""The traffic that compute does not hide, for each kind of parallelism."""

from fabopt.jit import kernel
from fabopt.performance.kernel_records import SELECTIVE, LayoutRow, Work
from fabopt.performance.traffic.flows import CP, EP, PP, TP, Traffic
from fabopt.performance.training.collectives import all_gather_s, all_reduce_s, all_to_all_s, send_s
from fabopt.performance.training.compute import BACKWARD, FLASH_BACKWARD, Compute, scan_s
from fabopt.performance.training.memory import activation_bytes, in_flight
from fabopt.performance.training.stack import (
    merges_tokens,
    offloaded_layers,
    orders_tp_traffic,
    overlaps_ep,
    overlaps_tp,
    runs_dualpipe,
)
from fabopt.performance.training.stage import Stage
from fabopt.structs import Table

ACTIVATION_BYTES = 2.0
# The share of the line rate to the host's memory that a copy reaches.
HOST_EFFICIENCY = 0.8


@kernel
def exposed_s(work: Work, traffic_s: float, window_s: float, unhidden_share: float) -> float:
    """Traffic hides only as far as the compute beside it lasts, and even then it slows that."""
    waited_s = max(traffic_s - window_s, traffic_s * unhidden_share)
    return float((1 - work.overlap_cost) * waited_s + work.overlap_cost * traffic_s)


@kernel
def tp_s(
    work: Work,
    layout: LayoutRow,
    stage: Stage,
    compute: Compute,
    tokens: float,
    traffic: Table[Traffic],
) -> float:
    """For a layer and a micro-batch."""
    if layout.tp == 1:
        return 0.0
    flow, ranks = traffic[TP], float(layout.tp)
    size_bytes = tokens * work.hidden * ACTIVATION_BYTES
    forwards = compute.forwards
    runs_beside = work.fuses_weight_gradients and orders_tp_traffic(work, layout)
    gradients_s = compute.matmul_s if runs_beside else 0.0
    if not layout.sequence_parallel:
        # The backward all-reduces run beside half of the weight gradients' products.
        two_s = 2 * work.block_share * all_reduce_s(work, size_bytes, ranks, flow)
        return forwards * two_s + exposed_s(work, two_s, 0.5 * gradients_s, 0.0)
    scatter_s = gather_s = all_gather_s(work, size_bytes, ranks, flow)
    if work.fp8:
        gather_s = all_gather_s(work, size_bytes / 2, ranks, flow)
    split_blocks = 2 * work.block_share
    split_blocks -= stage.expert_share if work.shared_ffn_hidden == 0 else 0.0
    # A block gathers and scatters going forward, and gathers coming back, each in line with a
    # product. Coming back it also gathers its input again and scatters, each beside a product.
    in_line_s = split_blocks * (forwards * (gather_s + scatter_s) + gather_s)
    beside_s = exposed_s(work, split_blocks * (gather_s + scatter_s), gradients_s, 0.0)
    if overlaps_tp(work, layout, flow.domain_ranks >= ranks):
        window_s = (forwards + 0.5) * compute.matmul_s
        in_line_s = exposed_s(work, in_line_s, window_s, 1 - work.tp_overlap)
    if layout.expert_tp > 1:
        routed_bytes = size_bytes * (work.experts_per_token if layout.ep > 1 else 1.0)
        routed_bytes *= work.routed_hidden / work.hidden
        routed_s = all_gather_s(work, routed_bytes, ranks, flow)
        in_line_s += stage.expert_share * 2 * (forwards + 1) * routed_s
    return float(in_line_s + beside_s)


@kernel
def logits_s(work: Work, layout: LayoutRow, tokens: float, traffic: Table[Traffic]) -> float:
    """For a micro-batch, where every tensor-parallel rank needs all of them."""
    if work.splits_logits:
        return 0.0
    return all_gather_s(work, tokens * work.vocab * ACTIVATION_BYTES, float(layout.tp), traffic[TP])


@kernel
def offload_s(
    work: Work, layout: LayoutRow, stage: Stage, compute: Compute, tokens: float
) -> float:
    """For a layer and a micro-batch: activations leave going forward, and return coming back."""
    offloaded = offloaded_layers(work, layout)
    if offloaded == 0:
        return 0.0
    size_bytes = tokens * activation_bytes(work, layout, stage)[0] * offloaded / work.layers
    copy_s = size_bytes / (1e9 * work.host_gb_per_s * HOST_EFFICIENCY)
    return float(max(copy_s - compute.forward_s, 0.0) + max(copy_s - compute.backward_s, 0.0))


@kernel
def _scan_exchanges_s(
    work: Work, layout: LayoutRow, stage: Stage, tokens: float, flow: Traffic
) -> float:
    """For a pass. A linear layer needs whole sequences, so its ranks trade tokens for heads."""
    if work.scan_share == 0:
        return 0.0
    pass_s = 0.0
    for width in (work.scan_input_width, work.scan_output_width):
        size_bytes = tokens * width * stage.per_tp * ACTIVATION_BYTES
        pass_s += all_to_all_s(work, size_bytes, size_bytes, float(layout.cp), flow)
    return float(work.scan_share * pass_s)


@kernel
def cp_s(
    work: Work,
    layout: LayoutRow,
    stage: Stage,
    compute: Compute,
    tokens: float,
    traffic: Table[Traffic],
) -> tuple[float, float]:
    """Exposed and hidden, for a layer and a micro-batch: keys and values go round a ring."""
    if layout.cp == 1:
        return 0.0, 0.0
    flow = traffic[CP]
    size_bytes = tokens * work.cp_key_width * stage.per_tp * ACTIVATION_BYTES
    scans_s = (compute.forwards + 1) * _scan_exchanges_s(work, layout, stage, tokens, flow)
    repeats = layout.recompute == SELECTIVE and (work.drops_scores or work.selects_products)
    forwards = compute.forwards + repeats
    if work.gathers_keys:
        # The backward pass gathers them again, and scatters their gradients. Nothing hides it.
        gather_s = all_gather_s(work, size_bytes * layout.cp, float(layout.cp), flow)
        return float(work.softmax_share * (forwards + 2) * gather_s + scans_s), 0.0
    hop_s = work.softmax_share * send_s(work, size_bytes, flow.domain_ranks < layout.cp, flow)
    block_s = (compute.attention_s - scan_s(work, stage, tokens)) / layout.cp
    # Coming back, their gradients travel with them, and take one last hop home.
    step_s = forwards * exposed_s(work, hop_s, block_s, 0.0)
    step_s += exposed_s(work, 2 * hop_s, FLASH_BACKWARD * block_s, 0.0)
    hidden_s = min(hop_s, block_s) + min(2 * hop_s, BACKWARD * block_s)
    return float((layout.cp - 1) * step_s + hop_s + scans_s), float((layout.cp - 1) * hidden_s)


@kernel
def _merged_share(copies: float, held_share: float) -> float:
    """The chance that a place holds any of a token's experts, over how many it holds on average."""
    missed, total = 1.0, 0.0
    for _ in range(int(copies)):
        total += missed
        missed *= max(1 - held_share, 0.0)
    return total / copies


@kernel
def _reached_share(work: Work, held_share: float) -> float:
    """The places that a token is sent to, over its experts. Each holds this share of all."""
    share = _merged_share(work.experts_per_token, held_share)
    if work.expert_groups:
        # Node-limited routing: it reaches only the places that hold its groups.
        places = work.groups_per_token * max(1 / (work.expert_groups * held_share), 1.0)
        share = min(share, places / work.experts_per_token)
    return share


@kernel
def dispatch_s(
    work: Work,
    layout: LayoutRow,
    stage: Stage,
    compute: Compute,
    tokens: float,
    traffic: Table[Traffic],
) -> float:
    """For a layer and a micro-batch: tokens go to their experts and back."""
    if layout.ep == 1:
        return 0.0
    flow, copies = traffic[EP], work.experts_per_token
    size_bytes = tokens * stage.per_tp * copies * work.routed_hidden * ACTIVATION_BYTES
    if work.fp8 and work.fp8_dispatch:
        # They come back in bf16.
        size_bytes *= 0.75
    ranks, inside, outside = float(layout.ep), 1.0, 1.0
    if merges_tokens(work, layout.ep, flow.domain_ranks >= ranks):
        inside = _reached_share(work, 1 / ranks)
        outside = _reached_share(work, flow.domain_ranks / ranks)
    one_s = all_to_all_s(work, size_bytes * inside, size_bytes * outside, ranks, flow)
    return float(stage.expert_share * 2 * (compute.forwards + 1) * one_s)


@kernel
def ep_s(work: Work, layout: LayoutRow, compute: Compute, all_s: float) -> tuple[float, float]:
    """The exposed and the hidden part of a layer's `dispatch_s`."""
    if not overlaps_ep(work, layout):
        return all_s, 0.0
    # The passes that fill and drain the pipeline have no partner.
    micro_batches = work.global_batch / (layout.dp * layout.micro_batch)
    alone = in_flight(work, layout, micro_batches, layout.pp - 1) / micro_batches
    compute_s = compute.forward_s + compute.backward_s
    paired_s = exposed_s(work, all_s, compute_s, 1 - work.ep_overlap)
    return alone * all_s + (1 - alone) * paired_s, (1 - alone) * min(all_s, compute_s)


@kernel
def pp_hop_s(
    work: Work, layout: LayoutRow, stage: Stage, tokens: float, traffic: Table[Traffic]
) -> float:
    """One micro-batch's activations, from a stage to the next."""
    if layout.pp == 1:
        return 0.0
    flow = traffic[PP]
    size_bytes = tokens * work.hidden * ACTIVATION_BYTES
    # Megatron Core sends the whole tensor from every rank, unless the sequence is split.
    if layout.sequence_parallel or work.splits_sends:
        size_bytes *= stage.per_tp
    return send_s(work, size_bytes, flow.domain_ranks < layout.pp, flow)


@kernel
def pp_s(work: Work, layout: LayoutRow, stage: Stage, compute: Compute, hop_s: float) -> float:
    """For a micro-batch. Only an interleaved schedule has other work to do during a hop."""
    has_other_work = layout.virtual_stages > 1 or runs_dualpipe(work, layout)
    if not (has_other_work and work.overlaps_pp):
        return float(2 * layout.virtual_stages * hop_s)
    hops_s = layout.virtual_stages * hop_s
    forward_s = exposed_s(work, hops_s, stage.layers * compute.forward_s, 0.0)
    return forward_s + exposed_s(work, hops_s, stage.layers * compute.backward_s, 0.0)
