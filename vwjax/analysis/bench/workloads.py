"""The worlds that benchmarks run on."""

import jax
import numpy as np

from vwjax.agent.calls import parse_calls
from vwjax.agent.oracle import solution_text
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.tools import Tool
from vwjax.data.edit_queries import generate_case
from vwjax.sim.edits import Edit, step
from vwjax.sim.world import World, stack_worlds
from vwjax.verifier.criteria import Criteria, stack_criteria

DISTINCT_WORLDS = 32
_EDITS = 4


def edited_worlds(objects: int) -> tuple[World, World, Criteria]:
    """Worlds before and after four requested edits, in the bucket that training would use.

    Every other one also has a stray edit, which lifts an object off the ground.
    """
    cases = [generate_case(i, objects=objects, edits=_EDITS) for i in range(DISTINCT_WORLDS)]
    turns = []
    for index, case in enumerate(cases):
        calls = parse_calls(solution_text(case), _EDITS)
        stray = [Edit.translate(int(case.world.instance_id[0]), (1, 1, 2))] * (index % 2)
        turns.append([call.edit(case) for call in calls if isinstance(call, Tool)] + stray)
    initial = stack_worlds([case.world for case in cases], room=EpisodeSettings().room)
    with jax.enable_x64(True):
        final, _ = jax.device_get(jax.jit(jax.vmap(step))(initial, Edit.stack(turns)))
    return initial, final, stack_criteria([case.criteria for case in cases])


def repeated(worlds: int) -> np.ndarray:
    return np.arange(worlds) % DISTINCT_WORLDS
