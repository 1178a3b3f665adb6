"""A vision-language model: images become tokens of the decoder. Axes are as in decoder.py."""

import jax
import jax.numpy as jnp
from flax import nnx

from vwjax.models.config import ModelConfig
from vwjax.models.decoder import Cache, Decoder
from vwjax.models.execution import Execution
from vwjax.models.families import FAMILIES
from vwjax.models.linear import product, transposed
from vwjax.models.recurrence import Runs
from vwjax.models.visibility import Visibility, causal


class Model(nnx.Module):
    def __init__(self, config: ModelConfig, execution: Execution, rngs: nnx.Rngs) -> None:
        self.config, self.execution = config, execution
        family = FAMILIES[config.family]
        self.visual = family.tower(config.vision, execution, rngs)
        self.language_model = Decoder(config.text, family.parts, config.lora, execution, rngs)
        if not config.tie_word_embeddings:
            width, vocabulary = config.text.hidden_size, config.text.vocab_size
            self.lm_head = nnx.Linear(width, vocabulary, use_bias=False, rngs=rngs)

    def encode(self, images: jax.Array) -> jax.Array:
        """Encodes uint8 images [B, images, height, width, 3] as features [B, images, tokens,
        levels, W]."""
        features = self.visual(images.reshape(-1, *images.shape[2:]))
        return features.reshape(*images.shape[:2], -1, *features.shape[1:])

    def see(self, images: jax.Array) -> jax.Array | None:
        """Returns features [B, image tokens, levels, W], from uint8 pixels [B, images, height,
        width, 3] or from what `encode` has already made of them."""
        if images.shape[1] == 0:
            return None
        encoded = self.encode(images) if images.dtype == jnp.uint8 else images
        features = encoded.reshape(len(images), -1, *encoded.shape[3:])
        axis = self.execution.sequence_axis  # whose devices have each seen some of the images
        return jax.lax.all_gather(features, axis, axis=1, tiled=True) if axis else features

    def read(
        self,
        tokens: jax.Array,  # [B, T]
        positions: jax.Array,  # [B, T, 3]
        features: jax.Array | None,  # from `see`, in the order of a row's placeholders
        *,
        ends: jax.Array | None = None,  # [B, T] for rows of trees, as `causal` takes them
        runs: Runs | None = None,  # the rows again, if the model has recurrent layers
        wanted: jax.Array | None = None,  # [B, A], by default all tokens
    ) -> jax.Array:
        """Returns the hidden states [B, A, W] of whole rows, with no cache."""
        x, deepstack = self._embed(tokens, features)
        how = self.execution
        if how.remat or how.fused_attention or how.sequence_axis:
            return self.language_model.causal(x, positions, ends, runs, deepstack, wanted)
        visibility = causal(len(tokens), tokens.shape[1], ends)
        decoder = self.language_model
        return decoder.masked(x, positions, visibility, runs, deepstack, wanted, None)[0]

    def extend(
        self,
        cache: Cache,
        tokens: jax.Array,
        positions: jax.Array,
        visibility: Visibility,
        features: jax.Array | None = None,
        runs: Runs | None = None,
    ) -> tuple[jax.Array, Cache]:
        """Reads more tokens, and returns their hidden states [B, T, W] and the extended cache."""
        x, deepstack = self._embed(tokens, features)
        hidden, extended = self.language_model.masked(
            x, positions, visibility, runs, deepstack, None, cache
        )
        assert extended is not None
        return hidden, extended

    def logits(self, hidden: jax.Array) -> jax.Array:
        """Returns the logits in float32."""
        dtype = self.execution.dtype
        if self.config.tie_word_embeddings:
            kernel = transposed(self.language_model.embed_tokens.embedding[...].astype(dtype))
        else:
            kernel = self.lm_head.kernel[...].astype(dtype)
        return product(hidden.astype(jnp.float32), kernel)

    def _embed(
        self, tokens: jax.Array, features: jax.Array | None
    ) -> tuple[jax.Array, tuple[jax.Array, ...]]:
        x = self.language_model.embed_tokens(tokens).astype(self.execution.activations)
        if features is None:
            return x, ()
        is_image = tokens == self.config.image_token_id
        count = jnp.cumsum(is_image, axis=1)
        if axis := self.execution.sequence_axis:
            totals = jax.lax.all_gather(count[:, -1:], axis)
            count += (totals.cumsum(0) - totals)[jax.lax.axis_index(axis)]
        placed = jax.vmap(lambda row, at: row[at])(features, jnp.maximum(count - 1, 0))
        first, *deepstack = jnp.unstack(placed * is_image[..., None, None], axis=2)
        return jnp.where(is_image[..., None], first, x), tuple(deepstack)
