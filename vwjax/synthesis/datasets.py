"""Copies a library or a built dataset, with a model's text in it."""

import functools
import random
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import draw_views
from vwjax.clients.asking import Asker, CapError
from vwjax.clients.chat import UnansweredError
from vwjax.data.case import Case
from vwjax.data.datasets.records import QueryRecord
from vwjax.data.datasets.stored import THEMES, StoredDataset, write_dataset
from vwjax.data.library import Asset, Library
from vwjax.data.library_files import read_library, write_library
from vwjax.data.portraits import portraits
from vwjax.data.query_types import QUERY_TYPES
from vwjax.synthesis.writing import captioned, new_query, rephrased
from vwjax.utils.files import read_text

_VIEWS = EpisodeSettings(width=768, height=448)
_PORTRAIT = 256


@dataclass
class Synthesis:
    """Has a model write text for a library or dataset. What it fails to write stays as it was, and
    is counted in `outcomes`."""

    asker: Asker
    at_once: int
    on_progress: Callable[[int, int], None]
    outcomes: Counter[str] = field(default_factory=Counter)
    _drawing: threading.Lock = field(default_factory=threading.Lock)  # a library's table may grow

    def caption(self, source: Path, out: Path) -> None:
        library = read_library(source)

        def described(index: int) -> Asset:
            with self._drawing:
                (pictures,) = portraits(library, [asset := library.assets[index]], _PORTRAIT)
            return replace(asset, card=captioned(self.asker, asset, library.cards[index], pictures))

        unwritten = [index for index, asset in enumerate(library.assets) if asset.card is None]
        written = self._run({index: functools.partial(described, index) for index in unwritten})
        write_library(
            out, Library(written.get(i, each) for i, each in enumerate(library.assets)), source
        )

    def queries(
        self, dataset: StoredDataset, out: Path, rephrase: int, write: int, seed: int
    ) -> None:
        draw = random.Random(seed)
        records = {
            key: (split, r) for split, own in dataset.records.items() for key, r in own.items()
        }
        templated = [
            key for key, (_, record) in records.items() if "written_by" not in record.query
        ]
        jobs: dict[str, Callable[[], QueryRecord | None]] = {
            key: functools.partial(self._rephrased, dataset, *records[key])
            for key in draw.sample(templated, min(rephrase, len(templated)))
        }
        new_ids = (
            key
            for n in range(len(records) + write)
            if (key := f"written-{n + 1:04}") not in records
        )
        counts = {name: each.count for name, each in QUERY_TYPES.items() if each.brief}
        kinds = draw.choices(list(counts), list(counts.values()), k=write)
        for kind, key in zip(kinds, new_ids, strict=False):
            jobs[key] = functools.partial(
                self._new, dataset, kind, key, draw.choice(list(dataset.worlds))
            )
        queries = {key: record for key, (_, record) in records.items()} | self._run(jobs)
        worlds = list(dataset.worlds.values())
        themes = read_text(path) if (path := dataset.folder / THEMES).exists() else ""
        write_dataset(
            out,
            dataset.header,
            dataset.library,
            dataset.folder,
            worlds,
            list(queries.values()),
            list(dataset.hard.values()),
            themes,
        )

    def _rephrased(
        self, dataset: StoredDataset, split: str, record: QueryRecord
    ) -> QueryRecord | None:
        case = dataset.case(split, record.id)
        views = self._views(dataset._world(record.world) if case.route == "generate" else case)
        return rephrased(self.asker, record, case, views)

    def _new(self, dataset: StoredDataset, kind: str, query_id: str, world_id: str) -> QueryRecord:
        world = dataset._world(world_id)
        return new_query(self.asker, kind, query_id, world, self._views(world))

    def _views(self, case: Case) -> np.ndarray:
        with self._drawing:
            return draw_views(case, case.world, case.cameras(_VIEWS.size), _VIEWS)

    def _run(self, jobs: dict[Any, Callable[[], Any]]) -> dict[Any, Any]:
        def attempt(job: Callable[[], Any]) -> tuple[Any, str]:
            try:
                result = job()
            except (UnansweredError, CapError) as error:
                return None, str(error)
            return result, "written" if result else "rejected, as the meaning may have changed"

        results, threads = dict[Any, Any](), ThreadPoolExecutor(self.at_once)
        try:
            for key, (result, outcome) in zip(
                jobs, threads.map(attempt, jobs.values()), strict=True
            ):
                results |= {key: result} if result else {}
                self.outcomes[outcome] += 1
                self.on_progress(self.outcomes.total(), len(jobs))
        finally:
            threads.shutdown(cancel_futures=True)
        return results
