"""A world as a GLB file, and in a notebook."""

import json
import struct
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
import trimesh
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.helpers import FIXTURES, map_of, scatter, thing, write_folder
from vwjax.cli.main import main
from vwjax.data import builtin_library, generate_case
from vwjax.integrations.viewing.local_server import local_server
from vwjax.sim import stack_worlds
from vwjax.sim.geometry import rotation_matrix
from vwjax.utils.ports import free_port

CART = builtin_library().assets[builtin_library().index_of_name["cart"]]


def exported(tmp_path, elements):
    write_folder(tmp_path / "世界 1", query={}, init_map=map_of(elements))
    path = tmp_path / "w.glb"
    assert main(["export", str(tmp_path / "世界 1"), "--out", str(path)]) == 0
    data = path.read_bytes()
    return json.loads(data[20 : 20 + struct.unpack("<I", data[12:16])[0]]), trimesh.load(path)


def test_each_object_is_where_the_world_has_it_with_y_and_z_swapped(tmp_path):
    tilted = thing("cart", 3, 7, 1, (2, 1, 3), rotate=[10, 20, 30], typeId=CART.id)
    header, scene = exported(tmp_path, [tilted, thing("cart", 9, 9, typeId=CART.id), scatter("草")])
    assert (len(header["nodes"]), len(header["meshes"])) == (2 + 12 + 1, 3)

    matrix, geometry = scene.graph["cart 1"]
    found = trimesh.transform_points(scene.geometry[geometry].vertices, matrix)[:, [0, 2, 1]]
    corners = CART.read_mesh().levels[0].triangles.reshape(-1, 3) * (2, 1, 3)
    expected = corners @ np.asarray(rotation_matrix(np.array([10.0, 20, 30]))).T + (3, 7, 1)
    assert np.abs(found[:, None] - expected).max(-1).min(0).max() < 1e-5
    assert np.linalg.det(matrix) > 0 and scene.geometry[geometry].volume > 0  # faces point outward


@pytest.mark.parametrize(
    ("path", "out", "cause"),
    [
        ("absent", "a.glb", "no such file"),
        ("", "a.glb", "has no query.json"),
        ("case", "a", "ends in .glb"),
    ],
)
def test_what_cannot_be_exported_is_named(path, out, cause, tmp_path, capsys):
    assert main(["export", str(FIXTURES / path), "--out", str(tmp_path / out)]) == 2
    assert cause in capsys.readouterr().err


def test_a_world_shows_itself_in_a_notebook():
    case = generate_case(0)
    labels = ElementTree.fromstring(case.world._repr_html_()).findall("svg/text")
    places = {int(each.text): [float(each.get(axis)) for axis in "xy"] for each in labels}
    assert places == dict(
        zip(case.world.instance_id.tolist(), case.world.position[:, :2].tolist(), strict=True)
    )
    batch = ElementTree.fromstring(stack_worlds([case.world] * 20, room=9)._repr_html_())
    assert (len(batch.findall("svg")), len(batch.findall("svg/text"))) == (8, 8 * 6)


def test_the_viewer_refuses_the_pages_of_other_sites():
    server = local_server(free_port(), "a world")
    url = f"ws://127.0.0.1:{server.get_port()}"
    try:
        with pytest.raises(InvalidStatus, match="403"):
            connect(url, origin="https://elsewhere.invalid", proxy=None)
        with connect(url, origin=url.replace("ws", "http"), proxy=None) as accepted:
            assert accepted.response.status_code == 101
    finally:
        server.stop()
