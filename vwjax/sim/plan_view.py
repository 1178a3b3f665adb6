"""A world from above, as SVG, for notebooks. A world holds no meshes or names, so it has boxes."""

from typing import Any

import numpy as np

_SHOWN_WORLDS, _LABELLED_OBJECTS, _PIXELS = 8, 64, 280
_GOLDEN_ANGLE = 137.5


def plans_html(worlds: Any) -> str:
    """Draws one world, or the first few of a batch. +x is right and +y is down."""
    count = int(np.prod(worlds.active.shape[:-1]))
    fields = ("active", "instance_id", "name", "scatter", "position", "rotation", "size", "bounds")
    plans = []
    for number in range(min(count, _SHOWN_WORLDS)):
        index = np.unravel_index(number, worlds.active.shape[:-1])
        plans.append(
            _plan(**{field: np.asarray(getattr(worlds, field)[index]) for field in fields})
        )
    more = f"<p>The first {_SHOWN_WORLDS} of {count} worlds</p>" * (count > _SHOWN_WORLDS)
    return f"<div>{''.join(plans)}{more}</div>"


def _plan(active: np.ndarray, bounds: np.ndarray, **slots: np.ndarray) -> str:
    order = np.flatnonzero(active)
    order = order[np.argsort(slots["position"][order, 2] + slots["size"][order, 2])]
    ids, names, rules, places, angles, sizes = (each[order] for each in slots.values())
    is_rule = rules[:, None] != 0
    middles, sides = places[:, :2] + is_rule * sizes[:, :2] / 2, np.abs(sizes[:, :2])
    ground = bounds[:, :2] if np.isfinite(bounds[:, :2]).all() else np.zeros((0, 2))
    points = np.concatenate([middles - sides / 2, middles + sides / 2, ground])
    low, high = (points.min(0), points.max(0)) if len(points) else np.zeros((2, 2))
    span = max(float((high - low).max()), 1)

    shapes = (
        [_rectangle(ground.mean(0), np.ptp(ground, axis=0), 0, 'fill="#dfe8d0"')]
        if len(ground)
        else []
    )
    for name, middle, side, yaw, rule in zip(
        names, middles, sides, angles[:, 2], rules, strict=True
    ):
        hue, opacity = name * _GOLDEN_ANGLE % 360, 0.3 if rule else 0.9
        paint = f'fill="hsl({hue:.0f},55%,65%)" fill-opacity="{opacity}"'
        shapes.append(_rectangle(middle, side, 0 if rule else yaw, paint))
    for number, (x, y) in zip(ids, middles, strict=True) if len(ids) <= _LABELLED_OBJECTS else ():
        shapes.append(f'<text x="{x:g}" y="{y:g}" dominant-baseline="central">{number}</text>')
    box = " ".join(f"{n:g}" for n in (*(low - span / 40), span * 1.05, span * 1.05))
    style = f'font-size="{span / 26:g}" font-family="sans-serif" text-anchor="middle"'
    return (
        f'<svg width="{_PIXELS}" height="{_PIXELS}" viewBox="{box}" {style}>{"".join(shapes)}</svg>'
    )


def _rectangle(middle: np.ndarray, sides: np.ndarray, yaw: float, paint: str) -> str:
    (x, y), (width, height) = middle, sides
    place = f'x="{x - width / 2:g}" y="{y - height / 2:g}" width="{width:g}" height="{height:g}"'
    return f'<rect {place} transform="rotate({yaw:g} {x:g} {y:g})" {paint}/>'
