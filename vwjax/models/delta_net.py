"""Gated DeltaNet (Yang, Kautz and Hatamizadeh, 2024), in its chunked form.

Each head keeps a matrix from keys to values. A token lets it decay, moves the value under its key
toward its own, and reads it with its query. Within a run those writes are one triangular system, so
only the matrices pass from run to run. Attribute names are those of the Hugging Face weights.
Axes: B rows, T tokens, N runs, C tokens of a run, H heads, K key size, V value size.
"""

import functools
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from vwjax.models.config import Lora, RecurrentConfig, TextConfig
from vwjax.models.linear import RESIDUAL_GAIN, Projection, random_matrix
from vwjax.models.recurrence import Runs, states_after, windows_after


class DeltaStates(NamedTuple):
    windows: jax.Array  # [B, states, window - 1, H, K + K + V] the convolution's latest inputs
    matrices: jax.Array  # [B, states, H, K, V] in float32


class _Writes(NamedTuple):
    """What a run does to the matrix S that it starts from. It writes `values - erased @ S`."""

    values: jax.Array  # [N, H, C, V]
    erased: jax.Array  # [N, H, C, K]
    keys: jax.Array  # [N, H, C, K] decayed to the run's end
    decay: jax.Array  # [N, H, 1, 1] over the whole run

    def written(self, matrix: jax.Array) -> jax.Array:
        return self.values - self.erased @ matrix


def _matrix_after(matrix: jax.Array, run: _Writes) -> jax.Array:
    return run.decay * matrix + run.keys.mT @ run.written(matrix)


def _unit(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-6)


@jax.custom_jvp
def _inverse(lower: jax.Array) -> jax.Array:
    """Inverts matrices [..., C, C] that have ones on the diagonal and `lower` below it. It joins
    inverted blocks in pairs, with matrix products alone: LAPACK's solver can deadlock XLA's CPU
    threads."""
    size = lower.shape[-1]
    inverse, (row, column) = jnp.broadcast_to(jnp.eye(size), lower.shape), np.indices((size, size))
    for level in range((size - 1).bit_length()):
        joins = ((row ^ column) >> level == 1) & (row > column)
        inverse -= inverse @ (lower * joins) @ inverse if level else lower * joins
    return inverse


_inverse.defjvps(lambda change, inverse, _: -inverse @ jnp.tril(change, -1) @ inverse)


def delta_rule(
    query: jax.Array,  # [N, H, C, K]
    key: jax.Array,  # [N, H, C, K]
    value: jax.Array,  # [N, H, C, V]
    rate: jax.Array,  # [N, H, C, 1] how far a token moves the value; 0 on padding
    log_decay: jax.Array,  # [N, H, C, 1]; 0 on padding
    given: jax.Array,  # [states, H, K, V]
    runs: Runs,
) -> tuple[jax.Array, jax.Array]:
    """Returns what each token reads [N, H, C, V], and the matrices as `states_after` lists them."""
    so_far = log_decay.cumsum(2)
    is_earlier = np.tri(runs.tokens.shape[1], dtype=bool)
    between = jnp.exp(jnp.where(is_earlier, so_far - so_far.mT, -jnp.inf))
    inverse = _inverse(rate * between * (key @ key.mT))
    solved = inverse @ (rate * jnp.concatenate([value, jnp.exp(so_far) * key], axis=-1))
    values, erased = jnp.split(solved, [value.shape[-1]], axis=-1)
    whole = so_far[:, :, -1:]
    writes = _Writes(values, erased, key * jnp.exp(whole - so_far), jnp.exp(whole))
    matrices = states_after(_matrix_after, given, writes, runs)
    before = matrices[runs.sources]
    within = (between * (query @ key.mT)) @ writes.written(before)
    return jnp.exp(so_far) * query @ before + within, matrices


