"""Goals that are written here by hand, and their kernels beside FCL and SciPy on triangles."""

import random

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from tests.helpers import STRICT, VWE, map_of, shared
from tests.verifier.fcl_judge import bodies_of
from vwjax.cli.main import main
from vwjax.data import maps, read_library
from vwjax.data.case_files import build_case
from vwjax.data.everyday import everyday_asset
from vwjax.data.hard.stock import Stock
from vwjax.data.hard.writing import write_hard
from vwjax.data.query_types import HARD_TYPES
from vwjax.data.variants import benchmark_library
from vwjax.scoring.result_files import FinishedCase
from vwjax.scoring.score_files import score_results
from vwjax.utils.errors import InputError

SIDE = 12


def real(name, x, y, z=0, yaw=0, size=(1, 1, 1), **freedom):
    asset = everyday_asset(benchmark_library(), name)
    pose = {"pos": [x, y, z], "Extend": list(size), "rotate": [0, 0, yaw]}
    return {"name": name, "typeId": asset.id, **pose, **freedom}


def case_with(objects, library=None, **goal):
    query = {"description": "Do it.", "constraints": [{"type": "goal", "objects": objects, **goal}]}
    source, places = map_of(objects[:1], SIDE), ("query", "map", "components")
    return build_case("case", query, source, None, library or benchmark_library(), places)


def scored(case, *answers, rules=STRICT):
    worlds = (maps.read_world(map_of(each, SIDE), case.catalog, 1.0) for each in answers)
    return list(score_results([FinishedCase("case", case, world) for world in worlds], rules))


def rewards(case, *answers, rules=STRICT):
    return [record["total_reward"] for record in scored(case, *answers, rules=rules)]


@pytest.mark.parametrize("rules", [STRICT, VWE], ids=["strict", "vwe"])
def test_a_goal_accepts_any_order_and_any_pose_within_its_limits(rules):
    well, long = real("well", 2, 2), {"size": (2, 0.7, 1)}
    case = case_with([well, real("bench", 6, 6, **long, within=0.5, degrees=10, symmetry=2)])
    right = [real("bench", 6.3, 6.39, **long), real("bench", 6, 6, yaw=189, **long)]
    assert rewards(case, *([each, well] for each in right), rules=rules) == [1, 1]
    wrong = [
        [well],
        [well, real("bench", 6.3, 6.41, **long)],
        [well, real("bench", 6, 6, yaw=11, **long)],
        [well, real("bench", 6, 6, z=0.3, **long)],
        [well, real("bench", 6, 6, size=(1, 0.35, 0.5))],
        [well, right[0] | {"rotate": [180, 0, 0], "pos": [6, 6, 1]}],
        [well, right[0] | {"typeId": well["typeId"]}],
        [well, right[0], real("barrel", 9, 9)],
        [real("well", 2.01, 2), right[0]],
    ]
    assert rewards(case, *wrong, rules=rules) == [0] * len(wrong)


def test_namesakes_are_paired_so_that_all_fit_if_any_pairing_does():
    case = case_with([real("barrel", 5, 5, within=3), real("barrel", 6, 5, within=0.6)])
    # The barrel at 5.5 is nearest to both, and only it suits the second.
    both, one = ([real("barrel", 5.5, 5), real("barrel", x, 5)] for x in (3, 1))
    assert rewards(case, both, both[::-1], one) == [1, 1, 0]


def test_limits_on_movement_count_where_objects_end_and_not_which_moved():
    crates = [real("crate", x, 2, movable=True) for x in (2, 4, 6)]

    def at(*places):
        return [real("crate", *place) for place in places]

    answers = at((6, 2), (2, 2), (4, 3)), at((2, 2.6), (4, 2.6), (6, 2)), at((2, 2), (4, 2), (6, 9))
    assert rewards(case_with(crates, most_movement=1.25), *answers) == [1, 1, 0]
    assert rewards(case_with(crates, most_moved=1), *answers) == [1, 0, 1]


def test_a_yard_holds_an_objects_shape_and_not_its_box():
    def turned(name):
        return real(name, 5, 5, yaw=45, size=(2, 2, 1), in_yard=True, symmetry=0)

    yard = {"yard": [[3.95, 3.95], [6.05, 6.05]]}
    assert rewards(case_with([turned("barrel")], **yard), [turned("barrel")]) == [1]
    (record,) = scored(case_with([turned("crate")], **yard), [turned("crate")])
    assert (record["total_reward"], list(record["blame"])) == (0, ["outside"])


