"""Datasets from a user's own pack of meshes: its names, and its themes."""

import json
import math
from dataclasses import replace

import pytest

from tests.data import benchmark_checks as checks
from tests.helpers import FIXTURES, STRICT, shared
from tests.wire import chat_model
from vwjax.cli.main import main
from vwjax.data import maps, open_dataset, read_library
from vwjax.data.cards import plain_card
from vwjax.data.everyday import everyday_asset
from vwjax.data.library import Library
from vwjax.data.library_files import write_library
from vwjax.data.variants import benchmark_library
from vwjax.verifier.pairs import verify_alone

LIBRARY = FIXTURES / "library-v1"
FIRST, SECOND = (card.entity for card in read_library(LIBRARY).cards)
THEMES = f"""
[themes."My Yard"]
plan = "street"
frontage = "{FIRST.upper()} "
wild = ["{SECOND}"]
"""


@pytest.mark.parametrize(
    ("name", "entity", "size"),
    [
        ("tree_dead_small", "dead tree", "small"),
        ("tree_pine_orange_large", "pine tree", "large"),
        ("building_A", "building", "medium"),
        ("building_B_withoutBase", "building", "medium"),
        ("building_home_A_blue", "home", "medium"),
        ("SM_Prop_Barrel_01", "barrel", "medium"),
        ("car_police", "police car", "medium"),
        ("car_taxi", "taxi", "medium"),
        ("hills_A_trees", "wooded hill", "medium"),
        ("fence_wood_straight_gate", "straight wooden fence gate", "medium"),
        ("coffee_table", "coffee table", "medium"),
        ("dead_tree", "dead tree", "medium"),
        ("Park Benches", "park bench", "medium"),
        ("orange", "orange", "medium"),
        ("书架01", "书架", "medium"),
    ],
)
def test_a_files_name_becomes_an_entity_and_a_size(name, entity, size):
    card = plain_card(name, (2, 2, 2))
    assert (card.entity, card.attributes["size"]) == (entity, (size,))


def build(out, *flags, assets=LIBRARY):
    return main(
        [
            "data",
            "build",
            "--out",
            str(out),
            "--assets",
            str(assets),
            "--scale",
            "0.005",
            *map(str, flags),
        ]
    )


@pytest.mark.integration
def test_a_users_themes_are_used_and_kept_and_may_borrow_built_in_ground(tmp_path):
    (tmp_path / "mine.toml").write_text(THEMES, "utf-8-sig", newline="\r\n")
    assert build(tmp_path / "out", "--themes", tmp_path / "mine.toml") == 0
    built = open_dataset(tmp_path / "out")
    for world in built.worlds.values():
        names = {each["name"] for _, each in maps.elements(world.map)}
        assert (world.theme, names) == ("My Yard", {FIRST, SECOND, "footpath"})
    assert (tmp_path / "out/themes.toml").read_text() == THEMES


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            f'verge = "{FIRST}z"',
            f"themes.My Yard: verge: the library has no '{FIRST}z'. Its kinds include {FIRST}",
        ),
        ('vrege = "lamp"', "themes.My Yard: vrege"),
        ('zones.a = "heap: lamp"', "zones.a"),
        ('zones.a = "lamp"', "expected an arrangement and names"),
        (f'zones.a = "pen: {FIRST}"', "pen needs two names"),
        (f'foreign = "{FIRST}"', "is also foreign"),
        ("plan = 2", "not valid TOML"),
    ],
)
def test_a_fault_in_themes_is_named_and_nothing_is_written(tmp_path, capsys, change, message):
    (tmp_path / "mine.toml").write_text(THEMES + change)
    assert build(tmp_path / "out", "--themes", tmp_path / "mine.toml") == 2
    said = capsys.readouterr().err
    assert "mine.toml" in said and message in said and not (tmp_path / "out").exists()