class GatedDeltaNet(nnx.Module):
    def __init__(
        self, config: TextConfig, lora: Lora | None, sequence_axis: str | None, rngs: nnx.Rngs
    ) -> None:
        assert config.recurrent
        self.sizes, self.axis, width = config.recurrent, sequence_axis, config.hidden_size
        heads, values = self.sizes.heads, self.sizes.heads * self.sizes.value_size
        channels = 2 * self.sizes.key_heads * self.sizes.key_size + values
        self.in_proj_qkv = Projection(width, channels, lora, rngs)
        self.in_proj_z = Projection(width, values, lora, rngs)
        self.in_proj_b = Projection(width, heads, None, rngs)
        self.in_proj_a = Projection(width, heads, None, rngs)
        self.conv1d = nnx.Dict(kernel=random_matrix((self.sizes.window, 1, channels), rngs))
        self.A_log, self.dt_bias = (nnx.Param(jnp.zeros(heads)) for _ in range(2))
        self.norm = nnx.RMSNorm(self.sizes.value_size, epsilon=config.rms_norm_eps, rngs=rngs)
        self.out_proj = Projection(values, width, lora, rngs, RESIDUAL_GAIN)

    @staticmethod
    def empty_states(sizes: RecurrentConfig, shape: tuple[int, int], dtype: str) -> DeltaStates:
        return DeltaStates(
            jnp.zeros((*shape, sizes.window - 1, sizes.heads, sizes.channels), dtype),
            jnp.zeros((*shape, sizes.heads, sizes.key_size, sizes.value_size)),
        )

    def __call__(
        self, x: jax.Array, runs: Runs, given: DeltaStates | None = None
    ) -> tuple[jax.Array, DeltaStates]:
        """Mixes the tokens of `x` [B, T, width]. It also returns the given states, which by default
        are one empty one, and then the state after each run.

        Devices that each hold a span of the tokens trade them for all tokens of a few heads.
        """
        rate, step = (each(x).astype(jnp.float32) for each in (self.in_proj_b, self.in_proj_a))
        speed = jnp.exp(self.A_log[...].astype(jnp.float32))
        log_decay = -speed * jax.nn.softplus(step + self.dt_bias[...])
        gates = (jax.nn.sigmoid(rate)[..., None], log_decay[..., None])
        inputs = (self._by_head(self.in_proj_qkv(x)), *gates)
        kernel = self._by_head(self.conv1d["kernel"][:, 0])
        if self.axis:
            inputs = jax.lax.all_to_all(inputs, self.axis, 2, 1, tiled=True)
            runs = jax.lax.all_gather(runs, self.axis, axis=1, tiled=True)
            kernel = kernel.reshape(len(kernel), jax.lax.axis_size(self.axis), -1, kernel.shape[2])
            kernel = kernel[:, jax.lax.axis_index(self.axis)]
        if given is None:
            held = replace(self.sizes, heads=kernel.shape[1])
            given = self.empty_states(held, (len(x), 1), x.dtype.name)
        read, states = jax.vmap(functools.partial(self._mix_row, kernel))(inputs, runs, given)
        if self.axis:
            read = jax.lax.all_to_all(read, self.axis, 1, 2, tiled=True)
        gate = jax.nn.silu(self.in_proj_z(x))
        return self.out_proj(self.norm(read).astype(x.dtype).reshape(gate.shape) * gate), states

    def _by_head(self, channels: jax.Array) -> jax.Array:
        """Regroups all queries, all keys and all values as [..., H, K + K + V]. Neighbouring heads
        share a query and a key."""
        sizes, shape = self.sizes, channels.shape[:-1]
        *shared, value = jnp.split(channels, sizes.key_heads * sizes.key_size * np.r_[1, 2], -1)
        copies = sizes.heads // sizes.key_heads
        own = [each.reshape(*shape, sizes.key_heads, -1).repeat(copies, -2) for each in shared]
        return jnp.concatenate([*own, value.reshape(*shape, sizes.heads, -1)], axis=-1)

    def _mix_row(
        self, kernel: jax.Array, inputs: tuple[jax.Array, ...], runs: Runs, given: DeltaStates
    ) -> tuple[jax.Array, DeltaStates]:
        channels, *gates = (each.at[runs.tokens].get(mode="fill", fill_value=0) for each in inputs)
        windows, size = windows_after(given.windows, channels, runs), self.sizes.key_size
        padded = jnp.concatenate([windows[runs.sources], channels], axis=1).astype(jnp.float32)
        taps = (weight * padded[:, n : n + channels.shape[1]] for n, weight in enumerate(kernel))
        mixed = jax.nn.silu(functools.reduce(jnp.add, taps)).swapaxes(1, 2)
        query, key, value = jnp.split(mixed, [size, 2 * size], axis=-1)
        rate, log_decay = (each.swapaxes(1, 2) for each in gates)
        read, matrices = delta_rule(
            _unit(query) * size**-0.5, _unit(key), value, rate, log_decay, given.matrices, runs
        )
        row = jnp.zeros((*inputs[0].shape[:2], value.shape[-1]), channels.dtype)
        row = row.at[runs.tokens].set(read.swapaxes(1, 2).astype(row.dtype), mode="drop")
        return row, DeltaStates(windows, matrices)
