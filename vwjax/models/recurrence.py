"""Carries a recurrent layer's state along trees of tokens, a run of them at a time.

A run is up to `RUN_TOKENS` tokens, each of which follows the one before. Runs are cut wherever a
tree begins or branches, and each names the state that it starts from. So no state passes between
the rows of a pack, or between branches. Axes: T tokens, N runs, C tokens of a run, M given states.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

RUN_TOKENS = 64
NO_TOKEN = np.iinfo(np.int32).max  # past the end of any row

Step = Callable[[jax.Array, Any], jax.Array]  # from a state and a run's inputs to the next state


class Runs(NamedTuple):
    """If C is 1, every run must start from a given state, and they are all read at once."""

    tokens: Any  # [..., N, C] places in the row, and then NO_TOKEN
    sources: Any  # [..., N] a given state, or M plus the number of an earlier run

    def padded(self, count: int) -> "Runs":
        """Adds empty runs to the runs of one row, so that there are `count`."""
        spare = count - len(self.sources)
        tokens = np.pad(self.tokens, [(0, spare), (0, 0)], constant_values=NO_TOKEN)
        return Runs(tokens.astype(np.int32), np.pad(self.sources, (0, spare)).astype(np.int32))


def cut_into_runs(
    breaks: np.ndarray, firsts: np.ndarray, ends: np.ndarray, given: np.ndarray
) -> tuple[Runs, np.ndarray]:
    """Cuts tokens that are listed depth first into runs.

    Token t is part of the sequences from `firsts[t]` up to `ends[t]`, and sequence s starts from
    the state `given[s]`. `breaks` [T - 1] says whether a run must end after each token. It returns
    the runs, and the state that each sequence ends in.
    """
    edges = [0, *(np.flatnonzero(breaks) + 1), len(ends)]
    spans = [
        (start, min(start + RUN_TOKENS, stop))
        for first, stop in itertools.pairwise(edges)
        for start in range(first, stop, RUN_TOKENS)
    ]
    latest, sources = given.copy(), []
    for number, (start, _) in enumerate(spans, int(given.max()) + 1):
        sources.append(latest[firsts[start]])
        latest[firsts[start] : ends[start]] = number
    starts, stops = np.array(spans).T
    tokens = starts[:, None] + np.arange(RUN_TOKENS)
    return Runs(np.where(tokens < stops[:, None], tokens, NO_TOKEN), np.array(sources)), latest


def runs_of_trees(ends: np.ndarray) -> Runs:
    """Cuts one row into runs that start from one empty state. `ends` [T] gives the index just past
    each token's last descendant."""
    index = np.arange(len(ends))
    return cut_into_runs(np.diff(ends) != 0, index, ends, np.zeros_like(index))[0]


def windows_after(given: jax.Array, inputs: jax.Array, runs: Runs) -> jax.Array:
    """Returns the given windows [M, K, ...], and then the last K inputs of each run and its
    ancestors [N, K, ...]. `inputs` are [N, C, ...]."""
    (count, size), (length, width) = given.shape[:2], runs.tokens.shape
    listed = jnp.concatenate([each.reshape(-1, *each.shape[2:]) for each in (given, inputs)])
    starts = count * size + width * np.arange(length)
    stops = [size * np.arange(1, count + 1), starts + (runs.tokens != NO_TOKEN).sum(1)]
    places = [jnp.concatenate(stops) - 1]
    parents = (jnp.arange(len(listed)) - 1).at[starts].set(places[0][runs.sources])
    while len(places) < size:
        places.insert(0, parents[places[0]])
    return listed[jnp.stack(places, axis=1)]


def states_after(step: Step, given: jax.Array, inputs: Any, runs: Runs) -> jax.Array:
    """Returns the given states [M, ...], and then the state after each run [N, ...]."""
    if runs.tokens.shape[1] == 1:
        return jnp.concatenate([given, jax.vmap(step)(given[runs.sources], inputs)])
    return _in_turn(step, given, inputs, runs.sources)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _in_turn(step: Step, given: jax.Array, inputs: Any, sources: jax.Array) -> jax.Array:
    """Its gradient is written out, since the one that JAX derives adds up every state at each
    step."""

    def write(states: jax.Array, run: tuple) -> tuple[jax.Array, None]:
        place, source, own = run
        return states.at[place].set(step(states[source], own)), None

    states = jnp.zeros((len(given) + len(sources), *given.shape[1:])).at[: len(given)].set(given)
    return jax.lax.scan(write, states, (len(given) + np.arange(len(sources)), sources, inputs))[0]


def _forward(step: Step, given: jax.Array, inputs: Any, sources: jax.Array) -> tuple:
    states = _in_turn(step, given, inputs, sources)
    return states, (states, inputs, sources)


def _backward(step: Step, kept: tuple, slopes: jax.Array) -> tuple:
    states, inputs, sources = kept
    given = len(states) - len(sources)

    def pass_back(slopes: jax.Array, run: tuple) -> tuple[jax.Array, Any]:
        place, source, own = run
        of_state, of_own = jax.vjp(step, states[source], own)[1](slopes[place])
        return slopes.at[source].add(of_state), of_own

    runs = (given + np.arange(len(sources)), sources, inputs)
    slopes, of_inputs = jax.lax.scan(pass_back, slopes, runs, reverse=True)
    return slopes[:given], of_inputs, None


_in_turn.defvjp(_forward, _backward)
