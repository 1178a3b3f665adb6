"""The parts of a decoder's layer. Attribute names are those of the Hugging Face weights.

Axes: B rows, T tokens, H heads, D head size, W the width.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from flax import nnx

from vwjax.models.attention import Rotation, rotate
from vwjax.models.config import Lora, TextConfig
from vwjax.models.experts import MixtureOfExperts
from vwjax.models.linear import RESIDUAL_GAIN, Projection

Norm = Callable[[jax.Array], jax.Array]
MakeNorm = Callable[[int, TextConfig, nnx.Rngs], Norm]
Attend = Callable[[jax.Array], jax.Array]  # from queries [B, T, H, D] to [B, T, H D]


def rms_norm(width: int, config: TextConfig, rngs: nnx.Rngs) -> Norm:
    return nnx.RMSNorm(width, epsilon=config.rms_norm_eps, rngs=rngs)


class Attention(nnx.Module):
    outputs_a_query = 1  # of `q_proj`

    def __init__(
        self, config: TextConfig, lora: Lora | None, norm: MakeNorm, rngs: nnx.Rngs
    ) -> None:
        width, self.head_dim = config.hidden_size, config.head_dim
        queries = config.num_attention_heads * config.head_dim
        keys = config.num_key_value_heads * config.head_dim
        self.q_proj = Projection(width, self.outputs_a_query * queries, lora, rngs)
        self.k_proj = Projection(width, keys, lora, rngs)
        self.v_proj = Projection(width, keys, lora, rngs)
        self.o_proj = Projection(queries, width, lora, rngs, RESIDUAL_GAIN)
        self.q_norm = norm(config.head_dim, config, rngs) if config.qk_norm else None
        self.k_norm = norm(config.head_dim, config, rngs) if config.qk_norm else None

    def __call__(self, x: jax.Array, rotation: Rotation, attend: Attend) -> jax.Array:
        return self.o_proj(attend(rotate(self.heads(self.q_proj(x), self.q_norm), rotation)))

    def keys_values(self, x: jax.Array, rotation: Rotation) -> tuple[jax.Array, jax.Array]:
        key = rotate(self.heads(self.k_proj(x), self.k_norm), rotation)
        return key, self.heads(self.v_proj(x), None)

    def heads(self, x: jax.Array, norm: Norm | None) -> jax.Array:
        heads = x.reshape(*x.shape[:2], -1, self.head_dim)
        return heads if norm is None else norm(heads)


class Mlp(nnx.Module):
    def __init__(self, width: int, inner: int, lora: Lora | None, rngs: nnx.Rngs) -> None:
        self.gate_proj = Projection(width, inner, lora, rngs)
        self.up_proj = Projection(width, inner, lora, rngs)
        self.down_proj = Projection(inner, width, lora, rngs, RESIDUAL_GAIN)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.down_proj(jax.nn.silu(self.gate_proj(x)) * self.up_proj(x))


def mlp_or_experts(
    config: TextConfig, lora: Lora | None, sequence_axis: str | None, rngs: nnx.Rngs
) -> Callable[[jax.Array], jax.Array]:
    if config.num_experts:
        return MixtureOfExperts(config, sequence_axis, rngs)
    return Mlp(config.hidden_size, config.intermediate_size, lora, rngs)


@dataclass(frozen=True, kw_only=True)
class Parts:
    """What a family makes its layers from. The defaults are Llama's and Qwen3's."""

    norm: MakeNorm = rms_norm
    attention: type[Attention] = Attention
    mlp: Callable[..., Callable[[jax.Array], jax.Array]] = mlp_or_experts
    recurrent: Any = None  # a module with the interface of `GatedDeltaNet`


class Layer(nnx.Module):
    def __init__(
        self,
        config: TextConfig,
        parts: Parts,
        is_recurrent: bool,
        lora: Lora | None,
        sequence_axis: str | None,
        rngs: nnx.Rngs,
    ) -> None:
        self.is_recurrent = is_recurrent
        self.input_layernorm = parts.norm(config.hidden_size, config, rngs)
        if is_recurrent:
            self.linear_attn = parts.recurrent(config, lora, sequence_axis, rngs)
        else:
            self.self_attn = parts.attention(config, lora, parts.norm, rngs)
        self.post_attention_layernorm = parts.norm(config.hidden_size, config, rngs)
        self.mlp = parts.mlp(config, lora, sequence_axis, rngs)

    def finish(self, x: jax.Array, mixed: jax.Array) -> jax.Array:
        """Adds the output of attention or the recurrence to `x` [B, T, W], and then the MLP's."""
        x += mixed
        return x + self.mlp(self.post_attention_layernorm(x))
