"""The kernel that finds the object or the place that a selector means. Axis N is the slots."""

import enum

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.sim.world import World

_TIE = 1e-3  # metres
AT_WITHIN = 0.5  # metres from the coordinates that an object is said to be at


class Choice(enum.IntEnum):
    """How a selector chooses among the objects of a name."""

    ONLY, EXTREME, AT, NEAREST, FARTHEST = range(5)


class Query(struct.PyTreeNode):
    """A selector in numbers. Its point is the weighted sum of its landmarks, plus its vector."""

    choice: jax.Array
    name: jax.Array
    landmarks: jax.Array  # [2] their names
    weights: jax.Array  # [2]; 0 for a landmark that is not used
    vector: jax.Array  # [2] an offset, or the direction of an extreme


class Selected(struct.PyTreeNode):
    instance_id: jax.Array
    matches: jax.Array  # the number of objects that fit equally well
    point: jax.Array  # [2]
    namesakes: jax.Array  # [2] the number of objects that have each landmark's name


@jax.jit
def select(world: World, query: Query) -> Selected:
    """Resolves a selector in one world. Distances are between centres, seen from above."""
    is_object, places = world.active & (world.scatter == 0), world.position[:, :2]
    is_landmark = is_object & (world.name == query.landmarks[:, None])  # [2, N]
    point = (query.weights[:, None] * places[is_landmark.argmax(-1)]).sum(0) + query.vector
    distance = jnp.linalg.norm(places - point, axis=-1)
    along = (places * query.vector).sum(-1)
    score = jnp.stack([0 * along, along, -distance, -distance, distance])[query.choice]
    is_candidate = is_object & (world.name == query.name)
    is_candidate &= (query.choice != Choice.AT) | (distance <= AT_WITHIN)
    score = jnp.where(is_candidate, score, -jnp.inf)
    matches = (is_candidate & (score >= score.max() - _TIE)).sum()
    return Selected(world.instance_id[score.argmax()], matches, point, is_landmark.sum(-1))
