"""How many parameters a transformer has."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from fabopt.catalog.model_shape import (
    ABSENT,
    DELTA_NET,
    DENSE,
    EXPERTS,
    FULL,
    INDEXED,
    LIGHTNING,
    LINEAR,
    MAMBA,
    ModelShape,
)


class AttentionShape(NamedTuple):
    """One layer's attention, or what takes its place. Widths are summed over the heads."""

    letter: str
    weights: int
    query_width: int
    key_width: int
    value_width: int
    output_width: int
    gate_width: int


def attention_shapes(shape: ModelShape) -> dict[AttentionShape, int]:
    """Each kind that the model has, with its number of layers."""
    first_shared = shape.layers - shape.kv_shared_layers
    kinds = Counter((each, n >= first_shared) for n, each in enumerate(shape.attention_letters))
    shapes = Counter[AttentionShape]()
    for (letter, borrows_keys), layers in kinds.items():
        if letter in LINEAR:
            shapes[_linear(shape, letter)] += layers
        elif letter != ABSENT and shape.kv_lora_rank:
            shapes[_latent(shape, letter)] += layers
        elif letter != ABSENT:
            shapes[_grouped(shape, letter, borrows_keys)] += layers
    return shapes


def head_dim(shape: ModelShape) -> int:
    """With latent attention, the part of a head that carries no position."""
    return shape.head_dim or shape.hidden // shape.heads


def kv_heads(shape: ModelShape, letter: str) -> int:
    if shape.kv_lora_rank:
        return shape.heads
    return (letter == FULL and shape.full_kv_heads) or shape.kv_heads or shape.heads


def _grouped(shape: ModelShape, letter: str, borrows_keys: bool) -> AttentionShape:
    width = (letter == FULL and shape.full_head_dim) or head_dim(shape)
    output, keys = shape.heads * width, kv_heads(shape, letter) * width
    gate = output if shape.gated_attention else 0
    projections = 0 if borrows_keys else 1 if letter == FULL and shape.full_keys_are_values else 2
    weights = shape.hidden * (2 * output + gate + projections * keys)
    return AttentionShape(letter, weights, output, keys, keys, output, gate)


def _latent(shape: ModelShape, letter: str) -> AttentionShape:
    queries = shape.heads * (head_dim(shape) + shape.rope_head_dim)
    output = shape.heads * (shape.value_head_dim or head_dim(shape))
    gate = output if shape.gated_attention else 0
    weights = shape.q_lora_rank * (shape.hidden + queries) or shape.hidden * queries
    weights += shape.hidden * (shape.kv_lora_rank + shape.rope_head_dim + output + gate)
    weights += shape.kv_lora_rank * (shape.heads * head_dim(shape) + output)
    if letter == INDEXED:
        weights += (shape.q_lora_rank or shape.hidden) * shape.index_heads * shape.index_head_dim
        weights += shape.hidden * (shape.index_head_dim + shape.index_heads)
    return AttentionShape(letter, weights, queries, queries, output, output, gate)


def _linear(shape: ModelShape, letter: str) -> AttentionShape:
    """Mamba's C, B, x and z are the queries, keys, values and gate of linear attention."""
    keys = shape.linear_key_heads * shape.linear_key_dim
    values = shape.linear_value_heads * shape.linear_value_dim
    rates = {LIGHTNING: 0, MAMBA: 1, DELTA_NET: 2}[letter] * shape.linear_value_heads
    weights = shape.hidden * (2 * keys + 3 * values + rates)
    return AttentionShape(letter, weights, keys, keys, values, values, values)


def expert_layers(shape: ModelShape) -> int:
    return shape.ffn_letters.count(EXPERTS)


def dense_ffn_units(shape: ModelShape) -> int:
    """The widths of all dense feed-forward blocks, added up."""
    letters, first_shared = shape.ffn_letters, shape.layers - shape.kv_shared_layers
    last = letters[first_shared:].count(DENSE) * (shape.kv_shared_ffn_hidden or shape.ffn_hidden)
    return letters[:first_shared].count(DENSE) * shape.ffn_hidden + last


def blocks(shape: ModelShape) -> int:
    """Attention and feed-forward blocks, each with a norm and a residual."""
    return 2 * shape.layers - (shape.attention_letters + shape.ffn_letters).count(ABSENT)


def layer_embedding_projections(shape: ModelShape) -> int:
    """The weights that join one layer's own embedding to the hidden state."""
    return 3 * shape.hidden * shape.layer_embedding


def looked_up_parameters(shape: ModelShape) -> int:
    """Those in tables, which take part in no product."""
    tokens = 0 if shape.tied_embeddings else shape.hidden
    return shape.vocab * (tokens + shape.layers * shape.layer_embedding)


def parameter_count(shape: ModelShape) -> int:
    """Every weight matrix and norm, but not trifles: biases, positions and short convolutions."""
    return _count(shape, shape.experts)


def active_parameter_count(shape: ModelShape) -> int:
    """The same, with only the experts that one token is sent to."""
    return _count(shape, shape.experts_per_token)


@lru_cache(maxsize=256)
def _count(shape: ModelShape, routed_experts: int) -> int:
    matrices = 3 if shape.gated_mlp else 2
    inputs = routed_experts * (shape.expert_latent or shape.hidden)
    inputs += shape.shared_experts * shape.hidden
    mixture = matrices * inputs * (shape.expert_ffn_hidden or shape.ffn_hidden)
    mixture += (shape.experts + 2 * shape.expert_latent) * shape.hidden
    norms = (blocks(shape) + 1) * shape.hidden
    norms += shape.layers * (shape.q_lora_rank + shape.kv_lora_rank)
    return (
        sum(attention.weights * layers for attention, layers in attention_shapes(shape).items())
        + matrices * shape.hidden * dense_ffn_units(shape)
        + expert_layers(shape) * mixture
        + shape.layers * layer_embedding_projections(shape)
        + shape.vocab * shape.hidden
        + looked_up_parameters(shape)
        + norms
    )
