"""A case: a request, the world that it starts from, and how the result is checked."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import jax
import numpy as np

from vwjax.data import maps
from vwjax.data.catalog import Catalog, Offer, keyword_marks
from vwjax.data.constraints import read_constraints
from vwjax.data.criteria import CRITERIA, Criterion, keyword
from vwjax.data.goals import CaseGoal, read_goal
from vwjax.data.hidden_worlds import HiddenWorld, read_hidden_world
from vwjax.data.library import Library
from vwjax.data.places import read_place
from vwjax.data.queries import Route, request_of, route_of, type_of
from vwjax.data.scatter import Instances, ScatterCache, scatter_instances
from vwjax.data.value_types import Count
from vwjax.render.cameras import Cameras, fit_cameras
from vwjax.sim.edits import Edit, Op
from vwjax.sim.world import NO_ASSET, Mark, World, take_slots
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.utils.records import validated
from vwjax.verifier.constraints import Constraints
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.places.scoring import Place

EditKind = Literal["add", "delete", "rotate", "translate"]

EDIT_KINDS: tuple[EditKind, ...] = get_args(EditKind)
DIRECTIONS = {"right": (1, 0), "left": (-1, 0), "forward": (0, 1), "back": (0, -1)}
_EMPTY_FOCUS = np.array([[0.0, 0.0, 0.0], [20.0, 20.0, 5.0]])


@dataclass(frozen=True)
class Step:
    """One edit of a case's known solution, which the oracle policy plays."""

    kind: EditKind
    name: str
    instance_id: int | None = None
    vector: tuple[float, ...] = ()  # a place and perhaps a yaw, an offset, or the degrees to turn
    manner: str | None = None  # where, or which way and how far, in the request's words
    search: str | None = None  # what to retrieve, for an add whose name is an entity
    asset_id: str | None = None  # what to add if retrieval finds nothing that suits
    relation: str | None = None  # an add's place, as `asset_place` takes it
    thought: str | None = None  # in place of the oracle's usual words, and empty for none
    working: str | None = None  # in place of the oracle's worked reasoning
    selector: str | None = None  # words in place of its id or place, under `episode.selectors`
    waits: bool = False  # it mends the step before, so is made in the next turn
    stage: str | None = None  # of a construction, such as "ground". Each begins a turn
    # The row, ring or scatter that it is part of, with that tool's numbers.
    pattern: tuple[str, tuple[float, ...]] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Case:
    """A request, the world that it starts from, and the criteria that decide the reward.

    Get one from `generate_case`, `read_case` or a `Dataset`. Its arrays are float64, and on the
    host.
    """

    id: str
    world: World
    criteria: Criteria
    query: JsonObject = field(repr=False)
    source: maps.Map = field(repr=False)
    catalog: Catalog = field(repr=False)
    solution: tuple[Step, ...] = ()
    closing: str | None = None  # what the oracle says at the end, if more than that it is done
    seed_world: str | None = None  # equal for a dataset's cases that start from one world
    focus: np.ndarray | None = None  # [2, 3] the box that cameras frame, if not the objects'
    fixed_cameras: Cameras | None = None
    scatter_cache: ScatterCache = field(default_factory=dict, repr=False)
    side_files: JsonObject = field(default_factory=dict, repr=False)  # written back as read
    pictures: tuple[np.ndarray, ...] = field(default=(), repr=False)  # [H, W, 3], of its request

    @property
    def request(self) -> str:
        """The text that the agent is given."""
        return request_of(self.query)

    @property
    def route(self) -> Route:
        """The way that the case is scored: `verified` by criteria, or open-ended as `refine` or
        `generate`."""
        return route_of(self.query)

    @property
    def query_type(self) -> str:
        """The type of its request, such as `precise_edit` or `critique`."""
        return type_of(self.query)

    @functools.cached_property
    def constraints(self) -> Constraints | None:
        """The parts of an open-ended request that kernels can check, if it has any."""
        _ = self.place, self.hidden, self.goal  # so that a fault in any shows here too
        return read_constraints(self.query, self.library)

    @functools.cached_property
    def place(self) -> Place | None:
        """The kind of place that a construction must be, if kernels check that."""
        return read_place(self.query, self.library)

    @functools.cached_property
    def hidden(self) -> HiddenWorld | None:
        """The world that a reconstruction's pictures show."""
        return read_hidden_world(self.query, self.source, self.catalog, self.extend_scale)

    @functools.cached_property
    def goal(self) -> CaseGoal | None:
        """The world that a hard case must end in, and the marks in its pictures."""
        return read_goal(self.query, self.source, self.catalog)

    @property
    def is_judged(self) -> bool:
        """Whether the case has no exact answer, so that a judge would score it."""
        return self.route != "verified" and self.hidden is None and self.goal is None

    @property
    def room(self) -> int:
        """The number of objects that its query lets an agent add, if `episode.room` is less."""
        with located("objects_allowed"):
            return validated(Count, self.query.get("objects_allowed") or 0)

    @property
    def objects(self) -> int:
        """The size of its world: the initial objects, and any that its solution builds."""
        if self.goal:
            return self.world.capacity + self.room
        return self.world.capacity + len(self.solution) * bool(self.room)

    @functools.cached_property
    def own_criteria(self) -> dict[int, Criterion]:
        """The criteria that users' classes check, by their place among all of its criteria."""
        others = np.flatnonzero(self.criteria.kind == Kind.UNKNOWN).tolist()
        written = {index: self.query["verification_criteria"][index] for index in others}
        forms = {index: CRITERIA.get(keyword(each.get("type"))) for index, each in written.items()}
        return {index: validated(form, written[index]) for index, form in forms.items() if form}

    @property
    def extend_scale(self) -> float:
        """The factor that turns an `Extend` in this case's map into a true size."""
        return extend_scale(self.query)

    @property
    def library(self) -> Library:
        """The library that its asset indices refer to."""
        return self.catalog.library

    def add_edit(self, name: str, position: Sequence[float], yaw: float = 0.0) -> Edit:
        """Returns an edit that adds an asset.

        Args:
            name: The asset's name or id, or in construction an everyday name such as `red cottage`.
                If the case does not offer it, the edit gets the status
                `NOT_ALLOWED`.
            position: [3] The centre of the object's base, in metres.
            yaw: Its angle in degrees, clockwise from above.
        """
        if (wanted := self.catalog.wanted(name)) is None:
            return Edit.of(Op.ADD, asset=NO_ASSET)
        name, offer = wanted
        return Edit.of(
            Op.ADD,
            name=self.catalog.name_number(name),
            asset=self.catalog.asset_number(offer.asset_id),
            exempt=self.catalog.exempt(name, offer.asset_id),
            marks=keyword_marks(name) | Mark.HAS_ROTATE,
            position=position,
            rotation=(*offer.rotation[:2], yaw),
            size=offer.size,
            extend=np.divide(offer.size, self.extend_scale),
        )

    def cameras(self, size: tuple[int, int] = (1280, 720)) -> Cameras:
        """Returns the case's own cameras, or else ones that fit its initial world into images of
        `size`, which is a width and a height."""
        if self.fixed_cameras is not None:
            return self.fixed_cameras
        low, high = self._extent() if self.focus is None else self.focus
        return fit_cameras(low, high, size)

    def drawn(self, world: World) -> World:
        """Returns `world` on the host, with every instance of the case's scatter rules added as an
        object, ready to render.

        The instances of a deleted rule are inactive, so that the others keep their slots.
        """
        world = jax.device_get(world)
        if not self.scattered:
            return world
        counts = [len(positions) for positions, _ in self.scattered.values()]
        rules = np.repeat(list(self.scattered), counts)
        positions, extends = map(np.concatenate, zip(*self.scattered.values(), strict=True))
        drawn = take_slots(world, np.concatenate([np.arange(world.capacity), rules]))
        drawn.active[world.capacity :] &= world.scatter[rules] != 0  # an add may reuse the slot
        drawn.position[world.capacity :] = positions
        drawn.size[world.capacity :] = np.abs(extends) * self.extend_scale
        drawn.scatter[world.capacity :] = 0
        return drawn

    @functools.cached_property
    def scattered(self) -> dict[int, Instances]:
        """The positions and sizes of each scatter rule's instances, by the rule's slot."""
        if not self.world.scatter.any():
            return {}
        return {
            slot: scatter_instances(element, self.scatter_cache)
            for slot, (_, element) in enumerate(maps.elements(self.source))
            if self.world.scatter[slot]
        }

    def _extent(self) -> np.ndarray:
        if self.hidden and np.isfinite(self.world.bounds[:, :2]).all():
            top = float((self.hidden.world.position + self.hidden.world.size)[:, 2].max())
            return np.column_stack([self.world.bounds[:, :2], (0, top)])
        world: Any = self.drawn(self.hidden.world if self.hidden else self.world)
        shown = world.active & (world.scatter == 0)
        if not shown.any():
            return np.where(
                np.isfinite(world.bounds) & [True, True, False], world.bounds, _EMPTY_FOCUS
            )
        position, size = world.position[shown], world.size[shown]
        radius = np.hypot(size[:, :1], size[:, 1:2]) / 2 * (1, 1, 0)
        return np.stack([(position - radius).min(0), (position + radius + size * (0, 0, 1)).max(0)])


def check_rewardable(cases: Iterable[Case]) -> None:
    """Refuses a case that only a judge can score."""
    for case in cases:
        if case.route != "verified" and case.constraints is None:
            raise InputError(f"case {case.id} is open-ended, so kernels give it no reward")


def extend_scale(query: JsonObject) -> float:
    """Returns the factor from a map's `Extend` to an object's size. `Extend` is the full size in
    refinement, and half of it in construction."""
    return 2.0 if route_of(query) == "generate" else 1.0


def catalog_for(
    source: maps.Map, library: Library, whitelist: dict[str, Offer], builds: bool = False
) -> Catalog:
    """Returns the catalog for a map. Construction may use the whole library, and so may a map that
    is made of the library's assets and has no whitelist."""
    ids = [each.get("typeId") or each.get("type_id") for _, each in maps.elements(source)]
    from_library = any(isinstance(each, str) and each in library.index_of_id for each in ids)
    return Catalog(library, whitelist, open_library=builds or (from_library and not whitelist))
