"""Times five 720p views against Blender Cycles at the released preset."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np
from PIL import Image

from vwjax.data.library import Library
from vwjax.native import usable_cores
from vwjax.profiling.benchmarks.render import SAME_TRIANGLES, SIZES, UNIT, full_draws
from vwjax.profiling.benchmarks.timing import BenchmarkLine, Timing, comparison, time_calls
from vwjax.profiling.benchmarks.workloads import staged
from vwjax.render.cameras import VIEWS
from vwjax.render.meshes import unpack
from vwjax.render.scene import GROUND, GROUND_Z, scenes_of
from vwjax.sim.world import take
from vwjax.utils.errors import InputError
from vwjax.utils.outputs import check_own_picture, save_picture

_SCRIPT = Path(__file__).with_name("blender_script.py")


def run(library: Library, objects: int, python: Path, pictures: Path) -> Iterator[BenchmarkLine]:
    """Times vwjax against Blender. `python` is an interpreter that has `bpy`, which pins its own
    Python and NumPy."""
    size = SIZES["720p"]
    for name in VIEWS:
        check_own_picture(pictures / f"{name}.png")
    stage = staged(library, 1, objects, size)
    scenes = scenes_of(stage.worlds, stage.cameras, stage.meshes, size[0], SAME_TRIANGLES)
    scene, cameras, bounds = take(jax.device_get((scenes, stage.cameras, stage.worlds.bounds)), 0)
    meshes = jax.device_get(stage.meshes)
    draw = full_draws(stage, size)
    (ours,) = time_calls(draw)

    with TemporaryDirectory() as folder:
        np.savez(
            Path(folder, "scene.npz"),
            corners=np.moveaxis(meshes.corners, -1, 0),
            colours=unpack(meshes.mean_colours) / 255,
            parts=scene.parts,
            model=scene.model,
            view=scene.view[:, 0],
            lens=cameras.lens,
            size=size,
            ground=[*bounds[1, :2], GROUND_Z],
            ground_colour=np.divide([GROUND], 255),
            threads=usable_cores(),
        )
        ran = subprocess.run(
            [python, "-P", _SCRIPT, folder], capture_output=True, text=True, check=False
        )
        if not Path(folder, "seconds").exists():
            raise InputError(f"{python} could not run Blender: {ran.stderr.strip()[-300:]}")
        baseline = Timing(float(Path(folder, "seconds").read_text()) * 1e3)
        for index, (name, mine) in enumerate(zip(VIEWS, np.asarray(draw()[0]), strict=True)):
            with Image.open(Path(folder, f"{index}.png")) as theirs:
                both = np.hstack([mine, np.asarray(theirs.convert("RGB"))])
            save_picture(pictures / f"{name}.png", both)
    yield comparison("render-blender", ours, baseline, UNIT, "Cycles") | {"pictures": str(pictures)}
