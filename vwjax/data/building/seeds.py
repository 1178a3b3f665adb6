"""The seed worlds of a dataset: laid out from themes, or a user's own."""

import functools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vwjax.data import maps
from vwjax.data.building.holding_out import HeldOut
from vwjax.data.datasets.records import StoredSplit, WorldRecord
from vwjax.data.library import Library
from vwjax.data.queries import TRAINING_SPLITS
from vwjax.data.themes import Theme
from vwjax.data.worlds.layout import lay_out
from vwjax.data.worlds.wardrobe import Wardrobe
from vwjax.data.writing.draft import Seed

# The paper's numbers, but for val and test-large.
SPLIT_WORLDS: dict[StoredSplit, int] = {
    "sft": 264,
    "rl": 47,
    "test": 12,
    "val": 24,
    "test-large": 100,
}
OBJECTS = (8, 258)


@dataclass(frozen=True)
class PendingSeed:
    """What is known of a seed world before it is laid out."""

    split: StoredSplit
    theme: str
    objects: int
    get: Callable[[], Seed]  # the same one each time


def apportioned(total: int, weights: Sequence[float]) -> list[int]:
    """Divides a total into whole numbers in proportion to the weights, by the largest
    remainders."""
    exact = np.multiply(weights, total / sum(weights))
    counts = np.floor(exact).astype(int)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts.tolist()


def generated_seeds(
    library: Library, themes: Sequence[Theme], seed: int, scale: float, held: HeldOut | None = None
) -> list[PendingSeed]:
    """Lists the seed worlds of a dataset, which are laid out when first used. Every split has the
    whole range of sizes, and takes the themes in turn. The training splits have nothing that is
    `held` out."""
    held = held or HeldOut()
    taught = [theme for theme in themes if theme.name not in held.themes]
    seen = Library(a for a in library.assets if a.id not in held.assets) if held.assets else library

    def theme_of(number: int, split: StoredSplit) -> Theme:
        own = taught if split in TRAINING_SPLITS else themes
        return own[number % len(own)]

    def laid_out(number: int, split: StoredSplit, objects: int) -> Seed:
        draw, theme = random.Random(f"world-{seed}-{number}"), theme_of(number, split)
        usable = seen if split in TRAINING_SPLITS else library
        return laid_out_seed(
            f"{number + 1:03}", split, theme, themes, objects, usable, library, draw
        )

    seeds: list[PendingSeed] = []
    for split, count in SPLIT_WORLDS.items():
        sizes = np.geomspace(*OBJECTS, max(3, round(count * scale))).round().astype(int).tolist()
        random.Random(f"sizes-{seed}-{split}").shuffle(sizes)
        for objects in sizes:
            get = functools.cache(functools.partial(laid_out, len(seeds), split, objects))
            seeds.append(PendingSeed(split, theme_of(len(seeds), split).name, objects, get))
    return seeds


def laid_out_seed(
    name: str,
    split: StoredSplit,
    theme: Theme,
    themes: Sequence[Theme],
    objects: int,
    usable: Library,
    library: Library,
    draw: random.Random,
) -> Seed:
    """Lays out a seed world of a theme, from the `usable` part of a library."""
    source = lay_out(theme, usable, objects, draw)
    wardrobe = Wardrobe(usable, theme.style, draw)
    offers = {each: wardrobe.first(each).id for each in theme.entities} | _offers(source, library)
    record = WorldRecord(id=name, split=split, theme=theme.name, offers=offers, map=source)
    return Seed(record, theme, library, themes)


def users_seeds(
    found: dict[str, tuple[str, maps.Map]], themes: dict[str, Theme], library: Library, seed: int
) -> list[PendingSeed]:
    """Shares a user's worlds among the splits. Each split gets one before any gets a second,
    starting with sft, rl and test."""
    names = random.Random(f"splits-{seed}").sample(sorted(found), len(found))
    spare = apportioned(max(len(names) - len(SPLIT_WORLDS), 0), list(SPLIT_WORLDS.values()))
    splits = [
        split for split, count in zip(SPLIT_WORLDS, spare, strict=True) for _ in range(count + 1)
    ]
    seeds = []
    for name, split in zip(names, splits, strict=False):
        theme, source = found[name]
        record = WorldRecord(
            id=name, split=split, theme=theme, offers=_offers(source, library), map=source
        )
        get = functools.cache(functools.partial(seed_of, record, themes, library))
        seeds.append(PendingSeed(split, theme, len(maps.listed_elements(source)), get))
    return seeds


def seed_of(world: WorldRecord, themes: dict[str, Theme], library: Library) -> Seed:
    """Pairs a stored world with its theme. A world whose theme is not among `themes` gets an empty
    one."""
    theme = themes.get(world.theme) or Theme(name=world.theme, path="")
    return Seed(world, theme, library, list(themes.values()))


def _offers(source: maps.Map, library: Library) -> dict[str, str]:
    """Maps each name to the first asset that has it in the map, or else in the library."""
    offers: dict[str, str] = {}
    for _, element in maps.elements(source):
        index = library.index_of_id.get(maps.written_id(element) or "")
        index = library.index_of_name.get(element["name"]) if index is None else index
        if index is not None:
            offers.setdefault(element["name"], library.assets[index].id)
    return offers
