"""The constants of the time model. `docs/how-it-works/time-model.md` gives its equations."""

import json
from functools import cache
from importlib.resources import files
from typing import Annotated

from pydantic import Field, NonNegativeFloat, ValidationError

from fabopt.catalog.catalog import Catalog
from fabopt.catalog.lookup import suggest
from fabopt.errors import InputError
from fabopt.record import Record

Share = Annotated[float, Field(ge=0, le=1)]
Efficiency = Annotated[float, Field(gt=0, le=1)]


class TimeModel(Record):
    """Every constant of the time model. The values here are where a fit starts."""

    version: int = 2

    # Fitted to step times.
    matmul_efficiency: Efficiency = 0.88
    """Share of its peak that a GPU of 312 TFLOP/s sustains in a large matrix product."""
    power_exponent: Share = 0.13
    """That share falls with this power of the peak: faster GPUs throttle more."""
    operand_passes: NonNegativeFloat = 1.0
    """Trips to memory by a product's operands that its arithmetic does not hide."""
    kernel_us: NonNegativeFloat = 10.0
    """What a matrix product loses in starting, and in its last, part-filled wave."""
    attention_efficiency: Efficiency = 0.72
    """Rate of a flash attention kernel tuned for the GPU, as a share of the matrix rate."""
    portable_exponent: Share = 0.4
    """An untuned one loses this further power of the peak."""
    score_bytes: NonNegativeFloat = 13.0
    """Memory traffic for each attention score in a forward pass without flash attention."""
    stream_bytes: NonNegativeFloat = 30.0
    """Forward memory traffic of norms, residuals and activations, for each hidden unit."""
    unfused_factor: NonNegativeFloat = 2.0
    """How many more kernels, and so passes and launches, software has that does not fuse them."""
    shard_bytes: NonNegativeFloat = 16.0
    """Memory traffic to unpack a gathered weight and to pack its gradient, under ZeRO-3."""
    launch_us: NonNegativeFloat = 1000.0
    """Host time to launch one dense layer's forward pass. A faster GPU waits for it."""
    routing_us: NonNegativeFloat = 2000.0
    """Further host time for a layer with experts."""
    fp8_launches: NonNegativeFloat = 1.5
    """How many times as long that takes under fp8, which pads and casts for each expert."""
    expert_us: NonNegativeFloat = 30.0
    """Host time to launch one expert once its tokens are counted. The GPU waits for it."""
    graph_launches: Share = 0.2
    """Share of `launch_us` that is left under CUDA graphs."""
    expert_fusion: Share = 0.4
    """Share of the routed experts' passes and kernel starts that is left when they are fused."""
    cast_bytes: NonNegativeFloat = 4.0
    """Forward memory traffic to cast an element to fp8."""
    ep_overlap: Share = 0.85
    """Share of the experts' all-to-all that can hide behind another micro-batch."""
    tp_overlap: Share = 0.6
    """Share of tensor-parallel traffic that can hide behind the products that it feeds."""
    overlap_cost: Share = 0.15
    """Compute time lost for each second of hidden traffic, which takes cores and memory."""
    jitter: Share = 0.015
    """Spread of speed between GPUs. All wait for the slowest."""

    # Fitted to collectives.
    scale_up_efficiency: Efficiency = 0.8
    """Share of a scale-up link's line rate that a ring reaches."""
    nvls_efficiency: Efficiency = 0.61
    """Share of that line rate at which the scale-up switch reduces."""
    scale_up_exponent: Share = 0.2
    """Above 450 GB/s both fall with this power of the rate: the GPU's cores drive the links."""
    relay_efficiency: Efficiency = 0.92
    """What a tree keeps of its rate inside a domain when it also passes through NICs."""
    tree_efficiency: Efficiency = 0.85
    """Share of the NICs' payload rate that a tree over more than two domains reaches."""
    send_efficiency: Efficiency = 0.92
    """The same for sends and all-to-all."""
    low_latency_efficiency: Efficiency = 0.25
    """Share of a ring's rate that is left under the low-latency protocol."""
    pooled_nics: Annotated[float, Field(ge=1)] = 10.0
    """The most NICs of one domain that the channels of one collective keep busy."""
    collective_us: NonNegativeFloat = 12.0
    """Time to start any collective."""
    scale_up_hop_us: NonNegativeFloat = 0.8
    """A hop inside a scale-up domain."""
    network_hop_us: NonNegativeFloat = 12.0
    """What a hop between domains adds, switches and cables aside."""
    ring_step_us: NonNegativeFloat = 9.0
    """The least time for each step of a ring between domains, under the bulk protocol."""
    peer_us: NonNegativeFloat = 1.0
    """Time to post the message to one peer in another domain, in an all-to-all."""
    incast: NonNegativeFloat = 0.04
    """What an all-to-all's wire time grows by each time that its domains double, beyond 16."""
    libfabric_latency: NonNegativeFloat = 3.0
    """How many times as long hops, steps and messages take over EFA or Slingshot."""
    chunk_cost: NonNegativeFloat = 2.0
    """Cost of filling a pipeline of chunks, over the geometric mean of latency and wire time."""

    # Fitted to runs that ran out of memory.
    eager_activations: NonNegativeFloat = 1.1
    """How many times as many activations plain PyTorch holds, with its cached blocks."""
    eager_logit_bytes: NonNegativeFloat = 18.0
    """Memory for each logit under a plain PyTorch loss."""

    # Not fitted: they are published ceilings, or no public measurement isolates them.
    nic_efficiency: Efficiency = 0.96
    """Share of a NIC's line rate that is payload."""
    adaptive_efficiency: Efficiency = 0.95
    """Share of an uplink's line rate that traffic reaches when it is spread evenly."""
    ecmp_efficiency: Efficiency | None = None
    """The same as measured on a hashed fabric. If given, collisions are not counted."""
    memory_efficiency: Efficiency = 0.85
    """Share of its memory bandwidth that a GPU sustains."""
    memory_margin: Share = 0.08
    """Share of GPU memory kept free for the runtime, NCCL's buffers and fragmentation."""

    # Results of the fit: the mean error of a step time, with its family left out.
    dense_error: NonNegativeFloat | None = None
    expert_error: NonNegativeFloat | None = None
    blackwell_dense_error: NonNegativeFloat | None = None
    blackwell_expert_error: NonNegativeFloat | None = None


ERRORS = tuple(name for name in TimeModel.model_fields if name.endswith("_error"))
CONSTANTS = tuple(name for name in TimeModel.model_fields if name not in ("version", *ERRORS))


def is_share(name: str) -> bool:
    """Whether a constant is at most 1."""
    return any(hasattr(limit, "le") for limit in TimeModel.model_fields[name].metadata)


@cache
def default_time_model() -> TimeModel:
    """The constants as fitted to the published measurements."""
    text = files("fabopt.performance").joinpath("fitted.json").read_text(encoding="utf-8")
    return TimeModel.model_validate(json.loads(text))


def time_model_of(catalog: Catalog) -> TimeModel:
    """The built-in constants, with the catalog's own laid over them."""
    if not catalog.time_model:
        return default_time_model()
    for name in catalog.time_model.keys() - set(CONSTANTS):
        raise InputError(f"catalog.time_model.{name}: unknown constant; {suggest(name, CONSTANTS)}")
    try:
        return TimeModel.model_validate(default_time_model().model_dump() | catalog.time_model)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"catalog.time_model.{fault['loc'][0]}: {fault['msg']}") from None
