"""Matches the objects that an agent has added with those of a hidden world, one to one.

Axes: N slots, T hidden objects.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.sim.world import World
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.siting import resized
from vwjax.verifier.strict.pairing import gone, pair
from vwjax.verifier.traits import Traits, traits_in

COUNTS = ("matched", "added", "hidden", "given", "given_and_removed")
YAW_TOLERANCE = 25.0  # degrees


class Hidden(struct.PyTreeNode, kw_only=True):
    """The objects that a reconstruction asks for."""

    active: jax.Array  # [T] bool
    entity: jax.Array  # [T] int32
    position: jax.Array  # [T, 3]
    yaw: jax.Array  # [T]
    symmetry: jax.Array  # [T] int32: how many yaws look the same, or 0 if all do
    within: jax.Array  # [T] metres


@partial(jax.jit, static_argnames="rules")
@jax.named_scope("match")
def match_hidden(
    initial: World,
    final: World,
    at_fault: jax.Array,
    hidden: Hidden,
    traits: Traits,
    rules: StrictRules,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns `COUNTS` [B, 5] for a batch, and masks of the hidden objects [B, T] and the added
    ones [B, N] that found no match. An object that is `at_fault` [B, N], because it collides or
    floats, matches nothing."""
    counts = partial(_counts, traits=traits, rules=rules)
    return jax.lax.map(lambda own: counts(*own), (initial, final, at_fault, hidden))


def match_reward(counts: np.ndarray) -> np.ndarray:
    """Returns the F-score from `COUNTS` [..., 5], less a share for the ground that was removed."""
    matched, added, hidden, given, removed = np.moveaxis(counts, -1, 0)
    return 2 * matched / (added + hidden).clip(1) * (1 - removed / (given + 1))


def _counts(
    initial: World,
    final: World,
    at_fault: jax.Array,
    hidden: Hidden,
    traits: Traits,
    rules: StrictRules,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    from optax.assignment import hungarian_algorithm  # slow to import

    own, untouched = traits_in(final, traits), pair(initial, final, rules).untouched
    added = final.active & (untouched < 0)
    is_upright = (jnp.cos(jnp.radians(final.rotation[:, :2])) > 0.9).all(-1)
    distances = jnp.linalg.norm(hidden.position[:, None] - final.position, axis=-1)  # [T, N]
    period = 360 / hidden.symmetry[:, None].clip(1)
    turns = jnp.abs((final.rotation[:, 2] - hidden.yaw[:, None] + period / 2) % period - period / 2)
    fits = (
        (added & ~at_fault & is_upright & (resized(final, own) < 0.5))
        & (hidden.active[:, None] & (hidden.entity[:, None] == own.entity))
        & (distances <= hidden.within[:, None] + rules.allowance)
        & ((hidden.symmetry[:, None] == 0) | (turns <= YAW_TOLERANCE + rules.allowance))
    )
    # Where objects stand close together, taking the nearest can leave one without a match.
    slots = jnp.arange(final.capacity)
    wants = fits & (slots == jnp.where(fits, distances, jnp.inf).argmin(-1, keepdims=True))
    pairs = jax.lax.cond(
        wants.any(0).sum() == jnp.minimum(fits.any(0).sum(), fits.any(1).sum()),
        lambda: wants & (wants.cumsum(0) == 1),
        lambda: fits & jnp.zeros_like(fits).at[hungarian_algorithm(1.0 - fits)].set(True),
    )
    counted = pairs, added, hidden.active, initial.active, gone(initial, untouched)
    counts = jnp.stack([each.sum() for each in counted])
    return counts, hidden.active & ~pairs.any(1), added & ~pairs.any(0)
