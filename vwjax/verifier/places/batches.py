"""Scores any batch of places from the host, with few compiled programs.

Axes: B worlds, N slots.
"""

from collections import defaultdict
from typing import Any

import jax
import numpy as np

from vwjax.sim.world import World, take
from vwjax.verifier.places.contents import Recipe
from vwjax.verifier.places.grids import cells_for
from vwjax.verifier.places.scoring import CHECKS, Place, score_places
from vwjax.verifier.traits import Traits

# The work grows with the square of the slots, so each world is cut down to its objects.
_CAPACITIES = (64, 160, 512, 2048, 8192)
_SLOTS_AT_ONCE = 512
_MARGIN, _LEAST_SIDE = 2.0, 10.0  # metres, of the plot of a map that has no size


def score_batch(
    worlds: World,
    colliding: np.ndarray,
    unsupported: np.ndarray,
    places: Place,
    rivals: Recipe,
    traits: Traits,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns what `score_places` does: scores [B, checks], and blame [B, checks, N]."""
    worlds = jax.device_get(worlds).replace(shapes=None)
    plots, counts = _plots(worlds), worlds.active.sum(-1).tolist()
    alike = defaultdict(list)
    for number, (count, plot) in enumerate(zip(counts, plots, strict=True)):
        capacity = next((each for each in _CAPACITIES if each >= count), count)
        alike[capacity, cells_for(float(np.ptp(plot, axis=0).max()))].append(number)
    scores = np.zeros((len(counts), len(CHECKS)), np.float32)
    blames = np.zeros((*scores.shape, worlds.capacity), np.float32)
    order, running = np.argsort(~worlds.active, axis=-1, kind="stable"), []
    for (capacity, cells), members in alike.items():
        size = max(_SLOTS_AT_ONCE // capacity, 1)
        for start in range(0, len(members), size):
            rows = np.resize(members[start : start + size], size)
            slots = order[rows][:, np.arange(capacity).clip(0, worlds.capacity - 1)]
            own: Any = jax.tree.map(lambda x, at=(rows[:, None], slots): x[at], _by_slot(worlds))
            active = np.arange(capacity) < np.take(counts, rows)[:, None]
            cut = take(worlds, rows).replace(**own | {"active": active})
            faults = (each[rows[:, None], slots] & active for each in (colliding, unsupported))
            found = score_places(
                cut, plots[rows], *faults, take(places, rows), rivals, traits, cells
            )
            running.append((rows, slots, found))
    for rows, slots, found in running:
        scores[rows], kept = found.score, min(slots.shape[1], worlds.capacity)
        blames[rows[:, None], :, slots[:, :kept]] = np.asarray(found.blame).swapaxes(1, 2)[:, :kept]
    return scores, blames


def _by_slot(worlds: World) -> dict[str, Any]:
    shared = ("bounds", "next_id", "shapes")
    return {name: each for name, each in vars(worlds).items() if name not in shared}


def _plots(worlds: Any) -> np.ndarray:
    """Returns each map's corners [B, 2, 2], or those of its objects if it has no size."""
    places, counted = worlds.position[..., :2], worlds.active[..., None]
    low = places.min(1, where=counted, initial=1e6) - _MARGIN
    high = np.maximum(places.max(1, where=counted, initial=-1e6) + _MARGIN, low + _LEAST_SIDE)
    bounds = worlds.bounds[..., :2]
    return np.where(np.isfinite(bounds), bounds, np.stack([low, high], 1))
