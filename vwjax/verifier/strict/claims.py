"""Bipartite matching of R claimants to N objects, one augmenting path at a time.

A greedy choice would not do: with two overlapping targets, the first criterion could take the
only object that satisfies the second.
"""

import jax
import jax.numpy as jnp

from vwjax.sim.control import fori_loop, while_loop
from vwjax.verifier.loops import for_each

_Three = tuple[jax.Array, jax.Array, jax.Array]


def held(owner: jax.Array, claimants: int) -> jax.Array:
    """Turns each object's claimant [N], or -1, into a mask [R, N]."""
    return owner == jnp.arange(claimants)[:, None]


def claim(owner: jax.Array, eligible: jax.Array, cost: jax.Array, demand: jax.Array) -> jax.Array:
    """Gives each claimant in turn up to `demand` [R] more of its `eligible` [R, N] objects.

    Earlier claimants keep as many objects as they had, though not always the same ones.
    """

    def serve(row: jax.Array, owner: jax.Array) -> jax.Array:
        attempts = jnp.minimum(demand[row], eligible[row].sum())
        return fori_loop(attempts, lambda _, o: _augment(o, eligible, cost, row), owner)

    return for_each(demand > 0, serve, owner)


def _augment(owner: jax.Array, eligible: jax.Array, cost: jax.Array, root: jax.Array) -> jax.Array:
    rows = len(eligible)
    holds = held(owner, rows)
    free = eligible & (owner < 0)
    has_free = free.any(-1)

    # Breadth first from the root, through the owners of objects that a reached row could use.
    def widen(search: _Three) -> _Three:
        frontier, reached, parent = search
        wants = frontier[:, None] & (eligible[:, None] & holds).any(-1) & ~reached  # [R, R]
        frontier = wants.any(0)
        return frontier, reached | frontier, jnp.where(frontier, wants.argmax(0), parent)

    start = jnp.arange(rows) == root
    frontier, _, parent = while_loop(
        lambda search: search[0].any() & ~(search[0] & has_free).any(),
        widen,
        (start, start, jnp.full(rows, -1)),
    )

    # The last row takes a free object, and each row on the path hands one to its parent.
    def hand_over(path: _Three) -> _Three:
        row, choices, owner = path
        slot = jnp.argmin(jnp.where(choices, jnp.nan_to_num(cost[row]), jnp.inf))
        owner = owner.at[slot].set(row.astype(owner.dtype))
        return parent[row], eligible[parent[row]] & holds[row], owner

    last = jnp.where(frontier.any(), jnp.argmax(frontier & has_free), -1)
    return while_loop(lambda path: path[0] >= 0, hand_over, (last, free[last], owner))[2]
