"""`vwjax render`"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro
from PIL import Image

from vwjax.agent.views import draw_views
from vwjax.data.case_files import FINAL_MAP, INIT_MAP, read_case_from
from vwjax.data.library import builtin_library
from vwjax.errors import InputError
from vwjax.render.cameras import VIEWS
from vwjax.render.draw import Backend, check_size


@dataclass(frozen=True)
class Options:
    """Draw a case as front.png, back.png, left.png, right.png and top.png."""

    case_folder: tyro.conf.Positional[Path]
    """A case or result folder in VWE-Bench's layout."""
    out: Path
    """The folder to write to."""
    size: Annotated[str, tyro.conf.arg(metavar="WxH")] = "1280x720"
    backend: Backend = "auto"
    """The rasteriser."""
    map: Literal["latest", "init", "final"] = "latest"
    """Which map to draw. The latest is the final one, if the folder has it."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(Options, args=arguments, prog="vwjax render")
    size, folder = _parse_size(options.size), options.case_folder
    has_final = options.map == "final" or (
        options.map == "latest" and (folder / FINAL_MAP).exists()
    )
    map_file = FINAL_MAP if has_final else INIT_MAP
    case = read_case_from(folder, builtin_library(), map_file)

    (views,) = draw_views([case], [case.world], size, options.backend)
    options.out.mkdir(parents=True, exist_ok=True)
    for name, view in zip(VIEWS, views, strict=True):
        Image.fromarray(view).save(options.out / f"{name}.png")
    print(f"Drew {folder / map_file} to {options.out}")
    return 0


def _parse_size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*([0-9]{1,9})\s*[xX\u00d7]\s*([0-9]{1,9})\s*", text)
    if sides is None:
        raise InputError(f"--size: expected WIDTHxHEIGHT, such as 1280x720, not {text!r}")
    return check_size((int(sides[1]), int(sides[2])))
