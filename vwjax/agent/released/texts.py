"""Writes maps and retrievals as the released system does. Its scorer parses the retrievals."""

import json
from collections.abc import Sequence

from vwjax.agent.episode import Retrieval
from vwjax.data import maps
from vwjax.data.cards import VWE_SIZE_CLASSES
from vwjax.data.library import Library
from vwjax.retriever.index import Hit
from vwjax.utils.files import JsonObject

_CAPTION_LENGTH = 80
_ADVICE = "Keep each Extend within 0.7 to 1.5 times its native_bbox."


def map_text(source: maps.Map, route: str, is_first: bool) -> str:
    shown = {key: value for key, value in source.items() if key != maps.MAP_INFO}
    if is_first:
        return str(shown)
    return json.dumps(shown, ensure_ascii=False, indent=2 if route == "generate" else 4)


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
        "native_bbox_m": [round(side / 2, 3) for side in asset.size],  # half, as `Extend` is there
    }


def retrievals_text(retrievals: Sequence[Retrieval], library: Library) -> list[str]:
    lines = []
    for retrieval in retrievals:
        lines.append(f"  [retrieve_assets({retrieval.query})] top-{len(retrieval.hits)}:")
        for hit in (hit_record(each, library) for each in retrieval.hits):
            lines.append(
                "    type_id={type_id} name={name} score={score:.3f} cat={category_minor}/{type} "
                "size={size_class} native_bbox(m)=[{box}]".format(
                    **hit, box=",".join(map(str, hit["native_bbox_m"]))
                )
            )
            colours = f" color={hit['colors']}" if hit["colors"] else ""
            lines.append(f"        description={hit['caption_visual']}{colours}")
    return ["资产检索结果:", *lines, _ADVICE] if lines else []
