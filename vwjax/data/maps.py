"""Reads a VWE-Bench map into a `World`. The meanings of `Extend` are settled here."""

import copy
import json
import math
from collections.abc import Container, Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from vwjax.data.catalog import Catalog, keyword_marks
from vwjax.data.value_types import (
    Angles,
    AssetId,
    Corners,
    Count,
    Number,
    Point,
    Range,
    is_nested,
    unwrapped,
)
from vwjax.sim.world import Mark, World, world_from_rows
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.utils.records import Lenient, validated

Map = JsonObject
Element = JsonObject

MAP_INFO = "地图信息"
MAX_ELEMENTS = 4096
MAX_SIDE_M = 10_000  # of a map that vwjax makes
MAX_SCATTERED = 100_000  # instances in one map
_HEIGHT_M = 100
_TALL_SCATTER_ABOVE = 5
_FIRST_SPELLING_BIT = Mark.SPELLING & -Mark.SPELLING


class _Identified(Lenient):
    typeId: AssetId = ""
    type_id: AssetId = ""


class _Element(_Identified):
    name: str
    extend: Range | None = Field(default=None, alias="Extend")
    rotate: Angles | None = None


class FixedElement(_Element):
    pos: Annotated[Point, BeforeValidator(unwrapped)]


class ScatterRule(_Element):
    pos: Annotated[Corners, BeforeValidator(unwrapped)]
    gaps: Range = Field(default=[], alias="Interval")
    num: Count = 0


class _MapSize(Lenient):
    x: Number = math.inf
    y: Number = math.inf
    z: Number = math.inf


class _MapInfo(Lenient):
    size: _MapSize = _MapSize()


def element_lists(source: Map) -> Iterator[tuple[str, list[Any]]]:
    """Yields each list of elements with its path, in map order. Other values are skipped."""
    for category, groups in (
        source if type(source) is dict else validated(JsonObject, source)
    ).items():
        if category != MAP_INFO and isinstance(groups, dict):
            for group, members in groups.items():
                if isinstance(members, list):
                    yield f"{category}/{group}", members


def elements(source: Map) -> Iterator[tuple[str, Element]]:
    for path, members in element_lists(source):
        for index, element in enumerate(members):
            if isinstance(element, dict):
                yield f"{path}[{index}]", element


def layout_of(source: Map) -> frozenset[tuple[object, ...]]:
    """Returns each object's name and place, to a decimetre. Two files of one world give the same
    layout, however they are written."""
    places = ((each, unwrapped(each.get("pos"))) for _, each in elements(source))
    return frozenset(
        (str(each.get("name")), *(round(10 * n) for n in place[:2]))
        for each, place in places
        if isinstance(place, list) and all(type(n) in (int, float) and abs(n) < 1e12 for n in place)
    )


def written_id(element: Element) -> str | None:
    written = validated(_Identified, element)
    return written.typeId or written.type_id or None


def read_bounds(source: Map) -> np.ndarray:
    """Returns the lowest and highest corner [2, 3]. A map covers 0 to its size, and has no
    floor."""
    with located(MAP_INFO):
        info = source.get(MAP_INFO)
        size = validated(_MapInfo, info if isinstance(info, dict) else {}).size
    high = np.array([size.x, size.y, size.z])
    return np.stack([np.where(np.isfinite(high) & [True, True, False], 0, -math.inf), high])


def with_size(source: Map, x: float, y: float) -> Map:
    """Returns a map whose ground runs from 0 to these lengths."""
    info = validated(JsonObject, validated(JsonObject, source).get(MAP_INFO) or {"unit": "meter"})
    return source | {MAP_INFO: info | {"size": {"x": x, "y": y, "z": _HEIGHT_M}}}


def listed_elements(source: Map) -> list[Element]:
    """Returns the elements in map order, which is the order of their slots."""
    return [e for _, members in element_lists(source) for e in members if isinstance(e, dict)]


def read_new_elements(
    source: Map, known: Container[int], catalog: Catalog, extend_scale: float
) -> dict[int, JsonObject]:
    """Returns a slot's fields for each element whose `id` is not `known`, by that id. It raises
    what `read_world` would."""
    listed = listed_elements(source)
    new = [element for element in listed if id(element) not in known]
    try:
        # Limits are on the whole map, and its errors name an element by its place there.
        if len(listed) > MAX_ELEMENTS or any("num" in element for element in new):
            read_world(source, catalog, extend_scale)
        return {id(each): _read_element(each, catalog, extend_scale) for each in new}
    except InputError:
        read_world(source, catalog, extend_scale)
        raise


def read_world(
    source: Map, catalog: Catalog, extend_scale: float, instance_ids: Sequence[int] | None = None
) -> World:
    """Reads a map into a world with one slot for each element, in map order. `extend_scale` turns
    `Extend` into the true size."""
    listed = list(elements(source))
    if len(listed) > MAX_ELEMENTS:
        raise InputError(f"{len(listed)} elements; the limit is {MAX_ELEMENTS}")
    rows, scattered = [], 0
    for order, (path, element) in enumerate(listed):
        with located(path):
            row = _read_element(element, catalog, extend_scale)
            scattered += (element.get("num") or 0) if row["scatter"] else 0
            if scattered > MAX_SCATTERED:
                raise InputError(f"num: a map may scatter at most {MAX_SCATTERED} instances")
        instance_id = instance_ids[order] if instance_ids else order + 1
        rows.append({**row, "active": True, "order": order, "instance_id": instance_id})
    return world_from_rows(rows, read_bounds(source), catalog.library.shapes)


def _read_element(element: Element, catalog: Catalog, extend_scale: float) -> JsonObject:
    is_rule = is_nested(unwrapped(element.get("pos")))
    read = validated(ScatterRule, element) if is_rule else validated(FixedElement, element)
    name, extend, rotate, offer = read.name, read.extend, read.rotate, catalog.offer(read.name)
    asset_id = read.typeId or read.type_id or (offer.asset_id if offer else None)
    row = {
        "name": catalog.name_number(name),
        "asset": catalog.asset_number(asset_id),
        "exempt": catalog.exempt(name, asset_id),
        "rotation": rotate or (offer.rotation if offer else (0, 0, 0)),
        "extend": extend[0] if extend else (0, 0, 0),
    }
    marks = keyword_marks(name) | (Mark.HAS_ROTATE if rotate else 0)
    marks |= Mark.NESTED_POS if is_nested(element.get("pos")) else 0
    if isinstance(read, ScatterRule):
        first, second = read.pos
        rule = json.dumps(
            [read.num, [float(n) for point in (*(extend or []), *read.gaps) for n in point]]
        )
        size = np.subtract(second, first)
        marks |= Mark.TALL_SCATTER if second[2] > _TALL_SCATTER_ABOVE else 0
        return {
            **row,
            "position": first,
            "size": size,
            "scatter": 1 + catalog.number(rule),
            "marks": marks,
        }

    for axis, value in enumerate(unwrapped(element["pos"])):
        spelling = 1 if isinstance(value, int) else 2 if repr(value) == "-0.0" else 0
        marks |= spelling * _FIRST_SPELLING_BIT << 2 * axis
    native = offer.size if offer else (0, 0, 0)
    size = [abs(length) * extend_scale for length in extend[0]] if extend else native
    return {**row, "position": read.pos, "size": size, "scatter": 0, "marks": marks}


def without_rotations(source: Map) -> Map:
    """Returns a copy of a map whose elements do not say how they are turned."""
    for element in listed_elements(source := copy.deepcopy(source)):
        element.pop("rotate", None)
    return source
