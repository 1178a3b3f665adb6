"""Names the objects that a verdict finds at fault."""

import numpy as np

from vwjax.agent.observations import number_text
from vwjax.data.case import Case
from vwjax.sim.world import World
from vwjax.utils.files import JsonObject
from vwjax.verifier.faults import measure_faults
from vwjax.verifier.rules import Rules
from vwjax.verifier.verdict import Verdict

_KEYS = {"colliding": "colliding", "unsupported": "unsupported", "off the map": "out_of_bounds"}


def describe_faults(
    case: Case, initial: World, final: World, verdict: Verdict, rules: Rules, physical: bool = True
) -> dict[str, list[JsonObject]]:
    """Returns the name and position of each object at fault, by kind of fault. Under `strict`, a
    collision or a lack of support also has its other object, and its depth or gap."""

    def described(slot: int, world: World = final) -> JsonObject:
        return {
            "name": case.catalog.name(int(world.name[slot])),
            "pos": world.position[slot].tolist(),
        }

    def label(slot: int) -> str:
        name, (x, y, _) = described(slot).values()
        return f"{name} at ({number_text(x)}, {number_text(y)})"

    found = {
        key: [described(slot, world) for slot in np.flatnonzero(mask).tolist()]
        for key, world, mask in (
            ("illegally_removed", initial, verdict.illegally_removed),
            ("illegally_added", final, verdict.illegally_added),
        )
        if mask.any()
    }
    for fault in measure_faults(initial, final, verdict, rules) if physical else ():
        other = None if fault.other is None else described(fault.other)
        given = {"other": other, "depth": fault.depth, "gap": fault.gap, "cause": fault.cause}
        measures: JsonObject = {key: value for key, value in given.items() if value is not None}
        measures |= {"text": fault.in_words(label)} if measures else {}
        found.setdefault(_KEYS[fault.kind], []).append(described(fault.slot) | measures)
    return found
