"""Sums up a world whose map would be too long to read on every turn."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from vwjax.agent.observations import number_text
from vwjax.data.case import Case
from vwjax.sim.world import World

MAX_LENGTH = 4000  # characters, of an overview and of any map that is given in its place
_REGIONS = 4  # along each side
_NAME_LENGTH, _KINDS_LENGTH, _REGION_LENGTH = 32, 1000, 70


def kinds_in(case: Case, world: Any) -> np.ndarray:
    """Returns the entity of the object in each slot, or its name if the library lacks it."""
    cards, rows = case.library.cards, zip(world.asset.tolist(), world.name.tolist(), strict=True)
    return np.array(
        [
            cards[asset].entity if 0 <= asset < len(cards) else case.catalog.name(n)
            for asset, n in rows
        ]
    )


def overview_of(case: Case, world: World, shown: np.ndarray) -> str:
    """Counts the objects of a mask [N] by kind, and by the region in which they stand."""
    kinds, places = kinds_in(case, world)[shown], np.asarray(world.position)[shown, :2]
    low, high = np.floor(places.min(0)), np.floor(places.max(0)) + 1
    step = np.ceil((high - low) / _REGIONS)
    cells = (places - low) // step
    lines = [
        f"Overview of {len(kinds)} objects. inspect lists those of a region or a kind.",
        f"Kinds: {_counted(kinds, _KINDS_LENGTH)}",
    ]
    for cell in np.ndindex(_REGIONS, _REGIONS):
        (x0, y0), (x1, y1) = (
            map(number_text, (low + step * np.add(cell, n)).tolist()) for n in (0, 1)
        )
        own = _counted(kinds[(cells == cell).all(-1)], _REGION_LENGTH)
        lines.append(f"- x {x0} to {x1}, y {y0} to {y1}: {own or 'nothing'}")
    return "\n".join(lines)


def _counted(kinds: Iterable[str], length: int) -> str:
    """Names the commonest kinds for as long as there is room."""
    counts, parts = Counter(kinds), list[str]()
    for kind, count in counts.most_common():
        if len(", ".join([*parts, part := f"{count} {kind[:_NAME_LENGTH]}"])) > length:
            return ", ".join([*parts, f"{counts.total()} others"])
        parts.append(" ".join(part.split()))
        del counts[kind]
    return ", ".join(parts)
