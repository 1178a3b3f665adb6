"""Pictures of a dataset: contact sheets of its assets and worlds, and a page of its cases."""

import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vwjax.agent.loop import run_episodes
from vwjax.agent.oracle import OraclePolicy
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import draw_views
from vwjax.data.building.themes import Wardrobe, variants_of
from vwjax.data.case import Case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.portraits import portraits
from vwjax.data.tasks.queries import type_of
from vwjax.render.look import Look
from vwjax.reports.html import render_page
from vwjax.sim.world import World
from vwjax.utils.digests import digest_of
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject, read_text
from vwjax.utils.outputs import check_own_page, check_own_picture, save_picture

_PORTRAIT, _PORTRAITS_A_ROW, _PORTRAITS_A_SHEET = 144, 10, 80
_WORLDS_A_ROW, _LABEL = 3, 18
_PAGE, _FOLDER_LENGTH = "index.html", 80
_VIEWS = EpisodeSettings(width=480, height=320, look=Look(antialias=True), retriever="lexical")


class Gallery:
    def __init__(self, dataset: Dataset, out: Path, selection: str = "") -> None:
        """A `selection` of the dataset goes in a folder of that name, if `out` shows another."""
        page, self._selection = out / _PAGE, digest_of(selection)
        if selection and page.is_file() and self._selection.encode() not in page.read_bytes():
            out /= re.sub(r"[^\w-]+", "-", selection)[:_FOLDER_LENGTH]
        check_own_page(out / _PAGE, "vwjax dataset")
        # The pictures of a gallery are those that its page shows.
        self._listed = read_text(out / _PAGE) if (out / _PAGE).exists() else ""
        self._dataset, self._out = dataset, out
        self._sheets: list[str] = []
        self._cases: list[JsonObject] = []

    def assets(self, kind: str | None, limit: int) -> None:
        """Draws one asset of each kind, or every asset of one `kind`."""
        library = self._dataset.library
        variants = variants_of(library)
        if kind is not None and kind not in variants:
            raise InputError(f"--kind: no asset is of the kind {kind!r}")
        if kind is None:
            typical = Wardrobe(library, "plain", random.Random(0))
            named = [(name, typical.first(name)) for name in variants]
            named.sort(key=lambda each: (each[1].category, each[0]))
        else:
            named = [(asset.name.removesuffix(f" {kind}"), asset) for asset in variants[kind]]
        for start in range(0, min(len(named), limit), _PORTRAITS_A_SHEET):
            part = named[start : min(start + _PORTRAITS_A_SHEET, limit)]
            pictures = portraits(library, [asset for _, asset in part], _PORTRAIT)[:, 0]
            labels = [name if name.isascii() else asset.id for name, asset in part]
            self._sheet(
                f"assets-{1 + start // _PORTRAITS_A_SHEET}", pictures, labels, _PORTRAITS_A_ROW
            )

    def worlds(self, count: int) -> None:
        if cases := list(map(self._dataset._world, self._dataset._world_ids()[:count])):
            labels = [
                f"{c.id}  {c.query.get('theme', '')}, {c.world.capacity} objects" for c in cases
            ]
            self._sheet("worlds", [_views(c, c.world)[0] for c in cases], labels, _WORLDS_A_ROW)

    def cases(self, split: str, ids: Sequence[str]) -> None:
        """Draws the cases with these ids, or by default the split's first case of each type."""
        if not ids:
            firsts = {
                type_of(query): key for key, query in reversed(self._dataset.queries(split).items())
            }
            ids = [firsts[kind] for kind in sorted(firsts)]
        for case in (self._dataset.case(split, case_id) for case_id in ids):
            rows = [_views(case, case.world)]
            if case.solution:
                (episode,) = run_episodes([case], OraclePolicy(), _VIEWS)
                rows.append(_views(case, episode.worlds[-1]))
            name = f"case-{len(self._cases) + 1}.png"
            self._save(name, np.vstack([np.hstack(list(row)) for row in rows]))
            self._cases.append({"case": case, "picture": name})

    def write_page(self) -> Path:
        shown = {"name": self._dataset.name, "sheets": self._sheets, "cases": self._cases}
        render_page("gallery.html", self._out / _PAGE, selection=self._selection, **shown)
        return self._out / _PAGE

    def _save(self, name: str, pixels: np.ndarray) -> None:
        if f'"{name}"' not in self._listed:
            check_own_picture(self._out / name)
        save_picture(self._out / name, pixels)

    def _sheet(self, name: str, pictures: Any, labels: Sequence[str], columns: int) -> None:
        height, width = pictures[0].shape[:2]
        rows, font = -(-len(labels) // columns), ImageFont.load_default(12)
        sheet = Image.new(
            "RGB", (min(columns, len(labels)) * width, rows * (height + _LABEL)), "white"
        )
        for number, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
            left, top = number % columns * width, number // columns * (height + _LABEL)
            cell = Image.new("RGB", (width - 2, height + _LABEL), "white")
            cell.paste(Image.fromarray(picture))
            ImageDraw.Draw(cell).text((3, height + 1), label, "black", font)
            sheet.paste(cell, (left, top))
        self._save(f"{name}.png", np.asarray(sheet))
        self._sheets.append(f"{name}.png")


def _views(case: Case, world: World) -> np.ndarray:
    return draw_views(case, world, case.cameras(_VIEWS.size), _VIEWS)
