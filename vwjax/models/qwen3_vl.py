"""Qwen3-VL: images become tokens of the decoder. Axes are as in decoder.py."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from vwjax.models.config import Qwen3VLConfig
from vwjax.models.decoder import Cache, Decoder
from vwjax.models.vision import VisionTower


class Qwen3VL(nnx.Module):
    def __init__(self, config: Qwen3VLConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.visual = VisionTower(config.vision, rngs)
        self.language_model = Decoder(config.text, rngs)
        if not config.tie_word_embeddings:
            width, vocabulary = config.text.hidden_size, config.text.vocab_size
            self.lm_head = nnx.Linear(width, vocabulary, use_bias=False, rngs=rngs)

    def see(self, images: jax.Array) -> jax.Array | None:
        """uint8 [B, images, height, width, 3] to [B, image tokens, levels, W]."""
        if images.shape[1] == 0:
            return None
        features = self.visual(images.reshape(-1, *images.shape[2:]))
        return features.reshape(len(images), -1, *features.shape[1:])

    def __call__(
        self,
        tokens: jax.Array,  # [B, T]
        positions: jax.Array,  # [B, T, 3]
        features: jax.Array | None = None,  # from `see`, in the order of a row's placeholders
        *,
        mask: jax.Array | None = None,  # [B, T, S], causal by default
        cache: Cache | None = None,
        wanted: jax.Array | None = None,  # [B, A] the tokens to give logits after, by default all
    ) -> tuple[jax.Array, Cache | None]:
        """Logits [B, A, vocabulary], and the extended cache."""
        x = self.language_model.embed_tokens(tokens)
        deepstack: list[jax.Array] = []
        if features is not None:
            is_image = tokens == self.config.image_token_id
            index = jnp.maximum(jnp.cumsum(is_image, axis=1) - 1, 0)
            placed = jax.vmap(lambda row, at: row[at])(features, index)
            first, *deepstack = jnp.unstack(placed * is_image[..., None, None], axis=2)
            x = jnp.where(is_image[..., None], first, x)
        if mask is None:
            rows, length = tokens.shape
            mask = jnp.broadcast_to(jnp.tri(length, dtype=bool), (rows, length, length))
        hidden, cache = self.language_model(x, positions, mask, tuple(deepstack), cache, wanted)
        if self.config.tie_word_embeddings:
            return self.language_model.embed_tokens.attend(hidden), cache
        return self.lm_head(hidden), cache


def mrope_positions(
    is_image: np.ndarray, grids: Sequence[tuple[int, int]], start: int = 0
) -> tuple[np.ndarray, int]:
    """Each token's time, row and column [T, 3], and the position that follows them.

    `grids` gives each image's rows and columns of tokens. An image lasts for its longer side.
    """
    steps, offsets = np.where(is_image, 0, 1), np.zeros((len(is_image), 3), np.int32)
    places, used = np.flatnonzero(is_image), 0
    if len(places) != sum(rows * columns for rows, columns in grids):
        raise ValueError("the image placeholders do not match the images")
    for rows, columns in grids:
        image = places[used : (used := used + rows * columns)]
        offsets[image, 1], offsets[image, 2] = np.divmod(np.arange(rows * columns), columns)
        steps[image[-1]] = max(rows, columns)
    times = start + np.cumsum(steps) - steps
    return (times[:, None] + offsets).astype(np.int32), start + int(steps.sum())
