"""Reads a VWE-Bench map into a `World`. The meanings of `Extend` are settled here."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vwjax.data import fields
from vwjax.data.catalog import Catalog, keyword_marks
from vwjax.sim.world import Mark, World, world_from_rows
from vwjax.utils.errors import InputError, located

Map = dict[str, Any]
Element = dict[str, Any]

MAP_INFO = "地图信息"
MAX_ELEMENTS = 4096
MAX_SCATTERED = 100_000  # instances in one map
_TALL_SCATTER_ABOVE = 5
_FIRST_SPELLING_BIT = Mark.SPELLING & -Mark.SPELLING


def element_lists(source: Map) -> Iterator[tuple[str, list[Any]]]:
    """Each list of elements with its path, in map order. Values of other shapes are skipped."""
    for category, groups in fields.mapping(source).items():
        if category != MAP_INFO and isinstance(groups, dict):
            for group, members in groups.items():
                if isinstance(members, list):
                    yield f"{category}/{group}", members


def elements(source: Map) -> Iterator[tuple[str, Element]]:
    for path, members in element_lists(source):
        for index, element in enumerate(members):
            if isinstance(element, dict):
                yield f"{path}[{index}]", element


def layout_of(source: Map) -> frozenset[tuple[Any, ...]]:
    """What stands where, to a decimetre. It identifies a world, whatever its file looks like."""
    places = ((each, unwrapped(each.get("pos"))) for _, each in elements(source))
    return frozenset(
        (str(each.get("name")), *(round(10 * n) for n in place[:2]))
        for each, place in places
        if isinstance(place, list) and all(type(n) in (int, float) and abs(n) < 1e12 for n in place)
    )


def written_id(element: Element) -> str | None:
    key = "typeId" if element.get("typeId") not in (None, "") else "type_id"
    return fields.get(element, key, fields.asset_id, None)


def unwrapped(value: Any) -> Any:
    """Agents sometimes wrap a point in one more list."""
    wrapped = isinstance(value, list) and len(value) == 1 and isinstance(value[0], list)
    return value[0] if wrapped else value


def corners(value: Any) -> list[list[float]]:
    if len(fields.sequence(value)) != 2:
        raise InputError("expected two corners")
    return [fields.point(corner) for corner in value]


def extend_range(value: Any) -> list[list[float]]:
    """The least and the greatest `Extend`, which for a fixed element are the same."""
    value = unwrapped(value)
    return corners(value) if _is_nested(value) else [fields.padded_point(value)] * 2


def _is_nested(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], list)


def read_bounds(source: Map) -> np.ndarray:
    """[2, 3]. A map covers 0 to its size, and nothing bounds it from below."""
    with located(MAP_INFO):
        info = source.get(MAP_INFO)
        size = fields.get(info, "size", fields.mapping, {}) if isinstance(info, dict) else {}
        high = np.array([fields.get(size, axis, fields.number, math.inf) for axis in "xyz"], float)
    return np.stack([np.where(np.isfinite(high) & [True, True, False], 0, -math.inf), high])


def read_world(
    source: Map, catalog: Catalog, extend_scale: float, instance_ids: Sequence[int] | None = None
) -> World:
    """One slot an element, in map order. `extend_scale` turns `Extend` into the true size."""
    listed = list(elements(source))
    if len(listed) > MAX_ELEMENTS:
        raise InputError(f"{len(listed)} elements; the limit is {MAX_ELEMENTS}")
    rows, scattered = [], 0
    for order, (path, element) in enumerate(listed):
        with located(path):
            row = _read_element(element, catalog, extend_scale)
            scattered += fields.get(element, "num", fields.count, 0) if row["scatter"] else 0
            if scattered > MAX_SCATTERED:
                raise InputError(f"num: a map may scatter at most {MAX_SCATTERED} instances")
        instance_id = instance_ids[order] if instance_ids else order + 1
        rows.append({**row, "active": True, "order": order, "instance_id": instance_id})
    return world_from_rows(rows, read_bounds(source))


def _read_element(element: Element, catalog: Catalog, extend_scale: float) -> dict[str, Any]:
    name = fields.get(element, "name", fields.text)
    offer = catalog.offer(name)
    asset_id = written_id(element) or (offer.asset_id if offer else None)
    extend = fields.get(element, "Extend", extend_range, None)
    rotate = fields.get(element, "rotate", fields.angles, None)
    row = {
        "name": catalog.name_number(name),
        "asset": catalog.asset_number(asset_id),
        "exempt": catalog.exempt(name, asset_id),
        "rotation": rotate or (offer.rotation if offer else (0, 0, 0)),
        "extend": extend[0] if extend else (0, 0, 0),
    }
    marks = keyword_marks(name) | (Mark.HAS_ROTATE if rotate else 0)
    marks |= Mark.NESTED_POS if _is_nested(element.get("pos")) else 0

    if _is_nested(unwrapped(element.get("pos"))):
        first, second = fields.get(element, "pos", lambda value: corners(unwrapped(value)))
        gaps = fields.get(element, "Interval", extend_range, [])
        numbers = [float(n) for point in (*(extend or []), *gaps) for n in point]
        rule = json.dumps([fields.get(element, "num", fields.count, 0), numbers])
        size = np.subtract(second, first)
        marks |= Mark.TALL_SCATTER if second[2] > _TALL_SCATTER_ABOVE else 0
        return {
            **row,
            "position": first,
            "size": size,
            "scatter": 1 + catalog.number(rule),
            "marks": marks,
        }

    position = fields.get(element, "pos", lambda value: fields.point(unwrapped(value)))
    for axis, value in enumerate(position):
        spelling = 1 if isinstance(value, int) else 2 if repr(value) == "-0.0" else 0
        marks |= spelling * _FIRST_SPELLING_BIT << 2 * axis
    native = offer.size if offer else (0, 0, 0)
    size = [abs(length) * extend_scale for length in extend[0]] if extend else native
    return {**row, "position": position, "size": size, "scatter": 0, "marks": marks}
