"""Checks how a place is laid out: its doors, its paths, and the order of what is built.

Axes: N slots. Lengths are in metres.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.verifier.footprints import (
    as_column,
    gap,
    grown,
    in_frame,
    lengthwise,
    outside,
    point_of,
    ramp,
)
from vwjax.verifier.places.grids import flood, spread, union
from vwjax.verifier.places.marks import Mark, by_bulk, falling
from vwjax.verifier.places.survey import Survey
from vwjax.verifier.siting import PAVEMENT_WIDTH
from vwjax.verifier.traits import Role

_DOORSTEP = np.array([(x, y) for x in (-0.5, 0, 0.5) for y in (0.7, 1.2, 1.7)]).T
_AHEAD, _BEHIND = np.arange(0.5, 9, 0.75), np.arange(0.5, 4, 0.75)
_ACROSS_A_GREEN, _ROUND_A_FOCUS, _TOWARD = 18.0, 12.0, np.cos(np.radians(25))
_SQUARELY = (9, 4)  # degrees out of line, for no credit and for all of it
_SMALL = 2.5  # an object of less bulk may be twice as far out
_JOINS, _BESIDE, _NEIGHBOUR = 0.8, 3.0, 1.5
_LOOSE_END, _FREE_ENDS, _SHORT_PATH = 6.0, 2, 15.0  # a loose end spoils this length of path
_IN_LINE = 0.15


def facing(seen: Survey) -> Mark:
    """Scores whether every door opens onto free ground that can be walked to, and none faces away
    from its street."""
    box = as_column(seen.boxes)
    step = point_of(box, _DOORSTEP[0], box.half_y + _DOORSTEP[1])
    shut = ramp(seen.grid.at(seen.reached, step).mean(-1), 0.4, 0.1)
    turned_away = _sees_paving(seen, -1, _BEHIND) & ~_has_outlook(seen)
    return by_bulk(seen, jnp.maximum(shut, 0.8 * turned_away) * seen.are(Role.DOOR), half=0.25)


def _sees_paving(seen: Survey, way: int, distances: np.ndarray) -> jax.Array:
    box = as_column(seen.boxes)
    lines = (
        point_of(box, side * box.half_x, way * (box.half_y + distances)) for side in (-1, 0, 1)
    )
    return jnp.hstack([seen.grid.at(seen.paving, line) for line in lines]).any(-1)


def _has_outlook(seen: Survey) -> jax.Array:
    """Returns a mask [N] of the objects that face paving, water, a focus or a door that faces
    them."""
    box, doors = as_column(seen.boxes), seen.are(Role.DOOR)
    looks = _looks_at(seen, _ACROSS_A_GREEN)
    shore = seen.grid.at(seen.water, point_of(box, 0, box.half_y + 2 * _AHEAD)).any(-1)
    company = looks & (seen.are(Role.FOCUS) | doors & looks.T)
    return _sees_paving(seen, 1, _AHEAD) | shore | company.any(-1)


def _looks_at(seen: Survey, within: float) -> jax.Array:
    """Returns a mask [N, N] of whether each thing's front is turned toward each other."""
    across, ahead = in_frame(as_column(seen.boxes), (seen.boxes.x, seen.boxes.y))
    distance = jnp.hypot(across, ahead)
    return (ahead > _TOWARD * distance) & (distance < within) & seen.others


def paths(seen: Survey) -> Mark:
    """Scores whether the paths join up and lead somewhere, without covering too much of the
    place."""
    grid, ways, pieces = seen.grid, seen.are(Role.WAY), lengthwise(seen.boxes)
    box, margin = as_column(pieces), 0.3 + grid.step.max()
    goals = seen.are(Role.DOOR | Role.FOCUS | Role.POST | Role.DECK | Role.WATER | Role.LANDMARK)
    goal_maps = grid.footprints(grown(seen.boxes, jnp.where(seen.ground, 1.0, 2.0)))
    near_goal = union(goal_maps, goals)
    ends = np.array([-1, 1]) * box.half_x  # [N, 2]
    onward = point_of(box, ends + jnp.sign(ends) * margin, 0)
    goes_on = grid.at(seen.paving | near_goal, onward) | (grid.beyond(onward) > -1.5)
    for back, out in ((-margin, 0), (0, margin), (box.half_y, margin)):  # it may bend or turn
        for side in (-1, 1):
            aside = point_of(box, ends - jnp.sign(ends) * back, side * (box.half_y + out))
            goes_on |= grid.at(seen.paving, aside)
    is_long = pieces.half_x > 1.2 * pieces.half_y
    loose = (~goes_on).sum(-1) * (ways & is_long)
    lengths = seen.area * ways / (2 * pieces.half_y).clip(0.1)
    length = lengths.sum() + _SHORT_PATH

    # The network is all that joins the plot's edge, a square, or the most central piece.
    centre = [(each * lengths).sum() / lengths.sum().clip(1e-6) for each in (pieces.x, pieces.y)]
    central = jnp.argmin(jnp.where(ways, outside(pieces, (centre[0], centre[1])), jnp.inf))
    roots = seen.are(Role.SQUARE) | (jnp.arange(len(ways)) == central)
    network = flood(
        spread(spread(grid.border)) | union(goal_maps, roots),
        spread(seen.paving) | union(goal_maps, goals & seen.things & ~seen.are(Role.DOOR)),
    )
    middles = (pieces.x, pieces.y)
    astray = ways & ~grid.at(network, middles)
    spoilt = _LOOSE_END * (loose.sum() - _FREE_ENDS).clip(0) + (lengths * astray).sum() / 2
    narrow = ways & (2 * pieces.half_y < PAVEMENT_WIDTH)
    paved = (seen.area * narrow).sum() / grid.area(~seen.water).clip(1)
    score = falling(spoilt / length, half=0.5) * falling(paved, half=0.5, free=0.38)
    return Mark(score, jnp.maximum(loose / 2, astray) * (score < 1))


