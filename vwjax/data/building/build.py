"""Builds a dataset of VWE-Bench's size and shape from a seed."""

import logging
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vwjax.data import maps
from vwjax.data.building.draft import Seed
from vwjax.data.building.drafting import draft_of, record_of
from vwjax.data.building.layout import lay_out
from vwjax.data.building.themes import Theme, Wardrobe, builtin_themes, theme_from
from vwjax.data.building.users_worlds import read_users_worlds
from vwjax.data.cards import plain_card
from vwjax.data.datasets.records import QueryRecord, StoredSplit, WorldRecord
from vwjax.data.datasets.stored import write_dataset
from vwjax.data.library import Asset, Library
from vwjax.data.library_files import read_library
from vwjax.data.main_colour import main_colour
from vwjax.data.procedural.kinds import kinds
from vwjax.data.procedural.variants import procedural_assets
from vwjax.data.tasks.queries import QUERY_TYPES
from vwjax.utils.errors import InputError
from vwjax.utils.files import new_folder

# The paper's numbers, but for val and test-large.
ASSETS = 2616
QUERIES: dict[str, int] = dict(
    zip(QUERY_TYPES, (322, 620, 302, 120, 1710, 1462, 553, 757, 505, 477), strict=True)
)
SPLIT_WORLDS: dict[StoredSplit, int] = {
    "sft": 264,
    "rl": 47,
    "test": 12,
    "val": 24,
    "test-large": 100,
}
SPLIT_QUERIES = {"sft": 5567, "rl": 1007, "test": 254}
# The splits that the paper lacks: their precise edits, and their other queries.
EXTRA_QUERIES = {"val": (500, 250), "test-large": (2000, 1000)}
OBJECTS = (8, 258)

MAX_SCALE = 20
_LEAST_VARIANTS = 4
_TRIES_A_WORLD, _WORLDS_TRIED = 8, 30


