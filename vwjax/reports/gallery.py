"""Pictures of a dataset: contact sheets of its assets and worlds, and a page of its cases."""

import io
import random
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vwjax.agent.loop import run_episodes
from vwjax.agent.oracle import OraclePolicy
from vwjax.agent.policies.baselines import NoopPolicy
from vwjax.agent.request_pictures import pictures_of
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import draw_views
from vwjax.data.case import Case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.everyday import variants_of
from vwjax.data.portraits import portraits
from vwjax.data.queries import labels_of, type_of
from vwjax.data.worlds.wardrobe import Wardrobe
from vwjax.render.look import Look
from vwjax.reports.episodes import EpisodeView, data_url
from vwjax.reports.html import render_page
from vwjax.scoring.stories.story import write_story
from vwjax.sim.world import World
from vwjax.utils.digests import digest_of
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject, read_text
from vwjax.utils.outputs import check_own_page, check_own_picture, save_picture

_PORTRAIT, _PORTRAITS_A_ROW, _PORTRAITS_A_SHEET = 144, 10, 80
_WORLDS_A_ROW, _LABEL = 3, 18
_MIDDLE_LEVEL = 3
_PAGE, _FOLDER_LENGTH = "index.html", 80
_VIEWS = EpisodeSettings(width=480, height=320, look=Look(antialias=True), retriever="lexical")


class Gallery:
    def __init__(self, dataset: Dataset, out: Path, selection: str = "") -> None:
        """Starts a gallery. A `selection` of the dataset goes in a folder of that name, if `out`
        shows another."""
        page, self._selection = out / _PAGE, digest_of(selection)
        if selection and page.is_file() and self._selection.encode() not in page.read_bytes():
            out /= re.sub(r"[^\w-]+", "-", selection)[:_FOLDER_LENGTH]
        check_own_page(out / _PAGE, "vwjax dataset")
        # The pictures of a gallery are those that its page shows.
        self._listed = read_text(out / _PAGE) if (out / _PAGE).exists() else ""
        self._dataset, self._out = dataset, out
        self._sheets: list[str] = []
        self._tiles: dict[str, dict[str, list[JsonObject]]] = {}  # by section and heading
        self._cases: list[JsonObject] = []
        self._stories = tempfile.TemporaryDirectory()  # their pictures go into the page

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
            for (name, asset), picture in zip(part, pictures, strict=True):
                self._tile("Assets", kind or asset.category or "other", name, picture)
            self._sheet(
                f"assets-{1 + start // _PORTRAITS_A_SHEET}", pictures, labels, _PORTRAITS_A_ROW
            )

    def worlds(self, count: int) -> None:
        if cases := list(map(self._dataset._world, self._dataset._world_ids()[:count])):
            labels = [
                f"{c.id}  {c.query.get('theme', '')}, {c.world.capacity} objects" for c in cases
            ]
            pictures = [_views(case, case.world)[0] for case in cases]
            for label, picture in zip(labels, pictures, strict=True):
                self._tile("Seed worlds", "", label, picture)
            self._sheet("worlds", pictures, labels, _WORLDS_A_ROW)

    def cases(self, split: str, ids: Sequence[str]) -> None:
        """Draws the cases with these ids, or by default the split's first case of each type. A
        hard type's is of the middle level, if it has any."""
        if not ids:
            listed = self._dataset.queries(split).items()
            ranked = sorted(listed, key=lambda each: labels_of(each[1]).level != _MIDDLE_LEVEL)
            firsts = {type_of(query): key for key, query in reversed(ranked)}
            ids = [firsts[kind] for kind in sorted(firsts)]
        for case in (self._dataset.case(split, case_id) for case_id in ids):
            policy = OraclePolicy() if case.solution else NoopPolicy()
            (episode,) = run_episodes([case], policy, _VIEWS)
            rows = [
                _views(case, world) for world in episode.worlds[:: len(episode.worlds) - 1 or 1]
            ]
            if case.goal and case.goal.has_pictures:  # the policy sees these first
                rows[:1] = [pictures_of(case, _VIEWS), *rows[: case.goal.is_pictured]]
            name = f"case-{len(self._cases) + 1}"
            self._save(f"{name}.png", np.vstack([np.hstack(list(row)) for row in rows]))
            write_story(folder := Path(self._stories.name, name), episode, "turns")
            self._cases.append(
                {"case": case, "picture": f"{name}.png", "view": EpisodeView.read(folder)}
            )

    def write_page(self) -> Path:
        shown = {"sheets": self._sheets, "tiles": self._tiles, "cases": self._cases}
        with self._stories:
            named = {"name": self._dataset.name, "selection": self._selection}
            render_page("gallery.html", self._out / _PAGE, **named, **shown)
        return self._out / _PAGE

    def _tile(self, section: str, heading: str, label: str, pixels: np.ndarray) -> None:
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "jpeg", quality=85)
        tile = {"label": label, "picture": data_url(jpeg.getvalue(), ".jpg")}
        self._tiles.setdefault(section, {}).setdefault(heading, []).append(tile)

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
