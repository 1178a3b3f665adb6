"""The text decoder of every model. Attribute names are those of the Hugging Face weights.

Axes: B rows, T tokens, S keys, A the tokens whose output is wanted, W the width.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx, struct

from vwjax.models.attention import Rotation, attend, attend_causally, rotation_of
from vwjax.models.config import Lora, TextConfig
from vwjax.models.execution import Execution, run_layers
from vwjax.models.layers import Layer, Parts
from vwjax.models.recurrence import Runs
from vwjax.models.visibility import Visibility

KeysValues = tuple[jax.Array, jax.Array]  # [B, key heads, S, head size] each
States = Any  # a recurrent layer's, as arrays [B, states, ...]


class Cache(struct.PyTreeNode):
    layers: tuple[KeysValues, ...]  # of each attention layer
    cursor: jax.Array  # [] where the next tokens are written, in every row
    states: tuple[States, ...] = ()  # of each recurrent layer, which `Runs.sources` refers to


def _select(array: jax.Array, wanted: jax.Array | None) -> jax.Array:
    """Picks the wanted positions from [B, T, ...], giving [B, A, ...]."""
    return array if wanted is None else jax.vmap(lambda row, at: row[at])(array, wanted)


class Decoder(nnx.Module):
    def __init__(
        self,
        config: TextConfig,
        parts: Parts,
        lora: Lora | None,
        execution: Execution,
        rngs: nnx.Rngs,
    ) -> None:
        self.config, self.execution, axis = config, execution, execution.sequence_axis
        self.embed_tokens = nnx.Embed(
            config.vocab_size,
            config.hidden_size,
            embedding_init=nnx.initializers.normal(1.0),
            rngs=rngs,
        )
        self.layers = nnx.List(
            [
                Layer(config, parts, depth in config.recurrent_layers, lora, axis, rngs)
                for depth in range(config.num_hidden_layers)
            ]
        )
        self.norm = parts.norm(config.hidden_size, config, rngs)

    def causal(
        self,
        x: jax.Array,  # [B, T, W]
        positions: jax.Array,  # [B, T, 3]
        ends: jax.Array | None,  # [B, T] as `visibility.causal` takes them
        runs: Runs | None,  # the same trees, for recurrent layers
        deepstack: tuple[jax.Array, ...],  # [B, T, W] each, added after the first layers
        wanted: jax.Array | None,  # [B, A]
    ) -> jax.Array:
        """Returns the hidden states [B, A, W] of rows of any length, under a causal mask."""
        rotation, layers = self._rotation(positions), list(self.layers)

        def apply(layer: Layer, x: jax.Array) -> jax.Array:
            normed = layer.input_layernorm(x)
            if layer.is_recurrent:
                return layer.finish(x, layer.linear_attn(normed, runs)[0])
            key, value = layer.self_attn.keys_values(normed, rotation)
            mix = partial(
                attend_causally, key=key, value=value, ends=ends, execution=self.execution
            )
            return layer.finish(x, layer.self_attn(normed, rotation, mix))

        for layer, features in zip(layers, deepstack, strict=False):
            x = run_layers([layer], apply, x, self.execution) + features
        x = run_layers(layers[len(deepstack) :], apply, x, self.execution)
        return self.norm(_select(x, wanted))

    def masked(
        self,
        x: jax.Array,
        positions: jax.Array,
        visibility: Visibility,  # without a cache S is T
        runs: Runs | None,
        deepstack: tuple[jax.Array, ...],
        wanted: jax.Array | None,
        cache: Cache | None,
    ) -> tuple[jax.Array, Cache | None]:
        """Works as `causal` does under any visibility. It also returns the cache with these tokens
        written to it, and with the state after each run following the states that it had."""
        rotation, native = self._rotation(positions), self.execution.native_attention
        written, states = list[KeysValues](), list[States]()
        for depth, layer in enumerate(self.layers):
            # Nothing reads the last layer's output, so only the wanted tokens need one.
            select = partial(_select, wanted=wanted if depth == len(self.layers) - 1 else None)
            normed = layer.input_layernorm(x)
            if layer.is_recurrent:
                mixed, after = layer.linear_attn(normed, runs, cache and cache.states[len(states)])
                mixed = select(mixed)
                states.append(after)
            else:
                attention = layer.self_attn
                seen = tuple(a.swapaxes(1, 2) for a in attention.keys_values(normed, rotation))
                if cache is not None:
                    write = partial(
                        jax.lax.dynamic_update_slice_in_dim, start_index=cache.cursor, axis=2
                    )
                    seen = jax.tree.map(write, cache.layers[len(written)], seen)
                    written.append((seen[0], seen[1]))
                own = visibility._replace(numbers=select(visibility.numbers))
                mix = partial(attend, key=seen[0], value=seen[1], seen=own, native=native)
                mixed = attention(select(normed), jax.tree.map(select, rotation), mix)
            x = layer.finish(select(x), mixed)
            if depth < len(deepstack):
                x += select(deepstack[depth])
        return self.norm(x), cache and Cache(tuple(written), cache.cursor, tuple(states))

    def _rotation(self, positions: jax.Array) -> Rotation:
        """Returns the angles of interleaved M-RoPE, whose frequencies take time, row and column in
        turn, and then time alone."""
        index = np.arange(int(self.config.head_dim * self.config.partial_rotary_factor) // 2)
        axis = np.where(index // 3 < np.array(self.config.mrope_section)[index % 3], index % 3, 0)
        frequencies = (self.config.rope_theta ** -(index / len(index))).astype(np.float32)
        return rotation_of(positions[..., axis].astype(jnp.float32) * frequencies)