def orderly(seen: Survey) -> Mark:
    """Scores whether each built object is lined up with or turned toward something, and stands with
    what it belongs to."""
    boxes, column = seen.boxes, as_column(seen.boxes)
    gaps = jnp.where(seen.others, gap(column, boxes), jnp.inf)  # [N, N]
    built = seen.things & ~seen.own.are(Role.NATURAL | Role.AFLOAT)
    turnable = built & ~seen.own.are(Role.ROUND) & (seen.bulk > 1)

    # Four times an angle is the same for boxes that are parallel and for ones at right angles.
    quadruple = 4 * jnp.arctan2(boxes.sin, boxes.cos)
    cos, sin = jnp.cos(quadruple), jnp.sin(quadruple)
    guides = seen.are(Role.WAY) & (gaps < _BESIDE) | turnable & (gaps < _NEIGHBOUR)
    agreement = jnp.where(guides, cos[:, None] * cos + sin[:, None] * sin, -1).max(-1)
    degrees = jnp.degrees(jnp.arccos(jnp.maximum(agreement, cos).clip(-1, 1))) / 4
    lined_up = ramp(degrees / jnp.where(seen.bulk < _SMALL, 2, 1), *_SQUARELY)
    gathers = (_looks_at(seen, _ROUND_A_FOCUS) & seen.are(Role.FOCUS | Role.SQUARE)).any(-1)
    step = point_of(column, 0, column.half_y + _BEHIND)
    gathers |= seen.are(Role.DOOR) & seen.grid.at(seen.paving, step).any(-1)

    long, barriers = as_column(lengthwise(boxes)), seen.are(Role.BARRIER)
    holds = seen.are(Role.BARRIER | Role.POST | Role.DOOR) & seen.others
    ends = (point_of(long, side * long.half_x, 0) for side in (-1, 1))
    joins = sum((holds & (outside(boxes, end) < _JOINS)).any(-1) * 1 for end in ends)
    beside = (seen.are(Role.PAVING | Role.DOOR | Role.FOCUS | Role.POST) & (gaps < _BESIDE)).any(-1)

    askew = turnable * (1 - lined_up) * ~(gathers | barriers & (joins == 2))
    apart = barriers & (joins == 0) | seen.are(Role.KERBSIDE) & ~beside
    blame = jnp.stack([askew, 0.6 * apart, 0.4 * (seen.are(Role.DOOR) & ~_has_outlook(seen))])
    # Disorder shows in the number of objects, so no one building outweighs many benches.
    return by_bulk(
        replace(seen, bulk=seen.bulk.clip(0, _SMALL)), blame.max(0), half=0.36, free=0.16
    )


def mixed(seen: Survey) -> Mark:
    """Scores whether objects stand among others as they would in a real place, and not in a grid or
    sorted by kind."""
    boxes, column = seen.boxes, as_column(seen.boxes)
    others = seen.things & seen.others
    dx, dy = jnp.abs(column.x - boxes.x), jnp.abs(column.y - boxes.y)
    in_column, in_row = others & (dx < _IN_LINE) & (dy > 1), others & (dy < _IN_LINE) & (dx > 1)
    gridded = ramp(jnp.minimum(in_column.sum(-1), in_row.sum(-1)), 1, 3)
    # Graves and houses come in rows, and trees sometimes do.
    gridded *= jnp.where(seen.own.are(Role.FOLIAGE), 0.7, ~seen.own.are(Role.MANY))
    grid = by_bulk(seen, gridded, half=0.55, free=0.35)

    # An object is sorted if several of its own kind are nearer than anything else.
    alike, distances = others & (seen.own.entity[:, None] == seen.own.entity), jnp.hypot(dx, dy)
    nearest_other = jnp.where(others & ~alike, distances, jnp.inf).min(-1, keepdims=True)
    is_sorted = ((alike & (distances < 1.05 * nearest_other)).sum(-1) >= 2) & seen.things
    weight = seen.things / jnp.sqrt(1 + alike.sum(-1))  # so that one large crop does not decide
    score = falling((weight * is_sorted).sum() / weight.sum().clip(1e-6), half=0.62, free=0.48)
    return Mark(grid.score * score, jnp.maximum(grid.blame, is_sorted & (score < 1)))