def test_an_object_must_rest_on_the_named_one_within_the_stated_contact():
    tables = [real("table", 3, 3, size=(2, 1, 0.8)), real("crate", 6, 3, size=(1, 1, 0.8))]
    case = case_with(
        [*tables, real("barrel", 3, 3, 0.8, size=(0.5,) * 3, within=9, on=0)], contact=0.04
    )
    places = [(3.3, 3, 0.8), (3, 3, 0.83), (3, 3, 0.77), (3, 3, 0.87), (3, 3, 0.73), (6, 3, 0.8)]
    answers = ([*tables, real("barrel", *place, size=(0.5,) * 3)] for place in [*places, (9, 9, 0)])
    assert rewards(case, *answers) == [1, 1, 1, 0, 0, 0, 0]


def widest_way(bodies, ends, height, cell=0.02):
    """Returns the width of the widest way, by painting the low parts of the triangles."""
    picture = Image.new("1", (round(SIDE / cell),) * 2)
    for triangle in (each for body in bodies for each in body.triangles):
        low = []
        for here, there in zip(triangle, np.roll(triangle, -1, 0), strict=True):
            low += [here] * bool(here[2] < height)
            if (here[2] < height) != (there[2] < height):
                low.append(here + (there - here) * (height - here[2]) / (there[2] - here[2]))
        if low:
            ImageDraw.Draw(picture).polygon([tuple(p[1::-1] / cell) for p in low], 1, 1)
    room = ndimage.distance_transform_edt(np.pad(~np.asarray(picture), 1))[1:-1, 1:-1] * cell
    least, most = 0, 4
    for _ in range(9):
        labels = ndimage.label(2 * room >= (width := (least + most) / 2), np.ones((3, 3)))[0]
        first, last = (labels[round(x / cell), round(y / cell)] for x, y in ends)
        least, most = (width, most) if first and first == last else (least, width)
    return least


def test_a_way_is_open_just_where_the_triangles_leave_room():
    draw, ends = random.Random(0), [[1.5, 6], [10.5, 6]]
    kinds = [("parasol", (2.5, 2.5, 2.5)), ("bench", (2.2, 0.8, 1)), ("arch", (2.8, 0.7, 2.8))]
    kinds += [("rock", (2, 1.2, 0.9)), ("cow", (2.2, 0.8, 1.5))]
    widths = []
    for _ in range(8):
        row = [
            real(name, 6 + draw.uniform(-1, 1), y, yaw=draw.uniform(0, 360), size=size)
            for y in (1.2, 3.6, 6, 8.4, 10.8)
            for name, size in [draw.choice(kinds)]
        ]
        bodies = bodies_of(benchmark_library(), case_with(row).goal.world)
        widths.append(widest_way(bodies, ends, 1.4))
        for width, is_open in ((widths[-1] - 0.02, 1), (widths[-1] + 0.14, 0)):
            case = case_with(row, way={"ends": ends, "width": width, "height": 1.4})
            assert scored(case, row)[0]["aspects"]["way_open"] == is_open
    assert max(widths) - min(widths) > 0.5


@pytest.mark.integration
def test_on_real_meshes_the_height_of_contact_is_the_one_that_fcl_finds(tmp_path):
    pack = shared("meshes/kaykit-medieval")
    assert (
        main(["assets", "import", str(pack), "--out", str(tmp_path / "lib"), "--scale", "5"]) == 0
    )
    library, errors = read_library(tmp_path / "lib"), []
    stock = Stock(library, library.assets)
    for number in range(4):
        (record,) = write_hard("stacking", HARD_TYPES["stacking"], 4, stock, "hard", "w", number)
        goal = record.case(library).goal
        bodies, lifts = bodies_of(library, goal.world), np.arange(0.15, -0.3, -0.005)
        for upper, lower in zip(bodies, goal.wanted.on, strict=False):
            touching = (z for z in lifts if upper.touches(bodies[lower], (0, 0, z)))
            errors += [next(touching, np.inf)] if lower >= 0 else []
    assert len(errors) > 30 and np.mean(np.abs(errors) <= 0.03) >= 0.9


@pytest.mark.parametrize(
    ("freedom", "goal", "said"),
    [
        ({"on": 4}, {}, "objects: on"),
        ({"within": -1}, {}, "within"),
        ({"in_yard": True}, {}, "yard is missing"),
        ({}, {"way": {"ends": [[1, 1], [99, 1]], "width": 1, "height": 1}}, "both ends"),
        ({}, {"marks": [{"shape": "star", "colour": "red", "at": [1, 1]}]}, "shape"),
    ],
)
def test_a_bad_goal_is_refused_by_its_field(freedom, goal, said):
    with pytest.raises(InputError, match=said):
        _ = case_with([real("well", 2, 2, **freedom)], **goal).constraints
