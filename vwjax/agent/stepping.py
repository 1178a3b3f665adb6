"""Runs a turn's calls of the `paper` dialect, on every world of a batch at once.

Most turns are one round of edits. A tool that reads the world begins another round, so that it
sees what the calls before it did.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from vwjax.agent.calls import Call
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.tools import FAILURES, EditTool, WorldTool
from vwjax.data.case import Case
from vwjax.sim.edits import Edit, Op, Status, step_batch
from vwjax.sim.world import World, take
from vwjax.verifier.rules import precision

Editing = EditTool | WorldTool
Planned = list[Edit] | str  # a string says why the call is refused


def run_edits(
    cases: Sequence[Case], worlds: World, calls: Mapping[int, list[Call]], settings: EpisodeSettings
) -> tuple[World, dict[int, list[str]]]:
    """The new worlds, and by episode the result of each call that edits."""
    rounds = {index: _rounds(made) for index, made in calls.items()}
    results: dict[int, list[str]] = {index: [] for index in calls}
    for made in itertools.zip_longest(*rounds.values(), fillvalue=()):
        plans = {
            index: [(call, _plan(call, cases[index], worlds, index, settings)) for call in own]
            for index, own in zip(rounds, made, strict=True)
        }
        turns = [
            [edit for _, plan in plans.get(index, ()) if isinstance(plan, list) for edit in plan]
            for index in range(len(cases))
        ]
        longest = max(map(len, turns))
        length = settings.max_calls if longest <= settings.max_calls else 1 << longest.bit_length()
        next_ids = np.asarray(worlds.next_id).tolist()
        # A number too large for float32 becomes infinite, and then gets that status.
        with precision(settings.rule_set), np.errstate(over="ignore"):
            worlds, statuses = jax.device_get(step_batch(worlds, Edit.stack(turns, length)))
        for index, own in plans.items():
            results[index] += _results(own, statuses[index].tolist(), next_ids[index])
    return worlds, results


def _rounds(calls: list[Call]) -> list[list[Editing]]:
    rounds: list[list[Editing]] = [[]]
    for call in calls:
        if isinstance(call, WorldTool) and rounds[-1]:
            rounds.append([])
        if isinstance(call, EditTool | WorldTool):
            rounds[-1].append(call)
    return rounds


def _plan(
    call: Editing, case: Case, worlds: World, index: int, settings: EpisodeSettings
) -> Planned:
    plan = (
        [call.edit(case)] if isinstance(call, EditTool) else call.edits(case, take(worlds, index))
    )
    if isinstance(plan, str):
        return plan
    if settings.protected or settings.protect_unnamed:
        kept = _protected_ids(case, settings.protected, settings.protect_unnamed)
        if any(edit.op != Op.ADD and int(edit.target) in kept for edit in plan):
            return "that object is protected"
    return list(plan)


@functools.lru_cache(maxsize=256)
def _protected_ids(case: Case, listed: tuple[str, ...], unnamed: bool) -> frozenset[int]:
    """Of the initial world. They follow from what the policy can read, never from the criteria."""
    world: Any = case.world
    request, assets = case.request.casefold(), case.library.assets

    def is_protected(name: str, asset: int) -> bool:
        categories = assets[asset].category.split(".") if 0 <= asset < len(assets) else []
        is_unnamed = case.route == "verified" and name.casefold() not in request
        return bool({name, *categories} & set(listed)) or (unnamed and is_unnamed)

    rows = zip(world.instance_id.tolist(), world.name.tolist(), world.asset.tolist(), strict=True)
    return frozenset(n for n, name, asset in rows if is_protected(case.catalog.name(name), asset))


def _results(plans: list[tuple[Editing, Planned]], statuses: list[int], next_id: int) -> list[str]:
    results, remaining = [], map(Status, statuses)
    for call, plan in plans:
        if isinstance(plan, str):
            results.append(f"error: {plan}")
        elif isinstance(call, EditTool):
            status = next(remaining)
            results.append(call.result(status, next_id))
            next_id += int(plan[0].op) == Op.ADD and status == Status.DONE
        else:
            own = list(itertools.islice(remaining, len(plan)))
            done = [edit for edit, status in zip(plan, own, strict=True) if status == Status.DONE]
            new_ids = range(next_id, next_id + sum(int(edit.op) == Op.ADD for edit in done))
            next_id = new_ids.stop
            said = [call._report(done, new_ids)] if done or not plan else []
            errors = [f"error: {FAILURES[status]}" for status in dict.fromkeys(own) if status]
            results.append("; ".join(said + errors))
    return results
