"""Writes an edited world as a map. Whatever was not edited comes from the source, as it was."""

import copy

import jax
import numpy as np

from vwjax.data.case import Case
from vwjax.data.maps import Element, Map, element_lists
from vwjax.data.value_types import unwrapped
from vwjax.sim.world import Mark, World

ADDED_CATEGORY, ADDED_GROUP = "默认场景", "新增组件"


def write_map(case: Case, world: World) -> Map:
    """Returns the map of `world`, which must be `case.world` after any edits, on the host."""
    slots = {int(world.instance_id[slot]): int(slot) for slot in np.flatnonzero(world.active)}
    result = copy.deepcopy(case.source)
    lists = [members for _, members in element_lists(result)]
    source_slots = iter(range(case.world.capacity))

    def survives(element: Element) -> bool:
        source_slot = next(source_slots)
        slot = slots.pop(int(case.world.instance_id[source_slot]), None)
        if slot is not None:
            _update(element, case.world, source_slot, world, slot)
        return slot is not None

    for members in lists:
        members[:] = [each for each in members if not isinstance(each, dict) or survives(each)]

    # Added elements go last, where `World.order` has them, so the file scores as the world does.
    if slots:
        if ADDED_CATEGORY not in result or not lists:
            lists.append([])
            result[ADDED_CATEGORY] = {ADDED_GROUP: lists[-1]}
        lists[-1].extend(_new_element(case, world, slots[key]) for key in sorted(slots))
    return result


def _decimals(vector: jax.Array) -> list[float]:
    """Rounds a float32 vector to four decimals, which is about all that it holds of a
    coordinate."""
    return [round(n, 4) if vector.dtype == np.float32 else n for n in vector.tolist()]


def _update(element: Element, source: World, source_slot: int, world: World, slot: int) -> None:
    remarked = int(source.marks[source_slot] ^ world.marks[slot])
    moved = source.position[source_slot].astype(world.position.dtype) != world.position[slot]
    if moved.any() or remarked & Mark.SPELLING:
        position = np.where(moved, _decimals(world.position[slot]), unwrapped(element["pos"]))
        nested = world.marks[slot] & Mark.NESTED_POS
        element["pos"] = [position.tolist()] if nested else position.tolist()
    turned = source.rotation[source_slot].astype(world.rotation.dtype) != world.rotation[slot]
    if turned.any() or remarked & Mark.HAS_ROTATE:
        element["rotate"] = _decimals(world.rotation[slot])


def _new_element(case: Case, world: World, slot: int) -> Element:
    return {
        "name": case.catalog.name(int(world.name[slot])),
        "type_id": case.catalog.asset_id(int(world.asset[slot])),
        "pos": _decimals(world.position[slot]),
        "Extend": _decimals(world.size[slot] / case.extend_scale),
        "rotate": _decimals(world.rotation[slot]),
    }
