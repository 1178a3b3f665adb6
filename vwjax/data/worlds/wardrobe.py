"""Chooses which variant of each entity a world uses."""

import random

from vwjax.data.everyday import variants_of
from vwjax.data.library import Asset, Library
from vwjax.data.procedural.kinds import kinds

_VARIANTS_A_WORLD = 3
_MODELS_A_WORLD = 6  # of a pack, whose variants differ in shape


class Wardrobe:
    """A few variants of each entity, so that one world's objects look as if they belong
    together."""

    def __init__(self, library: Library, style: str, draw: random.Random) -> None:
        self._variants, self._style, self._draw = variants_of(library), style, draw
        self.library = library
        self._chosen: dict[str, list[Asset]] = {}

    def first(self, entity: str) -> Asset:
        if entity not in self._chosen:
            ranked = sorted(self._variants[entity], key=self._oddness)
            count = _VARIANTS_A_WORLD if is_procedural(ranked[0]) else _MODELS_A_WORLD
            # An asset is exempt from checks only under the id that its name is offered with.
            self._chosen[entity] = ranked[: 1 if ranked[0].exempt else count]
        return self._chosen[entity][0]

    def choose(self, entity: str, asset: Asset) -> None:
        self._chosen[entity] = [asset]

    def any(self, entity: str) -> Asset:
        self.first(entity)
        return self._draw.choice(self._chosen[entity])

    def _oddness(self, asset: Asset) -> float:
        if not (asset.card and is_procedural(asset)):
            return self._draw.random()
        style, usual = asset.card.attributes["style"][0], kinds()[asset.card.entity].colours[:1]
        out_of_season = style == "snowy" != self._style
        unusual = bool(usual) and asset.card.colour not in usual
        unlike = style != self._style if self._style else style == "weathered"
        return self._draw.random() + 3 * out_of_season + 0.7 * unusual + 0.6 * unlike


def is_procedural(asset: Asset) -> bool:
    return bool(asset.card and asset.card.entity in kinds() and "style" in asset.card.attributes)
