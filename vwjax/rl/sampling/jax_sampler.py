"""Samples replies in this process, with a KV cache.

A distinct prompt is read once, into one row of the cache, and all of its samples decode in that
row under a mask that keeps them apart. A turn's cache stays on the device for the next, which reads
only what is new. Shapes stay static through fixed chunks of rows and lengths rounded up.
Axes: U distinct prompts, G samples of each, T new tokens, P cached ones, L reply tokens.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.models.decoder import Cache, KeysValues
from vwjax.rl.learning.in_parallel import in_parallel
from vwjax.rl.learning.network import Network, Weights
from vwjax.rl.learning.vision_cache import VisionCache
from vwjax.rl.prompts import Completion, Prompt, length_bucket
from vwjax.rl.sampling.policy import Seed
from vwjax.sim.world import stack_padded
from vwjax.utils.files import JsonObject

_PREAMBLE_STEP = 32  # a shared opening is cut to a multiple of this, so that its length recurs


class _Past(struct.PyTreeNode):
    layers: tuple[KeysValues, ...]  # [U, key heads, P, head size]
    valid: jax.Array  # [U, P]; padding leaves holes


class _Chunk(struct.PyTreeNode):
    tokens: jax.Array  # [U, T]
    lengths: jax.Array  # [U]
    positions: jax.Array  # [U, T, 3]
    images: jax.Array  # [U, I, ...] pixels, or a frozen tower's features


@dataclass(kw_only=True)
class JaxSampler:
    """Samples for one batch of episodes. It is bound to one set of weights, so its cache cannot go
    stale."""

    network: Network
    weights: Weights
    key: jax.Array
    temperature: float  # 0 takes the likeliest token
    end_tokens: tuple[int, ...]
    max_tokens: int
    rows: int
    group_size: int = 1
    vision: VisionCache | None = None

    def __post_init__(self) -> None:
        self._cached: dict[bytes, tuple[_Past, int]] = {}  # a prompt's chunk, and its row there

    def sample(
        self, prompts: Sequence[Prompt], limits: Sequence[int], seeds: Sequence[Seed]
    ) -> list[Completion]:
        """Samples a reply to each prompt. The prompts stand alone, or continue prompts of the
        previous call."""
        if len({prompt.previous is None for prompt in prompts}) > 1 or not all(
            prompt.previous.key in self._cached for prompt in prompts if prompt.previous
        ):
            prompts = [prompt.whole() for prompt in prompts]
        askers: dict[bytes, list[int]] = {}
        for index, prompt in enumerate(prompts):
            askers.setdefault(prompt.key, []).append(index)
        size = self.group_size
        groups = [each[i : i + size] for each in askers.values() for i in range(0, len(each), size)]
        groups.sort(key=lambda group: len(prompts[group[0]].tokens))
        chunks = [groups[start : start + self.rows] for start in range(0, len(groups), self.rows)]
        firsts = [prompts[group[0]] for group in groups]
        if firsts[0].previous is None:
            firsts = self._after_preamble(firsts)

        completions: dict[int, Completion] = {}
        cached = {}
        results = in_parallel(self._generate, self._inputs(firsts, chunks, seeds))
        for chunk, (sampled, past) in zip(chunks, results, strict=True):
            tokens, logprobs, lengths = jax.device_get(sampled)
            for row, group in enumerate(chunk):
                cached[prompts[group[0]].key] = past, row
                for sample, index in enumerate(group):
                    reply = np.s_[row, sample, : min(lengths[row, sample], limits[index])]
                    completions[index] = Completion(tokens[reply], logprobs[reply])
        self._cached = cached
        return [completions[index] for index in range(len(prompts))]

    def _after_preamble(self, prompts: list[Prompt]) -> list[Prompt]:
        """Reads the tokens that all the prompts open with, such as a long system prompt, only
        once."""
        first = prompts[0]
        openings = np.stack([prompt.tokens[: len(first.tokens) - 1] for prompt in prompts])
        is_common = (openings == openings[0]).all(0) & (openings[0] != first.image_format.token)
        length = int(np.append(is_common, False).argmin()) // _PREAMBLE_STEP * _PREAMBLE_STEP
        if not length or len(prompts) == 1:
            return prompts
        preamble = replace(first, tokens=first.tokens[:length], images=first.images[:0])
        with self.network.precision():
            chunk = self._chunk([preamble], length, 0)
            _, past = _prefill(self.network, self.weights, _empty_past(self.network, 1), chunk)
        self._cached = {preamble.key: (past, 0)}
        return [replace(each, previous=preamble, tokens=each.tokens[length:]) for each in prompts]

    def _inputs(
        self, prompts: list[Prompt], chunks: list[list[list[int]]], seeds: Sequence[Seed]
    ) -> Iterator[tuple[Any, ...]]:
        """Yields the inputs of `_generate` for each chunk of groups. `prompts` has one prompt for
        each group."""
        views = max(len(prompt.images) for prompt in prompts)
        for number, chunk in enumerate(chunks):
            own, spare = prompts[number * self.rows :][: len(chunk)], self.rows - len(chunk)
            own += own[:1] * spare
            counts = np.array([len(group) for group in chunk] + [0] * spare)
            drawn = [np.array([seeds[index] for index in group], np.int32) for group in chunk]
            yield (
                self._past(own),
                self._chunk(own, length_bucket(max(len(each.tokens) for each in own)), views),
                np.array([prompt.positions[1] for prompt in own], np.int32),
                np.arange(self.group_size) < counts[:, None],
                stack_padded([*drawn, *drawn[:1] * spare], self.group_size),
                self.key,
            )

    def _generate(self, inputs: tuple[Any, ...]) -> Any:
        past, chunk, *replies = inputs
        limits = (self.network, self.end_tokens, self.max_tokens)
        with self.network.precision():
            logits, past = _prefill(self.network, self.weights, past, chunk)
            sampled = _decode(*limits, self.weights, past, logits, *replies, self.temperature)
        return sampled, past

    def _chunk(self, prompts: list[Prompt], length: int, views: int) -> _Chunk:
        images = [prompt.images for prompt in prompts]
        if self.vision and any(map(len, images)):
            features = np.stack(self.vision.features([each for own in images for each in own]))
            images = np.split(features, np.cumsum(list(map(len, images)))[:-1])
        arrays: list[Any] = [
            stack_padded([prompt.tokens for prompt in prompts], length),
            np.array([len(prompt.tokens) for prompt in prompts], np.int32),
            stack_padded([prompt.positions[0] for prompt in prompts], length),
            stack_padded(images, views),
        ]
        return _Chunk(*arrays)

    def _past(self, prompts: list[Prompt]) -> _Past:
        """Returns the prompts' rows of the cache without their holes, padded to one of a few
        lengths."""
        if prompts[0].previous is None:
            return _empty_past(self.network, self.rows)
        earlier = [each.previous for each in prompts if each.previous]
        chunks, rows = zip(*(self._cached[each.key] for each in earlier), strict=True)
        length = length_bucket(max(each.length for each in earlier))
        past = _empty_past(self.network, self.rows, length)
        for source in {id(chunk): chunk for chunk in chunks}.values():
            past = _copy_rows(past, source, np.where([c is source for c in chunks], rows, -1))
        return past


@partial(jax.jit, static_argnums=(0, 1, 2))
def _empty_past(network: Network, rows: int, length: int = 0) -> _Past:
    text = network.config.text
    nothing = jnp.zeros(
        (rows, text.num_key_value_heads, length, text.head_dim), network.execution.dtype
    )
    return _Past(((nothing, nothing),) * text.num_hidden_layers, jnp.zeros((rows, length), bool))


@partial(jax.jit, donate_argnums=0)
def _copy_rows(target: _Past, source: _Past, rows: jax.Array) -> _Past:
    """Gives row u the source's row `rows[u]` without its holes, unless that is -1."""

    def copy(own: _Past, row: jax.Array) -> _Past:
        valid, length = source.valid[row], len(own.valid)
        (tokens,) = jnp.nonzero(valid, size=length)
        layers = jax.tree.map(lambda x: x[row, :, tokens].swapaxes(0, 1), source.layers)
        copied = _Past(layers, jnp.arange(length) < valid.sum())
        return jax.tree.map(partial(jnp.where, row >= 0), copied, own)

    return jax.vmap(copy)(target, rows)