@pytest.mark.integration
def test_a_models_draft_is_marked_as_its_own_and_sent_back_with_its_fault(tmp_path, keys):
    def reply(sent):
        lists = dict.fromkeys(("centre", "verge", "traffic", "zones", "parts", "foreign"), [])  # noqa: RUF024
        theme = {
            "name": 'a "yard"',
            "plan": "trail",
            "path": "footpath",
            "path_along": "x",
            "tiled": False,
        }
        wild = [SECOND if "has no 'dragon'" in sent.text else "dragon"]
        return {"themes": [theme | lists | {"frontage": [FIRST], "wild": wild}]}

    with chat_model("openai", reply) as (model, seen):
        assert build(tmp_path / "out", "--drafter", model) == 0
    assert (
        len(seen) == 2 and 'written_by = "openai:m"' in (tmp_path / "out/themes.toml").read_text()
    )
    assert {world.theme for world in open_dataset(tmp_path / "out").worlds.values()} == {'a "yard"'}


def test_check_reports_names_that_would_make_bad_requests(tmp_path, capsys):
    index = json.loads((LIBRARY / "library.json").read_text("utf-8"))
    for entry, name in zip(index["assets"], ("Cube.001", "barrel_old"), strict=True):
        entry["name"] = name
    (tmp_path / "library.json").write_text(json.dumps(index))
    assert main(["data", "check", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    assert "'cube', which does not say what it is" in said and "Notes: 1" in said


@pytest.mark.integration
@pytest.mark.parametrize(
    ("pack", "house", "way"),
    [
        ("kaykit-city", "building", "straight road"),
        ("kaykit-medieval/buildings/blue", "home", "footpath"),
    ],
)
def test_a_real_pack_gives_places_with_no_flag_but_its_scale(tmp_path, pack, house, way):
    assert (
        main(
            [
                "assets",
                "import",
                str(shared(f"meshes/{pack}")),
                "--scale",
                "5",
                "--out",
                str(tmp_path / "lib"),
            ]
        )
        == 0
    )
    assert build(tmp_path / "out", assets=tmp_path / "lib") == 0
    built = open_dataset(tmp_path / "out")
    for world in built.worlds.values():
        (verdict,) = verify_alone(built._world(world.id).world, STRICT).verdicts
        assert verdict.collision_pass and verdict.height_pass  # cars stand on the road's surface
        things = [each for _, each in maps.elements(world.map)]
        assert {house, way} <= {each["name"] for each in things}
        roads = [each["pos"] for each in things if "road" in each["name"]]
        for car in (each["pos"] for each in things if each["pos"][2]):
            assert min(math.dist(car[:2], road[:2]) for road in roads) < 5.5
    assert pack != "kaykit-city" or any(
        each["name"] == "taxi" and each["pos"][2]
        for w in built.worlds.values()
        for _, each in maps.elements(w.map)
    )
    cases = [case for case in checks.every_case(built) if case.route == "generate"]
    assert len({case.query_type for case in cases}) == 5
    checks.assert_oracle_scores_1_and_idling_0(cases)


@pytest.mark.integration
def test_a_pack_with_graves_gives_a_graveyard(tmp_path):
    models = {
        "crypt": "cabin",
        "grave_A": "gravestone",
        "gravestone": "gravestone",
        "tree_dead_small": "dead tree",
        "fence_broken": "fence",
        "fence": "fence",
        "post_lantern": "lamp",
        "pumpkin_orange": "pumpkin",
        "skull_candle": "candle",
    }
    assets = (everyday_asset(benchmark_library(), kind) for kind in models.values())
    pack = [replace(a, id=n, name=n, card=None) for n, a in zip(models, assets, strict=True)]
    write_library(tmp_path / "lib", Library(pack))
    assert build(tmp_path / "out", assets=tmp_path / "lib") == 0
    built = open_dataset(tmp_path / "out")
    worlds = built.worlds.values()
    assert {each.theme for each in worlds} == {"graveyard"}
    names = [{each["name"] for _, each in maps.elements(world.map)} for world in worlds]
    assert names and all(each & {"grave", "gravestone"} for each in names)
    assert "dead tree" in set().union(*names)
