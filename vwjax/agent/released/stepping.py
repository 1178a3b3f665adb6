"""Runs a turn's calls of the `vwe` dialect on each map, and brings the batch's arrays up to
date."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vwjax.agent.calls import Call
from vwjax.agent.released.tools import MapTool
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.stepping import Result, run_edits
from vwjax.agent.tools import WorldTool
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.map_writer import write_map
from vwjax.sim.world import World, stack_worlds, take, unstack
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject

_READ_FIELDS = (
    "name",
    "asset",
    "exempt",
    "position",
    "rotation",
    "size",
    "extend",
    "scatter",
    "marks",
)


@dataclass(frozen=True)
class EditedMap:
    source: maps.Map
    slots: list[int]  # where each element was before the turn, or -1 for a new one
    rows: list[JsonObject]  # the fields of the new ones, in order


def run_calls(
    calls: list[Call], source: maps.Map, case: Case, settings: EpisodeSettings
) -> tuple[EditedMap, list[Result]]:
    """Returns the map after the calls, with their errors and the results of any extra tools. A call
    that would spoil the map changes nothing. Elements are never changed, so only new ones are
    read."""
    slots = dict(zip(map(id, maps.listed_elements(source)), itertools.count()))
    rows, results, passed = dict[int, JsonObject](), list[Result](), [source]
    for call in (each for each in calls if isinstance(each, MapTool | WorldTool)):
        # A fault in a user's tool is not the policy's, so that runs outside the `try`.
        planned = _on_arrays(call, source, case, settings) if isinstance(call, WorldTool) else None
        try:
            if isinstance(call, MapTool):
                planned = call.edited(source, case, settings), []
            assert planned
            edited, said = planned
            known = slots.keys() | rows.keys() if rows else slots
            rows |= maps.read_new_elements(edited, known, case.catalog, case.extend_scale)
            passed.append(source := edited)  # kept, so that no element's id is used again
        except InputError as error:
            said = [f"error: {call.name}: {error}"]
        results += said
    ids = list(map(id, maps.listed_elements(source)))
    were = list(map(slots.get, ids, itertools.repeat(-1)))
    return EditedMap(
        source, were, list(map(rows.__getitem__, filter(rows.__contains__, ids)))
    ), results


def with_room(worlds: World, objects: int) -> World:
    """Returns the batch with at least that many slots."""
    spare = objects - worlds.capacity
    return stack_worlds(unstack(worlds), room=spare) if spare > 0 else worlds


def with_edited_maps(worlds: World, edited: Mapping[int, EditedMap]) -> World:
    """Returns a batch in which these worlds are as `read_world` would read their maps."""
    numbers, capacity = list(edited), worlds.capacity
    order = np.arange(capacity, dtype=np.int32)
    counts = np.array([len(each.slots) for each in edited.values()], np.int32)
    slots, active = np.tile(order, (len(worlds.active), 1)), np.array(worlds.active)
    active[numbers] = order < counts[:, None]
    chosen = slots[numbers]
    chosen[active[numbers]] = list(itertools.chain.from_iterable(e.slots for e in edited.values()))
    slots[numbers] = chosen
    # New rows come in the order of `edited`, which need not be the batch's.
    own, slot = np.nonzero(chosen < 0)
    new, rows = (np.array(numbers)[own], slot), [row for e in edited.values() for row in e.rows]
    flat = (slots.clip(0) + capacity * np.arange(len(slots))[:, None]).ravel()
    fields: dict[str, Any] = {"active": active}
    for name in _READ_FIELDS:
        column = np.asarray(getattr(worlds, name))
        fields[name] = column.reshape(len(flat), -1).take(flat, axis=0).reshape(column.shape)
        if rows:
            fields[name][new] = [row[name] for row in rows]
    fields["scatter"] *= active
    for name, value in (("order", order), ("instance_id", order + 1), ("next_id", counts + 1)):
        fields[name] = np.array(getattr(worlds, name))
        fields[name][numbers] = value
    return worlds.replace(**fields)


def _on_arrays(
    call: WorldTool, source: maps.Map, case: Case, settings: EpisodeSettings
) -> tuple[maps.Map, list[Result]]:
    """Reads the map as a world whose ids count from 1 in its order, and writes it back."""
    now = replace(
        case, source=source, world=maps.read_world(source, case.catalog, case.extend_scale)
    )
    start = stack_worlds([now.world], room=settings.most_objects(now) - now.world.capacity)
    worlds, results = run_edits([now], start, {0: [call]}, settings)
    return write_map(now, take(worlds, 0)), results[0]
