"""Imports files as a user does, and looks at the result."""

import numpy as np
import pytest

from tests.helpers import json_lines
from vwjax.cli.main import main
from vwjax.data import generate_case, read_library
from vwjax.render import Look, fit_cameras, render_layers

UNLIT = Look(sun=False, sky_light=False, ground=False)
FLAG_OBJ = "mtllib my flag.mtl\nusemtl cloth\nv 0 0 0\nv 2 0 0\nv 2 3 0\nv 0 3 0\n"
FLAG_OBJ += "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nf 1/1 2/2 3/3 4/4\n"


@pytest.fixture(name="run")
def run_import(tmp_path, capsys):
    """Writes files, imports them, and gives the exit status, the messages and the assets."""

    def run(files, *flags, source="src"):
        for name, content in files.items():
            (tmp_path / source / name).parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / source / name).write_bytes(data)
        out = str(tmp_path / "lib")
        status = main(["assets", "import", str(tmp_path / source), "--out", out, *flags])
        said = "".join(capsys.readouterr())
        main(["assets", "list", "--assets", out, "--json"])
        return status, said, {each["id"]: each for each in json_lines(capsys.readouterr().out)}

    return run


def front_view(folder, asset_id, size=(32, 32), look=UNLIT, backend="auto"):
    opened = read_library(folder)
    index = opened.index_of_id[asset_id]
    world = generate_case(0, objects=1).world
    world = world.replace(
        asset=np.array([index], np.int32),
        size=np.array([opened.assets[index].size]),
        **dict.fromkeys(("position", "rotation"), np.zeros((1, 3))),
    )
    half = world.size[0] * (0.5, 0.5, 0)
    cameras = fit_cameras(-half, world.size[0] - half, size)
    drawn = render_layers(
        world, cameras, opened.meshes_for(world), size=size, look=look, backend=backend
    )
    return np.asarray(drawn.colour[0]), np.asarray(drawn.instance[0]) > 0


def quarters(folder, asset_id="flag"):
    image, covered = front_view(folder, asset_id)
    rows, columns = (np.quantile(each, [0.2, 0.8]).astype(int) for each in covered.nonzero())
    return image[np.ix_(rows, columns)] / 0.88
