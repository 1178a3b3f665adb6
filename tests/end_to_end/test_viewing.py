"""Exported worlds in the Khronos validator, and `vwjax view` in Chromium."""

import io
import json
import subprocess

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser import MARKUP, chromium
from tests.data.models import flag, glb
from tests.helpers import ROOT, map_of, scatter, server, thing, write_folder
from vwjax.agent import EpisodeSettings
from vwjax.agent.sandbox import Sandbox, empty_case
from vwjax.cli.main import main
from vwjax.data import builtin_library
from vwjax.integrations.mcp_tools import Workbench, Workshop
from vwjax.integrations.viewing.dataset_states import case_states, world_states
from vwjax.integrations.viewing.viewer import Viewer
from vwjax.utils.ports import free_port
from vwjax.verifier.rules import StrictRules

pytestmark = pytest.mark.integration

_VALIDATE = """require("gltf-validator").validateBytes(require("fs").readFileSync(process.argv[1]))
  .then(report => console.log(JSON.stringify(report)))"""


def test_exported_worlds_pass_the_khronos_validator(tmp_path):
    if not (ROOT / ".venv/node/node_modules/gltf-validator").exists():
        pytest.skip("`make test-integration` installs the validator")
    (tmp_path / "flag.glb").write_bytes(glb(*flag()))
    assert (
        main(["assets", "import", str(tmp_path / "flag.glb"), "--out", str(tmp_path / "library")])
        == 0
    )
    flags = [thing("flag", n, 2, typeId="flag", rotate=[5, 0, 40 * n]) for n in range(3)]
    maps = {"full": map_of([*flags, thing(MARKUP, 9, 9), scatter("草")]), "empty": {}}
    reports = {}
    for name, source in maps.items():
        folder, out = (
            write_folder(tmp_path / name, query={}, init_map=source),
            tmp_path / f"{name}.glb",
        )
        assert (
            main(["export", str(folder), "--out", str(out), "--data", str(tmp_path / "library")])
            == 0
        )
        printed = subprocess.check_output(["node", "-e", _VALIDATE, out], cwd=ROOT / ".venv/node")
        reports[name] = json.loads(printed)
        assert reports[name]["issues"]["messages"] == []
    info = reports["full"]["info"]
    assert (info["hasTextures"], info["drawCallCount"]) == (True, 4)


def test_a_datasets_case_or_seed_world_opens_by_its_id(dataset):
    case_id = next(
        key for key, q in dataset.queries("test").items() if "verification_criteria" in q
    )
    first, last = case_states(dataset, case_id)
    assert first.case.source != last.case.source and last.note.startswith("asset_")
    (world,) = world_states(dataset, first.case.seed_world)
    assert world.case.world.capacity == first.case.world.capacity
    assert main(["view", dataset.name, "--case", "absent", "--no-browser"]) == 2


def test_the_viewer_follows_a_world_marks_its_faults_and_needs_no_network(tmp_path):
    bench = Workbench(Workshop("generated", tmp_path, EpisodeSettings(views=(), room=8)))

    def edit(tool, **arguments):
        bench.call(tool, arguments)
        bench.call("save", {"folder": "world"})

    edit("asset_add", asset="barn", x=20, y=20)
    write_folder(tmp_path / "world", query={"task_setting": "generate", "user_query": MARKUP})
    with server("view", tmp_path / "world", "--no-browser") as url, chromium() as browser:
        page, elsewhere = browser.new_page(viewport={"width": 640, "height": 400}), []
        page.route(
            lambda to: not to.startswith((url, "blob:", "data:")),
            lambda r: elsewhere.append(r) or r.abort(),
        )
        page.goto(url)

        def shows(text):
            expect(page.get_by_text(text)).to_be_visible(timeout=120_000)

        shows(MARKUP)
        shows("Nothing collides or floats.")
        for _ in range(60):  # the mesh may still be loading
            page.locator("canvas[data-engine]").click()
            if page.get_by_text("at 20, 20, 0").is_visible():
                break
            page.wait_for_timeout(1000)
        shows("barn 1\nat 20, 20, 0")
        edit("asset_add", asset="cottage", x=20, y=20)
        edit("asset_add", asset="crate", x=25, y=20, z=5)
        shows("colliding: cottage 2 overlaps barn 1 by 3.38 m")
        shows("unsupported: crate 3 is 5 m above the ground")
        shows("now here: crate 3")
        edit("asset_add", asset="crate", x=25, y=20, z=5)
        shows("now here: crate 4")
        page.get_by_role("slider").press("Home")
        shows("0 objects")
        assert not elsewhere and page.title() != "ran"
        browser.close()


def test_the_camera_follows_a_growing_world_and_can_come_close(tmp_path):
    world = Sandbox(empty_case(builtin_library(), 2000), EpisodeSettings(views=(), room=8))
    world.call("asset_add", {"asset": "crate", "x": 5, "y": 5})
    viewer = Viewer(list(world.states), "growing", free_port(), StrictRules())

    def camera_once(condition):
        for _ in range(240):
            for client in viewer.server.get_clients().values():
                if condition(client.camera):
                    return client.camera
            page.wait_for_timeout(500)
        pytest.fail("the camera never came there")

    with chromium() as browser:
        page = browser.new_page(viewport={"width": 640, "height": 400})
        page.goto(f"http://127.0.0.1:{viewer.server.get_port()}")
        camera_once(lambda camera: abs(camera.look_at[0] - 5) < 1)
        world.call("asset_add", {"asset": "crate", "x": 1500, "y": 1500})
        viewer.update(world.states)
        camera = camera_once(lambda camera: camera.look_at[0] > 700 and camera.near > 10)
        camera.position, camera.look_at = (5, 0, 2), (5, -5, 0)
        camera_once(lambda camera: camera.near < 0.2)
        browser.close()
    viewer.server.stop()


def test_the_viewer_shows_a_map_of_two_kilometres(tmp_path):
    things = [thing("crate", x, x, size=(20, 20, 20)) for x in (50, 1950)]
    write_folder(tmp_path / "wide", query={}, init_map=map_of(things, side=2000))
    with server("view", tmp_path / "wide", "--no-browser") as url, chromium() as browser:
        page = browser.new_page(viewport={"width": 640, "height": 400})
        page.goto(url)
        expect(page.get_by_text("2 objects")).to_be_visible(timeout=120_000)
        for _ in range(30):
            shot = Image.open(io.BytesIO(page.locator("canvas[data-engine]").screenshot()))
            _, green, blue = np.asarray(shot.convert("RGB"), int).transpose(2, 0, 1)
            if (grass := (green > blue + 20).mean()) > 0.1:
                break
            page.wait_for_timeout(1000)
        assert grass > 0.1
        browser.close()
