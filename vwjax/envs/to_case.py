"""Writes a generated problem as a case, which can be played as text, saved, scored and viewed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from vwjax.data.case import Case, Step
from vwjax.data.constraints import written_constraints
from vwjax.data.criteria import Added, Criterion, Deleted, Moved, Rotated
from vwjax.data.library import Library
from vwjax.data.solutions import with_solution
from vwjax.data.tasks.reconstruction import case_of_draft, hidden_element, picture_request
from vwjax.data.worlds.site import Thing
from vwjax.data.writing.draft import Draft
from vwjax.data.writing.small_worlds import SeedWorld, case_of
from vwjax.envs.problems import Problem
from vwjax.sim.edits import Op
from vwjax.sim.world import World, unstack
from vwjax.utils.digests import digest_of
from vwjax.verifier.criteria import Criteria, Kind


def case_of_problem(
    problem: Problem, library: Library, env_name: str, views: Sequence[str]
) -> Case:
    """Turns a jitted environment's problem into a `Case`. The problem must be on the host, with a
    world from `AssetTable.world`."""
    world, request = problem.world, problem.request
    if problem.pictured is not None:
        return _reconstruction(problem, library, env_name, views)
    things = _things(world, library)
    text = request.text(library) if hasattr(request, "text") else str(request)
    rows = [] if problem.criteria is None else unstack(problem.criteria)
    criteria = [_criterion(row, library).written() for row in rows if row.kind != Kind.PADDING]
    side: Any = _decimals(world.bounds[1])[0]
    case_id = f"{env_name}-{digest_of([text, [each.element() for each in things]])}"
    case = case_of(case_id, SeedWorld("plot", (), side, tuple(things)), library, text, criteria, [])
    cameras = jax.tree.map(lambda x: x.astype(np.float64), problem.cameras)
    case = replace(case, fixed_cameras=cameras)
    if problem.constraints is None:
        return with_solution(case)
    query = {key: value for key, value in case.query.items() if key != "verification_criteria"}
    query["verifier_type"] = "unverified"
    query["constraints"] = written_constraints(problem.constraints, library)
    return replace(case, query=query, solution=_adds(problem, library))


def _things(world: World, library: Library) -> list[Thing]:
    things = []
    for slot in np.flatnonzero(world.active):
        asset, (x, y, z) = library.assets[world.asset[slot]], _decimals(world.position[slot])
        size, yaw = tuple(_decimals(world.size[slot])), _decimals(world.rotation[slot])[2]
        number = int(world.instance_id[slot])
        things.append(Thing(asset.name, asset, x, y, size, yaw, z, instance_id=number))
    return things


def _reconstruction(problem: Any, library: Library, env_name: str, views: Sequence[str]) -> Case:
    things, hidden = _things(problem.pictured, library), problem.hidden
    side = round(float(problem.world.bounds[1, 0]))
    symmetries = hidden.symmetry[hidden.active].tolist()
    match = {"type": "match", "views": list(views), "within": _decimals(hidden.within)[0]}
    match["objects"] = list(map(hidden_element, things, symmetries))
    draft = Draft(plot=side, constraints=[match], room=problem.world.capacity)
    draft.text = picture_request(side)
    case = case_of_draft(f"{env_name}-{digest_of([match])}", draft, library)
    return replace(case, fixed_cameras=jax.tree.map(np.float64, problem.cameras))


def _decimals(numbers: Any) -> list[float]:
    """Returns the shortest decimals that round to the same float32 values."""
    return [float(str(each)) for each in np.atleast_1d(numbers)]


def _criterion(row: Criteria, library: Library) -> Criterion:
    name, count, (tolerance,) = (
        library.assets[row.name].name,
        int(row.count),
        _decimals(row.tolerance),
    )
    origin, target = _decimals(row.origin), _decimals(row.target)
    if row.kind == Kind.ADD:
        return Added(
            expected_element_name=name,
            expected_pos=target,
            acceptance_radius=tolerance,
            expected_count=count,
        )
    if row.kind == Kind.DELETE:
        return Deleted(expected_name=name, expected_pos=origin, expected_count_removed=count)
    if row.kind == Kind.MOVE:
        return Moved(
            element_name=name, original_pos=origin, expected_pos=target, tolerance=tolerance
        )
    angles = [0, 0, *_decimals(row.yaw)]
    return Rotated(
        element_name=name, original_pos=origin, expected_rotate=angles, tolerance_degrees=tolerance
    )


def _adds(problem: Problem, library: Library) -> tuple[Step, ...]:
    """Returns the solution's steps, or none if it does more than add unturned objects."""
    actions = [each for each in unstack(problem.solution) if each.op != Op.NONE]
    if any(each.op != Op.ADD or each.degrees or each.vector[2] for each in actions):
        return ()
    steps = []
    for action in actions:
        name, (x, y, _) = problem.offers.name[action.offer], _decimals(action.vector)
        steps.append(Step("add", library.assets[name].name, None, (x, y), f"x {x:g}, y {y:g}"))
    return tuple(steps)
