"""The seed worlds that fresh requests are about: a dataset's own, or new ones from its themes."""

import functools
import math
import random
from dataclasses import replace

from vwjax.data import maps
from vwjax.data.building.seeds import OBJECTS, laid_out_seed, seed_of
from vwjax.data.datasets.stored import StoredDataset
from vwjax.data.library import Library
from vwjax.data.queries import TRAINING_SPLITS
from vwjax.data.sources.selection import Selection
from vwjax.data.writing.draft import Seed
from vwjax.data.writing.phrasing import WIDER
from vwjax.utils.errors import InputError

# Laying a world out takes as long as some thirty requests, so a few serve a run of indices.
_WORLDS_AT_A_TIME, _REQUESTS_AT_A_TIME = 24, 4096


class StoredWorlds:
    """The worlds of a dataset's training splits. With `are_shared`, rl also has those of sft."""

    def __init__(self, dataset: StoredDataset, are_shared: bool, most_edits: int | None) -> None:
        self._dataset, self._are_shared, self._most_edits = dataset, are_shared, most_edits
        self._sized: dict[str, list[tuple[Seed, int]]] = {}

    def has_any(self, split: str, chosen: Selection) -> bool:
        return bool(self._within(split, chosen))

    def draw(self, split: str, chosen: Selection, draw: random.Random, at: tuple[int, int]) -> Seed:
        """Draws a world of the chosen sizes. `at` is the run's seed and the case's index."""
        return draw.choice(self._within(split, chosen))

    def _within(self, split: str, chosen: Selection) -> list[Seed]:
        if split not in self._sized:
            splits = TRAINING_SPLITS if split == "rl" and self._are_shared else (split,)
            dataset, edits = self._dataset, self._most_edits
            self._sized[split] = [
                (replace(seed, most_edits=edits), len(maps.listed_elements(world.map)))
                for world in dataset.worlds.values()
                if world.split in splits
                for seed in [seed_of(world, dataset.themes, dataset.library)]
            ]
        return [world for world, objects in self._sized[split] if chosen.has_size(objects)]


class NewWorlds:
    """Worlds without end, laid out as the dataset's were and with nothing that it holds out."""

    def __init__(self, dataset: StoredDataset, most_edits: int | None) -> None:
        held = dataset.header.get("held_out_themes", ())
        self._themes = [theme for theme in dataset.themes.values() if theme.name not in held]
        if not self._themes:
            raise InputError(
                f"data.new_worlds: {dataset.name} has no themes to lay worlds out from"
            )
        self._dataset, self._most_edits = dataset, most_edits
        self._world = functools.lru_cache(8 * _WORLDS_AT_A_TIME)(self._lay_out)

    def has_any(self, split: str, chosen: Selection) -> bool:
        least, most = chosen.within(*OBJECTS).sizes
        return least <= most

    def draw(self, split: str, chosen: Selection, draw: random.Random, at: tuple[int, int]) -> Seed:
        number = (at[1] // _REQUESTS_AT_A_TIME, draw.randrange(_WORLDS_AT_A_TIME))
        return self._world(
            "new-{}-{}-{}-{}".format(split, at[0], *number), *chosen.within(*OBJECTS).sizes
        )

    def _lay_out(self, name: str, least: int, most: int) -> Seed:
        draw, dataset = random.Random(name := f"{name}-{least}-{most}"), self._dataset
        objects = round(math.exp(draw.uniform(math.log(least), math.log(most))))
        theme, themes = draw.choice(self._themes), list(dataset.themes.values())
        libraries = self._usable, dataset.library
        seed = laid_out_seed(name, "sft", theme, themes, objects, *libraries, draw)
        return replace(seed, most_edits=self._most_edits, style=WIDER)

    @functools.cached_property
    def _usable(self) -> Library:
        held = self._dataset.held_out_assets
        return Library(each for each in self._dataset.library.assets if each.id not in held)
