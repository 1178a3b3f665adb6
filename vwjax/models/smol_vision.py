"""SmolVLM's SigLIP tower and connector. Attribute names are those of the Hugging Face weights.

Axes: I images, P patches, W the tower's width.
"""

from dataclasses import dataclass
from typing import Any

import jax
from flax import nnx

from vwjax.models.attention import attend_within_images
from vwjax.models.config import VisionConfig
from vwjax.models.execution import Execution, run_layers
from vwjax.models.linear import Dense, product


@dataclass(frozen=True, kw_only=True)
class SmolVisionConfig(VisionConfig):
    image_size: int
    scale_factor: int
    layer_norm_eps: float = 1e-6

    @property
    def token_side(self) -> int:
        return self.patch_size * self.scale_factor


def _layer_norm(config: SmolVisionConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    epsilon = config.layer_norm_eps
    return nnx.LayerNorm(config.hidden_size, epsilon=epsilon, use_fast_variance=False, rngs=rngs)


class _EncoderLayer(nnx.Module):
    def __init__(self, config: SmolVisionConfig, rngs: nnx.Rngs) -> None:
        width, inner, self.heads = config.hidden_size, config.intermediate_size, config.num_heads
        self.layer_norm1 = _layer_norm(config, rngs)
        self.self_attn = nnx.Dict(
            {f"{name}_proj": Dense(width, width, rngs=rngs) for name in ("q", "k", "v", "out")}
        )
        self.layer_norm2 = _layer_norm(config, rngs)
        self.mlp = nnx.Dict(fc1=Dense(width, inner, rngs=rngs), fc2=Dense(inner, width, rngs=rngs))

    def __call__(self, x: jax.Array, execution: Execution) -> jax.Array:
        normed = self.layer_norm1(x)
        query, key, value = (
            self.self_attn[f"{name}_proj"](normed).reshape(*x.shape[:2], self.heads, -1)
            for name in "qkv"
        )
        x += self.self_attn["out_proj"](attend_within_images(query, key, value, execution))
        inner = jax.nn.gelu(self.mlp["fc1"](self.layer_norm2(x)), approximate=True)
        return x + self.mlp["fc2"](inner)


def _squares(grid: jax.Array, side: int) -> jax.Array:
    """Joins the channels of each square: [I, rows, columns, C] to [I, squares, side² C]."""
    count, rows, columns, channels = grid.shape
    cut = grid.reshape(count, rows // side, side, columns // side, side * channels)
    return cut.swapaxes(2, 3).reshape(count, -1, side * side * channels)


class SmolVision(nnx.Module):
    def __init__(self, config: SmolVisionConfig, execution: Execution, rngs: nnx.Rngs) -> None:
        self.config, self.execution = config, execution
        width, patch = config.hidden_size, config.patch_size
        self.embeddings: Any = nnx.Dict(
            patch_embedding=nnx.Conv(3, width, (patch, patch), rngs=rngs),
            position_embedding=nnx.Embed((config.image_size // patch) ** 2, width, rngs=rngs),
        )
        self.encoder = nnx.Dict(
            layers=nnx.List([_EncoderLayer(config, rngs) for _ in range(config.depth)])
        )
        self.post_layernorm = _layer_norm(config, rngs)
        joined = width * config.scale_factor**2
        self.connector = nnx.Linear(joined, config.out_hidden_size, use_bias=False, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        """Encodes uint8 images [I, side, side, 3] as [tokens, 1, decoder width]."""
        config, convolution = self.config, self.embeddings["patch_embedding"]
        patches = (_squares(images, config.patch_size) / 127.5 - 1).astype(
            self.execution.activations
        )
        x = product(patches, convolution.kernel[...].reshape(-1, config.hidden_size))
        x += convolution.bias[...] + self.embeddings["position_embedding"].embedding[...]
        layers = list(self.encoder["layers"])
        x = run_layers(layers, lambda layer, x: layer(x, self.execution), x, self.execution)
        side = config.image_size // config.patch_size
        grid = self.post_layernorm(x).reshape(len(images), side, side, -1)
        tokens = product(_squares(grid, config.scale_factor), self.connector.kernel[...])
        return tokens.reshape(-1, 1, config.out_hidden_size)
