"""Finds the asset that a request means by an everyday name, such as "red cottage"."""

import difflib
import functools
import re

from vwjax.data.library import Asset, Library
from vwjax.data.procedural.kinds import kinds

_ARTICLES = ("a", "an", "the", "one")
_USUAL_PAINTS = ("brown", "grey", "white")
_MOST_WORDS = 8


@functools.lru_cache(maxsize=4)
def variants_of(library: Library) -> dict[str, list[Asset]]:
    """Groups a library's assets by entity."""
    variants: dict[str, list[Asset]] = {}
    for asset, card in zip(library.assets, library.cards, strict=True):
        variants.setdefault(card.entity, []).append(asset)
    return variants


@functools.lru_cache(maxsize=8192)
def everyday_asset(library: Library, name: str) -> Asset | None:
    """Returns the asset of that name, or else the most ordinary variant of an entity that has every
    attribute that is named before it."""
    if name in library.index_of_name:
        return library.assets[library.index_of_name[name]]
    words = re.split(r"[\s_]+", name.strip().lower())
    words = words[words[0] in _ARTICLES :]
    for start in range(len(words) if len(words) <= _MOST_WORDS else 0):
        suited = [
            asset
            for asset in variants_of(library).get(" ".join(words[start:]), ())
            if set(words[:start]) <= _words_of(library, asset)
        ]
        if suited:
            least = min(_oddness(library, asset) for asset in suited)
            plain = [asset for asset in suited if _oddness(library, asset) == least]
            return sorted(plain, key=lambda asset: asset.size[0] * asset.size[1])[len(plain) // 2]
    return None


def kinds_like(library: Library, name: str) -> list[str]:
    """Returns a few entities that a name may have been meant for."""
    said, variants = f" {name.lower().replace('_', ' ')} ", variants_of(library)
    found = [
        entity
        for entity, (asset, *_) in variants.items()
        if any(f" {each} " in said for each in (entity, *library.card_of(asset).aliases))
    ]
    return found[:3] or difflib.get_close_matches(said.strip()[-40:], variants, cutoff=0.75)


def _words_of(library: Library, asset: Asset) -> set[str]:
    card = library.card_of(asset)
    described = {value for values in card.attributes.values() for value in values}
    return described | set(re.split(r"[\W_]+", asset.name.lower()))


def _oddness(library: Library, asset: Asset) -> int:
    card = library.card_of(asset)
    if "style" not in card.attributes or card.entity not in kinds():
        return 0
    (style, *_), (size, *_) = card.attributes["style"], card.attributes.get("size", ("medium",))
    is_usual_colour = card.colour in (kinds()[card.entity].colours[:1] or _USUAL_PAINTS)
    return (
        8 * (style == "snowy") + 3 * (not is_usual_colour) + (style != "plain") + (size != "medium")
    )
