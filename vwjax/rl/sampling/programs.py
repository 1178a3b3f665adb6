"""The in-process sampler's compiled programs.

Axes: S slots of the cache, T tokens that are read together, R rollouts, V the vocabulary.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.models.decoder import Cache, KeysValues, States
from vwjax.models.families import FAMILIES
from vwjax.models.recurrence import Runs
from vwjax.models.visibility import Visibility
from vwjax.rl.learning.network import Network, Weights, flat, nested
from vwjax.sim.world import Tree

Layers = tuple[KeysValues, ...]  # [1, key heads, S, head size]

_WORDS_A_BLOCK = 64
_BELOW_ONE = 1 - 2.0**-23


class Memory(NamedTuple):
    """What the model keeps of the tokens that it has read."""

    layers: Layers
    states: tuple[States, ...]  # by recurrent layer, with one for each prompt or branch


class Piece(NamedTuple):
    """Tokens to read into the cache. The other arrays are as in `Visibility`."""

    cursor: np.int32  # the first token's slot
    tokens: np.ndarray  # [T]
    positions: np.ndarray  # [T, 3]
    numbers: np.ndarray  # [T]; -1 on padding, which sees nothing
    starts: np.ndarray  # [S]
    ends: np.ndarray  # [S]
    features: np.ndarray | None = None  # [T, levels, width], in the order of the placeholders
    runs: Runs | None = None  # for recurrent layers
    kept: np.ndarray | None = None  # [states] those to keep, numbered as `runs.sources` are


def for_sampling(network: Network, weights: Weights) -> tuple[Network, Weights]:
    """Returns the same model for one device, with its weights already cast and its head already
    transposed, which would otherwise be done for every token."""
    config, execution = network.config, replace(network.execution, sequence_axis=None)
    if config.tie_word_embeddings:
        embedding = weights["language_model"]["embed_tokens"]["embedding"]
        weights = weights | {"lm_head": {"kernel": embedding.T}}
    untied = replace(config, tie_word_embeddings=False)
    cast = {
        place: jnp.asarray(weight, None if "embed_tokens" in place else execution.dtype)
        for place, weight in flat(weights).items()
    }
    return replace(network, config=untied, execution=execution), nested(cast)


@partial(jax.jit, static_argnums=(0, 1))
def empty_cache(network: Network, slots: int) -> Layers:
    text = network.config.text
    shape = (1, text.num_key_value_heads, slots, text.head_dim)
    nothing = jnp.zeros(shape, network.execution.activations)
    return ((nothing, nothing),) * text.attention_layers


@partial(jax.jit, static_argnums=(0, 1))
def empty_states(network: Network, count: int) -> tuple[States, ...]:
    model, dtype = network.config, network.execution.activations
    kind, sizes = FAMILIES[model.family].parts.recurrent, model.text.recurrent
    return tuple(kind.empty_states(sizes, (1, count), dtype) for _ in model.text.recurrent_layers)


@partial(jax.jit, static_argnums=3, donate_argnums=0)
def copy_places(target: Tree, source: Tree, places: jax.Array, axis: int) -> Tree:
    """Gives place p along `axis` the source's place `places[p]`, unless that is -1."""

    def copied(target: jax.Array, source: jax.Array) -> jax.Array:
        is_copied = (places >= 0).reshape(-1, *[1] * (target.ndim - axis - 1))
        return jnp.where(is_copied, source.take(places, axis, mode="clip"), target)

    return jax.tree.map(copied, target, source)


def _extend(
    network: Network, weights: Weights, memory: Memory, piece: Piece
) -> tuple[jax.Array, Memory]:
    model, cache = (
        network.bind(weights),
        Cache(memory.layers, jnp.asarray(piece.cursor), memory.states),
    )
    tokens, positions, *ranges, features, runs = jax.tree.map(lambda a: a[None], piece[1:-1])
    with network.precision():
        hidden, cache = model.extend(cache, tokens, positions, Visibility(*ranges), features, runs)
        states = jax.tree.map(lambda each: each[:, piece.kept], cache.states)
        return model.logits(hidden[0]), Memory(cache.layers, states)


@partial(jax.jit, static_argnums=0, donate_argnums=2)
def prefill(network: Network, weights: Weights, memory: Memory, piece: Piece) -> Memory:
    """Reads tokens of the prompts. XLA drops their logits, and all of the last layer but its keys
    and values."""
    return _extend(network, weights, memory, piece)[1]


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=3)
def decode(
    network: Network,
    temperature: float,
    weights: Weights,
    memory: Memory,
    piece: Piece,
    branches: jax.Array,  # [R] which of the piece's tokens each rollout has just taken
    points: jax.Array,  # [R] uniform
) -> tuple[Memory, jax.Array, jax.Array]:
    """Reads a token of each branch, and returns the memory with each rollout's next token [R] and
    its log-probability [R]."""
    logits, memory = _extend(network, weights, memory, piece)
    logprobs = network.log_probabilities(logits, temperature or 1)
    tokens = draw(logprobs, branches, points) if temperature else logprobs.argmax(-1)[branches]
    return memory, tokens, logprobs[branches, tokens]


@partial(jax.jit, static_argnums=2)
def uniform_points(key: jax.Array, seeds: jax.Array, length: int) -> jax.Array:
    """Returns a random number for each token of each reply [R, length], from its seed [R, 2]."""

    def points_of(seed: jax.Array) -> jax.Array:
        own = jax.random.fold_in(jax.random.fold_in(key, seed[0]), seed[1])
        return jax.random.uniform(own, (length,))

    return jax.vmap(points_of)(seeds)


def draw(logprobs: jax.Array, branches: jax.Array, points: jax.Array) -> jax.Array:
    """Samples a token [R] from each rollout's row of `logprobs` [T, V], by inverting the cumulative
    distribution. It finds a block of words first, since a cumulative sum over all is slow."""
    shares = jnp.pad(jnp.exp(logprobs), [(0, 0), (0, -logprobs.shape[1] % _WORDS_A_BLOCK)])
    shares = shares.reshape(len(logprobs), -1, _WORDS_A_BLOCK)
    block, within = jax.vmap(_invert)(shares.sum(-1)[branches], points)
    return block * _WORDS_A_BLOCK + jax.vmap(_invert)(shares[branches, block], within)[0]


def _invert(shares: jax.Array, point: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the share that a point in [0, 1) falls in, and how far into that share it falls."""
    cumulative = jnp.where(shares > 0, shares.cumsum(), 0)
    point *= cumulative.max()
    index = (cumulative > point).argmax()
    return index, jnp.clip(1 - (cumulative[index] - point) / shares[index], 0, _BELOW_ONE)
