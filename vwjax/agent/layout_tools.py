"""Tools that find free spots for the agent. `episode.tools` turns each on."""

import math
import re
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
from pydantic import Field, model_validator

from vwjax.agent.observations import number_text
from vwjax.agent.tools import FAILURES, Tool, WorldTool, refusal_of
from vwjax.data.case import DIRECTIONS, Case
from vwjax.sim.edits import Edit, Op, Status, step
from vwjax.sim.world import NO_ASSET, Exempt, World
from vwjax.verifier.placing import fit_in_order, held_up, nearest_spot
from vwjax.verifier.shape_tables import shapes_for, without_shapes

MAX_COUNT = 2000
_FAR = 1e5
_TRIES_EACH = 16  # random spots for each object of a scatter
_WAYS = {
    **{f"{word} of": way for word, way in DIRECTIONS.items()},
    "in front of": DIRECTIONS["forward"],
    "behind": DIRECTIONS["back"],
    **dict.fromkeys(("near", "from", "on"), (0, 0)),
}
_RELATION = re.compile(
    rf"(?:([0-9]{{1,5}}(?:\.[0-9]*)?) ?m )?(?:to the )?({'|'.join(_WAYS)}) ([0-9]{{1,9}})"
)
_ASSET = Field(description="The asset's name")
_COUNT = Field(ge=1, le=MAX_COUNT)
_PLACE = Field(ge=-_FAR, le=_FAR, allow_inf_nan=False)

_step = jax.jit(step)


class Place(WorldTool):
    """Add an asset, or move the object with an id, to the nearest free and supported spot to
    where a relation points."""

    name = "asset_place"
    asset: str | None = Field(default=None, description="The name of an asset to add")
    id: int | None = Field(default=None, ge=0, lt=2**31, description="An object to move")
    relation: str = Field(
        max_length=100,
        description="To another object's id, such as: 2 m left of 17, right of 17, in front of 17, "
        "behind 17, near 17, 3 m from 17, on 17. A distance is between their middles",
    )

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if (self.asset is None) == (self.id is None):
            raise ValueError("give either asset or id")
        return self

    def edits(self, case: Case, world: World) -> Sequence[Edit] | str:
        if not (said := _RELATION.fullmatch(" ".join(self.relation.lower().split()))):
            return "the relation should read like: 2 m left of 17"
        # The solver takes the object as it would be in the world, so it is first put there.
        number = int(world.next_id) if self.id is None else self.id
        trial = Edit.translate(number, (0, 0, 0))
        if self.asset is not None:
            trial = case.add_edit(self.asset, (0, 0, 0))
        tried, status = jax.device_get(_step(world, trial))
        if status != Status.DONE:
            is_unknown = self.asset is not None and trial.asset == NO_ASSET
            return refusal_of(self.asset or "", case) if is_unknown else FAILURES[Status(status)]
        subject, anchor = (
            np.flatnonzero(tried.active & (tried.scatter == 0) & (tried.instance_id == each))
            for each in (number, int(said[3]))
        )
        if not len(anchor) or anchor[0] == subject[0]:
            return "the relation names no other object"
        way, distance = np.array(_WAYS[said[2]], float), float(said[1] or "nan")
        asked = (way, distance, said[2] == "on")
        slots, rules = (subject[0], anchor[0]), self._settings.strict
        held = held_up(tried.replace(active=tried.active & (tried.instance_id != number)), rules)
        scene = (*without_shapes(tried), held)
        spot, found = nearest_spot(*scene, *slots, *asked, shapes_for(tried), rules)
        if not found:
            return "there is no free spot there"
        position = np.asarray(spot, float).round(4)
        return [trial.replace(position=position - tried.position[subject[0]])]

    def _report(self, done: Sequence[Edit], new_ids: range) -> str:
        numbers = " ".join(map(number_text, np.asarray(done[0].position).tolist()))
        return f"added {new_ids[0]} at {numbers}" if done[0].op == Op.ADD else f"moved by {numbers}"


