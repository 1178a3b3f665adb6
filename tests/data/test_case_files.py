import json
import shutil

import jax
import numpy as np
import pytest

from tests.helpers import (
    FIXTURES,
    STRICT,
    VWE,
    add,
    case_of,
    map_of,
    query_of,
    real_case,
    scatter,
    shared,
    thing,
    write_folder,
)
from vwjax import InputError
from vwjax.data import builtin_library, maps, read_case, write_case
from vwjax.data.library import read_item_infos
from vwjax.data.map_writer import write_map
from vwjax.evaluation.result_folders import read_results
from vwjax.render import render
from vwjax.scoring.score_files import score_results
from vwjax.sim import Edit, Status, stack_worlds, step
from vwjax.sim.world import take


def edited(case, *edits):
    world, statuses = step(
        take(stack_worlds([case.world], room=2), 0), take(Edit.stack([edits]), 0)
    )
    assert (statuses == Status.DONE).all()
    return jax.device_get(world)


def listed(source):
    return [json.dumps(element) for _, element in maps.elements(source)]


@pytest.mark.parametrize("find", [real_case, lambda: FIXTURES / "case"], ids=["real", "own"])
def test_a_case_loads_renders_takes_an_edit_is_checked_and_is_written_back(find, tmp_path):
    case = read_case(find())
    world = edited(case, Edit.translate(1, (1.5, 0, 4)))
    before, after = (
        render(case.drawn(each), case.cameras(), case.library.meshes, size=(160, 90))
        for each in (case.world, world)
    )
    assert (before != after).any((1, 2, 3)).all()

    write_case(case, tmp_path, world)
    for path in find().glob("*.json"):
        if path.name != "pcg_scene.json":
            assert json.loads((tmp_path / path.name).read_bytes()) == json.loads(path.read_bytes())
    final = json.loads((tmp_path / "final_map.json").read_bytes())
    assert listed(final)[1:] == listed(case.source)[1:]
    original = json.loads(listed(case.source)[0])
    x, y, z = original["pos"]
    assert json.loads(listed(final)[0]) == original | {"pos": [x + 1.5, y, z + 4]}
    for rules in (VWE, STRICT):
        (record,) = score_results(read_results(tmp_path, builtin_library()), rules)
        assert [each["name"] for each in record["faults"]["unsupported"]] == [original["name"]]


def test_the_real_case_is_placed_as_its_own_scene_file_places_it():
    case = read_case(real_case())
    drawn = case.drawn(case.world)
    actors = json.loads((real_case() / "pcg_scene.json").read_bytes())[0]["actors"]
    positions = drawn.position[drawn.scatter == 0]
    np.testing.assert_allclose(positions, np.array([a["pos"] for a in actors]) / 100, atol=0.006)
    assert drawn.rotation[0, 2] == pytest.approx(90, abs=0.1)
    assert case.cameras().eye[0].tolist() == [10.34, 34.91, 17.24]  # in front, on the +y side


def test_item_infos_give_sizes_and_exemptions():
    assets = {
        a.id: a
        for a in read_item_infos(shared("vwe-sample/render_in_blender/assets/item_infos.json"))
    }
    assert assets["01014"].size == pytest.approx((17.541, 8.7536, 1))
    assert (bool(assets["01867"].exempt), bool(assets["01014"].exempt)) == (True, False)


def test_deletes_turns_and_adds_are_written():
    case = read_case(FIXTURES / "case")
    world = edited(case, Edit.delete(3), Edit.rotate(1, 45), case.add_edit("石灯", (3.3, 4, 0)))
    first, second, added = (json.loads(each) for each in listed(write_map(case, world)))
    assert first["rotate"] == [0, 0, 135]  # from the whitelist's default of 90
    assert json.dumps(second) == listed(case.source)[1]
    assert added == {
        "name": "石灯",
        "type_id": "00412",
        "pos": [3.3, 4, 0],
        "Extend": [0.8, 0.8, 1.9],
        "rotate": [0, 0, 0],
    }


def test_a_scatter_without_a_cache_is_seeded_and_goes_with_its_rule():
    case, again = (case_of([scatter("grass", num=50)]) for _ in range(2))
    positions = case.drawn(case.world).position[1:]
    assert len(np.unique(positions, axis=0)) == 50
    assert ((positions >= (2, 2, 0)) & (positions <= (9, 6, 0))).all()
    np.testing.assert_array_equal(positions, again.drawn(again.world).position[1:])
    assert not case.drawn(edited(case, Edit.delete(1))).active.any()


def test_files_as_windows_saves_them_read_the_same(tmp_path):
    folder = shutil.copytree(FIXTURES / "case", tmp_path / "我的 案例")
    for path in folder.iterdir():
        text = path.read_text("utf-8").replace('"typeId": "00412"', '"type_id": 412')
        path.write_text(text, "utf-8-sig", newline="\r\n")
    jax.tree.map(
        np.testing.assert_array_equal, read_case(folder).world, read_case(FIXTURES / "case").world
    )


def test_empty_criteria_fall_back_to_the_operations(tmp_path):
    operations = [
        {"verification_criteria": add("tree", 1, 1)},
        {"verification_criteria": [add("tree", 2, 2)]},
    ]
    write_folder(tmp_path, query=query_of([]), init_map=map_of([]), operations=operations)
    assert read_case(tmp_path).criteria.target[:, 0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"init_map": map_of([thing("a", "1,5", 2)])},
            r"init_map.json: a/b\[0\]: pos\[0\]: Input should be a valid number, not '1,5'",
        ),
        (
            {"init_map": map_of([thing("a", float("nan"), 2)])},
            r"pos\[0\]: .* finite number, not nan",
        ),
        ({"init_map": map_of([{"pos": [1, 2, 3]}])}, r"a/b\[0\]: name is missing"),
        ({"init_map": map_of([scatter("a", num=10**9)])}, "num: a map may scatter at most"),
        ({"init_map": map_of([thing("a", 1, 1)] * 5000)}, "5000 elements; the limit is 4096"),
        ({"init_map": []}, "init_map.json: Input should be an object"),
        (
            {"query": query_of([{"type": "proximity"}])},
            r"query.json: verification_criteria\[0\]: expected_element_name is missing",
        ),
        (
            {"camera_params": {"cam_pos": "1,2,3"}},
            "camera_params.json: cam_pos: expected five lines",
        ),
        (
            {"component_info": {"a": {"box": [1, 2, 3]}}},
            "component_info.json: a.type_id is missing",
        ),
    ],
)
def test_bad_input_names_the_file_and_the_field(tmp_path, files, message):
    write_folder(tmp_path, **{"query": query_of(None), "init_map": map_of([]), **files})
    with pytest.raises(InputError, match=message):
        read_case(tmp_path)