def build_dataset(
    out: Path,
    *,
    seed: int = 0,
    scale: float = 1.0,
    assets: Path | None = None,
    worlds: Path | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Builds a dataset in a new folder. `scale` multiplies the numbers of assets, worlds and
    queries."""
    if not 0 < scale <= MAX_SCALE:
        raise InputError(f"--scale must be above 0, and at most {MAX_SCALE}")
    with new_folder(out) as folder:
        count = max(round(ASSETS * scale), _LEAST_VARIANTS * len(kinds()))
        library = (
            _with_cards(read_library(assets)) if assets else Library(procedural_assets(count, seed))
        )
        if not library.assets:
            raise InputError(f"{assets}: has no assets")
        if worlds:
            seeds = _from_users(read_users_worlds(worlds, library), library, seed)
        else:
            library.read_small_meshes()
            seeds = list(_generated(library, assets is None, seed, scale))
        wanted = _quotas(scale, {each.record.split for each in seeds})
        queries = []
        for query in _queries(seeds, wanted, seed):
            queries.append(query)
            on_progress(len(queries), sum(wanted.values()))
        header = {"seed": seed, "scale": scale}
        write_dataset(folder, header, library, assets, [each.record for each in seeds], queries)


def _with_cards(library: Library) -> Library:
    def described(asset: Asset) -> Asset:
        colour = asset.read_mesh and main_colour(asset.read_mesh(), asset.size)
        return replace(asset, card=plain_card(asset.name, asset.size, colour))

    return Library(asset if asset.card else described(asset) for asset in library.assets)


def _apportioned(total: int, weights: Sequence[float]) -> list[int]:
    """Whole numbers in those proportions, by the largest remainders."""
    exact = np.multiply(weights, total / sum(weights))
    counts = np.floor(exact).astype(int)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts.tolist()


def _generated(library: Library, builtin: bool, seed: int, scale: float) -> Iterator[Seed]:
    """Every split has the whole range of sizes, and takes the themes in turn."""
    themes, number = list(builtin_themes().values()), 0
    for split, count in SPLIT_WORLDS.items():
        sizes = np.geomspace(*OBJECTS, max(2, round(count * scale))).round().astype(int).tolist()
        random.Random(f"sizes-{seed}-{split}").shuffle(sizes)
        for objects in sizes:
            draw = random.Random(f"world-{seed}-{number}")
            theme = themes[number % len(themes)] if builtin else theme_from(library, draw)
            source = lay_out(theme, library, objects, draw)
            wardrobe = Wardrobe(library, theme.style, draw)
            offers = {name: wardrobe.first(name).id for name in theme.entities} | _offers(
                source, library
            )
            number += 1
            record = WorldRecord(
                id=f"{number:03}", split=split, theme=theme.name, offers=offers, map=source
            )
            yield Seed(record, theme, library)


def _offers(source: maps.Map, library: Library) -> dict[str, str]:
    """Maps each name to the first asset that has it in the map, or else in the library."""
    offers: dict[str, str] = {}
    for _, element in maps.elements(source):
        index = library.index_of_id.get(maps.written_id(element) or "")
        index = library.index_of_name.get(element["name"]) if index is None else index
        if index is not None:
            offers.setdefault(element["name"], library.assets[index].id)
    return offers


def _from_users(found: dict[str, tuple[str, maps.Map]], library: Library, seed: int) -> list[Seed]:
    """Shares a user's worlds among the splits. Each split gets one before any gets a second,
    starting with sft, rl and test."""
    names = random.Random(f"splits-{seed}").sample(sorted(found), len(found))
    spare = _apportioned(max(len(names) - len(SPLIT_WORLDS), 0), list(SPLIT_WORLDS.values()))
    splits = [
        split for split, count in zip(SPLIT_WORLDS, spare, strict=True) for _ in range(count + 1)
    ]
    seeds = []
    for name, split in zip(names, splits, strict=False):
        theme, source = found[name]
        record = WorldRecord(
            id=name, split=split, theme=theme, offers=_offers(source, library), map=source
        )
        seeds.append(Seed(record, Theme(theme), library))
    return seeds


def _quotas(scale: float, splits: set[str]) -> dict[tuple[str, str], int]:
    """Returns the number of queries for each split and type. Every split has every type."""
    quotas = {
        (split, kind): count
        for kind, total in QUERIES.items()
        for split, count in zip(
            SPLIT_QUERIES,
            _apportioned(round(total * scale), list(SPLIT_QUERIES.values())),
            strict=True,
        )
    }
    open_ended = {kind: total for kind, total in QUERIES.items() if kind != "precise_edit"}
    for split, (precise, others) in EXTRA_QUERIES.items():
        counts = _apportioned(round(others * scale), list(open_ended.values()))
        quotas |= {(split, kind): count for kind, count in zip(open_ended, counts, strict=True)}
        quotas[split, "precise_edit"] = round(precise * scale)
    return {key: max(count, 1) for key, count in quotas.items() if key[0] in splits}


def _queries(
    seeds: list[Seed], wanted: dict[tuple[str, str], int], seed: int
) -> Iterator[QueryRecord]:
    for split in SPLIT_WORLDS:
        own, asked = [each for each in seeds if each.record.split == split], set()
        order = [kind for (s, kind), count in wanted.items() if s == split for _ in range(count)]
        random.Random(f"order-{seed}-{split}").shuffle(order)
        given_up: set[str] = set()
        for number, kind in enumerate(order):
            draw = random.Random(f"query-{seed}-{split}-{number}")
            turn = (own[(number + step) % len(own)] for step in range(_WORLDS_TRIED))
            for world in (
                each for each in turn for _ in range(_TRIES_A_WORLD) if kind not in given_up
            ):
                draft = draft_of(kind, world, draw)
                if (
                    draft
                    and (key := (world.record.id, draft.text, *map(repr, draft.extra))) not in asked
                ):
                    asked.add(key)
                    yield record_of(f"{split}-{number + 1:04}", kind, world.record, draft)
                    break
            else:
                given_up.add(kind)
        for kind in sorted(given_up):
            logging.getLogger(__name__).warning(
                "The %s worlds allow fewer %s queries than were wanted.", split, kind
            )