def _with_room(past: _Past, room: int) -> Cache:
    layers = jax.tree.map(lambda x: jnp.pad(x, [(0, 0), (0, 0), (0, room), (0, 0)]), past.layers)
    return Cache(layers, jnp.int32(past.valid.shape[1]))


def _mask_after(valid: jax.Array, own: jax.Array) -> jax.Array:
    """Returns the mask [U, T, S] for new tokens that see the valid cached ones [U, P], and see one
    another as `own` says."""
    earlier = jnp.broadcast_to(valid[:, None], (len(valid), len(own), valid.shape[1]))
    return jnp.concatenate([earlier, jnp.broadcast_to(own, (len(valid), *own.shape))], axis=-1)


@partial(jax.jit, static_argnums=0)
def _prefill(
    network: Network, weights: Weights, past: _Past, chunk: _Chunk
) -> tuple[jax.Array, _Past]:
    """Reads prompts, and returns the logits [U, 1, vocabulary] that follow each, and the extended
    cache."""
    model, length = network.bind(weights), chunk.tokens.shape[1]
    logits, cache = model.extend(
        _with_room(past, length),
        chunk.tokens,
        chunk.positions,
        _mask_after(past.valid, jnp.tri(length, dtype=bool)),
        model.see(chunk.images),
        wanted=chunk.lengths[:, None] - 1,
    )
    is_token = jnp.arange(length) < chunk.lengths[:, None]
    return logits, _Past(cache.layers, jnp.concatenate([past.valid, is_token], axis=1))


