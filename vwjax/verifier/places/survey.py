"""What every check of a place starts from: its objects, their bulk, and maps of its ground.

Axes: N slots. Maps are those of `grids`.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from vwjax.sim.world import Exempt, World
from vwjax.verifier.footprints import grown
from vwjax.verifier.places.grids import Grid, flood, union
from vwjax.verifier.strict.boxes import Box, boxes_of
from vwjax.verifier.traits import Role, Traits

USUAL_SIDE = 30.0  # metres, of the plot for which themes give their amounts
_ATTENTION = 0.7  # ten small objects draw the eye more than one that is ten times their size
_LEAST_BULK = 0.2
_KNEE, _HEAD, _TRUNK, _SHOULDER = 0.55, 1.6, 0.25, 0.15
_TREE_HEIGHT = 2.2


@dataclass(frozen=True)
class Survey:
    world: World
    own: Traits  # [N]
    boxes: Box  # [N]
    grid: Grid
    things: jax.Array  # [N] bool: all that stands in the place
    ground: jax.Array  # [N] bool: its floors, paving and water
    bulk: (
        jax.Array
    )  # [N] how much of the view an object takes. A cottage has about 6, and a bench 2
    area: jax.Array  # [N] square metres of footprint, or for ground those that show
    paving: jax.Array  # a map, as are the rest
    water: jax.Array
    walkable: jax.Array
    reached: jax.Array  # what can be walked to from the plot's edge

    @property
    def plot_area(self) -> jax.Array:
        return (self.grid.high - self.grid.low).prod()

    @property
    def side(self) -> jax.Array:
        return jnp.sqrt(self.plot_area)

    @property
    def scale(self) -> jax.Array:
        """The plot's side, as a multiple of `USUAL_SIDE`."""
        return self.side / USUAL_SIDE

    @property
    def others(self) -> jax.Array:
        """A mask [N, N] that is false only for a slot and itself."""
        return ~jnp.eye(self.world.capacity, dtype=bool)

    def are(self, role: Role) -> jax.Array:
        return (self.things | self.ground) & self.own.are(role)


def survey_of(world: World, own: Traits, plot: jax.Array, cells: int) -> Survey:
    """Surveys one world on a plot, which is given by its corners [2, 2]."""
    boxes, grid = boxes_of(world), Grid(plot[0], plot[1], cells)
    shown = world.active & (world.scatter == 0) & ((world.exempt & Exempt.SUPPORT) == 0)
    ground = shown & own.are(Role.GROUND) & (boxes.top > 0) & (boxes.bottom < _KNEE)
    things, height = shown & ~ground, boxes.top - boxes.bottom
    footprint = 4 * boxes.half_x * boxes.half_y
    view = footprint / 2 + jnp.maximum(boxes.half_x, boxes.half_y) * height

    # A walker meets only the trunk of a tree.
    girth = jnp.where(own.are(Role.FOLIAGE) & (height > _TREE_HEIGHT), _TRUNK, 1)
    bodies = boxes.replace(half_x=boxes.half_x * girth, half_y=boxes.half_y * girth)
    maps = grid.footprints(grid.unbroken(grown(bodies, _SHOULDER * things)))
    floors, paving, water = (
        union(maps, ground & own.are(role)) for role in (Role.FLOOR, Role.PAVING, Role.WATER)
    )
    water &= ~paving
    obstacles = things & (boxes.top > _KNEE) & (boxes.bottom < _HEAD)
    obstacles &= ~own.are(Role.OPEN | Role.DECK)
    openings = union(maps, things & (own.are(Role.DECK) | own.are(Role.OPEN) & own.are(Role.POST)))
    walkable = ~(union(maps, obstacles) | water) | openings

    # Pieces of ground share out the area that they cover together.
    area = footprint
    for role, covered in (
        (Role.FLOOR, floors & ~water),
        (Role.PAVING, paving),
        (Role.WATER, water),
    ):
        pieces = ground & own.are(role)
        share = grid.area(covered) / (footprint * pieces).sum().clip(1e-6)
        area = jnp.where(pieces, footprint * share, area)
    return Survey(
        world=world,
        own=own,
        boxes=boxes,
        grid=grid,
        things=things,
        ground=ground,
        bulk=jnp.where(things, (view**_ATTENTION).clip(_LEAST_BULK), 0),
        area=jnp.where(shown, area, 0),
        paving=paving,
        water=water,
        walkable=walkable,
        reached=flood(grid.border, walkable),
    )
