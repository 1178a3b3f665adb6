"""Samples replies in this process, with a KV cache.

A distinct prompt is read once, into one row of the cache, and all of its samples decode in that
row under a mask that keeps them apart. A turn's cache is kept for the next, which reads only
what is new. Shapes stay static through fixed chunks of rows and lengths rounded up.
Axes: U distinct prompts, G samples of each, T new tokens, P cached ones, L reply tokens.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.models.decoder import Cache, KeysValues
from vwjax.rl.in_parallel import in_parallel
from vwjax.rl.network import Network, Weights
from vwjax.rl.policy import Completion
from vwjax.rl.prompts import Prompt, length_bucket
from vwjax.sim.world import stack_padded, take


class _Past(struct.PyTreeNode):
    layers: tuple[KeysValues, ...]  # [U, key heads, P, head size]
    valid: jax.Array  # [U, P]; padding leaves holes


class _Chunk(struct.PyTreeNode):
    tokens: jax.Array  # [U, T]
    lengths: jax.Array  # [U]
    positions: jax.Array  # [U, T, 3]
    images: jax.Array  # [U, I, H, W, 3]
    reply_position: jax.Array  # [U]
    needed: jax.Array  # [U, G] bool


@dataclass(kw_only=True)
class JaxSampler:
    """Bound to one set of weights, so its cache cannot go stale. Serves one batch of episodes."""

    network: Network
    weights: Weights
    key: jax.Array
    temperature: float  # 0 takes the likeliest token
    end_token: int
    max_tokens: int
    rows: int
    group_size: int = 1

    def __post_init__(self) -> None:
        self._cached: dict[bytes, _Past] = {}  # a prompt's row, on the host

    def sample(self, prompts: Sequence[Prompt], limits: Sequence[int]) -> list[Completion]:
        """The prompts stand alone, or continue prompts of the previous call."""
        if len({prompt.previous is None for prompt in prompts}) > 1 or not all(
            prompt.previous.key in self._cached for prompt in prompts if prompt.previous
        ):
            prompts = [prompt.whole() for prompt in prompts]
        askers: dict[bytes, list[int]] = {}
        for index, prompt in enumerate(prompts):
            askers.setdefault(prompt.key, []).append(index)
        size = self.group_size
        groups = [each[i : i + size] for each in askers.values() for i in range(0, len(each), size)]
        length = length_bucket(max(len(prompt.tokens) for prompt in prompts))
        views = max(len(prompt.images) for prompt in prompts)

        chunks = [groups[start : start + self.rows] for start in range(0, len(groups), self.rows)]
        self.key, key = jax.random.split(self.key)

        def generate(number: int) -> Any:
            chunk, spare = chunks[number], self.rows - len(chunks[number])
            padded = [prompts[group[0]] for group in chunk + chunk[:1] * spare]
            counts = np.array([len(group) for group in chunk] + [0] * spare)
            return jax.device_get(
                self._run(padded, counts, (length, views), jax.random.fold_in(key, number))
            )

        completions: dict[int, Completion] = {}
        cached = {}
        for chunk, (tokens, logprobs, lengths, past) in zip(
            chunks, in_parallel(generate, range(len(chunks))), strict=True
        ):
            for row, group in enumerate(chunk):
                cached[prompts[group[0]].key] = take(past, row)
                for sample, index in enumerate(group):
                    reply = np.s_[row, sample, : min(lengths[row, sample], limits[index])]
                    completions[index] = Completion(tokens[reply], logprobs[reply])
        self._cached = cached
        return [completions[index] for index in range(len(prompts))]

    def _run(
        self, prompts: list[Prompt], counts: np.ndarray, shape: tuple[int, int], key: jax.Array
    ) -> Any:
        length, views = shape
        arrays: list[Any] = [
            stack_padded([prompt.tokens for prompt in prompts], length),
            np.array([len(prompt.tokens) for prompt in prompts], np.int32),
            stack_padded([prompt.positions[0] for prompt in prompts], length),
            stack_padded([prompt.images for prompt in prompts], views),
            np.array([prompt.positions[1] for prompt in prompts], np.int32),
            np.arange(self.group_size) < counts[:, None],
        ]
        if prompts[0].previous is None:
            past = _empty_past(self.network, self.rows)
        else:
            rows = [self._cached[prompt.previous.key] for prompt in prompts if prompt.previous]
            past = jax.tree.map(lambda *parts: np.stack(parts), *rows)
        limits = (self.network, self.end_token, self.max_tokens)
        with self.network.precision():
            return _generate(*limits, self.weights, past, _Chunk(*arrays), key, self.temperature)


def _empty_past(network: Network, rows: int) -> Any:
    text = network.config.text
    shape = (rows, text.num_key_value_heads, 0, text.head_dim)
    nothing: Any = np.zeros(shape, jnp.dtype(network.execution.dtype))
    valid: Any = np.zeros((rows, 0), bool)
    return _Past(((nothing, nothing),) * text.num_hidden_layers, valid)


def _with_room(past: _Past, room: int) -> Cache:
    layers = jax.tree.map(lambda x: jnp.pad(x, [(0, 0), (0, 0), (0, room), (0, 0)]), past.layers)
    return Cache(layers, jnp.int32(past.valid.shape[1]))


@partial(jax.jit, static_argnums=(0, 1, 2))
def _generate(
    network: Network,
    end_token: int,
    max_tokens: int,
    weights: Weights,
    past: _Past,
    chunk: _Chunk,
    key: jax.Array,
    temperature: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array, _Past]:
    """Tokens and log-probabilities [U, G, L], lengths [U, G], and the prompts' cache."""
    (rows, length), samples = chunk.tokens.shape, chunk.needed.shape[1]

    def mask_after(valid: jax.Array, own: jax.Array) -> jax.Array:
        earlier = jnp.broadcast_to(valid[:, None], (rows, len(own), valid.shape[1]))
        return jnp.concatenate([earlier, jnp.broadcast_to(own, (rows, *own.shape))], axis=-1)

    model = network.bind(weights)
    logits, cache = model.extend(
        _with_room(past, length),
        chunk.tokens,
        chunk.positions,
        mask_after(past.valid, jnp.tri(length, dtype=bool)),
        model.see(chunk.images),
        wanted=chunk.lengths[:, None] - 1,
    )
    is_token = jnp.arange(length) < chunk.lengths[:, None]
    past = _Past(cache.layers, jnp.concatenate([past.valid, is_token], axis=1))
    slot_step, slot_sample = jnp.divmod(jnp.arange(max_tokens * samples), samples)

    def decode(state: dict[str, Any]) -> dict[str, Any]:
        step, running = state["step"], state["running"]
        greedy = temperature == 0
        logprobs = network.log_probabilities(state["logits"], jnp.where(greedy, 1, temperature))
        drawn = _draw(jax.random.fold_in(key, step), logprobs)
        token = jnp.where(greedy, logprobs.argmax(-1), drawn)
        own = (slot_sample == jnp.arange(samples)[:, None]) & (slot_step <= step)
        position = jnp.broadcast_to(
            (chunk.reply_position + step)[:, None, None], (rows, samples, 3)
        )
        logits, cache = model.extend(state["cache"], token, position, mask_after(past.valid, own))
        logprob = jnp.take_along_axis(logprobs, token[..., None], -1)[..., 0]
        return {
            "step": step + 1,
            "running": running & (token != end_token),
            "lengths": state["lengths"] + running,
            "tokens": state["tokens"].at[..., step].set(token),
            "logprobs": state["logprobs"].at[..., step].set(logprob),
            "logits": logits,
            "cache": cache,
        }

    start = {
        "step": jnp.int32(0),
        "running": chunk.needed,
        "lengths": jnp.zeros((rows, samples), jnp.int32),
        "tokens": jnp.zeros((rows, samples, max_tokens), jnp.int32),
        "logprobs": jnp.zeros((rows, samples, max_tokens)),
        "logits": jnp.repeat(logits, samples, axis=1),
        "cache": _with_room(past, max_tokens * samples),
    }
    end = jax.lax.while_loop(lambda s: s["running"].any() & (s["step"] < max_tokens), decode, start)
    return end["tokens"], end["logprobs"], end["lengths"], past


def _draw(key: jax.Array, logprobs: jax.Array) -> jax.Array:
    """Inverts the cumulative distribution, which takes one random number a row, not one a token."""
    cumulative = jnp.cumsum(jnp.exp(logprobs), axis=-1)
    point = jax.random.uniform(key, (*logprobs.shape[:-1], 1)) * cumulative[..., -1:]
    return jnp.argmax((cumulative > point) & (logprobs > -1e20), axis=-1)
