"""Names the objects that cost an open-ended case its marks."""

from collections import Counter

import numpy as np

from vwjax.data.case import Case
from vwjax.sim.world import World
from vwjax.utils.files import JsonObject
from vwjax.verifier.constraints import ConstraintVerdict

_NOTICED = 0.02
_NAMES_SHOWN = 6


def blamed_objects(
    case: Case, final: World, verdict: ConstraintVerdict
) -> dict[str, list[JsonObject]]:
    """Returns the objects that each check blames, the worst first. A place has checks of its own
    for what is `misplaced`."""
    return {
        check: [
            {
                "name": case.catalog.name(int(final.name[slot])),
                "pos": np.round(final.position[slot].astype(float), 3).tolist(),
                "blame": round(float(verdict.blame[check][slot]), 2),
            }
            for slot in slots
        ]
        for check, slots in blamed_slots(case, verdict).items()
    }


def blamed_slots(case: Case, verdict: ConstraintVerdict) -> dict[str, list[int]]:
    """Returns the final world's slots that each check blames, the worst first."""
    found = {}
    for check, blame in verdict.blame.items():
        slots = np.flatnonzero(blame > _NOTICED)
        if len(slots) and not (check == "misplaced" and (case.place or case.hidden)):
            found[check] = sorted(slots.tolist(), key=lambda each: -blame[each])
    return found


def in_words(objects: list[JsonObject]) -> str:
    """Lists blamed objects briefly. One that is alone of its name has its place."""
    counts, places = (
        Counter(each["name"] for each in objects),
        {e["name"]: e["pos"] for e in objects},
    )
    said = [
        f"{name} at ({places[name][0]:.4g}, {places[name][1]:.4g})"
        if count == 1
        else f"{count} of {name}"
        for name, count in counts.items()
    ]
    left = sum(list(counts.values())[_NAMES_SHOWN:])
    return ", ".join(said[:_NAMES_SHOWN]) + f" and {left} more" * bool(left)