class _Pattern(WorldTool):
    asset: str = _ASSET
    count: int = _COUNT

    def spots(self, world: World, size: np.ndarray) -> np.ndarray:
        """Returns candidate spots [K, 3] as x, y and yaw, in the order to try them."""
        raise NotImplementedError

    def edits(self, case: Case, world: World) -> Sequence[Edit] | str:
        model: Any = case.add_edit(self.asset, (0, 0, 0))
        if model.asset == NO_ASSET:
            return refusal_of(self.asset, case)
        spots, most = (
            self.spots(world, model.size).round(2),
            max(16, 1 << (self.count - 1).bit_length()),
        )
        padded = np.full((most * _TRIES_EACH, 3), np.nan)
        padded[: len(spots)] = spots
        rules = self._settings.strict
        is_landform = model.exempt == Exempt.COLLISION and model.size[2] > rules.flat_height
        if model.exempt & Exempt.COLLISION and not is_landform:  # flat pieces lie under objects
            low, high = np.asarray(world.bounds)[:, :2]
            is_on_map = ((low <= padded[:, :2]) & (padded[:, :2] <= high)).all(-1)
            heights = np.where(is_on_map & (is_on_map.cumsum() <= self.count), 0, np.nan)
        else:
            shapes = shapes_for(world, assets=model.asset)
            asked = (held_up(world, rules), model.asset, model.size, padded, self.count, most)
            heights = np.asarray(fit_in_order(*without_shapes(world), *asked, shapes, rules), float)
        # It is added upright, as that is how it was fitted.
        edits = [
            model.replace(position=np.array([x, y, z]), rotation=np.array([0, 0, yaw]))
            for x, y, yaw, z in np.column_stack([padded, heights.round(3)])[heights >= 0].tolist()
        ]
        return edits or "there is no free spot there"

    def _report(self, done: Sequence[Edit], new_ids: range) -> str:
        short = f"; {self.count - len(done)} did not fit" * (len(done) < self.count)
        return super()._report(done, new_ids) + short


class _Between(_Pattern):
    x0: float = _PLACE
    y0: float = _PLACE
    x1: float = _PLACE
    y1: float = _PLACE


class Scatter(_Between):
    """Add many of an asset at random free spots on the ground, in the rectangle from x0, y0 to
    x1, y1."""

    name = "asset_scatter"

    def spots(self, world: World, size: np.ndarray) -> np.ndarray:
        draw = np.random.default_rng(int(world.next_id))  # so that an episode can be replayed
        low, high = np.array([[self.x0, self.y0, 0], [self.x1, self.y1, 360]])
        return low + (high - low) * draw.random((self.count * _TRIES_EACH, 3))


class Row(_Between):
    """Add an asset at even steps on the ground from x0, y0 to x1, y1, lying along the row. A
    spot that is taken is left out."""

    name = "asset_row"
    yaw: float | None = Field(default=None, ge=-_FAR, le=_FAR, description="If not along the row")

    def spots(self, world: World, size: np.ndarray) -> np.ndarray:
        yaw = math.degrees(math.atan2(self.y1 - self.y0, self.x1 - self.x0))
        yaw = yaw - 90 * bool(size[1] > size[0]) if self.yaw is None else self.yaw
        return np.linspace((self.x0, self.y0, yaw), (self.x1, self.y1, yaw), self.count)


class Ring(_Pattern):
    """Add an asset at even steps on the ground round x, y, facing the middle. A spot that is
    taken is left out."""

    name = "asset_ring"
    x: float = _PLACE
    y: float = _PLACE
    radius: float = Field(gt=0, le=_FAR)

    def spots(self, world: World, size: np.ndarray) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, self.count, endpoint=False)
        x, y = self.x + self.radius * np.cos(angles), self.y + self.radius * np.sin(angles)
        return np.stack([x, y, np.degrees(angles) + 90], axis=-1)  # an asset faces +y


LAYOUT_TOOLS: dict[str, type[Tool]] = {tool.name: tool for tool in (Place, Scatter, Row, Ring)}
