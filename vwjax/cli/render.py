"""`vwjax render`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import tyro
from PIL import Image

from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import draw_layers
from vwjax.cli.flags import Size, parse_size
from vwjax.data.case_files import FINAL_MAP, INIT_MAP, read_case_from
from vwjax.data.library_files import with_builtin
from vwjax.render.cameras import VIEWS
from vwjax.render.draw import DEFAULT_LOOK, Backend
from vwjax.render.look import Look


@dataclass(frozen=True)
class Options:
    """Draw a case as front.png, back.png, left.png, right.png and top.png."""

    case_folder: tyro.conf.Positional[Path]
    """A case or result folder in VWE-Bench's layout."""
    out: Path
    """The folder to write to."""
    size: Size = "1280x720"
    backend: Backend = "auto"
    """The rasteriser."""
    map: Literal["latest", "init", "final"] = "latest"
    """Which map to draw. The latest is the final one, if the folder has it."""
    assets: Path | None = None
    """A library from `vwjax assets import`."""
    layers: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also write depth.npy and instance.npy, each [5, height, width]."""
    look: Annotated[Look, tyro.conf.arg(name="")] = DEFAULT_LOOK


def main(arguments: list[str]) -> int:
    options = tyro.cli(Options, args=arguments, prog="vwjax render")
    (width, height), folder = parse_size(options.size), options.case_folder
    has_final = options.map == "final" or (
        options.map == "latest" and (folder / FINAL_MAP).exists()
    )
    map_file = FINAL_MAP if has_final else INIT_MAP
    case = read_case_from(folder, with_builtin(options.assets), map_file)

    settings = EpisodeSettings(
        width=width, height=height, backend=options.backend, look=options.look
    )
    drawn = draw_layers(case, case.world, settings)
    options.out.mkdir(parents=True, exist_ok=True)
    for name, view in zip(VIEWS, drawn.colour, strict=True):
        Image.fromarray(view).save(options.out / f"{name}.png")
    if options.layers:
        np.save(options.out / "depth.npy", drawn.depth)
        np.save(options.out / "instance.npy", drawn.instance)
    print(f"Drew {folder / map_file} to {options.out}")
    return 0