@partial(jax.jit, static_argnums=(0, 1, 2))
def _decode(
    network: Network,
    end_tokens: tuple[int, ...],
    max_tokens: int,
    weights: Weights,
    past: _Past,
    logits: jax.Array,
    reply_position: jax.Array,  # [U]
    needed: jax.Array,  # [U, G] bool
    seeds: jax.Array,  # [U, G, 2]
    key: jax.Array,
    temperature: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Samples replies. It returns tokens and log-probabilities [U, G, L], and lengths [U, G]."""
    model, (rows, samples) = network.bind(weights), needed.shape
    slot_step, slot_sample = jnp.divmod(jnp.arange(max_tokens * samples), samples)

    def points_of(seed: jax.Array) -> jax.Array:
        own = jax.random.fold_in(jax.random.fold_in(key, seed[0]), seed[1])
        return jax.random.uniform(own, (max_tokens,))

    points = jax.vmap(jax.vmap(points_of))(seeds)

    def decode(state: JsonObject) -> JsonObject:
        step, running = state["step"], state["running"]
        greedy = temperature == 0
        logprobs = network.log_probabilities(state["logits"], jnp.where(greedy, 1, temperature))
        drawn = _draw(points[..., step], logprobs)
        token = jnp.where(greedy, logprobs.argmax(-1), drawn)
        own = (slot_sample == jnp.arange(samples)[:, None]) & (slot_step <= step)
        position = jnp.broadcast_to((reply_position + step)[:, None, None], (rows, samples, 3))
        mask = _mask_after(past.valid, own)
        logits, cache = model.extend(state["cache"], token, position, mask)
        logprob = jnp.take_along_axis(logprobs, token[..., None], -1)[..., 0]
        return {
            "step": step + 1,
            "running": running & ~jnp.isin(token, jnp.array(end_tokens)),
            "lengths": state["lengths"] + running,
            "tokens": state["tokens"].at[..., step].set(token),
            "logprobs": state["logprobs"].at[..., step].set(logprob),
            "logits": logits,
            "cache": cache,
        }

    start = {
        "step": jnp.int32(0),
        "running": needed,
        "lengths": jnp.zeros((rows, samples), jnp.int32),
        "tokens": jnp.zeros((rows, samples, max_tokens), jnp.int32),
        "logprobs": jnp.zeros((rows, samples, max_tokens)),
        "logits": jnp.repeat(logits, samples, axis=1),
        "cache": _with_room(past, max_tokens * samples),
    }
    end = jax.lax.while_loop(lambda s: s["running"].any() & (s["step"] < max_tokens), decode, start)
    return end["tokens"], end["logprobs"], end["lengths"]


def _draw(uniform: jax.Array, logprobs: jax.Array) -> jax.Array:
    """Samples tokens by inverting the cumulative distribution, which takes one random number for
    each row."""
    cumulative = jnp.cumsum(jnp.exp(logprobs), axis=-1)
    point = uniform[..., None] * cumulative[..., -1:]
    return jnp.argmax((cumulative > point) & (logprobs > -1e20), axis=-1)
