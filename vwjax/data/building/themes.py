"""Themes, and the assets that a world of one is dressed in."""

import functools
import random
import tomllib
from dataclasses import dataclass, field
from importlib import resources

from vwjax.data.library import Asset, Library
from vwjax.data.procedural.kinds import kinds
from vwjax.utils.files import JsonObject

_VARIANTS_A_WORLD = 3
_ENTITIES_A_ROLE = 5


@dataclass(frozen=True)
class Theme:
    """`themes.toml` says what the fields mean."""

    name: str
    plan: str = "street"
    path: str = "footpath"
    floor: str = ""
    style: str = ""
    centre: tuple[str, ...] = ()
    frontage: tuple[str, ...] = ()
    verge: tuple[str, ...] = ()
    wild: tuple[str, ...] = ()
    misfits: tuple[str, ...] = ()
    zones: dict[str, tuple[str, tuple[str, ...]]] = field(default_factory=dict)

    @property
    def entities(self) -> list[str]:
        zoned = (name for _, members in self.zones.values() for name in members)
        named = [*self.centre, *self.frontage, *self.verge, *self.wild, *zoned]
        return list(dict.fromkeys(each for stack in named for each in stack.split(" + ")))


@functools.cache
def tables() -> JsonObject:
    text = (resources.files("vwjax.data.building") / "themes.toml").read_text("utf-8")
    return tomllib.loads(text)


@functools.cache
def builtin_themes() -> dict[str, Theme]:
    themes = {}
    for name, table in tables()["themes"].items():
        zones = (zone.split(": ") for zone in table["zones"].values())
        read = {
            "zones": dict(
                zip(table["zones"], ((a, tuple(b.split(", "))) for a, b in zones), strict=True)
            )
        }
        for key in table.keys() & {"centre", "frontage", "verge", "wild", "misfits"}:
            read[key] = tuple(table[key].split(", "))  # type: ignore[assignment]
        themes[name] = Theme(name, **(table | read))
    return themes


@functools.lru_cache(maxsize=4)
def variants_of(library: Library) -> dict[str, list[Asset]]:
    """Groups a library's assets by entity."""
    variants: dict[str, list[Asset]] = {}
    for asset, card in zip(library.assets, library.cards, strict=True):
        variants.setdefault(card.entity, []).append(asset)
    return variants


def theme_from(library: Library, draw: random.Random) -> Theme:
    """Makes a theme from a user's own assets. The largest line the roads, and the smallest gather
    round others."""
    variants = variants_of(library)
    solid = [name for name, assets in variants.items() if not assets[0].exempt] or list(variants)
    by_size = sorted(solid, key=lambda name: max(variants[name][0].size))
    third = -(-len(by_size) // 3)
    small, middle, large = (
        tuple(draw.choices(part or by_size, k=_ENTITIES_A_ROLE))
        for part in (by_size[:third], by_size[third:-third], by_size[-third:])
    )
    zones = {
        "yard": ("around", (middle[0], *small)),
        "rows": ("rows", middle[1:2]),
        "clump": ("grove", middle[2:4]),
    }
    plan = draw.choice(("street", "square", "trail"))
    return Theme("settlement", plan, "", "", "", large[:1], large, small[:2], middle[3:], (), zones)


class Wardrobe:
    """A few variants of each entity, so that one world's things look as if they belong together."""

    def __init__(self, library: Library, style: str, draw: random.Random) -> None:
        self._variants, self._style, self._draw = variants_of(library), style, draw
        self._chosen: dict[str, list[Asset]] = {}

    def first(self, entity: str) -> Asset:
        if entity not in self._chosen:
            ranked = sorted(self._variants[entity], key=self._oddness)
            # An asset is exempt from checks only under the id that its name is offered with.
            count = 1 if ranked[0].exempt else _VARIANTS_A_WORLD
            self._chosen[entity] = ranked[:count]
        return self._chosen[entity][0]

    def any(self, entity: str) -> Asset:
        self.first(entity)
        return self._draw.choice(self._chosen[entity])

    def _oddness(self, asset: Asset) -> float:
        card = asset.card
        if card is None or card.entity not in kinds():
            return self._draw.random()
        style, usual = card.attributes.get("style", ("",))[0], kinds()[card.entity].colours[:1]
        out_of_season = style == "snowy" != self._style
        unusual = bool(usual) and card.colour not in usual
        unlike = style != self._style if self._style else style == "weathered"
        return self._draw.random() + 3 * out_of_season + 0.7 * unusual + 0.6 * unlike
