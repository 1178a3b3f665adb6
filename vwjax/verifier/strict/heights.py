"""The height check: support, burial and the map's bounds. Axes: B worlds, N slots."""

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.sim.control import while_loop
from vwjax.sim.shapes import ShapeTable
from vwjax.sim.world import Exempt, World
from vwjax.verifier.loops import first_that_applies
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict.bodies import Bodies, bottoms_and_tops
from vwjax.verifier.strict.support import find_support
from vwjax.verifier.verdict import Height

_UNKNOWN, _FLAGGED, _PREEXISTING = map(np.int32, (-1, Height.FLAGGED, Height.PREEXISTING))


def _inside(world: Bodies, bounds: jax.Array, rules: StrictRules) -> jax.Array:
    low, high = jnp.nan_to_num(bounds, posinf=rules.reach, neginf=-rules.reach)
    inside = world.active
    for axis in range(3):
        start = world.position[:, axis]
        for corner in (start, start + jnp.where(world.scatter != 0, world.size[:, axis], 0)):
            inside &= (corner >= low[axis] - rules.allowance) & (
                corner <= high[axis] + rules.allowance
            )
    return inside


def is_buried(world: World | Bodies, rules: StrictRules) -> jax.Array:
    """Returns a mask [N] of the objects, other than terrain, that have more than half of their
    height under the ground."""
    bottom, top = bottoms_and_tops(world)
    is_sunk = (bottom + top) / 2 < -rules.allowance
    return world.active & is_sunk & (world.exempt != Exempt.COLLISION)


@jax.named_scope("support")
def classify_heights(
    initial: Bodies,
    final: Bodies,
    bounds: jax.Array,  # [B, 2, 3]
    source: jax.Array,  # [B, N] the initial slot of each object that stands where it stood, or -1
    shapes: ShapeTable,
    rules: StrictRules,
) -> tuple[jax.Array, jax.Array]:
    """Returns the `Height` of each final element, and whether the agent put it out of bounds,
    [B, N] each."""
    is_inside = jax.vmap(_inside, (0, 0, None))(final, bounds, rules)
    out_of_bounds = final.active & (source < 0) & ~is_inside
    known = first_that_applies(
        [
            (~final.active, Height.UNLISTED),
            (out_of_bounds, Height.FLAGGED),  # there is no ground there
            ((source < 0) & is_buried(final, rules), Height.FLAGGED),
            ((final.exempt & Exempt.SUPPORT) != 0, Height.EXEMPT),
        ],
        _UNKNOWN,
    )

    # The final worlds and then the initial ones go through one copy of the kernels, which halves
    # compiling. The initial ones matter only if an object that has not moved is now in the air.
    def classify(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        step, heights = state
        bodies = jax.tree.map(lambda old, new: jnp.where(step, old, new), initial, final)
        grounded, held = find_support(bodies, shapes, rules)
        found = jax.lax.cond(
            step,
            lambda: jnp.where(jnp.take_along_axis(held, source, -1), _FLAGGED, _PREEXISTING),
            lambda: first_that_applies(
                [(grounded, Height.GROUND), (held, Height.SUPPORTED), (source < 0, Height.FLAGGED)],
                _UNKNOWN,
            ),
        )
        return step + 1, jnp.where(heights == _UNKNOWN, found, heights)

    _, heights = while_loop(lambda state: (state[1] == _UNKNOWN).any(), classify, (0, known))
    return heights, out_of_bounds
