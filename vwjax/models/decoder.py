"""Qwen3-VL's text decoder. Attribute names are those of the Hugging Face weights.

Axes: B rows, T tokens, S keys, A the tokens whose output is wanted, W the width.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx, struct

from vwjax.models.attention import Rotation, attend, rotate, rotation_of
from vwjax.models.config import TextConfig

KeysValues = tuple[jax.Array, jax.Array]  # [B, key heads, S, head size] each

# Large embeddings and small residual branches keep a token's identity clear through the layers
# of an untrained model, which then learns to copy several times sooner.
_RESIDUAL_GAIN = 0.1


class Cache(struct.PyTreeNode):
    layers: tuple[KeysValues, ...]
    cursor: jax.Array  # [] where the next tokens are written, in every row


def _linear(inputs: int, outputs: int, rngs: nnx.Rngs, gain: float = 1.0) -> nnx.Linear:
    initial = nnx.initializers.normal(gain * inputs**-0.5)
    return nnx.Linear(inputs, outputs, use_bias=False, kernel_init=initial, rngs=rngs)


def _norm(width: int, config: TextConfig, rngs: nnx.Rngs) -> nnx.RMSNorm:
    return nnx.RMSNorm(width, epsilon=config.rms_norm_eps, rngs=rngs)


def _select(array: jax.Array, wanted: jax.Array | None) -> jax.Array:
    """[B, T, ...] to [B, A, ...]."""
    return array if wanted is None else jax.vmap(lambda row, at: row[at])(array, wanted)


class _Attention(nnx.Module):
    def __init__(self, config: TextConfig, rngs: nnx.Rngs) -> None:
        width, self.head_dim = config.hidden_size, config.head_dim
        self.q_proj = _linear(width, config.num_attention_heads * config.head_dim, rngs)
        self.k_proj = _linear(width, config.num_key_value_heads * config.head_dim, rngs)
        self.v_proj = _linear(width, config.num_key_value_heads * config.head_dim, rngs)
        self.o_proj = _linear(
            config.num_attention_heads * config.head_dim, width, rngs, _RESIDUAL_GAIN
        )
        self.q_norm = _norm(config.head_dim, config, rngs)
        self.k_norm = _norm(config.head_dim, config, rngs)

    def keys_values(self, x: jax.Array, rotation: Rotation) -> KeysValues:
        key = rotate(self.k_norm(self._heads(self.k_proj(x))), rotation)
        return key.swapaxes(1, 2), self._heads(self.v_proj(x)).swapaxes(1, 2)

    def __call__(
        self, x: jax.Array, rotation: Rotation, seen: KeysValues, mask: jax.Array
    ) -> jax.Array:
        query = rotate(self.q_norm(self._heads(self.q_proj(x))), rotation)
        return self.o_proj(attend(query, *seen, mask))

    def _heads(self, x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:2], -1, self.head_dim)


class _Mlp(nnx.Module):
    def __init__(self, config: TextConfig, rngs: nnx.Rngs) -> None:
        self.gate_proj = _linear(config.hidden_size, config.intermediate_size, rngs)
        self.up_proj = _linear(config.hidden_size, config.intermediate_size, rngs)
        self.down_proj = _linear(config.intermediate_size, config.hidden_size, rngs, _RESIDUAL_GAIN)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.down_proj(jax.nn.silu(self.gate_proj(x)) * self.up_proj(x))


class _Layer(nnx.Module):
    def __init__(self, config: TextConfig, rngs: nnx.Rngs) -> None:
        self.input_layernorm = _norm(config.hidden_size, config, rngs)
        self.self_attn = _Attention(config, rngs)
        self.post_attention_layernorm = _norm(config.hidden_size, config, rngs)
        self.mlp = _Mlp(config, rngs)


class Decoder(nnx.Module):
    def __init__(self, config: TextConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.embed_tokens = nnx.Embed(
            config.vocab_size,
            config.hidden_size,
            embedding_init=nnx.initializers.normal(1.0),
            rngs=rngs,
        )
        self.layers = nnx.List([_Layer(config, rngs) for _ in range(config.num_hidden_layers)])
        self.norm = _norm(config.hidden_size, config, rngs)

    def __call__(
        self,
        x: jax.Array,  # [B, T, W]
        positions: jax.Array,  # [B, T, 3]
        mask: jax.Array,  # [B, T, S]; without a cache S is T
        deepstack: tuple[jax.Array, ...],  # [B, T, W] each, added after the first layers
        cache: Cache | None,
        wanted: jax.Array | None,  # [B, A]
    ) -> tuple[jax.Array, Cache | None]:
        """Hidden states [B, A, W], and the cache with these tokens written to it."""
        rotation, written = self._rotation(positions), []
        for depth, layer in enumerate(self.layers):
            normed = layer.input_layernorm(x)
            seen = layer.self_attn.keys_values(normed, rotation)
            if cache is not None:
                write = partial(
                    jax.lax.dynamic_update_slice_in_dim, start_index=cache.cursor, axis=2
                )
                seen = jax.tree.map(write, cache.layers[depth], seen)
                written.append(seen)
            if depth == len(self.layers) - 1:
                # Nothing attends to the last layer's output, so only the wanted tokens need one.
                x, normed, rotation, mask, deepstack = jax.tree.map(
                    lambda array: _select(array, wanted), (x, normed, rotation, mask, deepstack)
                )
            x += layer.self_attn(normed, rotation, seen, mask)
            x += layer.mlp(layer.post_attention_layernorm(x))
            if depth < len(deepstack):
                x += deepstack[depth]
        if cache is not None:
            cache = Cache(tuple(written), cache.cursor + positions.shape[1])
        return self.norm(x), cache

    def _rotation(self, positions: jax.Array) -> Rotation:
        """Interleaved M-RoPE: frequencies take time, row and column in turn, then time alone."""
        index = np.arange(self.config.head_dim // 2)
        axis = np.where(index // 3 < np.array(self.config.mrope_section)[index % 3], index % 3, 0)
        frequencies = (self.config.rope_theta ** -(index / len(index))).astype(np.float32)
        return rotation_of(positions[..., axis].astype(jnp.float32) * frequencies)
