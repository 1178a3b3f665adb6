"""Qwen3-VL's vision tower. Attribute names are those of the Hugging Face weights.

Axes: I images of one size, P patches, W the tower's width.
"""

import itertools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from vwjax.models.attention import Rotation, attend_within_images, rotate, rotation_of
from vwjax.models.config import VisionConfig
from vwjax.models.execution import Execution, run_layers
from vwjax.models.linear import Dense, product


@dataclass(frozen=True, kw_only=True)
class QwenVisionConfig(VisionConfig):
    num_position_embeddings: int
    deepstack_visual_indexes: tuple[int, ...]
    spatial_merge_size: int = 2
    temporal_patch_size: int = 2
    rope_theta: float = 10_000.0

    @property
    def token_side(self) -> int:
        return self.patch_size * self.spatial_merge_size


def _layer_norm(width: int, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(width, epsilon=1e-6, use_fast_variance=False, rngs=rngs)


class _VisionAttention(nnx.Module):
    def __init__(self, config: QwenVisionConfig, rngs: nnx.Rngs) -> None:
        self.heads = config.num_heads
        self.qkv = Dense(config.hidden_size, 3 * config.hidden_size, rngs=rngs)
        self.proj = Dense(config.hidden_size, config.hidden_size, rngs=rngs)

    def __call__(self, x: jax.Array, rotation: Rotation, execution: Execution) -> jax.Array:
        query, key, value = jnp.unstack(
            self.qkv(x).reshape(*x.shape[:2], 3, self.heads, -1), axis=2
        )
        key, query = rotate(key, rotation), rotate(query, rotation)
        return self.proj(attend_within_images(query, key, value, execution))


class _VisionMlp(nnx.Module):
    def __init__(self, config: QwenVisionConfig, rngs: nnx.Rngs) -> None:
        self.linear_fc1 = Dense(config.hidden_size, config.intermediate_size, rngs=rngs)
        self.linear_fc2 = Dense(config.intermediate_size, config.hidden_size, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.linear_fc2(jax.nn.gelu(self.linear_fc1(x), approximate=True))


class _Block(nnx.Module):
    def __init__(self, config: QwenVisionConfig, rngs: nnx.Rngs) -> None:
        self.norm1 = _layer_norm(config.hidden_size, rngs)
        self.attn = _VisionAttention(config, rngs)
        self.norm2 = _layer_norm(config.hidden_size, rngs)
        self.mlp = _VisionMlp(config, rngs)

    def __call__(self, x: jax.Array, rotation: Rotation, execution: Execution) -> jax.Array:
        x += self.attn(self.norm1(x), rotation, execution)
        return x + self.mlp(self.norm2(x))


class _Merger(nnx.Module):
    """Joins each square of patches into one token of the decoder's width."""

    def __init__(self, config: QwenVisionConfig, norm_after_joining: bool, rngs: nnx.Rngs) -> None:
        self.joined = config.hidden_size * config.spatial_merge_size**2
        self.normed = self.joined if norm_after_joining else config.hidden_size
        self.norm = _layer_norm(self.normed, rngs)
        self.linear_fc1 = Dense(self.joined, self.joined, rngs=rngs)
        self.linear_fc2 = Dense(self.joined, config.out_hidden_size, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = self.norm(x.reshape(-1, self.normed)).reshape(-1, self.joined)
        return self.linear_fc2(jax.nn.gelu(self.linear_fc1(x), approximate=False))


class _PatchProjection(nnx.Module):
    """A 3D convolution with the stride of its kernel. A still image repeats over time."""

    def __init__(self, config: QwenVisionConfig, rngs: nnx.Rngs) -> None:
        shape = (config.temporal_patch_size, config.patch_size, config.patch_size, 3)
        self.kernel = nnx.Param(
            nnx.initializers.lecun_normal()(rngs.params(), (*shape, config.hidden_size))
        )
        self.bias = nnx.Param(jnp.zeros(config.hidden_size))

    def __call__(self, patches: jax.Array) -> jax.Array:
        return (
            product(patches, self.kernel[...].sum(0).reshape(patches.shape[-1], -1))
            + self.bias[...]
        )


class QwenVision(nnx.Module):
    def __init__(self, config: QwenVisionConfig, execution: Execution, rngs: nnx.Rngs) -> None:
        self.config, self.execution = config, execution
        self.patch_embed = nnx.Dict(proj=_PatchProjection(config, rngs))
        self.pos_embed = nnx.Embed(config.num_position_embeddings, config.hidden_size, rngs=rngs)
        self.blocks = nnx.List([_Block(config, rngs) for _ in range(config.depth)])
        self.merger = _Merger(config, False, rngs)
        self.deepstack_merger_list = nnx.List(
            [_Merger(config, True, rngs) for _ in config.deepstack_visual_indexes]
        )

    def __call__(self, images: jax.Array) -> jax.Array:
        """Encodes uint8 images [I, height, width, 3] as [tokens, 1 + DeepStack levels, decoder
        width].

        Level 0 replaces a token's embedding, and level n is added after decoder layer n.
        """
        config, (count, height, width, _) = self.config, images.shape
        if height % config.token_side or width % config.token_side:
            raise ValueError(f"image sides must be multiples of {config.token_side}")
        patch, merge = config.patch_size, config.spatial_merge_size
        rows, columns = height // patch, width // patch
        # The patches of one token are consecutive.
        patches = images.reshape(
            count, rows // merge, merge, patch, columns // merge, merge, patch * 3
        )
        patches = patches.transpose(0, 1, 4, 2, 5, 3, 6).reshape(count, rows * columns, -1)
        places = np.indices((rows, columns)).reshape(
            2, rows // merge, merge, columns // merge, merge
        )
        row, column = places.swapaxes(2, 3).reshape(2, -1)

        x = self.patch_embed["proj"]((patches / 127.5 - 1).astype(self.execution.activations))
        x += self._positions(rows, columns)[row, column].astype(x.dtype)
        quarter = config.hidden_size // config.num_heads // 4
        frequencies = config.rope_theta ** -(np.arange(quarter) / quarter)
        angles = np.concatenate([row[:, None] * frequencies, column[:, None] * frequencies], -1)
        rotation = rotation_of(jnp.asarray(angles, jnp.float32))

        def apply(block: _Block, x: jax.Array) -> jax.Array:
            return block(x, rotation, self.execution)

        stops = [0, *(depth + 1 for depth in config.deepstack_visual_indexes), config.depth]
        mergers, levels = [*self.deepstack_merger_list, self.merger], []
        for (start, stop), merger in zip(itertools.pairwise(stops), mergers, strict=True):
            x = run_layers(list(self.blocks)[start:stop], apply, x, self.execution)
            levels.append(merger(x))
        return jnp.stack([levels[-1], *levels[:-1]], axis=1)

    def _positions(self, rows: int, columns: int) -> jax.Array:
        """Stretches the learned square of position embeddings bilinearly to [rows, columns, W]."""
        side = int(self.config.num_position_embeddings**0.5)

        def weights(count: int) -> np.ndarray:
            gaps = np.abs(np.linspace(0, side - 1, count)[:, None] - np.arange(side))
            return np.maximum(1 - gaps, 0).astype(np.float32)

        table = self.pos_embed.embedding[...].reshape(side, side, -1)
        return jnp.einsum("ri,cj,ijw->rcw", weights(rows), weights(columns), table)
