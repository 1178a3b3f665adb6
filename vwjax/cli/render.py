"""`vwjax render`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import tyro

from vwjax.agent.observers import as_played
from vwjax.agent.sandbox import cameras_for
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import draw_layers
from vwjax.cli.flags import FolderAssets, parse_size
from vwjax.cli.libraries import chosen_library
from vwjax.data.case_files import FINAL_MAP, INIT_MAP, read_case_from
from vwjax.data.library import Library
from vwjax.data.opening import library_named
from vwjax.evaluation.opening import origin_of, read_states
from vwjax.integrations.viewing.turntable import FORMATS, turntable
from vwjax.render.backends import Backend
from vwjax.render.cameras import VIEWS, free_camera
from vwjax.render.draw import DEFAULT_LOOK
from vwjax.render.ground_marks import with_marks
from vwjax.render.look import Look
from vwjax.utils.errors import InputError
from vwjax.utils.files import write_bytes
from vwjax.utils.outputs import check_own_picture, save_picture

_LAYERS = ("depth", "instance")


@dataclass(frozen=True)
class RenderOptions:
    """Draw a case as front.png, back.png, left.png, right.png and top.png, or as an animation."""

    case_folder: tyro.conf.Positional[Path]
    """Case or result folder in VWE-Bench's layout."""
    out: Path
    """Folder for the pictures, or FILE.gif or FILE.webp for --turntable."""
    turntable: tyro.conf.FlagCreatePairsOff[bool] = False
    """Circle the world once. An episode or a saved world is built turn by turn as it goes, unless
    --map chooses one map."""
    size: Annotated[str | None, tyro.conf.arg(metavar="WxH")] = None
    """Size of each picture, in pixels. By default it is 1280x720, and 640x360 for --turntable."""
    backend: Backend = "auto"
    """Rasteriser to use. auto picks the fastest one available."""
    map: Literal["latest", "init", "final"] = "latest"
    """Map to draw. latest is the final map if the folder has one, and otherwise the initial map."""
    camera: tuple[float, float, float] | None = None
    """Draw only camera.png, from a free camera at this x, y and z in metres."""
    target: tuple[float, float, float] | None = None
    """The point that --camera looks at. By default it is the middle of the world."""
    data: FolderAssets = None
    assets: Path | None = None
    """Library from `vwjax assets import`, in place of --data. The assets of generated cases are
    added to it."""
    layers: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also write depth.npy and instance.npy, each of shape [views, height, width]."""
    look: Annotated[Look, tyro.conf.arg(name="")] = DEFAULT_LOOK


def main(arguments: list[str]) -> int:
    options = tyro.cli(RenderOptions, args=arguments, prog="vwjax render")
    size = parse_size(options.size or ("640x360" if options.turntable else "1280x720"))
    folder, origin = options.case_folder, origin_of(options.case_folder)
    settings = EpisodeSettings(
        width=size[0], height=size[1], backend=options.backend, look=options.look
    )
    library = chosen_library(options.data, options.assets) or library_named(origin.data)
    if options.turntable:
        _write_turntable(options, library, settings)
        return 0
    if options.target and not options.camera:
        raise InputError("--target needs --camera")
    names = ["camera"] if options.camera else VIEWS
    pictures, layers = [options.out / f"{name}.png" for name in names], _LAYERS * options.layers
    for picture in pictures:
        check_own_picture(picture, *(options.out / f"{name}.npy" for name in layers))
    has_final = options.map == "final" or (
        options.map == "latest" and (folder / FINAL_MAP).exists()
    )
    map_file = FINAL_MAP if has_final else INIT_MAP
    if origin.record and (folder / FINAL_MAP).exists():
        states = read_states(folder, library)
        task, case = states[0].case, states[-has_final].case
    else:
        task = case = read_case_from(folder, library, map_file)

    if origin.episode:
        played = origin.episode.model_dump(include={"dialect", "observation"})
        case, cameras, settings = as_played(task, case, settings.model_copy(update=played))
    else:
        cameras = cameras_for(task, case, size)
    if options.camera:
        cameras = free_camera(options.camera, options.target or case._extent().mean(0))
    drawn = draw_layers(case, case.world, settings, cameras)
    views = with_marks(drawn, cameras, case.goal.marks if case.goal else ())
    for picture, view in zip(pictures, views, strict=True):
        save_picture(picture, view)
    for name in layers:
        np.save(options.out / f"{name}.npy", getattr(drawn, name))
    print(f"Drew {folder / map_file} to {options.out}")
    return 0


def _write_turntable(options: RenderOptions, library: Library, settings: EpisodeSettings) -> None:
    if (suffix := options.out.suffix.lower()) not in FORMATS:
        raise InputError(
            f"--out: with --turntable, give a name that ends in {' or '.join(FORMATS)}"
        )
    if options.camera or options.target or options.layers:
        raise InputError("--turntable takes no --camera, --target or --layers")
    worlds = [state.case for state in read_states(options.case_folder, library)]
    chosen = {"latest": worlds, "init": worlds[:1], "final": worlds[-1:]}[options.map]
    write_bytes(options.out, turntable(chosen, settings, suffix))
    print(f"Drew {options.case_folder} to {options.out}")
