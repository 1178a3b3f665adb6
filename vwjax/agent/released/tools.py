"""The four released tools. They match and replace a map's JSON, so they run on that."""

import copy
from collections.abc import Callable
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, ConfigDict, Field

from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.tools import MAX_HITS, Search, Tool
from vwjax.data import maps
from vwjax.data.cards import VWE_SIZE_CLASSES
from vwjax.data.case import Case
from vwjax.data.map_writer import ADDED_CATEGORY, ADDED_GROUP
from vwjax.data.maps import Element, Map
from vwjax.data.queries import labels_of
from vwjax.data.value_types import Number, Point, unwrapped
from vwjax.retriever.index import MAX_QUERY_LENGTH
from vwjax.utils.files import JsonObject
from vwjax.utils.records import Lenient, validated

_OTHER_NAMES = {
    "pos": "position Position Pos translation local_translation local_position coord coordinates",
    "Extend": "scale Scale size extend sca",
    "rotate": "rotation Rotation rot local_rotation",
    "type_id": "typeid TypeId",
}
_ALIASES = {alias: field for field, names in _OTHER_NAMES.items() for alias in names.split()}
_LIST_ALIASES = ("elements", "items", "actors", "data", "objects")

_Elements = Annotated[
    list[JsonObject], BeforeValidator(lambda each: [each] if isinstance(each, dict) else each)
]


class MapTool(Tool):
    model_config = ConfigDict(extra="ignore", strict=False, frozen=True)
    listed_under: ClassVar[str] = "modified_data"
    _is_aliased: bool = False  # its list came under another name

    @classmethod
    def from_arguments(cls, arguments: JsonObject) -> "MapTool":
        """Reads a call whose list may come under another name, or be the arguments themselves."""
        key = next((key for key in (cls.listed_under, *_LIST_ALIASES) if key in arguments), None)
        call = cls.model_validate({cls.listed_under: arguments[key] if key else arguments})
        call._is_aliased = key != cls.listed_under
        return call

    def edited(self, source: Map, case: Case, settings: EpisodeSettings) -> Map:
        """Returns a new map. As in the released system, an element that matches nothing is silently
        skipped."""
        raise NotImplementedError


class RetrieveAssets(Search):
    """Find assets in the library. Add one by the type_id that this returns."""

    model_config = ConfigDict(extra="ignore", strict=False, frozen=True)
    name = "retrieve_assets"
    entity_name: str = Field(min_length=1, max_length=MAX_QUERY_LENGTH)
    top_k: int | None = Field(default=None, ge=1, le=MAX_HITS)
    size_class: str | None = Field(default=None, description="大尺寸物体, 中尺寸物体 or 小尺寸物体")
    scene_limit: str | None = None  # no card has one, so it filters nothing

    @property
    def text(self) -> str:
        return self.entity_name

    @property
    def size_classes(self) -> list[str]:
        return [name for name, label in VWE_SIZE_CLASSES.items() if label == self.size_class]


class AddElements(MapTool):
    """Add elements, each with name, type_id, pos and Extend, and perhaps rotate."""

    name = "add"
    modified_data: _Elements

    def edited(self, source: Map, case: Case, settings: EpisodeSettings) -> Map:
        if settings.is_trainers and self._is_aliased:
            return source
        added = [_completed(each, case, settings) for each in copy.deepcopy(self.modified_data)]
        source = _with_new_lists(source)
        first = next((members for _, members in maps.element_lists(source)), None)
        if first is None:
            source[ADDED_CATEGORY] = {ADDED_GROUP: (first := [])}
        first += [element for element in added if element.get("type_id")]
        return source


class DeleteElements(MapTool):
    """Delete elements. Give the name, pos and Extend of each exactly as the map has them."""

    name = "delete"
    modified_data: _Elements

    def edited(self, source: Map, case: Case, settings: EpisodeSettings) -> Map:
        keys = [_key(element) for element in self.modified_data]
        return _replaced(source, keys, lambda _: [])


