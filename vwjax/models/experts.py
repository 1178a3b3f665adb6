"""A mixture of experts that drops no token.

Each (token, expert) pair takes a slot in a block that belongs to its expert, and a loop multiplies
the blocks that are in use. So shapes stay static however the router divides the tokens. Devices
that share a sequence each keep their own experts, and the tokens travel to them.
Axes: N tokens, k experts a token, E experts, W the width, B blocks, S slots in a block.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from vwjax.models.config import TextConfig
from vwjax.models.linear import RESIDUAL_GAIN, product, random_matrix

BLOCKS_AN_EXPERT = 2  # at the mean load. Smaller blocks waste fewer slots, and multiply less fast

Matrices = tuple[jax.Array, jax.Array]  # [E, W, 2 inner] and [E, inner, W]


class _Routes(NamedTuple):
    tokens: jax.Array  # [B, S]; N in an empty slot
    owners: jax.Array  # [B]
    used: jax.Array  # [] the blocks that hold any token, which come first


def _route(chosen: jax.Array, held: int, size: int) -> tuple[_Routes, jax.Array]:
    """Returns the routes to experts 0 to `held` - 1, and each pair's slot [N, k]. A pair whose
    expert is another has a slot past the last."""
    pairs = chosen.size
    blocks = (pairs + min(held, pairs) * (size - 1)) // size
    own = jnp.where((chosen >= 0) & (chosen < held), chosen, held)
    expert, order = jax.lax.sort_key_val(own.ravel(), jnp.arange(pairs))
    loads = jnp.bincount(expert, length=held + 1)[:held]
    padding = -loads % size
    skipped = jnp.append(padding.cumsum() - padding, blocks * size)
    sorted_slots = jnp.arange(pairs) + skipped[expert]
    slots = jnp.zeros_like(order).at[order].set(sorted_slots).reshape(chosen.shape)
    numbers = jnp.arange(len(chosen))[:, None]
    tokens = jnp.full(blocks * size, len(chosen)).at[slots].set(numbers, mode="drop")
    owners = jnp.zeros(blocks, expert.dtype).at[sorted_slots // size].set(expert, mode="drop")
    return _Routes(tokens.reshape(blocks, size), owners, (loads + padding).sum() // size), slots


def _expert(x: jax.Array, matrices: Matrices, shares: jax.Array) -> jax.Array:
    gate, up = jnp.split(product(x, matrices[0]), 2, axis=-1)
    return shares[:, None] * product(jax.nn.silu(gate) * up, matrices[1])


def _rows(array: jax.Array, tokens: jax.Array) -> jax.Array:
    return array.at[tokens].get(mode="fill", fill_value=0)


@jax.custom_vjp
def _mixed(x: jax.Array, matrices: Matrices, shares: jax.Array, routes: _Routes) -> jax.Array:
    """Sums the experts' outputs for each token [N, W], weighted by `shares` [B, S]. Its gradient is
    written out, since JAX derives none for a loop whose length is not known."""

    def add_block(block: jax.Array, total: jax.Array) -> jax.Array:
        tokens, owner = routes.tokens[block], routes.owners[block]
        output = _expert(_rows(x, tokens), (matrices[0][owner], matrices[1][owner]), shares[block])
        return total.at[tokens].add(output, mode="drop")

    return jax.lax.fori_loop(0, routes.used, add_block, jnp.zeros(x.shape)).astype(x.dtype)


def _slopes(inputs: tuple[jax.Array, Matrices, jax.Array, _Routes], slope: jax.Array) -> tuple:
    x, matrices, shares, routes = inputs

    def add_block(block: jax.Array, totals: tuple) -> tuple:
        tokens, owner = routes.tokens[block], routes.owners[block]
        places = (tokens, (owner, owner), block)
        own = (_rows(x, tokens), (matrices[0][owner], matrices[1][owner]), shares[block])
        slopes = jax.vjp(_expert, *own)[1](_rows(slope, tokens).astype(jnp.float32))
        return jax.tree.map(lambda t, at, s: t.at[at].add(s, mode="drop"), totals, places, slopes)

    zeros = jax.tree.map(lambda array: jnp.zeros(array.shape), inputs[:3])
    totals = jax.lax.fori_loop(0, routes.used, add_block, zeros)
    return *jax.tree.map(lambda total, array: total.astype(array.dtype), totals, inputs[:3]), None


_mixed.defvjp(lambda *inputs: (_mixed(*inputs), inputs), _slopes)


class _Experts(nnx.Module):
    def __init__(self, config: TextConfig, axis: str | None, rngs: nnx.Rngs) -> None:
        count, width, inner = config.num_experts, config.hidden_size, config.intermediate_size
        self.count, self.axis = count, axis
        self.gate_up_proj = random_matrix((count, width, 2 * inner), rngs)
        self.down_proj = random_matrix((count, inner, width), rngs, RESIDUAL_GAIN)

    def __call__(self, x: jax.Array, chosen: jax.Array, shares: jax.Array) -> jax.Array:
        """Mixes each token's [N, W] chosen experts [N, k] by their shares [N, k]."""
        matrices = self.gate_up_proj[...], self.down_proj[...]
        held = len(matrices[0])
        if is_spread := held < self.count:
            x, chosen, shares = jax.lax.all_gather((x, chosen, shares), self.axis, tiled=True)
            chosen -= held * jax.lax.axis_index(self.axis)
        size = -(-chosen.size // (BLOCKS_AN_EXPERT * self.count))
        routes, slots = _route(chosen, held, size)
        in_slots = jnp.zeros(routes.tokens.size).at[slots].set(shares, mode="drop")
        mixed = _mixed(x, matrices, in_slots.reshape(-1, size), routes)
        return jax.lax.psum_scatter(mixed, self.axis, tiled=True) if is_spread else mixed


class MixtureOfExperts(nnx.Module):
    def __init__(self, config: TextConfig, sequence_axis: str | None, rngs: nnx.Rngs) -> None:
        self.per_token = config.num_experts_per_tok
        self.gate = nnx.Linear(config.hidden_size, config.num_experts, use_bias=False, rngs=rngs)
        self.experts = _Experts(config, sequence_axis, rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        tokens = x.reshape(-1, x.shape[-1])
        scores, chosen = jax.lax.top_k(self.gate(tokens).astype(jnp.float32), self.per_token)
        return self.experts(tokens, chosen, jax.nn.softmax(scores)).reshape(x.shape)
