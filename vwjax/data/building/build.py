"""Builds a dataset of VWE-Bench's size and shape from a seed."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from vwjax.data.building.hard_split import hard_count, hard_records
from vwjax.data.building.holding_out import (
    assets_of_query,
    assets_of_world,
    chosen_to_hold_out,
    spare_assets,
)
from vwjax.data.building.seeds import SPLIT_WORLDS, PendingSeed, generated_seeds, users_seeds
from vwjax.data.building.split_writer import SplitWriter
from vwjax.data.building.users_worlds import read_users_worlds
from vwjax.data.cards import plain_card
from vwjax.data.datasets.records import QueryRecord
from vwjax.data.datasets.stored import THEMES, write_dataset
from vwjax.data.everyday import variants_of
from vwjax.data.library import Asset, Library
from vwjax.data.library_files import read_library
from vwjax.data.main_colour import main_colour
from vwjax.data.procedural.kinds import kinds
from vwjax.data.queries import TRAINING_SPLITS
from vwjax.data.themes import Theme, builtin_text, check_names, parse_themes
from vwjax.data.variants import benchmark_library, procedural_assets
from vwjax.data.worlds.pack_themes import drafted_themes
from vwjax.data.worlds.wardrobe import Wardrobe
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, new_folder, read_text

MAX_SCALE = 20
_LEAST_VARIANTS = 4


def build_dataset(
    out: Path,
    *,
    seed: int = 0,
    scale: float = 1.0,
    assets: Path | None = None,
    worlds: Path | None = None,
    themes: Path | None = None,
    hold_out_assets: float = 0,
    hold_out_themes: Sequence[str] = (),
    hard: bool | Literal["later"] = True,
    draft_themes: Callable[[Library], str] = drafted_themes,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Builds a dataset in a new folder. `scale` multiplies the numbers of assets, worlds and
    queries. Without `hard` the hard split is empty, and `later` leaves its file to the reader."""
    if not 0 < scale <= MAX_SCALE:
        raise InputError(f"--scale must be above 0, and at most {MAX_SCALE}")
    if worlds and (hold_out_assets or hold_out_themes):
        raise InputError("your own --worlds have their assets already, so none can be held out")
    with new_folder(out) as folder:
        count = max(round(len(benchmark_library().assets) * scale), _LEAST_VARIANTS * len(kinds()))
        library = (
            _with_cards(read_library(assets)) if assets else Library(procedural_assets(count, seed))
        )
        if not library.assets:
            raise InputError(f"{assets}: has no assets")
        text = read_text(themes) if themes else "" if worlds else None
        if text is None:
            text = draft_themes(library) if assets else builtin_text()
        with located(themes or THEMES):
            known = parse_themes(text) if text or themes else {}
            check_names(known, library := with_ground(library, known))
        held = chosen_to_hold_out(library, known, hold_out_themes, hold_out_assets, seed)
        if worlds:
            seeds = users_seeds(read_users_worlds(worlds, library), known, library, seed)
        else:
            seeds = generated_seeds(library, list(known.values()), seed, scale, held)
        library.read_small_meshes()
        splits = [split for split in SPLIT_WORLDS if any(each.split == split for each in seeds)]
        unusable = dict.fromkeys(TRAINING_SPLITS, held.assets)
        writers = [SplitWriter(s, seeds, seed, scale, unusable.get(s, frozenset())) for s in splits]
        total = sum(len(writer.kinds) for writer in writers) + hard_count(scale) * (hard is True)
        queries, puzzles = [], []
        for query in (query for writer in writers for query in writer.queries()):
            queries.append(query)
            on_progress(len(queries), total)
        unseen = held.assets or spare_assets(library, _trained_on(seeds, queries), seed)
        for record in hard_records(library, unseen, seed, scale) if hard is True else ():
            puzzles.append(record)
            on_progress(min(len(queries) + len(puzzles), total), total)
        built = {query.world for query in queries if query.follows_plan}
        records = [
            w.planned if w.record.id in built else w.record for w in (s.get() for s in seeds)
        ]
        header: JsonObject = {"seed": seed, "scale": scale}
        header |= {"held_out_themes": sorted(held.themes), "held_out_assets": sorted(unseen)}
        written = None if hard == "later" else puzzles
        write_dataset(folder, header, library, assets, records, queries, written, text)


def _trained_on(seeds: Sequence[PendingSeed], queries: Sequence[QueryRecord]) -> set[str]:
    """Returns the ids of the assets in the training splits."""
    worlds = {w.record.id: w for w in (s.get() for s in seeds if s.split in TRAINING_SPLITS)}
    used = [assets_of_query(each, worlds[each.world]) for each in queries if each.world in worlds]
    return set().union(*used, *(assets_of_world(each.record) for each in worlds.values()))


def _with_cards(library: Library) -> Library:
    def described(asset: Asset) -> Asset:
        colour = asset.read_mesh and main_colour(asset.read_mesh(), asset.size)
        return replace(asset, card=plain_card(asset.name, asset.size, colour))

    return Library(asset if asset.card else described(asset) for asset in library.assets)


def with_ground(library: Library, themes: dict[str, Theme]) -> Library:
    """Makes the themes' ground terrain, which objects may overlap. Built-in ground that they name
    and the library lacks is added to it."""
    ground = dict.fromkeys(name for theme in themes.values() for name in theme.ground)
    lacking = [name for name in ground if name not in variants_of(library) and name in kinds()]
    plain = Wardrobe(benchmark_library(), "plain", random.Random(0))
    assets = [
        *library.assets,
        *(replace(plain.first(n), id=f"built-in-{n}", name=n) for n in lacking),
    ]
    return Library(
        replace(each, category="terrain") if each.card and each.card.entity in ground else each
        for each in assets
    )