class _Correction(Lenient):
    original_data: JsonObject


class MoveElements(MapTool):
    """Replace elements. Each correction has original_data, with the name, pos and Extend exactly
    as the map has them, and modified_data, which is the whole new element."""

    name = "rotation_and_translation"
    listed_under = "corrections"
    corrections: _Elements

    def edited(self, source: Map, case: Case, settings: EpisodeSettings) -> Map:
        keys = [_key(each.original_data) for each in validated(list[_Correction], self.corrections)]

        def corrected(element: Element) -> list[Element]:
            new = self.corrections[keys.index(_key(element))].get("modified_data")
            listed = new if isinstance(new, list) else [new]
            named = [each for each in listed if isinstance(each, dict) and "name" in each]
            if labels_of(case.query).hides_yaw:  # the policy cannot copy a yaw that it is not shown
                return [each | {"rotate": _added_turns(element, each)} for each in named]
            return named

        return _replaced(source, keys, corrected)


TOOLS: dict[str, type[Tool]] = {
    tool.name: tool for tool in (RetrieveAssets, AddElements, DeleteElements, MoveElements)
}


class _Turned(Lenient):
    rotate: Point = [0, 0, 0]


def _added_turns(*elements: Element) -> list[float]:
    return [
        sum(turns) for turns in zip(*(validated(_Turned, e).rotate for e in elements), strict=True)
    ]


def _key(element: Element) -> list[object]:
    return [element.get("name"), element.get("pos"), element.get("Extend")]


def _with_new_lists(source: Map) -> Map:
    """Copies a map down to its lists. Its elements are never changed, so turns can share them."""
    return {
        category: {name: copy.copy(members) for name, members in groups.items()}
        if isinstance(groups, dict)
        else groups
        for category, groups in source.items()
    }


def _replaced(
    source: Map, keys: list[list[object]], replace: Callable[[Element], list[Element]]
) -> Map:
    """Replaces each element that has one of the keys. Comparing positions first rules out most
    elements cheaply."""
    source, places = _with_new_lists(source), [key[1] for key in keys]
    for _, members in maps.element_lists(source):
        found = [
            at
            for at, old in enumerate(members)
            if isinstance(old, dict) and old.get("pos") in places
        ]
        for at in reversed(found):
            if _key(members[at]) in keys:
                members[at : at + 1] = replace(members[at])
    return source


def _completed(element: Element, case: Case, settings: EpisodeSettings) -> Element:
    """Completes an added element. Construction accepts other names for the fields, and fills in
    missing ones, except in the released trainer."""
    if "typeId" in element:
        element.setdefault("type_id", element.pop("typeId"))
    if case.route != "generate" or settings.is_trainers:
        return element
    transform = element.pop("transform", None) or element.pop("Transform", None)
    if isinstance(transform, list) and len(transform) == 16:
        matrix = validated(list[Number], transform)
        transform = {"pos": transform[12:15], "Extend": [abs(n) for n in matrix[:11:5]]}
    given = (transform if isinstance(transform, dict) else {}) | element
    element = {_ALIASES.get(key, key): value for key, value in given.items()} | {
        key: given[key] for key in _OTHER_NAMES if key in given
    }
    if not element.get("type_id"):
        return element
    asset_id = maps.written_id(element) or ""
    if asset_id in case.library.index_of_id:
        asset = case.library.assets[case.library.index_of_id[asset_id]]
        element = {
            "name": asset.name,
            "Extend": [round(side / 2, 4) for side in asset.size],
        } | element
    element.setdefault("rotate", [0, 0, 0])
    if settings.is_samplers and not element.get("reason"):
        element["reason"] = f"摆放 {element.get('name', 'asset')} 到 {element.get('pos')}"
    if "num" not in element:
        validated(maps.FixedElement, element)
        x, y, z = unwrapped(
            element["pos"]
        )  # as written, since the released scorer tells 1 from 1.0
        element["pos"] = [x, y, max(z, 0)]
    return element
