"""`vwjax data`"""

import functools
import importlib
import json as json_module
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

from vwjax.cli.flags import DataSource, Json
from vwjax.cli.synthesis import SynthesizeOptions
from vwjax.cli.terminal import progress
from vwjax.clients.asking import Asker
from vwjax.clients.connect import connect
from vwjax.data.building.build import build_dataset
from vwjax.data.dataset_check import check_dataset
from vwjax.data.dataset_stats import dataset_stats
from vwjax.data.datasets.stored import THEMES
from vwjax.data.opening import open_dataset
from vwjax.data.queries import HARD
from vwjax.reports.gallery import Gallery
from vwjax.synthesis.themes import model_written_themes
from vwjax.utils.errors import InputError
from vwjax.utils.text import printable

_Source = tyro.conf.Positional[DataSource]


@dataclass(frozen=True)
class BuildOptions:
    """Build a dataset of VWE-Bench's size and shape. The same seed always gives the same files."""

    out: Path
    """New or empty folder for the dataset."""
    seed: int = 0
    """Seed for the assets, worlds and queries."""
    assets: Path | None = None
    """Library from `vwjax assets import` to use in place of the procedural assets."""
    worlds: Path | None = None
    """Folder of your own maps, case folders or pcg_scene.json files to use as seed worlds."""
    themes: Path | None = None
    """TOML file of your own themes. With --assets and neither this nor --worlds, themes are
    drafted, and written to OUT/themes.toml for you to edit."""
    drafter: str | None = None
    """Model that drafts those themes in place of vwjax's rules: gemini:MODEL or
    openai:MODEL[@URL]."""
    scale: float = 1.0
    """Factor on the numbers of assets, worlds and queries."""
    hold_out_assets: float = 0
    """Share of each kind's assets to keep out of the training splits. The hard split reports them
    apart. By default, it takes a tenth of the library from those that training does not use."""
    hold_out_themes: tuple[str, ...] = ()
    """Themes to keep out of the training splits, with the kinds of asset that only they use."""
    hard: bool = True
    """Write the hard split. With detailed meshes it takes most of the time."""

    def run(self) -> int:
        given: dict[str, Any] = {k: v for k, v in vars(self).items() if k not in ("out", "drafter")}
        drafts = self.assets and not (self.themes or self.worlds)
        if self.drafter and not drafts:
            raise InputError("--drafter needs --assets, and neither --themes nor --worlds")
        if self.drafter:
            given["draft_themes"] = functools.partial(
                model_written_themes, Asker(connect(self.drafter))
            )
        with progress("Writing queries") as update:
            build_dataset(self.out, **given, on_progress=update)
        stats = dataset_stats(open_dataset(self.out))
        counts = f"{stats['assets']} assets, {stats['worlds']} worlds"
        print(f"{self.out}: {counts}, {sum(stats['queries'].values())} queries")
        if drafts:
            print(
                f"Its themes are a draft. Edit {self.out / THEMES}, and build again with --themes."
            )
        return 0


@dataclass(frozen=True)
class StatsOptions:
    """Count a dataset's assets, worlds and queries."""

    data: _Source = "builtin"
    json: Json = False

    def run(self) -> int:
        stats = dataset_stats(open_dataset(self.data))
        if self.json:
            print(json_module.dumps(stats))
            return 0
        for key, value in stats.items():
            parts = value if isinstance(value, dict) else {}
            print(f"{key.replace('_', ' '):30}{sum(parts.values()) if parts else value or 0:7,}")
            for name, count in parts.items():
                print(printable(f"  {name:28}{count:7,}"))
        return 0


@dataclass(frozen=True)
class CheckOptions:
    """Report what is wrong with a dataset, file by file. The exit status is 1 if there is an
    error."""

    data: _Source
    meshes: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also import every one of VWE-Bench's meshes. From the Hub, this downloads 71 GB."""

    def run(self) -> int:
        counts: Counter[bool] = Counter()

        def report(message: str, is_error: bool) -> None:
            counts[is_error] += 1
            print(printable(f"{'error' if is_error else 'note'}: {message}"))

        read = check_dataset(self.data, report, self.meshes)
        print(f"Cases read: {read}. Errors: {counts[True]}. Notes: {counts[False]}.")
        return int(counts[True] > 0)


@dataclass(frozen=True)
class ShowOptions:
    """Draw a dataset's assets, worlds and cases, and write an index.html that shows them."""

    data: _Source = "builtin"
    out: Path = Path("gallery")
    """Folder for the pictures and the page."""
    kind: str | None = None
    """Draw only the assets of this kind, such as barrel."""
    case: tuple[str, ...] = ()
    """Draw only the cases with these ids. By default, the split's first case of each type is
    drawn."""
    split: str | None = None
    """Split that the cases are taken from. By default they come from test and from hard."""
    kinds: int = 160
    """Maximum number of assets on the contact sheets."""
    worlds: int = 15
    """Number of seed worlds to draw."""

    def run(self) -> int:
        dataset = open_dataset(self.data)
        dataset.library.read_small_meshes()
        gallery = Gallery(dataset, self.out, " ".join(filter(None, [self.kind, *self.case])))
        if self.kind or not self.case:
            gallery.assets(self.kind, self.kinds)
        if not (self.kind or self.case):
            gallery.worlds(max(self.worlds, 0))
        if self.case or (dataset.splits and not self.kind):
            hard = dataset.queries(HARD) if HARD in dataset.splits and not self.split else {}
            others = [each for each in self.case if each not in hard]
            if others or not self.case:
                gallery.cases(self.split or "test", others)
            if hard and (len(others) < len(self.case) or not self.case):
                gallery.cases(HARD, [each for each in self.case if each in hard])
        print(f"Drew {gallery.write_page()}")
        return 0


@dataclass(frozen=True)
class TeachOptions:
    """Make SFT trajectories from a teacher."""


Options = (
    Annotated[BuildOptions, tyro.conf.subcommand("build")]
    | Annotated[StatsOptions, tyro.conf.subcommand("stats")]
    | Annotated[CheckOptions, tyro.conf.subcommand("check")]
    | Annotated[ShowOptions, tyro.conf.subcommand("show")]
    | Annotated[SynthesizeOptions, tyro.conf.subcommand("synthesize")]
    | Annotated[TeachOptions, tyro.conf.subcommand("teach")]
)


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["teach"]:
        return importlib.import_module("vwjax.cli.teach").main(arguments[1:])
    options: Any = tyro.cli(Options, args=arguments, prog="vwjax data")  # type: ignore[call-overload]
    return options.run()
