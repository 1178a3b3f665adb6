"""The model as a pure function of its weights, with the distribution that is sampled from."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from vwjax.models.config import Qwen3VLConfig
from vwjax.models.qwen3_vl import Qwen3VL

Weights = dict[str, Any]


@dataclass(frozen=True)
class Network:
    """Hashable, so that it can be a static argument."""

    config: Qwen3VLConfig
    banned_tokens: tuple[int, ...]  # image placeholders, which a reply must never hold

    def initial_weights(self, seed: int) -> Weights:
        def build(key: jax.Array) -> Weights:
            return nnx.to_pure_dict(nnx.state(Qwen3VL(self.config, nnx.Rngs(key))))

        return jax.jit(build)(jax.random.key(seed, impl="rbg"))

    def bind(self, weights: Weights) -> Qwen3VL:
        graph, state = nnx.split(nnx.eval_shape(lambda: Qwen3VL(self.config, nnx.Rngs(0))))
        nnx.replace_by_pure_dict(state, weights)
        return nnx.merge(graph, state)

    def log_probabilities(self, logits: jax.Array, temperature: jax.Array | float) -> jax.Array:
        banned = jnp.zeros(logits.shape[-1], bool).at[jnp.array(self.banned_tokens)].set(True)
        return jax.nn.log_softmax(jnp.where(banned, -1e30, logits / temperature))
