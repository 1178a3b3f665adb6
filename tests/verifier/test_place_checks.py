"""What a construction's reward pays for."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.data.benchmark_checks import BLIND
from tests.helpers import FIXTURES, STRICT, json_lines, shared, write_folder
from tests.verifier.labelled_places import judged_rightly, read_places, scored
from vwjax import InputError
from vwjax.agent import OraclePolicy, run_episodes
from vwjax.cli.main import main
from vwjax.data import Step, make_place, maps, open_dataset
from vwjax.data.case_files import build_case
from vwjax.data.checking import check_cases
from vwjax.data.everyday import everyday_asset
from vwjax.data.themes import builtin_text, builtin_themes, parse_themes
from vwjax.data.variants import benchmark_library
from vwjax.verifier.pairs import stack_pairs
from vwjax.verifier.places.grids import Grid, flood
from vwjax.verifier.strict.boxes import Box

PLACES = FIXTURES / "places"


def at(name, x, y, yaw=0, z=0, scale=1, roll=0):
    asset = everyday_asset(benchmark_library(), name)
    pose = {
        "pos": [x, y, z],
        "Extend": [scale * n / 2 for n in asset.size],
        "rotate": [roll, 0, yaw],
    }
    return {"name": name, "type_id": asset.id, **pose}


def line_of(theme, things, side=30):
    source = maps.with_size({"a": {"b": list(things)}}, side, side)
    return {"route": "generate", "theme": theme, "final_map": source}


def village():
    """A lane with a church at its head, an arch over it, and lamps at its kerb."""
    things = {f"lane {y}": at("footpath", 15, y, 90) for y in (3, 9, 15, 18.5)}
    things |= {"church": at("church", 15, 25.6, 180), "arch": at("arch", 15, 1.5)}
    things |= {f"left {y}": at("cottage", 10, y, 270) for y in (6, 12, 18)}
    things |= {f"right {y}": at("cottage", 20, y + 1, 90) for y in (6, 12, 18)}
    things |= {f"lamp {y}": at("lamp", 13.9, y) for y in (9, 15)}
    trees = [
        (3, 3),
        (4, 10),
        (2.5, 16),
        (4.5, 22),
        (7, 27),
        (26, 4),
        (27, 11),
        (25.5, 17),
        (24, 26),
    ]
    things |= {f"tree {n}": at(("oak", "birch")[n % 2], *spot) for n, spot in enumerate(trees)}
    return things | {"well": at("well", 21, 23), "bench": at("bench", 10, 22.5, 270)}


def spoilt(good):
    houses = {key: each for key, each in good.items() if each["name"] == "cottage"}
    scraps = [(3, 6.5, 20), (6, 14, 70), (3, 27, 140), (28, 22, 95), (24, 8, 60), (9, 2, 165)]
    strewn = [(x, y, 25 + 13 * (y % 3)) for x in (6.3, 23.5, 28.3) for y in (2, 7, 14, 20)]
    return {
        "parts": {k: e for k, e in good.items() if k not in houses or k.endswith("12")},
        "native": good | {"factory": at("small factory", 26, 22), "tree 8": at("camel", 24, 27)},
        "varied": good | {f"well {n}": at("well", 6.5, 2 + 2.6 * n) for n in range(7)},
        "used": {k: e for k, e in good.items() if e["pos"][0] > 14},
        "sound": good | {"left 6": at("cottage", 10, 6, 270, z=3)},
        "afloat": good | {"boat": at("rowboat", 27.5, 22)},
        "clear": good | {"cart": at("boulder", 15, 12)},
        "facing": good
        | {k: e | {"rotate": [0, 0, e["rotate"][2] + 180]} for k, e in houses.items()},
        "paths": good | {f"scrap {n}": at("footpath", *each) for n, each in enumerate(scraps)},
        "orderly": good | {f"fence {n}": at("fence", *each) for n, each in enumerate(strewn)},
    }


def test_each_check_sees_its_own_fault_and_names_its_objects():
    good, worse = village(), spoilt(village())
    first, *records = scored([line_of("village", e.values()) for e in (good, *worse.values())])
    assert (first["total_reward"], first["blame"]) == (1, {})
    for fault, record in zip(worse, records, strict=True):
        assert record["aspects"][fault] < 1 and record["total_reward"] < 1, fault
    named = {
        fault: {each["name"] for each in record["blame"].get(fault, ())}
        for fault, record in zip(worse, records, strict=True)
    }
    assert {fault: names for fault, names in named.items() if names} == {
        "native": {"small factory", "camel"},
        "varied": {"well"},
        "sound": {"cottage"},
        "afloat": {"rowboat"},
        "clear": {"boulder"},
        "facing": {"cottage"},
        "paths": {"footpath"},
        "orderly": {"fence"},
    }


@pytest.mark.integration
@pytest.mark.parametrize("name", ["designed-on", "kept-aside", "shared"])
def test_labelled_places_are_judged_as_their_labels_are(name):
    path = shared("places/places.jsonl") if name == "shared" else PLACES / f"{name}.jsonl.gz"
    assert min(map(np.mean, judged_rightly(path).values())) >= 0.85


@pytest.mark.integration
def test_one_flaw_costs_a_little_and_leaving_out_a_building_gains_nothing():
    places = {each["id"]: each for each in read_places(PLACES / "designed-on.jsonl.gz")}

    def things_of(name):
        return [each for _, each in maps.elements(places[name]["final_map"])]

    def changed(name, things):
        side = places[name]["final_map"][maps.MAP_INFO]["size"]["x"]
        return line_of(places[name]["theme"], things, side)

    forest, graves = things_of("forest-good-1"), things_of("graveyard-good-1")
    unchurched = [each for each in graves if "church" not in each["name"]]
    lines = [
        changed("forest-good-1", forest),
        changed("forest-good-1", [*forest, at("cabin", 12, 12, 33)]),
        changed("graveyard-good-1", graves),
        changed("graveyard-good-1", unchurched),
    ]
    whole, with_cabin, with_church, without = (each["total_reward"] for each in scored(lines))
    assert 0.7 * whole < with_cabin < whole
    assert len(unchurched) < len(graves) and without <= with_church


def test_a_score_does_not_depend_on_the_batch_the_order_or_a_quarter_turn():
    things = list(spoilt(village())["facing"].values())
    turned = [
        e | {"pos": [30 - e["pos"][1], e["pos"][0], 0], "rotate": [0, 0, e["rotate"][2] + 90]}
        for e in things
    ]
    (alone,) = scored([line_of("village", things)])
    crowd = line_of("forest", [at("pine", n % 12 * 2.5, n // 12 * 2.5) for n in range(120)])
    found = scored([crowd, line_of("village", things[::-1]), line_of("village", turned)])
    rewards = [each["total_reward"] for each in found[1:]]
    assert 0 < alone["total_reward"] < 0.5
    assert rewards == pytest.approx([alone["total_reward"]] * 2, abs=0.01)


def test_one_world_is_not_paid_for_many_themes():
    (park,) = (e for e in read_places(PLACES / "designed-on.jsonl.gz") if e["id"] == "park-good-2")
    found = scored([park | {"theme": theme} for theme in builtin_themes()])
    assert 1 < sum(each["total_reward"] for each in found) <= 1.751


def test_footprints_and_floods_agree_with_other_libraries():
    from matplotlib.path import Path
    from scipy.ndimage import binary_propagation

    def cells_of(words):
        return np.unpackbits(np.asarray(words).view("u1"), -1, bitorder="little").astype(bool)

    draw, grid = np.random.default_rng(0), Grid(np.zeros(2), np.array([30.0, 20]), 64)
    x, y, half_x, half_y, turn = draw.uniform(0, [[30], [20], [6], [1], [7]], (5, 40))
    turn[:4] = np.arange(4) * np.pi / 2
    cos, sin = np.cos(turn), np.sin(turn)
    drawn = grid.footprints(Box(x, y, half_x, half_y, cos, sin, x, x))
    centres = (np.indices((64, 64))[::-1].reshape(2, -1).T + 0.5) * grid.step
    for n, cells in enumerate(cells_of(drawn)):
        corners = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * (half_x[n], half_y[n])
        outline = Path(corners @ [[cos[n], sin[n]], [-sin[n], cos[n]]] + (x[n], y[n]))
        assert np.array_equal(cells.ravel(), outline.contains_points(centres))
    free = ~np.bitwise_or.reduce(np.asarray(drawn))
    expected = binary_propagation(cells_of(grid.border & free), mask=cells_of(free))
    assert expected.sum() < cells_of(free).sum()
    assert np.array_equal(cells_of(flood(grid.border, free)), expected)


def test_score_takes_a_theme_from_a_line_or_a_flag(tmp_path, capsys):
    line = line_of("Winter_Village", village().values())
    lines = [line, line | {"theme": "vilage"}, line | {"theme": None}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert main(["score", str(tmp_path / "a.jsonl"), "--json", "--theme", "village"]) == 1
    snowless, unknown, plain = json_lines(capsys.readouterr().out)
    assert snowless["total_reward"] < 0.1 and plain["total_reward"] == 1
    assert "'vilage' is not one of village, town street" in unknown["error"]

    world = line_of("", spoilt(village())["clear"].values())["final_map"]
    files = {"query": {"task_setting": "generate"}, "assets": {"data": "builtin"}}
    folder = write_folder(tmp_path / "saved", **files, final_map=world)
    assert main(["score", str(folder), "--theme", "village"]) == 0
    assert "(boulder at (15, 12))" in capsys.readouterr().out


@pytest.mark.integration
def test_a_part_that_the_library_lacks_is_missing_and_not_met():
    adds = [Step("add", "palm", None, (x, y)) for x in (3, 9, 15) for y in (4, 9, 14)]
    (episode,) = run_episodes([make_place("oasis", 18, solution=adds)], OraclePolicy(), BLIND)
    assert episode.worlds[-1].active.sum() == 9 and episode.constraints.aspects["parts"] < 0.002


def test_a_world_of_another_library_is_refused_and_not_given_zero():
    (record,) = scored([line_of("village", [at("well", 5, 5) | {"type_id": "other"}])])
    assert "--data" in record["error"] and "total_reward" not in record


@pytest.mark.integration
def test_a_place_may_be_written_out_in_its_constraint():
    def reward(**written):
        query = {"task_setting": "generate", "constraints": [{"type": "place", **written}]}
        final = line_of("", village().values())["final_map"]
        empty = maps.with_size({}, 30, 30)
        case = build_case("a", query, empty, None, benchmark_library(), ("query", "map", ""))
        worlds = stack_pairs([case.world], [maps.read_world(final, case.catalog, 2)], 64)
        return check_cases([case], *worlds, STRICT)[0].reward

    assert reward(parts=[["church"]]) == 1 and reward(parts=[["castle"]]) < 0.1
    assert reward(parts=[["church"]], roles={"foreign": ["cottage"]}) < 0.1
    assert reward(parts=[["castle"]], checks=["paths"]) == 1
    with pytest.raises(InputError, match="theme: None is not one of"):
        reward()


def test_a_dataset_of_version_3_gets_the_new_checks(tmp_path):
    stored = open_dataset(shutil.copytree(FIXTURES / "dataset-v3", tmp_path / "data"))
    case = next(each for each in stored.cases("val") if each.query_type == "theme_only")
    assert "kinds" in case.query["constraints"][0] and case.place.checked[-3:-1].all()
    today = replace(case, query=case.query | {"constraints": [{"type": "place"}]})
    assert np.array_equal(case.place.recipe.parts, today.place.recipe.parts)

    # Its copy of the built-in themes has no amounts, and gets today's.
    lines = builtin_text().replace("version = 2", "version = 1").splitlines()
    old = "\n".join(each for each in lines if not each.startswith('amounts = ["10: grave'))
    assert old != builtin_text() and parse_themes(old) == builtin_themes()
