"""The edit tools under `episode.selectors`, which take a selector in place of an id or a place."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

import jax
import numpy as np
from pydantic import Field, model_validator

from vwjax.agent import tools
from vwjax.agent.reasoning.selectors import read_selector
from vwjax.data.case import Case
from vwjax.sim.edits import Edit
from vwjax.sim.world import NO_ASSET, World
from vwjax.verifier.selecting import Choice, Query, select

_CHOICES = {
    "extreme": Choice.EXTREME,
    "position": Choice.AT,
    "farthest": Choice.FARTHEST,
    **dict.fromkeys(("nearest", "between"), Choice.NEAREST),
}
_OBJECT_EXAMPLES = "oak, leftmost oak, nearest oak to well, oak between well and barn"
_PLACE_EXAMPLES = "2 m left of the well, midway between the well and the barn"
_Words = Annotated[str, Field(max_length=300)]
_Id = Annotated[int, Field(ge=0, lt=2**31)]
_OBJECT = Field(description=f"The object's id in the map, or words such as: {_OBJECT_EXAMPLES}")


def resolve(words: str, case: Case, world: World, is_place: bool) -> dict[str, Any] | str:
    """Returns the arguments that a selector stands for, or why it has no one meaning."""
    names = {case.catalog.name(n): n for n in np.asarray(world.name)[world.active].tolist()}
    if not (selector := read_selector(words, names, is_place)):
        examples = _PLACE_EXAMPLES if is_place else _OBJECT_EXAMPLES
        return f"a selector uses the map's names, and reads like: {examples}"
    count = len(selector.landmarks)
    numbers: Any = (
        np.int32(_CHOICES.get(selector.kind, Choice.ONLY)),
        np.int32(names.get(selector.name or "", -1)),
        np.array([*(names[each] for each in selector.landmarks), -1, -1][:2], np.int32),
        (np.arange(2) < count) / max(count, 1),
        np.array(selector.vector),
    )
    found = jax.device_get(select(world, Query(*numbers)))
    for name, namesakes in zip(selector.landmarks, found.namesakes, strict=False):
        if namesakes != 1:
            return f"a landmark must be the only object of its name, and {name} is not"
    if is_place:
        return dict(zip("xy", found.point.astype(float).round(4).tolist(), strict=True))
    if found.matches != 1:
        return f"{found.matches} objects fit that selector, and one must"
    return {"id": int(found.instance_id)}


class _Selecting(tools.WorldTool):
    plain: ClassVar[type[tools.EditTool]]

    def edits(self, case: Case, world: World) -> Sequence[Edit] | str:
        given = self.model_dump(exclude_none=True)
        if isinstance(words := given.pop("at", given.get("id")), str):
            if isinstance(meant := resolve(words, case, world, "id" not in given), str):
                return meant
            given |= meant
        edit = self.plain(**given).edit(case)
        is_refused = "asset" in given and edit.asset == NO_ASSET
        return tools.refusal_of(given["asset"], case) if is_refused else [edit]


class Add(_Selecting):
    """Add an asset, with the middle of its base at x, y, z. Words in `at` may replace x and y."""

    name, plain = tools.Add.name, tools.Add
    asset: str = Field(description="The asset's name")
    at: _Words | None = Field(default=None, description=f"Words such as: {_PLACE_EXAMPLES}")
    x: float | None = None
    y: float | None = None
    z: float = 0.0
    yaw: float = 0.0

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if [self.x, self.y].count(None) != (0 if self.at is None else 2):
            raise ValueError("give either at, or x and y")
        return self


class Delete(_Selecting):
    """Delete an object. Its id may be words, such as: the oak nearest to the well."""

    name, plain = tools.Delete.name, tools.Delete
    id: _Id | _Words = _OBJECT


class Rotate(_Selecting):
    """Turn an object where it stands. Positive degrees are clockwise from above."""

    name, plain = tools.Rotate.name, tools.Rotate
    id: _Id | _Words = _OBJECT
    degrees: float


class Translate(_Selecting):
    """Move an object by an offset in metres."""

    name, plain = tools.Translate.name, tools.Translate
    id: _Id | _Words = _OBJECT
    dx: float = 0.0
    dy: float = 0.0
    dz: float = 0.0


SELECTOR_TOOLS: dict[str, type[tools.Tool]] = {t.name: t for t in (Add, Delete, Rotate, Translate)}
