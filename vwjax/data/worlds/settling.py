"""Sets an object down on the real surface of what is under it, which may be below that one's
box."""

from collections.abc import Sequence
from dataclasses import replace

from vwjax.data import maps
from vwjax.data.catalog import Catalog
from vwjax.data.library import Library
from vwjax.data.worlds.site import Thing, map_of
from vwjax.sim.world import take
from vwjax.verifier.faults import measure_faults
from vwjax.verifier.pairs import verify_alone
from vwjax.verifier.rules import StrictRules

_RULES = StrictRules()


def settled(thing: Thing, others: Sequence[Thing], library: Library) -> Thing | None:
    """Returns the object as it is if `strict` finds no fault with it among the others. If it
    floats, it is lowered onto them. Returns None if it then still has a fault."""
    if thing.z <= _RULES.support_gap:
        return thing
    nearby = [("", each) for each in others if each.asset and each.gap(thing) < 0]
    for _ in range(2):
        source = map_of(maps.MAX_SIDE_M, "", [("thing", thing), *nearby])
        pair = verify_alone(maps.read_world(source, Catalog(library, {}, False), 1.0), _RULES)
        faults = measure_faults(*take((pair.initial, pair.final), 0), pair.verdicts[0], _RULES)
        if not (own := [fault for fault in faults if fault.slot == 0]):
            return thing
        if own[0].cause != "floating":
            break
        thing = replace(thing, z=round(thing.z - (own[0].gap or 0), 2))
    return None
