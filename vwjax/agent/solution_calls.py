"""Writes a case's solution as a reply, in either dialect."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from vwjax.agent.calls import format_call
from vwjax.agent.released.calls import calls_between
from vwjax.data import maps
from vwjax.data.case import Case, Step
from vwjax.data.queries import labels_of
from vwjax.data.value_types import unwrapped
from vwjax.utils.files import JsonObject

Elements = dict[int, maps.Element]  # by instance id; added ones count down from -1

_NUMBERS = {"add": "x y z yaw", "delete": "", "rotate": "degrees", "translate": "dx dy dz"}
_NUMBERS |= {"row": "x0 y0 x1 y1 yaw", "ring": "x y radius", "scatter": "x0 y0 x1 y1"}
_STAGES = {"ground": "lay the ground", "buildings": "put up the buildings", "detail": "add detail"}


def solution_text(case: Case, steps: Sequence[Step] | None = None) -> str:
    steps = case.solution if steps is None else steps
    calls = (
        [_pattern_call(*alike, len(list(own)))] if alike[0] else map(_call, own)
        for alike, own in groupby(steps, lambda step: (step.pattern, step.name))
    )
    return _thoughts(case, steps) + "".join(chain.from_iterable(calls))


def _thoughts(case: Case, steps: Sequence[Step]) -> str:
    """Restates the request in its own words, with the name just before its id, as in the map.

    A small model can learn each of these words by copying, and then the call from them.
    """
    if not steps:
        raise ValueError(f"case {case.id} has no known solution")
    if steps[0].stage:
        stages = groupby(steps, lambda step: _STAGES.get(step.stage or "", step.stage))
        said = (f" {aim}: {', '.join(dict.fromkeys(s.name for s in own))}" for aim, own in stages)
        return f"<think>{';'.join(said)}</think>"
    thoughts = (_thought(case, step) for step in steps if step.thought != "")
    joined = "".join(f" {each}" + ";" * (not each.endswith(".")) for each in thoughts)
    return f"<think>{joined.removesuffix(';')}</think>"


def _thought(case: Case, step: Step) -> str:
    manner = step.manner
    if step.relation:
        world = case.world
        way, anchor = step.relation.rsplit(maxsplit=1)
        name = case.catalog.name(int(world.name[world.instance_id == int(anchor)][0]))
        manner = f"{way} {name} {anchor}"
    words = (step.kind, step.name, step.instance_id, manner)
    return step.thought or " ".join(str(word) for word in words if word is not None)


def _call(step: Step) -> str:
    if step.relation:
        return format_call("asset_place", {"asset": step.name, "relation": step.relation})
    subject: JsonObject = {"asset": step.name} if step.kind == "add" else {"id": step.instance_id}
    numbers = dict(zip(_NUMBERS[step.kind].split(), step.vector, strict=False))
    if step.selector:
        subject["at" if step.kind == "add" else "id"] = step.selector
        numbers = {key: value for key, value in numbers.items() if key not in ("x", "y")}
    if step.stage:
        numbers = {key: _short(value) for key, value in numbers.items() if value or key in "xy"}
    return format_call(f"asset_{step.kind}", subject | numbers)


def _short(number: float) -> float:
    return int(number) if number % 1 == 0 else number


def _pattern_call(pattern: tuple[str, tuple[float, ...]] | None, name: str, count: int) -> str:
    assert pattern is not None
    numbers = dict(zip(_NUMBERS[pattern[0]].split(), map(_short, pattern[1]), strict=True))
    return format_call(f"asset_{pattern[0]}", {"asset": name, "count": count, **numbers})


def released_solution_text(case: Case, steps: Sequence[Step]) -> str:
    nameless = [replace(step, instance_id=None) for step in steps]
    if labels_of(case.query).hides_yaw:  # a correction then turns from the yaw that it finds
        world, source = case.world.replace(rotation=0 * case.world.rotation), case.source
        case = replace(case, world=world, source=maps.without_rotations(source))
    return _thoughts(case, nameless) + released_calls(*elements_around(case, steps))


def released_calls(before: Elements, after: Elements) -> str:
    calls = calls_between(before, after)
    return "".join(format_call(each["name"], each["arguments"]) for each in calls)


def elements_around(case: Case, steps: Sequence[Step]) -> tuple[Elements, Elements]:
    """Returns the elements of the initial map, and the elements after the steps."""
    world = case.world
    ids = world.instance_id.tolist()
    before = {
        number: element
        for number, (_, element) in zip(ids, maps.elements(case.source), strict=True)
    }
    after = copy.deepcopy(before)
    for count, step in enumerate(steps):
        vector, number = [*step.vector, 0, 0, 0][:3], step.instance_id or 0
        if step.kind == "add" and (wanted := case.catalog.wanted(step.name)):
            name, offer = wanted
            extend = np.divide(offer.size, case.extend_scale).round(4).tolist()
            after[-1 - count] = {
                "name": name,
                "type_id": offer.asset_id,
                "pos": vector,
                "Extend": extend,
            } | ({"rotate": [0, 0, step.vector[3]]} if step.vector[3:] else {})
        elif step.kind == "delete":
            del after[number]
        elif step.kind == "translate":
            after[number]["pos"] = np.add(unwrapped(after[number]["pos"]), vector).round(4).tolist()
        elif step.kind == "rotate":
            *tilt, yaw = world.rotation[ids.index(number)].tolist()
            after[number]["rotate"] = [*tilt, round(yaw + vector[0], 4) % 360]
    return before, after
