"""The text decoder of every model. Attribute names are those of the Hugging Face weights.

Axes: B rows, T tokens, S keys, A the tokens whose output is wanted, W the width.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx, struct

from vwjax.models.attention import Rotation, attend, attend_causally, rotate, rotation_of
from vwjax.models.config import Lora, TextConfig
from vwjax.models.execution import Execution, run_layers
from vwjax.models.experts import MixtureOfExperts
from vwjax.models.linear import RESIDUAL_GAIN, Projection
from vwjax.models.visibility import Visibility

KeysValues = tuple[jax.Array, jax.Array]  # [B, key heads, S, head size] each


class Cache(struct.PyTreeNode):
    layers: tuple[KeysValues, ...]
    cursor: jax.Array  # [] where the next tokens are written, in every row


def _norm(width: int, config: TextConfig, rngs: nnx.Rngs) -> nnx.RMSNorm:
    return nnx.RMSNorm(width, epsilon=config.rms_norm_eps, rngs=rngs)


def _select(array: jax.Array, wanted: jax.Array | None) -> jax.Array:
    """Picks the wanted positions from [B, T, ...], giving [B, A, ...]."""
    return array if wanted is None else jax.vmap(lambda row, at: row[at])(array, wanted)


class _Attention(nnx.Module):
    def __init__(self, config: TextConfig, lora: Lora | None, rngs: nnx.Rngs) -> None:
        width, self.head_dim = config.hidden_size, config.head_dim
        queries = config.num_attention_heads * config.head_dim
        keys = config.num_key_value_heads * config.head_dim
        self.q_proj = Projection(width, queries, lora, rngs)
        self.k_proj = Projection(width, keys, lora, rngs)
        self.v_proj = Projection(width, keys, lora, rngs)
        self.o_proj = Projection(queries, width, lora, rngs, RESIDUAL_GAIN)
        self.q_norm = _norm(config.head_dim, config, rngs) if config.qk_norm else None
        self.k_norm = _norm(config.head_dim, config, rngs) if config.qk_norm else None

    def queries(self, x: jax.Array, rotation: Rotation) -> jax.Array:
        return rotate(self._heads(self.q_proj(x), self.q_norm), rotation)

    def keys_values(self, x: jax.Array, rotation: Rotation) -> tuple[jax.Array, jax.Array]:
        key = rotate(self._heads(self.k_proj(x), self.k_norm), rotation)
        return key, self._heads(self.v_proj(x), None)

    def _heads(self, x: jax.Array, norm: nnx.RMSNorm | None) -> jax.Array:
        heads = x.reshape(*x.shape[:2], -1, self.head_dim)
        return heads if norm is None else norm(heads)


class _Mlp(nnx.Module):
    def __init__(self, config: TextConfig, lora: Lora | None, rngs: nnx.Rngs) -> None:
        width, inner = config.hidden_size, config.intermediate_size
        self.gate_proj = Projection(width, inner, lora, rngs)
        self.up_proj = Projection(width, inner, lora, rngs)
        self.down_proj = Projection(inner, width, lora, rngs, RESIDUAL_GAIN)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.down_proj(jax.nn.silu(self.gate_proj(x)) * self.up_proj(x))


class _Layer(nnx.Module):
    def __init__(
        self, config: TextConfig, lora: Lora | None, axis: str | None, rngs: nnx.Rngs
    ) -> None:
        self.input_layernorm = _norm(config.hidden_size, config, rngs)
        self.self_attn = _Attention(config, lora, rngs)
        self.post_attention_layernorm = _norm(config.hidden_size, config, rngs)
        self.mlp = (
            MixtureOfExperts(config, axis, rngs) if config.num_experts else _Mlp(config, lora, rngs)
        )

    def finish(self, x: jax.Array, attended: jax.Array) -> jax.Array:
        x += self.self_attn.o_proj(attended)
        return x + self.mlp(self.post_attention_layernorm(x))


class Decoder(nnx.Module):
    def __init__(
        self, config: TextConfig, lora: Lora | None, execution: Execution, rngs: nnx.Rngs
    ) -> None:
        self.config, self.execution = config, execution
        self.embed_tokens = nnx.Embed(
            config.vocab_size,
            config.hidden_size,
            embedding_init=nnx.initializers.normal(1.0),
            rngs=rngs,
        )
        self.layers = nnx.List(
            [
                _Layer(config, lora, execution.sequence_axis, rngs)
                for _ in range(config.num_hidden_layers)
            ]
        )
        self.norm = _norm(config.hidden_size, config, rngs)

    def causal(
        self,
        x: jax.Array,  # [B, T, W]
        positions: jax.Array,  # [B, T, 3]
        ends: jax.Array | None,  # [B, T] as `visibility.causal` takes them
        deepstack: tuple[jax.Array, ...],  # [B, T, W] each, added after the first layers
        wanted: jax.Array | None,  # [B, A]
    ) -> jax.Array:
        """Returns the hidden states [B, A, W] of rows of any length, under a causal mask."""
        rotation, layers = self._rotation(positions), list(self.layers)

        def apply(layer: _Layer, x: jax.Array) -> jax.Array:
            normed, attention = layer.input_layernorm(x), layer.self_attn
            heads = (attention.queries(normed, rotation), *attention.keys_values(normed, rotation))
            return layer.finish(x, attend_causally(*heads, ends, self.execution))

        for layer, features in zip(layers, deepstack, strict=False):
            x = run_layers([layer], apply, x, self.execution) + features
        x = run_layers(layers[len(deepstack) :], apply, x, self.execution)
        return self.norm(_select(x, wanted))

    def masked(
        self,
        x: jax.Array,
        positions: jax.Array,
        visibility: Visibility,  # without a cache S is T
        deepstack: tuple[jax.Array, ...],
        wanted: jax.Array | None,
        cache: Cache | None,
    ) -> tuple[jax.Array, Cache | None]:
        """Works as `causal` does under any visibility, and also returns the cache with these tokens
        written to it."""
        rotation, written = self._rotation(positions), []
        for depth, layer in enumerate(self.layers):
            normed = layer.input_layernorm(x)
            seen = tuple(a.swapaxes(1, 2) for a in layer.self_attn.keys_values(normed, rotation))
            if cache is not None:
                write = partial(
                    jax.lax.dynamic_update_slice_in_dim, start_index=cache.cursor, axis=2
                )
                seen = jax.tree.map(write, cache.layers[depth], seen)
                written.append(seen)
            if depth == len(self.layers) - 1:
                # Nothing attends to the last layer's output, so only the wanted tokens need one.
                select = partial(_select, wanted=wanted)
                x, normed, rotation, deepstack = jax.tree.map(
                    select, (x, normed, rotation, deepstack)
                )
                visibility = visibility._replace(numbers=select(visibility.numbers))
            query = layer.self_attn.queries(normed, rotation)
            attended = attend(query, seen[0], seen[1], visibility, self.execution.native_attention)
            x = layer.finish(x, attended)
            if depth < len(deepstack):
                x += deepstack[depth]
        if cache is not None:
            cache = Cache(tuple(written), cache.cursor)
        return self.norm(x), cache

    def _rotation(self, positions: jax.Array) -> Rotation:
        """Returns the angles of interleaved M-RoPE, whose frequencies take time, row and column in
        turn, and then time alone."""
        index = np.arange(self.config.head_dim // 2)
        axis = np.where(index // 3 < np.array(self.config.mrope_section)[index % 3], index % 3, 0)
        frequencies = (self.config.rope_theta ** -(index / len(index))).astype(np.float32)
        return rotation_of(positions[..., axis].astype(jnp.float32) * frequencies)
