"""Names the objects that a verdict finds at fault."""

import numpy as np

from vwjax.data.case import Case
from vwjax.sim.world import World
from vwjax.utils.files import JsonObject
from vwjax.verifier.verdict import Height, Verdict


def describe_faults(
    case: Case, initial: World, final: World, verdict: Verdict, physical: bool = True
) -> dict[str, list[JsonObject]]:
    """Returns the name and position of each object at fault, by kind of fault."""
    masks = {
        "illegally_removed": (initial, verdict.illegally_removed),
        "illegally_added": (final, verdict.illegally_added),
        "colliding": (final, verdict.colliding & physical),
        "unsupported": (
            final,
            (verdict.height == Height.FLAGGED) & ~verdict.out_of_bounds & physical,
        ),
        "out_of_bounds": (final, verdict.out_of_bounds & physical),
    }
    return {
        fault: [
            {"name": case.catalog.name(int(world.name[slot])), "pos": world.position[slot].tolist()}
            for slot in np.flatnonzero(mask)
        ]
        for fault, (world, mask) in masks.items()
        if mask.any()
    }
