"""The `paper` dialect's tools: their arguments, and the edits that they compile to."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from vwjax.agent.settings import EpisodeSettings
from vwjax.data.cards import SizeClass
from vwjax.data.case import Case
from vwjax.data.everyday import kinds_like
from vwjax.retriever.index import MAX_QUERY_LENGTH
from vwjax.sim.edits import Edit, Status
from vwjax.sim.world import World

MAX_HITS = 100
NOT_OFFERED = "that asset is not on offer"
FAILURES = {
    Status.UNKNOWN_ID: "no object has that id",
    Status.NOT_ALLOWED: "a scatter can only be deleted",
    Status.WORLD_FULL: "the world is full",
    Status.NOT_FINITE: "a number is too large or not finite",
}
_ID = Field(ge=0, lt=2**31, description="The object's id in the map")


def refusal_of(name: str, case: Case) -> str:
    """Says that an asset cannot be added, and in a construction how to find one."""
    if case.route != "generate":
        return NOT_OFFERED
    like = " or ".join(kinds_like(case.library, name)) or "the kind of thing that you want"
    return f"no asset has that name; search with asset_retrieve for {like}"


def _whole(value: object) -> object:
    if isinstance(value, list):
        return list(map(_whole, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


class Tool(BaseModel):
    """The base class of tools. A subclass's docstring and fields are the description and schema
    that a model is shown."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)
    name: ClassVar[str]

    @model_validator(mode="wrap")
    @classmethod
    def _as_models_write(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        """Takes 17.0 for an integer, and null for an argument that is left out."""
        try:
            return validate(given)
        except ValidationError as error:
            if not isinstance(given, dict):
                raise
            refused = {each["loc"][0] for each in error.errors() if each["loc"]}
        kept = {key: each for key, each in given.items() if each is not None or key not in refused}
        return validate(
            {key: _whole(each) if key in refused else each for key, each in kept.items()}
        )


class Search(Tool):
    if TYPE_CHECKING:  # a subclass declares it, after its own first argument
        top_k: int | None

    @property
    def text(self) -> str:
        raise NotImplementedError

    @property
    def size_classes(self) -> list[str]:
        raise NotImplementedError


class EditTool(Tool):
    def edit(self, case: Case) -> Edit:
        raise NotImplementedError

    def result(self, status: Status, new_id: int) -> str:
        return "done" if status == Status.DONE else f"error: {FAILURES[status]}"


class WorldTool(Tool):
    """The base class of a tool that reads the world, and edits it or answers a question.

    A subclass sets `name`, declares its arguments as pydantic fields, and implements either `edits`
    or `answer`. Its docstring is the description that the model is shown. Name it in
    `episode.tools` as `FILE.py:CLASS`.
    """

    _settings: EpisodeSettings  # the episode's, set before each call

    def answer(self, case: Case, world: World) -> str | np.ndarray | tuple[str, np.ndarray]:
        """Answers one call without changing anything. The arguments are those of `edits`.

        Returns:
            Text, a picture as uint8 [H, W, 3] or two as [2, H, W, 3], or both. A picture is fitted
            to the size of the
                policy's images, and follows the views in its next observation.
        """
        raise NotImplementedError

    @classmethod
    def _answers(cls) -> bool:
        return cls.answer is not WorldTool.answer

    def edits(self, case: Case, world: World) -> Sequence[Edit] | str:
        """Decides what one call does.

        Args:
            case: The case that is being played.
            world: The world on the host, as the turn's earlier calls have left it. It must not be
                changed.

        Returns:
            The edits to make in order, or a message that tells the agent why the call is refused.
        """
        raise NotImplementedError

    def _report(self, done: Sequence[Edit], new_ids: range) -> str:
        if not new_ids:
            return "done"
        return f"added {new_ids[0]}" + f" to {new_ids[-1]}" * (len(new_ids) > 1)


class Add(EditTool):
    """Add an asset, with the middle of its base at x, y, z."""

    name = "asset_add"
    asset: str = Field(description="The asset's name")
    x: float
    y: float
    z: float = 0.0
    yaw: float = 0.0

    def edit(self, case: Case) -> Edit:
        return case.add_edit(self.asset, (self.x, self.y, self.z), self.yaw)

    def result(self, status: Status, new_id: int) -> str:
        if status == Status.NOT_ALLOWED:
            return f"error: {NOT_OFFERED}"
        return f"added {new_id}" if status == Status.DONE else super().result(status, new_id)


class Delete(EditTool):
    """Delete an object."""

    name = "asset_delete"
    id: int = _ID

    def edit(self, case: Case) -> Edit:
        return Edit.delete(self.id)


class Rotate(EditTool):
    """Turn an object where it stands. Positive degrees are clockwise from above."""

    name = "asset_rotate"
    id: int = _ID
    degrees: float

    def edit(self, case: Case) -> Edit:
        return Edit.rotate(self.id, self.degrees)


class Translate(EditTool):
    """Move an object by an offset in metres."""

    name = "asset_translate"
    id: int = _ID
    dx: float = 0.0
    dy: float = 0.0
    dz: float = 0.0

    def edit(self, case: Case) -> Edit:
        return Edit.translate(self.id, (self.dx, self.dy, self.dz))


class Retrieve(Search):
    """Search the asset library. Add what it finds by its name or id."""

    name = "asset_retrieve"
    query: str = Field(
        min_length=1, max_length=MAX_QUERY_LENGTH, description="A thing, such as: red wooden barrel"
    )
    top_k: int | None = Field(default=None, ge=1, le=MAX_HITS)
    size_class: SizeClass | None = None

    @property
    def text(self) -> str:
        return self.query

    @property
    def size_classes(self) -> list[str]:
        return [self.size_class] if self.size_class else []


EDIT_TOOLS: dict[str, type[Tool]] = {tool.name: tool for tool in (Add, Delete, Rotate, Translate)}
TOOLS: dict[str, type[Tool]] = {Retrieve.name: Retrieve, **EDIT_TOOLS}
