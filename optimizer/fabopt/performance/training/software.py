"""Software profiles: what a training framework overlaps, fuses and keeps in memory.

These describe published runs. `stack.py` narrows the newest to what a given server can launch.
"""

from typing import Self

from fabopt.instance.settings import Settings

AMPERE, HOPPER, BLACKWELL = 8.0, 9.0, 10.0


class Software(Settings):
    """What a framework does. The defaults describe today's Megatron Core, well set up."""

    # What tells older or plainer software from today's.
    flash_attention: bool = True
    tuned_attention: bool = True
    """Its attention kernel was written for the GPU that it runs on."""
    fused: bool = True
    fused_norms: bool = True
    eager: bool = False
    """Its layers and loss are plain PyTorch, which keeps every intermediate result."""
    keeps_copies: bool = False
    """It keeps the heads both before and after their rotation, and a gate's activation too."""
    splits_logits: bool = True
    """If not, every tensor-parallel rank gathers all logits and computes the whole loss."""
    gathers_fp8: bool = True
    """Under `fp8`, weights are gathered in fp8."""
    prefetches: bool = True
    """ZeRO-3 gathers a layer's weights while the layer before it runs."""
    fuses_weight_gradients: bool = True
    """It adds them up inside their product, and runs the backward all-reduce beside that."""
    splits_sends: bool = False
    """Even without sequence parallelism, each rank sends only a slice to the next stage."""
    selects_products: bool = False
    """Selective recompute drops every other product's result, rather than any modules."""
    expert_groups: int = 0
    groups_per_token: int = 0
    """How it routes tokens, unless the model says."""
    gradient_bytes: int = 4
    """For a weight, as gradients are accumulated."""
    reduced_bytes: int = 4
    """For a weight, as gradients are sent."""
    optimizer_bytes: int = 12
    """For a weight: its master copy, or the half that bf16 lacks, and Adam's two moments."""
    logit_bytes: int = 6
    """For a logit, with the loss's copies of it."""
    checkpoint_bytes: int = 2
    """For a hidden unit that full recompute keeps."""

    # The limits of what is exported.
    orders_streams: bool = False
    """Tensor and context parallelism need kernels to start in order, on one connection."""
    merges_between_domains: bool = True
    """If not, it merges tokens only where every expert group lies inside one domain."""
    deepep_host_gpus: int = 0
    """Above 0, it merges them only in the sizes of group that DeepEP serves on such hosts."""
    megatron_buffers: bool = False
    """It has Megatron Core's further copies of weights and gradients, and under ZeRO-3 it sends
    gradients as wide as it accumulates them."""

    def but(self, **features: object) -> Self:
        """With these changed. Unlike `model_copy`, it refuses a name that is no feature."""
        return type(self).model_validate(dict(self) | features)


GRADIENT_BYTES = {"fp32": 4, "bf16": 2}
_CORE_2026 = Software(cuda_graphs=False)
_CORE_2025 = _CORE_2026.but(overlaps_ep=False)
_CORE_2024 = _CORE_2025.but(
    tuned_attention=False,
    merges_tokens=False,
    pat=False,
    gathers_fp8=False,
    recompute_modules=("core_attn",),
)
_MEGATRON_2023 = _CORE_2024.but(
    overlaps_tp=False, overlaps_pp=False, overlaps_dp=False, splits_sends=True, prefetches=False
)
_MEGATRON_2022 = _MEGATRON_2023.but(fused=False)
_MEGATRON_2021 = _MEGATRON_2022.but(fuses_weight_gradients=False)
_MEGATRON = (_MEGATRON_2021, _MEGATRON_2022, _MEGATRON_2023, _CORE_2024, _CORE_2025, _CORE_2026)
_FIRST_YEAR = 2021
_DEEPSPEED = _MEGATRON_2021.but(gradient_bytes=6, checkpoint_bytes=4)
_PYTORCH = _MEGATRON_2021.but(
    overlaps_dp=True, splits_sends=False, selects_products=True, reduced_bytes=2, logit_bytes=10
)
_PYTORCH_FRAMEWORKS = ("fsdp", "torch", "composer", "deepspeed")
_EAGER = _MEGATRON_2021.but(eager=True, splits_sends=False)
# As the DeepSeek-V3 report describes it, with Adam's moments in bf16.
_HAI_LLM = _CORE_2026.but(
    dualpipe=True, fp8_dispatch=True, expert_groups=8, groups_per_token=4, optimizer_bytes=8
)


def software_of(framework: str, year: int | None, precision: str, capability: float) -> Software:
    """The profile of a run. A framework that is not known here takes its year's Megatron."""
    software = _profile(framework.casefold(), year, capability)
    if capability >= BLACKWELL:
        # No portable attention kernel was in use there.
        software = software.but(tuned_attention=True)
    if precision == "fp16":
        return software.but(gradient_bytes=2, reduced_bytes=2, optimizer_bytes=12)
    return software


def _profile(name: str, year: int | None, capability: float) -> Software:
    if year is None and not name:
        return Software()
    newest = _FIRST_YEAR + len(_MEGATRON) - 1
    year = min(max(year or newest, _FIRST_YEAR), newest)
    megatron = _MEGATRON[year - _FIRST_YEAR]
    if "nemo" in name or "bridge" in name:
        return _recipe(megatron, year, capability)
    if "megatron" in name and "deepspeed" in name:
        return _DEEPSPEED
    if name == "megatron-lm":
        # Its scripts leave this overlap off; Megatron Core's and NeMo's recipes turn it on.
        return megatron.but(overlaps_tp=False)
    if "hai-llm" in name:
        return _HAI_LLM
    if "nanotron" in name:
        # It keeps each gradient in half precision beside its sum.
        return _EAGER.but(gradient_bytes=6, overlaps_dp=True, keeps_copies=True)
    if "aleph" in name:
        return _EAGER.but(gradient_bytes=2, reduced_bytes=2, splits_logits=False)
    if "megatron" not in name and any(word in name for word in _PYTORCH_FRAMEWORKS):
        return _PYTORCH.but(
            # Plain PyTorch fused no kernels before `torch.compile` came into use.
            fused=year >= 2024,
            prefetches=year >= 2023,
            tuned_attention=megatron.tuned_attention,
        )
    return megatron


def _recipe(megatron: Software, year: int, capability: float) -> Software:
    """NVIDIA's recipes take up each feature before Megatron's own scripts do."""
    software = _CORE_2024 if year == 2023 else megatron
    return software.but(
        gradient_bytes=2,
        reduced_bytes=2,
        optimizer_bytes=10,
        cuda_graphs=capability >= BLACKWELL or year >= 2026,
        fused_experts=capability >= BLACKWELL and year >= 2026,
    )
