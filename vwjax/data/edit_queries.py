"""Precise edit queries, made by perturbing a seed world."""

import random
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from vwjax.data import maps
from vwjax.data.case import Case, EditKind, Step, catalog_for
from vwjax.data.library import Library, builtin_library
from vwjax.data.queries import read_criteria
from vwjax.data.seed_worlds import Placed, SeedWorld, free_spot, is_free, seed_world
from vwjax.errors import InputError

Split = Literal["sft", "rl", "test"]

EDIT_KINDS: tuple[EditKind, ...] = get_args(EditKind)
DIRECTIONS = {"right": (1, 0), "left": (-1, 0), "forward": (0, 1), "back": (0, -1)}
TURNS = {"clockwise": 1, "counterclockwise": -1}
DISTANCES = range(1, 7)
ANGLES = (15, 30, 45, 60, 75, 90, 120, 135, 150)
WORDINGS: dict[EditKind, tuple[str, ...]] = {
    "add": (
        "Add a new {name} at x {x}, y {y}.",
        "Place one {name} at x {x}, y {y}.",
        "At x {x}, y {y}, put one {name}.",
    ),
    "delete": ("Delete {it}.", "Remove {it}.", "Take {it} away."),
    "rotate": (
        "Turn {it} {angle} degrees {turn}.",
        "Rotate {it} {turn} by {angle} degrees.",
        "Give {it} a {turn} turn of {angle} degrees.",
    ),
    "translate": (
        "Move {it} {distance} m {direction}.",
        "Shift {it} {direction} by {distance} m.",
        "Push {it} {distance} m {direction}.",
    ),
}


@dataclass(frozen=True)
class _Perturbation:
    step: Step
    criterion: dict[str, Any]
    words: dict[str, object]
    occupies: Placed | None = None


def generate_case(
    index: int,
    *,
    split: Split = "test",
    seed: int = 0,
    objects: int = 6,
    edits: int = 1,
    library: Library | None = None,
) -> Case:
    """Case number `index` of an endless split, with its criteria and an oracle's solution.

    Every case has a seed world of its own. First edits take the four kinds in turn.
    """
    if split not in get_args(Split):
        raise InputError(f"split must be sft, rl or test, not {split!r}")
    if not 1 <= edits <= min(objects, 4) or objects > maps.MAX_ELEMENTS:
        raise InputError(f"need 1 to 4 edits, and as many objects or more, to {maps.MAX_ELEMENTS}")
    case_id = f"{split}-{seed}-{index}"
    draw, library = random.Random(case_id), library or builtin_library()
    kinds = [EDIT_KINDS[index % len(EDIT_KINDS)], *draw.choices(EDIT_KINDS, k=edits - 1)]
    changes = None
    while changes is None:
        world = seed_world(library, objects, draw)
        changes = _perturb(world, kinds, draw)

    sentences = [draw.choice(WORDINGS[c.step.kind]).format(**c.words) for c in changes]
    criteria, steps = [c.criterion for c in changes], [c.step for c in changes]
    return case_of(case_id, world, library, " ".join(sentences), criteria, steps)


def case_of(
    case_id: str,
    world: SeedWorld,
    library: Library,
    request: str,
    criteria: list[dict[str, Any]],
    solution: list[Step],
) -> Case:
    query = {
        "task_setting": "refine",
        "verifier_type": "verified",
        "theme": world.theme,
        "description": request,
        "verification_criteria": criteria,
    }
    source = world.as_map()
    catalog = catalog_for(source, library, {})
    tallest = max(each.asset.size[2] for each in world.objects)
    return Case(
        id=case_id,
        world=maps.read_world(source, catalog, 1.0, [each.instance_id for each in world.objects]),
        criteria=read_criteria(query, catalog),
        query=query,
        source=source,
        catalog=catalog,
        solution=tuple(solution),
        focus=np.array([[0, 0, 0], [world.side, world.side, tallest]]),
    )


def _perturb(
    world: SeedWorld, kinds: list[EditKind], draw: random.Random
) -> list[_Perturbation] | None:
    """One change a kind, each to another object, or None if this world has no room for them."""
    taken, changes = list(world.objects), []
    names = [each.asset.name for each in taken]
    for kind, subject in zip(kinds, draw.sample(taken, len(kinds)), strict=True):
        if kind == "add":
            change = _add(world, taken, draw)
        elif kind == "translate":
            change = _translate(world, subject, taken, draw)
        else:
            change = _rotate(subject, draw) if kind == "rotate" else _delete(subject)
        if change is None:
            return None
        if change.occupies:
            taken.append(change.occupies)
        name = subject.asset.name
        place = "" if names.count(name) == 1 else f" at x {subject.x}, y {subject.y}"
        changes.append(replace(change, words={**change.words, "it": f"the {name}{place}"}))
        names += [change.step.name] * (kind == "add")
    return changes


def _place(placed: Placed) -> list[float]:
    return [float(placed.x), float(placed.y), 0.0]


def _add(world: SeedWorld, taken: list[Placed], draw: random.Random) -> _Perturbation | None:
    asset = draw.choice(world.assets)
    spot = free_spot(asset, world.side, taken, draw)
    if spot is None:
        return None
    added = Placed(asset, 0, *spot, 0)
    criterion = {
        "type": "proximity",
        "expected_element_name": asset.name,
        "expected_pos": _place(added),
        "acceptance_radius": 0.5,
    }
    words = {"name": asset.name, "x": added.x, "y": added.y}
    return _Perturbation(
        Step("add", asset.name, None, spot, f"x {added.x}, y {added.y}"), criterion, words, added
    )


def _delete(subject: Placed) -> _Perturbation:
    name = subject.asset.name
    criterion = {"type": "exact_match", "expected_name": name, "expected_pos": _place(subject)}
    return _Perturbation(Step("delete", name, subject.instance_id), criterion, {})


def _rotate(subject: Placed, draw: random.Random) -> _Perturbation:
    angle, turn = draw.choice(ANGLES), draw.choice(list(TURNS))
    step = Step(
        "rotate", subject.asset.name, subject.instance_id, (angle * TURNS[turn],), f"{turn} {angle}"
    )
    criterion = {
        "type": "rotation_z",
        "element_name": step.name,
        "original_pos": _place(subject),
        "expected_rotate": [0, 0, (subject.yaw + step.vector[0]) % 360],
    }
    return _Perturbation(step, criterion, {"angle": angle, "turn": turn})


def _translate(
    world: SeedWorld, subject: Placed, taken: list[Placed], draw: random.Random
) -> _Perturbation | None:
    distance, direction = draw.choice(DISTANCES), draw.choice(list(DIRECTIONS))
    dx, dy = (distance * unit for unit in DIRECTIONS[direction])
    moved = replace(subject, x=subject.x + dx, y=subject.y + dy)
    others = [each for each in taken if each is not subject]
    if not is_free(moved.asset, moved.x, moved.y, world.side, others):
        return None
    step = Step(
        "translate", subject.asset.name, subject.instance_id, (dx, dy), f"{direction} {distance}"
    )
    criterion = {
        "type": "position_delta",
        "element_name": step.name,
        "original_pos": _place(subject),
        "expected_pos": _place(moved),
    }
    return _Perturbation(step, criterion, {"distance": distance, "direction": direction}, moved)
