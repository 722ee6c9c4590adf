"""What Megatron Core can run on a kind of server.

The step time and the launch settings both read these decisions, so that they cannot disagree.
"""

from fabopt.catalog.catalog import builtin_catalog
from fabopt.catalog.model_shape import ABSENT, MAMBA, ModelShape
from fabopt.catalog.parameters import expert_layers
from fabopt.catalog.parts import Gpu, Node
from fabopt.instance.job import Job, Precision
from fabopt.instance.settings import RecomputedModule
from fabopt.jit import kernel
from fabopt.performance.kernel_records import FULL, NO_RECOMPUTE, SELECTIVE, LayoutRow, Work
from fabopt.performance.training.software import AMPERE, BLACKWELL, GRADIENT_BYTES, HOPPER, Software

# DeepEP has kernels only for these sizes of group, and between hosts only for hosts of eight GPUs.
DEEPEP_RANKS_IN_A_HOST = (2, 4, 8)
DEEPEP_RANKS_BETWEEN_HOSTS = (16, 24, 32, 64, 128, 144, 160)
DEEPEP_HOST_GPUS = 8


def cuda_capability(gpu: Gpu) -> float:
    """A GPU that does not state it takes the built-in one of its name. NVLS came with Hopper."""
    stated = gpu.cuda_capability
    if stated is None:
        stated = builtin_catalog().gpus.get(gpu.name, gpu).cuda_capability
    if stated is None:
        return HOPPER if gpu.nvls else 0.0
    return stated


def predates_ampere(gpu: Gpu) -> bool:
    """Such a GPU has no bf16, no flash attention and no grouped products."""
    return 0 < cuda_capability(gpu) < AMPERE


def precision_on(gpu: Gpu, job: Job) -> Precision:
    """The catalog's rate for a GPU without bf16 is its rate in fp16."""
    return "fp16" if predates_ampere(gpu) else job.precision


def software_on(node: Node, gpu: Gpu, job: Job, model: ModelShape) -> Software:
    capability, is_half = cuda_capability(gpu), precision_on(gpu, job) == "fp16"
    has_nvswitch = capability >= AMPERE and gpu.scale_up == "switch"
    # NVLink across hosts needs HybridEP, which is built on Hopper's copy engine.
    has_backend = has_nvswitch and (node.hosts == 1 or capability >= HOPPER)
    width = GRADIENT_BYTES[job.gradient_precision]
    asked = job.software
    return Software(**dict(asked)).but(
        flash_attention=not predates_ampere(gpu),
        fused=not (predates_ampere(gpu) and expert_layers(model)),
        # Transformer Engine has no overlap buffers for latent attention, and turns them all off.
        overlaps_tp=asked.overlaps_tp and has_nvswitch and not model.kv_lora_rank,
        # Only Megatron's GPT model has the schedule that pairs two micro-batches.
        overlaps_ep=asked.overlaps_ep and capability >= AMPERE and not is_hybrid(model),
        cuda_graphs=asked.cuda_graphs and capability >= AMPERE,
        fp8_attention=asked.fp8_attention and capability >= HOPPER and job.precision == "fp8",
        orders_streams=capability < BLACKWELL,
        merges_tokens=asked.merges_tokens and has_backend and not is_half,
        merges_between_domains=node.hosts == 1 and capability >= HOPPER,
        deepep_host_gpus=node.gpus if node.hosts == 1 else 0,
        gradient_bytes=width,
        reduced_bytes=width,
        megatron_buffers=True,
    )


def is_hybrid(model: ModelShape) -> bool:
    """Whether it needs Megatron's hybrid model, in which a layer is a single block."""
    return model.has(MAMBA + ABSENT) or ABSENT in model.ffn_pattern


def recomputed_modules(software: Software, model: ModelShape) -> list[RecomputedModule]:
    """Those that `selective` drops. Flash attention keeps no scores, so it is the last resort."""
    saves_memory: dict[RecomputedModule, bool] = {
        "core_attn": not software.flash_attention,
        "moe_act": software.fused and expert_layers(model) > 0,
        "mla_up_proj": model.kv_lora_rank > 0,
    }
    asked = software.recompute_modules or [name for name, saves in saves_memory.items() if saves]
    possible = [name for name, saves in saves_memory.items() if saves or name == "core_attn"]
    return [name for name in possible if name in asked] or ["core_attn"]


@kernel
def merges_tokens(work: Work, ep: int, in_one_domain: bool) -> bool:
    """Whether DeepEP or HybridEP dispatches the tokens, rather than a plain all-to-all."""
    if ep == 1 or not work.merges_tokens or not (in_one_domain or work.merges_between_domains):
        return False
    host_gpus = work.deepep_host_gpus
    if host_gpus == 0:
        return True
    if host_gpus % ep == 0:
        return ep in DEEPEP_RANKS_IN_A_HOST
    return bool(host_gpus == DEEPEP_HOST_GPUS and ep in DEEPEP_RANKS_BETWEEN_HOSTS)


@kernel
def orders_tp_traffic(work: Work, layout: LayoutRow) -> bool:
    """Whether tensor-parallel collectives start ahead of the products that are to hide them."""
    # FSDP refuses to run on one connection.
    return bool(layout.zero_stage < 2 or not work.orders_streams)


@kernel
def overlaps_tp(work: Work, layout: LayoutRow, in_one_domain: bool) -> bool:
    """Whether gathers and scatters are pipelined with the products that they feed."""
    is_possible = work.overlaps_tp and layout.sequence_parallel and in_one_domain
    return bool(is_possible and orders_tp_traffic(work, layout))


@kernel
def overlaps_dp(work: Work, layout: LayoutRow) -> bool:
    """Whether weights and gradients travel beside the passes."""
    return bool(work.prefetches if layout.zero_stage == 3 else work.overlaps_dp)


@kernel
def runs_dualpipe(work: Work, layout: LayoutRow) -> bool:
    return bool(work.dualpipe and layout.pp % 2 == 0 and layout.virtual_stages == 1)


@kernel
def overlaps_ep(work: Work, layout: LayoutRow) -> bool:
    """Whether a forward pass is paired with a backward one, each hiding the other's all-to-all."""
    if layout.ep == 1 or not work.overlaps_ep:
        return False
    if runs_dualpipe(work, layout):
        return True
    # The pair needs several connections.
    has_streams = not work.orders_streams or layout.tp * layout.cp == 1
    has_schedule = layout.pp == 1 or layout.virtual_stages > 1
    return bool(has_streams and has_schedule and layout.recompute != FULL and layout.zero_stage < 2)


@kernel
def offloaded_layers(work: Work, layout: LayoutRow) -> int:
    """Megatron offloads neither in a pipeline nor beside recompute."""
    if layout.pp > 1 or layout.recompute != NO_RECOMPUTE or overlaps_ep(work, layout):
        return 0
    return int(work.offload_share * work.layers)


@kernel
def replays_graphs(work: Work, layout: LayoutRow) -> bool:
    """A graph holds neither an offload, nor FSDP's gathers, nor dropout that is recomputed."""
    repeats = layout.recompute == FULL or (layout.recompute == SELECTIVE and work.drops_scores)
    is_static = layout.zero_stage < 2 and offloaded_layers(work, layout) == 0
    return bool(work.cuda_graphs and is_static and not repeats)
