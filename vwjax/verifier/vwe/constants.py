"""The released scorer's fixed thresholds, in metres, and the elements that it looks at."""

import jax

from vwjax.sim.world import Mark, World

SAME_PLACE = 0.1
ROTATION_RADIUS = 1.0
REPORTED_VOLUME = 0.1
HIDDEN_BELOW = -5.0
SUPPORT_MARGIN = 3.0
SUPPORT_MIN_HEIGHT = 3.0

NEVER_COLLIDES = Mark.EFFECT | Mark.FLYING | Mark.AQUATIC | Mark.TERRAIN | Mark.EXTRA_TERRAIN


def marked(world: World, marks: int) -> jax.Array:
    return (world.marks & int(marks)) != 0


def fixed(world: World) -> jax.Array:
    return world.active & ~marked(world, Mark.NESTED_POS)
