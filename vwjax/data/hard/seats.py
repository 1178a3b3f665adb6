"""Finds places where a small object can stand on a larger one's real surface."""

import random
from dataclasses import replace

import numpy as np

from vwjax.data.hard.forms import Forms
from vwjax.data.worlds.site import Thing

HIDDEN_DROP = 0.45  # metres under the top of its box, from which a surface is not the box's
_GRID = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 5)] * 2), -1).reshape(-1, 2)
_MIDDLE = (np.abs(_GRID) < 0.3).all(-1)
_LOWEST, _SLOPE, _HEADROOM = 0.35, 0.18, 0.12
_NUDGES, _STEADY = ((0.05, 0), (-0.05, 0), (0, 0.05), (0, -0.05)), 0.03  # metres
_LEAST_FALL = 0.05  # metres under an item, for its seat to slope
_LOOKS = 24


def seated(
    item: Thing, host: Thing, forms: Forms, z: float, is_sloping: bool = False
) -> Thing | None:
    """Returns the item standing on the host's surface at about this height, or None if that surface
    is too steep, too small or too near another."""
    bottoms, tops = forms.spans_at(host, _GRID * item.size[:2] + (item.x, item.y))
    ceiling = z + item.size[2] + _SLOPE + _HEADROOM
    ground = np.where(bottoms < ceiling, tops, -np.inf).max(-1)
    rest = float(ground.max())
    fall = rest - ground[_MIDDLE].min()
    if abs(rest - z) > _SLOPE or not _LEAST_FALL * is_sloping <= fall <= _SLOPE or rest < _LOWEST:
        return None
    nearby = [item.at(item.x + dx, item.y + dy) for dx, dy in _NUDGES]
    touching, *others = (forms.resting_height(each, host, ceiling) for each in [item, *nearby])
    # Where it only grazes an edge, the height would depend on the resolution of the shapes.
    is_steady = all(abs(each - touching) <= _STEADY for each in others)
    return replace(item, z=round(touching, 2)) if is_steady and rest - touching <= _SLOPE else None


def seat_on(
    item: Thing,
    host: Thing,
    forms: Forms,
    draw: random.Random,
    is_hidden: bool = True,
    is_sloping: bool = False,
) -> Thing | None:
    """Returns the item at some place on the host. With `is_hidden`, that place is well under the
    top of the host's box. With `is_sloping` it is not level."""
    reach = np.array(host.reach)
    points = np.array([[draw.uniform(-1, 1) for _ in "xy"] for _ in range(_LOOKS)])
    points = (points * reach + (host.x, host.y)).round(1)
    tops = forms.spans_at(host, points)[1]
    highest = host.z + host.size[2] - HIDDEN_DROP * is_hidden
    for row, span in np.argwhere((tops >= _LOWEST) & (tops <= highest + 0.01)):
        thing = seated(item.at(*points[row].tolist()), host, forms, tops[row, span], is_sloping)
        if thing and thing.z <= highest + 0.01:
            return thing
    return None


def is_covered(item: Thing, host: Thing, forms: Forms) -> bool:
    """Whether some of the host is over the item's middle."""
    return bool(forms.spans_at(host, np.array([[item.x, item.y]]))[1].max() > item.z + item.size[2])
