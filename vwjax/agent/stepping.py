"""Runs a turn's calls of the `paper` dialect, on every world of a batch at once.

Most turns are one round of edits. A tool that reads the world begins another round, so that it
sees what the calls before it did.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import jax
import numpy as np

from vwjax.agent.answers import ToolAnswer, answer_of
from vwjax.agent.calls import Call
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.tools import FAILURES, Add, EditTool, WorldTool, refusal_of
from vwjax.data.case import Case
from vwjax.sim.edits import Edit, Op, Status, step_batch
from vwjax.sim.world import NO_ASSET, World, take
from vwjax.utils.plugins import users_code
from vwjax.verifier.rules import precision

Editing = EditTool | WorldTool
Size = int | str | ToolAnswer  # how many edits a call makes, why it is refused, or its answer
Result = str | ToolAnswer


def run_edits(
    cases: Sequence[Case], worlds: World, calls: Mapping[int, list[Call]], settings: EpisodeSettings
) -> tuple[World, dict[int, list[Result]]]:
    """Returns the new worlds, and for each episode the result of each call that edits."""
    results: dict[int, list[Result]] = {index: [] for index in calls}
    # The batch's capacity follows its largest world, and must not lend the others more room.
    limits = np.array(list(map(settings.most_objects, cases)), np.int32)
    while calls:
        ends = {index: _round_end(made) for index, made in calls.items()}
        turns: list[list[Edit]] = [[] for _ in cases]
        # One list for the batch: more lists an episode bring on more full garbage collections.
        sizes: list[Size] = []
        for index, made in calls.items():
            for call in _editing(made[: ends[index]]):
                plan = _plan(call, cases[index], worlds, index, settings)
                sizes.append(len(plan) if isinstance(plan, list) else plan)
                turns[index] += plan if isinstance(plan, list) else ()
        longest = max(map(len, turns))
        length = settings.max_calls if longest <= settings.max_calls else 1 << longest.bit_length()
        next_ids = np.asarray(worlds.next_id).tolist()
        # A number too large for float32 becomes infinite, and then gets that status.
        with precision(settings.rule_set), np.errstate(over="ignore"):
            worlds, statuses = jax.device_get(step_batch(worlds, Edit.stack(turns, length), limits))
        next_sizes = iter(sizes)
        for index, made in calls.items():
            sized = zip(_editing(made[: ends[index]]), next_sizes, strict=False)
            ran = zip(turns[index], map(Status, statuses[index].tolist()), strict=False)
            results[index] += _results(sized, ran, next_ids[index])
        calls = {index: made[ends[index] :] for index, made in calls.items() if made[ends[index] :]}
    return worlds, results


def _editing(calls: list[Call]) -> list[Editing]:
    return [call for call in calls if isinstance(call, Editing)]


def _round_end(calls: list[Call]) -> int:
    has_edits = False
    for number, call in enumerate(calls):
        if has_edits and isinstance(call, WorldTool):
            return number
        has_edits |= isinstance(call, Editing)
    return len(calls)


def _plan(
    call: Editing, case: Case, worlds: World, index: int, settings: EpisodeSettings
) -> list[Edit] | str | ToolAnswer:
    if isinstance(call, EditTool):
        plan: list[Edit] | str = [edit := call.edit(case)]
        if isinstance(call, Add) and edit.asset == NO_ASSET:
            return refusal_of(call.asset, case)
    else:
        call._settings, world = settings, take(worlds, index)
        with users_code(f"the tool {call.name}"):
            if call._answers():
                return answer_of(call, case, world, settings.image_size)
            given = call.edits(case, world)
            plan = given if isinstance(given, str) else list(given)
            if isinstance(plan, list) and not all(isinstance(each, Edit) for each in plan):
                raise TypeError("edits must return a list of Edit, or a reason to refuse")
    if isinstance(plan, str):
        return plan
    if settings.protected or settings.protect_unnamed:
        kept = _protected_ids(case, settings.protected, settings.protect_unnamed)
        if any(edit.op != Op.ADD and int(edit.target) in kept for edit in plan):
            return "that object is protected"
    return plan


@functools.lru_cache(maxsize=256)
def _protected_ids(case: Case, listed: tuple[str, ...], unnamed: bool) -> frozenset[int]:
    """Returns the ids of the protected initial objects. They follow from what the policy can read,
    and never from the criteria."""
    world = case.world
    request, assets = case.request.casefold(), case.library.assets

    def is_protected(name: str, asset: int) -> bool:
        categories = assets[asset].category.split(".") if 0 <= asset < len(assets) else []
        is_unnamed = case.route == "verified" and name.casefold() not in request
        return bool({name, *categories} & set(listed)) or (unnamed and is_unnamed)

    rows = zip(world.instance_id.tolist(), world.name.tolist(), world.asset.tolist(), strict=True)
    return frozenset(n for n, name, asset in rows if is_protected(case.catalog.name(name), asset))


def _results(
    calls: Iterable[tuple[Editing, Size]], ran: Iterator[tuple[Edit, Status]], next_id: int
) -> list[Result]:
    results: list[Result] = []
    for call, size in calls:
        if isinstance(size, ToolAnswer):
            results.append(size)
        elif isinstance(size, str):
            results.append(f"error: {size}")
        elif isinstance(call, EditTool):
            edit, status = next(ran)
            results.append(call.result(status, next_id))
            next_id += int(edit.op) == Op.ADD and status == Status.DONE
        else:
            own = list(itertools.islice(ran, size))
            done = [edit for edit, status in own if status == Status.DONE]
            new_ids = range(next_id, next_id + sum(int(edit.op) == Op.ADD for edit in done))
            next_id = new_ids.stop
            said = [call._report(done, new_ids)] if done or not own else []
            errors = dict.fromkeys(f"error: {FAILURES[status]}" for _, status in own if status)
            results.append("; ".join([*said, *errors]))
    return results
