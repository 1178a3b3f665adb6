"""A mixture of experts, as one grouped matmul that drops no token.

Each (token, expert) pair takes a slot in a block that belongs to its expert, and all blocks are
multiplied in one batch. With blocks as large as an expert's mean load, there are at most twice as
many slots as pairs however the router divides them, so shapes stay static.
Axes: N tokens, k experts a token, E experts, W the width, I an expert's inner width.
"""

import jax
import jax.numpy as jnp
from flax import nnx

from vwjax.models.config import TextConfig
from vwjax.models.linear import RESIDUAL_GAIN, random_matrix


def block_layout(pairs: int, experts: int) -> tuple[int, int]:
    """How many blocks are enough, and the slots in each."""
    size = -(-pairs // experts)
    return (pairs + min(experts, pairs) * (size - 1)) // size, size


class _Experts(nnx.Module):
    def __init__(self, config: TextConfig, rngs: nnx.Rngs) -> None:
        count, width, inner = config.num_experts, config.hidden_size, config.intermediate_size
        self.gate_up_proj = random_matrix((count, width, 2 * inner), rngs)
        self.down_proj = random_matrix((count, inner, width), rngs, RESIDUAL_GAIN)

    def __call__(self, x: jax.Array, chosen: jax.Array) -> jax.Array:
        """Applies each token's [N, W] chosen experts [N, k], giving [N, k, W]."""
        count, pairs = self.down_proj.shape[0], chosen.size
        blocks, size = block_layout(pairs, count)
        expert, order = jax.lax.sort_key_val(chosen.ravel(), jnp.arange(pairs))
        loads = jnp.bincount(expert, length=count)
        padding = -loads % size
        sorted_slots = jnp.arange(pairs) + (padding.cumsum() - padding)[expert]
        slots = jnp.zeros_like(order).at[order].set(sorted_slots).reshape(chosen.shape)
        token_in = jnp.full(blocks * size, len(x)).at[slots].set(jnp.arange(len(x))[:, None])
        owner = jnp.zeros(blocks, expert.dtype).at[sorted_slots // size].set(expert)

        inputs = x.at[token_in].get(mode="fill", fill_value=0).reshape(blocks, size, -1)
        gate, up = jnp.split(inputs @ self.gate_up_proj[...][owner], 2, axis=-1)
        outputs = (jax.nn.silu(gate) * up) @ self.down_proj[...][owner]
        return outputs.reshape(blocks * size, -1)[slots]


class MixtureOfExperts(nnx.Module):
    def __init__(self, config: TextConfig, rngs: nnx.Rngs) -> None:
        self.per_token = config.num_experts_per_tok
        self.gate = nnx.Linear(config.hidden_size, config.num_experts, use_bias=False, rngs=rngs)
        self.experts = _Experts(config, rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        tokens = x.reshape(-1, x.shape[-1])
        scores, chosen = jax.lax.top_k(self.gate(tokens).astype(jnp.float32), self.per_token)
        mixed = (jax.nn.softmax(scores)[..., None] * self.experts(tokens, chosen)).sum(1)
        return mixed.astype(x.dtype).reshape(x.shape)
