"""Loads precise-edit cases as arrays, for an environment to draw its problems from."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.data.case import Case, Step
from vwjax.data.solutions import with_solution
from vwjax.envs.actions import Action
from vwjax.envs.editing import EditRequest, Selector
from vwjax.envs.problems import Problem
from vwjax.envs.specs import Ranges
from vwjax.sim.edits import Edit, Op
from vwjax.sim.world import NO_ASSET, World, stack_worlds, take
from vwjax.utils.errors import InputError, located
from vwjax.verifier.criteria import Kind, columns_of, stack_criteria
from vwjax.verifier.rules import StrictRules

_INTEGER, _NO_NAME, _POINT, _REAL = np.int32(0), np.int32(NO_ASSET), np.zeros(3), np.float64(0)
_ACTION = {"op": _INTEGER, "slot": _INTEGER, "offer": _INTEGER, "vector": _POINT, "degrees": _REAL}
_REQUEST = {
    "op": _INTEGER,
    "selector": np.int32(Selector.POSITION),
    "degrees": _REAL,
    **dict.fromkeys(("name", "anchor", "added"), _NO_NAME),
    **dict.fromkeys(("place", "offset"), _POINT),
}


class CaseTable:
    """A generator that draws one of the cases. Their requests are text, so the structured request
    gives each object by its position."""

    def __init__(
        self, cases: Sequence[Case], room: int, size: tuple[int, int], has_views: bool
    ) -> None:
        """Stacks cases into arrays. `size` is that of the views, whether or not they are drawn."""
        if not cases:
            raise InputError("cases: there are none")
        self._library = cases[0].library
        solutions = [self._solution(case, has_views) for case in cases]
        names = [_offered(case, steps) for case, steps in zip(cases, solutions, strict=True)]
        longest = max(map(len, solutions))
        rows = [
            [_row(case, step, offered) for step in steps] + [{}] * (longest - len(steps))
            for case, steps, offered in zip(cases, solutions, names, strict=True)
        ]

        def stacked(trees: Sequence[Any]) -> Any:
            return jax.tree.map(lambda *arrays: np.stack(arrays), *trees)

        offers = [
            [case.add_edit(name, (0, 0, 0)) for name in offered]
            for case, offered in zip(cases, names, strict=True)
        ]
        self.problems = Problem(
            world=stack_worlds([case.world for case in cases], room=room),
            request=stacked([EditRequest(**columns_of(each, _REQUEST)) for each in rows]),
            offers=Edit.stack(offers),
            solution=stacked([Action(**columns_of(each, _ACTION)) for each in rows]),
            criteria=stack_criteria([case.criteria for case in cases]),
            cameras=stacked([case.cameras(size) for case in cases]),
            case_number=np.arange(len(cases), dtype=np.int32),  # type: ignore[arg-type]
        )

    def __call__(self, key: jax.Array) -> Problem:
        number = jax.random.randint(key, (), 0, len(self.problems.world.active))
        return take(jax.tree.map(jnp.asarray, self.problems), number)

    @functools.cached_property
    def ranges(self) -> Ranges:
        """The least and greatest value of each field of a first observation, over the cases."""
        worlds, offers, request = self.problems.world, self.problems.offers, self.problems.request
        corners = np.clip(worlds.bounds[..., :2], -StrictRules.reach, StrictRules.reach)
        fields = {
            **dict.fromkeys(("name", "offer_name"), (worlds.name, offers.name, NO_ASSET)),
            **dict.fromkeys(("size", "offer_size"), (worlds.size, offers.size)),
            "position": (worlds.position, corners, 0),
            "yaw": (worlds.rotation[..., 2], 0, 360),
            "bounds": (worlds.bounds,),
            **{f"request.{name}": (each,) for name, each in vars(request).items()},
        }
        values = {path: np.hstack(list(map(np.ravel, own))) for path, own in fields.items()}
        return {path: (each.min().item(), each.max().item()) for path, each in values.items()}

    def in_use(self) -> World:
        """Returns worlds whose slots list every asset that is in a case or on offer, so that no
        other mesh need be read."""
        worlds, offers = self.problems.world, self.problems.offers
        extra = {"active": offers.op == Op.ADD, "asset": offers.asset, "name": offers.name}
        joined = {key: np.hstack([getattr(worlds, key), each]) for key, each in extra.items()}
        return worlds.replace(**joined)

    def _solution(self, case: Case, has_views: bool) -> tuple[Step, ...]:
        with located(f"cases: {case.id}"):
            if case.library is not self._library:
                raise InputError("all cases must share a library")
            if case.route != "verified" or (case.criteria.kind == Kind.UNKNOWN).any():
                raise InputError(
                    "only precise edits with built-in criteria can be loaded as arrays"
                )
            if has_views and case.scattered:
                raise InputError("a world with scatter rules can be loaded only with views=()")
            if not (steps := with_solution(case).solution):
                raise InputError("its criteria name an object that is not there or not on offer")
        return steps


def _offered(case: Case, solution: Sequence[Step]) -> list[str]:
    """Returns the names that a case offers: those on its whitelist, or if the whole library is
    open, those in its world and its solution."""
    present = map(case.catalog.name, case.world.name.tolist())
    names = {*(case.catalog.whitelist or present), *(s.name for s in solution if s.kind == "add")}
    return sorted(filter(case.catalog.offer, names))


def _row(case: Case, step: Step, offered: list[str]) -> dict[str, object]:
    """Returns one step's fields, for both an `Action` and an `EditRequest`."""
    op, name, vector = Op[step.kind.upper()], case.catalog.name_number(step.name), (*step.vector, 0)
    if op == Op.ADD:
        place = vector[:3]
        return {
            "op": op,
            "offer": offered.index(step.name),
            "added": name,
            "vector": place,
            "place": place,
        }
    slot = int(np.argmax(case.world.instance_id == step.instance_id))
    row: dict[str, object] = {
        "op": op,
        "slot": slot,
        "name": name,
        "place": case.world.position[slot],
    }
    if op == Op.TRANSLATE:
        return row | {"vector": vector[:3], "offset": vector[:3]}
    return row | {"degrees": vector[0]}
