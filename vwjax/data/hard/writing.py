"""Turns drafts into hard cases, and keeps only those that the verifier bears out."""

import random
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from vwjax.data.case import Step
from vwjax.data.datasets.hard_records import HardRecord
from vwjax.data.hard.puzzle import Brief, HardType, Piece, Puzzle
from vwjax.data.hard.stock import Picker, Stock
from vwjax.data.hard.trials import flat_map
from vwjax.data.library import Library
from vwjax.data.maps import read_world
from vwjax.data.worlds.site import Thing
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.wording import Wording
from vwjax.sim.world import stack_worlds
from vwjax.utils.files import JsonObject
from vwjax.verifier.goals import MAX_OBJECTS, check_goals
from vwjax.verifier.rules import StrictRules

_DEMANDING_TRIES, _TRIES = 30, 60
_KINDS_A_LEVEL = 10  # a stock with fewer would run out of names
_RULES = StrictRules()


def write_hard(
    kind: str, form: HardType, level: int, stock: Stock, split: str, world: str, seed: object
) -> list[HardRecord]:
    """Writes a case or twins in a new world, whose id is `world`. It returns none if the stock
    allows none. The same arguments always give the same cases."""
    draw = random.Random(f"hard-{seed}-{world}")
    for tried in range(_TRIES):
        is_demanding = tried < _DEMANDING_TRIES
        is_lettered = not is_demanding or len(stock.kinds) < _KINDS_A_LEVEL * level
        picker, say = Picker(stock, draw, is_lettered), Wording(split, draw)
        try:
            puzzles = form.draft(
                Brief(level, picker, draw, say, form.view_size(level), is_demanding)
            )
        except UnmetError:
            continue
        if len(puzzles[0].pieces) > MAX_OBJECTS:
            continue
        # The map's order must not say which objects the request is about.
        order = draw.sample(range(len(puzzles[0].start)), len(puzzles[0].start))
        labels = {"query_type": kind, "level": level, "view_size": list(form.view_size(level))}
        labels |= {"twins": world} if form.has_twins else {}
        records = [
            _record(world + letter * form.has_twins, world, labels, puzzle, order)
            for letter, puzzle in zip("ab", puzzles, strict=False)
        ]
        pairs = zip(records, puzzles, strict=True)
        if all(_is_borne_out(*each, puzzles, stock.library) for each in pairs):
            return records
    return []


def _record(
    case_id: str, world: str, labels: JsonObject, puzzle: Puzzle, order: Sequence[int]
) -> HardRecord:
    present = [each for each in puzzle.pieces if each.start]
    present = [present[number] for number in order]
    pieces = present + [each for each in puzzle.pieces if not each.start]
    kept = [each for each in pieces if each.end]
    objects = [
        aim.element() | each.freedom | ({"on": kept.index(each.on)} if each.on else {})
        for each in kept
        if (aim := each.aim or each.end)
    ]
    marks = {"marks": [each.model_dump(mode="json") for each in puzzle.marks]}
    goal = {"type": "goal", "objects": objects} | puzzle.goal | (marks if puzzle.marks else {})
    query = {
        "task_setting": "refine",
        **labels,
        "description": puzzle.text,
        "referents": puzzle.referents,
        "hides_yaw": puzzle.hides_yaw,
        "objects_allowed": len(pieces) - len(present),
        "constraints": [goal],
    }
    things = sorted(puzzle.start + puzzle.answer(), key=lambda each: each.name)
    return HardRecord(
        id=case_id,
        world=world,
        query={key: value for key, value in query.items() if value},
        map=flat_map([each.start for each in present if each.start], puzzle.side),
        components={each.name: _component(each) for each in things},
        solution=[step for n, each in enumerate(pieces, start=1) for step in _steps(each, n)],
    )


def _component(thing: Thing) -> JsonObject:
    box = [round(100 * side, 2) for side in thing.size]
    return {"name": thing.name, "typeId": thing.element()["typeId"], "box": box}


def _steps(piece: Piece, instance_id: int) -> list[Step]:
    start, end = piece.start, piece.end
    if start is None:
        assert end is not None
        pose = _written([*end.place, end.yaw][: 4 if end.yaw else 3 if end.z else 2])
        manner = ", ".join(map("{} {}".format, ("x", "y", "z", "yaw"), pose))
        return [Step("add", end.name, None, pose, manner)]
    if end is None:
        return [Step("delete", start.name, instance_id)]
    offset = _written(np.subtract(end.place, start.place)[: 2 + (end.z != start.z)])
    turn = _written([(end.yaw - start.yaw + 180) % 360 - 180])
    steps = [
        Step("translate", start.name, instance_id, offset),
        Step("rotate", start.name, instance_id, turn),
    ]
    return [step for step in steps if any(step.vector)]


def _written(numbers: Any) -> tuple[float, ...]:
    rounded = (round(float(number), 2) for number in numbers)
    return tuple(int(number) if number.is_integer() else number for number in rounded)


def _is_borne_out(
    record: HardRecord, puzzle: Puzzle, twins: Sequence[Puzzle], library: Library
) -> bool:
    """Whether the puzzle's right answers pass, and its wrong ones fail. Doing nothing is wrong, and
    so is its twin's answer."""
    case = record.case(library)
    right = [puzzle.answer(each) for each in [{}, *puzzle.right]]
    wrong = [puzzle.start, *map(puzzle.answer, puzzle.wrong)]
    wrong += [each.answer() for each in twins if each is not puzzle]
    worlds = [read_world(flat_map(each, puzzle.side), case.catalog, 1.0) for each in right + wrong]
    assert case.goal is not None
    goals = jax.tree.map(lambda each: np.stack([each] * len(worlds)), case.goal.wanted)
    passed = check_goals(stack_worlds(worlds), goals, _RULES).passed
    return passed.tolist() == [True] * len(right) + [False] * len(wrong)
