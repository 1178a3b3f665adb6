"""The model as a pure function of its weights, with the distribution that is sampled from."""

import functools
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from flax.nnx.traversals import flatten_mapping, unflatten_mapping

from vwjax.models.config import ModelConfig
from vwjax.models.execution import Execution, gathered, kept_apart
from vwjax.models.hf_weights import Place
from vwjax.models.linear import ADAPTER_LEAVES
from vwjax.models.model import Model

Weights = dict[str, Any]


def flat(weights: Weights) -> dict[Place, Any]:
    return flatten_mapping(weights)


def nested(weights: dict[Place, Any]) -> Weights:
    return unflatten_mapping(weights)


def joined(first: Weights, second: Weights) -> Weights:
    return nested(flat(first) | flat(second))


@dataclass(frozen=True)
class Network:
    """The model's architecture and how it is run. It is hashable, so that it can be a static
    argument."""

    config: ModelConfig
    banned_tokens: tuple[int, ...]  # image placeholders, which a reply must never hold
    execution: Execution = field(default_factory=Execution)
    freeze_vision: bool = False

    @property
    def trains_vision(self) -> bool:
        return not (self.freeze_vision or self.config.lora)

    def trains(self, place: Place) -> bool:
        if self.config.lora:
            return place[-1] in ADAPTER_LEAVES
        return self.trains_vision or place[0] != "visual"

    def shapes(self) -> dict[Place, jax.ShapeDtypeStruct]:
        """Returns each weight's shape and dtype. Trained weights are kept in float32, and frozen
        ones as they are used."""
        return {
            place: jax.ShapeDtypeStruct(
                each.shape, jnp.float32 if self.trains(place) else self.execution.dtype
            )
            for place, each in flat(nnx.to_pure_dict(_skeleton(self)[1])).items()
        }

    def random_weights(self, seed: int, places: list[Place]) -> dict[Place, jax.Array]:
        weights = _random_weights(self, tuple(places), jax.random.key(seed, impl="rbg"))
        return dict(zip(places, weights, strict=True))

    def bind(self, weights: Weights) -> Model:
        """Returns the model with these weights. Under `remat`, a layer's shards are gathered only
        when its turn comes."""
        ready = {}
        for place, weight in flat(weights).items():
            # The gradients of these two are long sums, which bfloat16 would cut short.
            if not {"embed_tokens", "lm_head"} & set(place):
                weight = jax.tree.map(lambda array: array.astype(self.execution.dtype), weight)
            if "experts" in place:
                weight = kept_apart(weight, self.execution.sequence_axis)
            is_later = self.execution.remat and {"layers", "blocks"} & set(place)
            ready[place] = weight if is_later else gathered(weight)
        graph, skeleton = _skeleton(self)
        state = nnx.map_state(lambda place, weight: weight.replace(ready[place]), skeleton)
        return nnx.merge(graph, state)

    def precision(self) -> AbstractContextManager[object]:
        """Returns a context that sets the precision of matrix products, to enter while tracing. By
        default a GPU rounds float32 products to 10 bits, and vLLM does not."""
        is_exact = self.execution.dtype == "float32" and jax.default_backend() != "cpu"
        return jax.default_matmul_precision("highest" if is_exact else None)

    def log_probabilities(self, logits: jax.Array, temperature: jax.Array | float) -> jax.Array:
        banned = jnp.zeros(logits.shape[-1], bool).at[jnp.array(self.banned_tokens)].set(True)
        return jax.nn.log_softmax(jnp.where(banned, -1e30, logits / temperature))


@functools.cache
def _skeleton(network: Network) -> tuple[Any, Any]:
    return nnx.split(nnx.eval_shape(lambda: Model(network.config, network.execution, nnx.Rngs(0))))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _random_weights(network: Network, places: tuple[Place, ...], key: jax.Array) -> list[jax.Array]:
    weights = flat(
        nnx.to_pure_dict(nnx.state(Model(network.config, network.execution, nnx.Rngs(key))))
    )
    return [weights[place] for place in places]
