"""How far the time model was measured to be off, for a class of job."""

from fabopt.catalog.model_shape import LINEAR, SPARSE
from fabopt.catalog.parameters import expert_layers
from fabopt.performance.mean_layer import has_windows
from fabopt.performance.training.software import AMPERE, BLACKWELL
from fabopt.performance.training.stack import cuda_capability
from fabopt.performance.workload import Workload

NEWEST_MEASURED = 10.3
"""The CUDA capability of GB300."""


def error_name(has_experts: bool, capability: float) -> str:
    """The field of `TimeModel` that holds the error of a class."""
    generation = "blackwell_" if capability >= BLACKWELL else ""
    return f"{generation}{'expert' if has_experts else 'dense'}_error"


def step_time_error(workload: Workload) -> float | None:
    """None where no published run has such layers or such a server."""
    gpu, model = workload.gpu, workload.model
    capability = cuda_capability(gpu)
    is_measured = AMPERE <= capability <= NEWEST_MEASURED
    has_full_attention = not (
        model.has(LINEAR + SPARSE) or has_windows(model, workload.job.seq_len)
    )
    if not (is_measured and has_full_attention and gpu.scale_up == "switch"):
        return None
    name = error_name(expert_layers(model) > 0, capability)
    error: float | None = getattr(workload.time_model, name)
    return error
