"""Chooses the assets of a hard case, and gives each a name and a size."""

import math
import random
from collections.abc import Callable, Iterable
from string import ascii_uppercase

from vwjax.data.hard.forms import Forms
from vwjax.data.library import Asset, Library
from vwjax.data.traits import roles_of
from vwjax.data.worlds.site import Thing
from vwjax.data.writing.wishes import UnmetError
from vwjax.sim.world import Exempt
from vwjax.verifier.traits import Role

_FLAT, _THIN = 0.15, 0.2  # of an asset's longer side, as the least height and the least width
_TALLEST = 5.0  # metres; the cameras would stand too far back for more
_LOOKS = 40


class Stock:
    """The assets that hard cases may use. Flat, thin and flying ones are left out."""

    def __init__(self, library: Library, assets: Iterable[Asset]) -> None:
        self.library, self.forms = library, Forms(library)
        self.kinds: dict[str, list[Asset]] = {}
        for asset in assets:
            entity, (x, y, z) = library.card_of(asset).entity, asset.size
            is_bulky = z > _FLAT * max(x, y) and min(x, y) > _THIN * max(x, y)
            is_aground = not (
                roles_of(entity, asset) & Role.AFLOAT or asset.exempt & Exempt.SUPPORT
            )
            if asset.read_mesh and is_bulky and is_aground:
                self.kinds.setdefault(entity, []).append(asset)


class Picker:
    """Picks the kinds of object in one world. Each has a name that no other can be taken for."""

    def __init__(self, stock: Stock, draw: random.Random, is_lettered: bool) -> None:
        """With `is_lettered` a kind may be picked again, and each name has a letter after it."""
        self.library, self.forms, self._stock, self._draw = stock.library, stock.forms, stock, draw
        self._picked: dict[str, Thing] = {}
        self.is_lettered = is_lettered

    def pick(
        self,
        least: float,
        most: float,
        suits: Callable[[Thing], object] = lambda thing: True,
        kinds: Iterable[str] | None = None,
        tallest: float = _TALLEST,
    ) -> Thing:
        """Returns a new kind of object whose longer side is from `least` to `most` metres.

        It raises `UnmetError` if the stock has none that `suits`.
        """
        if thing := self.find(least, most, suits, kinds, tallest):
            return thing
        raise UnmetError

    def find(
        self,
        least: float,
        most: float,
        suits: Callable[[Thing], object] = lambda thing: True,
        kinds: Iterable[str] | None = None,
        tallest: float = _TALLEST,
    ) -> Thing | None:
        """Does what `pick` does, or returns None. Assets that need the least scaling
        come first. Terrain is taken only if `kinds` names it."""
        stock, draw = self._stock, self._draw
        is_lettered, taken = self.is_lettered, {t.asset for t in self._picked.values()}
        listed = [
            (kind, draw.choice([each for each in own if each not in taken] or own))
            for kind in (stock.kinds if kinds is None else kinds)
            if (own := stock.kinds.get(kind)) and (is_lettered or not self._is_confusable(kind))
        ]
        draw.shuffle(listed)
        listed.sort(key=lambda e: (e[1] in taken, _misfit(e[1], least, most)))
        for kind, asset in listed[:_LOOKS]:
            longer = max(asset.size[:2])
            scale = 1 if least <= longer <= most else draw.uniform(least, most) / longer
            size = tuple(round(side * scale, 2) for side in asset.size)
            repeats, letter = divmod(len(self._picked), len(ascii_uppercase))
            name = f"{kind} {ascii_uppercase[letter] * (1 + repeats)}" if is_lettered else kind
            thing = Thing(name, asset, 0, 0, size)
            if (kinds is not None or not asset.exempt) and size[2] <= tallest and suits(thing):
                self._picked[name] = thing
                return thing
        return None

    def entity(self, thing: Thing) -> str:
        assert thing.asset is not None
        return self._stock.library.card_of(thing.asset).entity

    def _is_confusable(self, kind: str) -> bool:
        """Whether a kind shares its noun with one that is picked, as two sorts of tower do."""
        return any(kind.split()[-1] == name.split()[-1] for name in self._picked)


def _misfit(asset: Asset, least: float, most: float) -> int:
    """Returns how many times an asset's size must be doubled or halved to be within a range."""
    longer = max(asset.size[:2])
    return math.ceil(math.log2(max(least / longer, longer / most, 1)))
