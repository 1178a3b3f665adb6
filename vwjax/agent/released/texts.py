"""Writes maps and retrievals as the released system does. Its scorer parses the retrievals."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from json.encoder import encode_basestring

from vwjax.agent.episode import Retrieval
from vwjax.data import maps
from vwjax.data.cards import VWE_SIZE_CLASSES
from vwjax.data.library import Library
from vwjax.retriever.index import Hit
from vwjax.utils.files import JsonObject

_CAPTION_LENGTH = 80
SEARCH_FRAME = ("资产检索结果:", "Keep each Extend within 0.7 to 1.5 times its native_bbox.")

_dumps = json.JSONEncoder(ensure_ascii=False).encode


class MapWriter:
    """Writes maps. Turns share most of their elements, so each element's text is made once."""

    def __init__(self, as_trainer: bool) -> None:
        self._as_trainer = as_trainer
        self._texts: dict[int, dict[int, str]] = defaultdict(dict)  # by indent, and element's id
        self._kept: list[object] = []  # so that no id is used again

    def text(self, source: maps.Map, route: str, is_first: bool) -> str:
        shown = {key: value for key, value in source.items() if key != maps.MAP_INFO}
        if is_first:
            return str(shown)
        if self._as_trainer:
            return self._json(source, 0, 0)
        return self._json(shown, 2 if route == "generate" else 4, 0)

    def _json(self, value: object, indent: int, depth: int) -> str:
        """Returns what `json.dumps` would, which is slow when it indents. With an `indent` of 0
        there is no white space."""
        if not (value and isinstance(value, dict | list)):
            return _dumps(value)
        margin = "\n" + " " * indent * depth if indent else ""
        inner, colon = margin + " " * indent, ": " if indent else ":"
        if isinstance(value, dict):
            members = [
                f"{encode_basestring(key)}{colon}{self._json(each, indent, depth + 1)}"
                for key, each in value.items()
            ]
            return f"{{{inner}{(',' + inner).join(members)}{margin}}}"
        if depth == 2:
            known = self._texts[indent].get
            members = [known(id(each)) or self._element(each, indent) for each in value]
        else:
            members = [
                repr(each)
                if type(each) is float and math.isfinite(each)
                else self._json(each, indent, depth + 1)
                for each in value
            ]
        return f"[{inner}{(',' + inner).join(members)}{margin}]"

    def _element(self, element: object, indent: int) -> str:
        self._kept.append(element)
        return self._texts[indent].setdefault(id(element), self._json(element, indent, 3))


def hit_record(hit: Hit, library: Library) -> JsonObject:
    asset = hit.asset
    card = library.cards[library.index_of_id[asset.id]]
    return {
        "type_id": asset.id,
        "name": asset.name,
        "score": round(hit.score, 3),
        "category_minor": asset.category.rpartition(".")[2],
        "type": card.subcategory or card.entity,
        "size_class": VWE_SIZE_CLASSES[card.size_class],
        "placement": None,
        "caption_visual": card.caption[:_CAPTION_LENGTH],
        "colors": list(card.attributes.get("colour", ())),
        "native_bbox_m": [round(side / 2, 2) for side in asset.size],  # half, as `Extend` is there
    }


def retrievals_text(
    retrievals: Sequence[Retrieval],
    library: Library,
    frame: tuple[str, str] = SEARCH_FRAME,
    as_trainer: bool = False,
) -> list[str]:
    """Lists the hits between the two texts of `frame`. The trainer frames each search apart."""
    searches = [_search_lines(each, library, as_trainer) for each in retrievals]
    framed = searches if as_trainer else filter(None, [list(itertools.chain(*searches))])
    return [line for lines in framed for line in (frame[0], *lines, frame[1])]


def _search_lines(retrieval: Retrieval, library: Library, as_trainer: bool) -> list[str]:
    margin = "" if as_trainer else "  "
    lines = [f"{margin}[retrieve_assets({retrieval.query})] top-{len(retrieval.hits)}:"]
    for hit in (hit_record(each, library) for each in retrieval.hits):
        category = hit["category_minor"] + f"/{hit['type']}" * (not as_trainer)
        box = ("," + " " * as_trainer).join(map(str, hit["native_bbox_m"]))
        lines.append(
            f"{margin}  type_id={hit['type_id']} name={hit['name']} score={hit['score']:.3f} "
            f"cat={category} size={hit['size_class']} native_bbox(m)=[{box}]"
        )
        colours = f" color={hit['colors']}" if hit["colors"] else ""
        lines.append(f"{' ' * (8 - as_trainer)}description={hit['caption_visual']}{colours}")
    return lines
