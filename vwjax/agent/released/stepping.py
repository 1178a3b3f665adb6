"""Runs a turn's calls of the `vwe` dialect on one map."""

from dataclasses import replace

from vwjax.agent.calls import Call
from vwjax.agent.released.tools import MapTool
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.stepping import Result, run_edits
from vwjax.agent.tools import WorldTool
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.map_writer import write_map
from vwjax.sim.world import World, stack_worlds, take
from vwjax.utils.errors import InputError


def run_calls(
    calls: list[Call], source: maps.Map, world: World, case: Case, settings: EpisodeSettings
) -> tuple[maps.Map, World, list[Result]]:
    """Returns the map and its world after the calls, with their errors and the results of any extra
    tools. A call that would spoil the map changes nothing."""
    results: list[Result] = []
    for call in (each for each in calls if isinstance(each, MapTool | WorldTool)):
        # A fault in a user's tool is not the policy's, so that runs outside the `try`.
        planned = _on_arrays(call, source, case, settings) if isinstance(call, WorldTool) else None
        try:
            edited, said = (call.edited(source, case), []) if isinstance(call, MapTool) else planned  # type: ignore[misc]
            world = maps.reread_world(edited, source, world, case.catalog, case.extend_scale)
            source = edited
        except InputError as error:
            said = [f"error: {call.name}: {error}"]
        results += said
    return source, world, results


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
