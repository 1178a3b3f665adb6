"""Collision and support by shapes, against answers that a person would give and against FCL."""

import json
from collections import Counter

import jax
import numpy as np
import pytest

from tests.helpers import STRICT, json_lines, score, shared, thing
from tests.verifier import scenes
from tests.verifier.scenes import placed, verdicts_of, world_of
from vwjax.cli.main import main
from vwjax.data import builtin_library, read_library
from vwjax.data.variants import benchmark_library
from vwjax.sim import stack_worlds
from vwjax.sim.world import take
from vwjax.verifier import (
    Height,
    StrictRules,
    native_call,
    rest_height,
    stack_criteria,
    verify,
    verify_batch,
)
from vwjax.verifier.criteria import criteria_from_rows
from vwjax.verifier.reference.run import prepared

LIBRARY = builtin_library()
CUBE, PANEL = (1, 1, 1), (4, 0.04, 2)
TABLE = placed("table", 10, 10, size=(2, 2, 1))
OAK = placed("oak", 10, 10, size=(6, 6, 7))


def crate(x, y, z=0, size=CUBE, **pose):
    return placed("crate", x, y, z, size=size, **pose)


# The objects, and then those that collide and those that are unsupported.
SCENES = {
    "a bench under a tree": ([OAK, placed("bench", 10, 11.3)], [], []),
    "a bench through its trunk": ([OAK, placed("bench", 10, 10)], [0, 1], []),
    "a box under a table": ([TABLE, crate(10, 10, size=(0.5, 0.5, 0.5))], [], []),
    "a box too tall for it": ([TABLE, crate(10, 10, size=(0.5, 0.5, 1.5))], [0, 1], []),
    "a barrel hidden in a barn": ([placed("barn", 10, 10), placed("barrel", 10, 10)], [0, 1], []),
    "a mat hidden under a box": ([crate(10, 10), crate(10, 10, size=(0.5, 0.5, 0.02))], [0, 1], []),
    "a table on a mat": ([TABLE, crate(10, 10, size=(3, 3, 0.02))], [], []),
    "boxes that touch": ([crate(10, 10), crate(11, 10), crate(10, 11)], [], []),
    "boxes 7 cm into each other": ([crate(10, 10), crate(10.93, 10)], [], []),
    "boxes 20 cm into each other": ([crate(10, 10), crate(10.8, 10), crate(13, 10)], [0, 1], []),
    "two tiny boxes on one spot": ([crate(10, 10, size=(0.08, 0.08, 0.08))] * 2, [0, 1], []),
    "fences that cross": ([placed("fence", 10, 10), placed("fence", 10.2, 10, yaw=90)], [0, 1], []),
    "fences that share a line": ([placed("fence", 10, 10), placed("fence", 10.9, 10)], [0, 1], []),
    "fences end to end": ([placed("fence", 10, 10), placed("fence", 12.2, 10)], [], []),
    "thin walls that cross": (
        [crate(10, 10, size=PANEL), crate(10, 10, size=PANEL, yaw=60)],
        [0, 1],
        [],
    ),
    "thin walls in a T": ([crate(10, 10, size=PANEL), crate(10, 12, size=PANEL, yaw=90)], [], []),
    "a pole through a table": ([TABLE, crate(10.3, 10.1, size=(0.04, 0.04, 3))], [0, 1], []),
    "a snug box between table and slab": (
        [TABLE, crate(10, 10, 1, (0.4, 0.4, 0.4)), crate(10, 10, 1.44, (3, 3, 0.5))],
        [],
        [],
    ),
    "a stack on a table": ([crate(10, 10, 2), TABLE, crate(10, 10, 1)], [], []),
    "a stack on nothing": ([crate(10, 10, 2), crate(10, 10, 1)], [], [0, 1]),
    "a box mostly on the edge": ([TABLE, crate(10.8, 10, 1)], [], []),
    "a box mostly over the edge": ([TABLE, crate(11.3, 10, 1), crate(11.3, 10, 2)], [], [1, 2]),
    "a plank on two boxes": (
        [crate(8, 10), crate(12, 10), crate(10, 10, 1, (5, 0.5, 0.1))],
        [],
        [],
    ),
    "a plank on one of them": ([crate(8, 10), crate(10, 10, 1, (5, 0.5, 0.1))], [], [1]),
    "a box over a tree's empty corner": ([OAK, crate(12.6, 12.6, 7)], [], [1]),
    "a box on a fallen one": (
        [crate(10, 10, 0.5, (1, 1, 4), tilt=(0, 90)), crate(13, 10, 1)],
        [],
        [],
    ),
    "a box in a fallen one": (
        [crate(10, 10, 0.5, (1, 1, 4), tilt=(0, 90)), crate(13, 10)],
        [0, 1],
        [],
    ),
    "a box under a leaning one": (
        [crate(10, 10, 0, (1, 1, 6), tilt=(0, 45)), crate(13.5, 10)],
        [],
        [],
    ),
    "a tree whose tilted box alone is on the ground": (
        [OAK | {"pos": [10, 10, 1], "rotate": [0, 20, 0]}],
        [],
        [0],
    ),
    "a barn in a pond": ([placed("pond", 10, 10), placed("barn", 10, 10)], [], []),
    "a barn in a pond that was made tall": (
        [placed("pond", 10, 10, size=(5, 5, 3)), placed("barn", 10, 10)],
        [0, 1],
        [],
    ),
}


@pytest.fixture(scope="module")
def batch():
    """The scenes above, and random ones with tilted and resized objects."""
    worlds = [world_of(objects) for objects, *_ in SCENES.values()]
    worlds += [scenes.huddle(LIBRARY, n, tilts=n % 2, resizes=True) for n in range(200)]
    final = stack_worlds(worlds)
    nothing = stack_criteria([criteria_from_rows([])] * len(worlds))
    return final.replace(active=final.active & False), final, nothing


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_gets_the_answer_that_a_person_would_give(name):
    objects, colliding, unsupported = SCENES[name]
    (verdict,) = verdicts_of([world_of(objects)])
    assert np.flatnonzero(verdict.colliding).tolist() == colliding
    assert np.flatnonzero(verdict.height == Height.FLAGGED).tolist() == unsupported


@pytest.fixture(scope="module")
def expected(batch):
    return [prepared(*take(batch, n), STRICT)() for n in range(len(batch[1].active))]


@pytest.mark.parametrize(
    ("backend", "lanes"),
    [
        pytest.param("xla", 16, marks=pytest.mark.integration),
        ("auto", 4),
        ("auto", 8),
        ("auto", 16),
    ],
)
def test_kernels_equal_the_reference(batch, expected, backend, lanes, monkeypatch):
    monkeypatch.setattr(native_call, "MOST_LANES", lanes)
    verdicts = verify_batch(
        *batch, StrictRules(reach=lanes + 100), backend=backend
    )  # a new program
    for index, right in enumerate(expected):
        assert set(np.flatnonzero(verdicts.colliding[index])) == right.colliding, index
        assert {slot: verdicts.height[index, slot] for slot in right.height} == right.height, index
    assert (verdicts.height == Height.SUPPORTED).sum() > 20 and verdicts.colliding.sum() > 200


@pytest.mark.integration
def test_verify_finds_the_shapes_by_itself_under_jit_and_vmap(batch, expected):
    verdicts = jax.jit(jax.vmap(verify))(*batch)
    assert [set(np.flatnonzero(row)) for row in verdicts.colliding] == [
        e.colliding for e in expected
    ]


@pytest.mark.parametrize(
    "options", [{}, {"resizes": True}, {"tilts": True, "resizes": True}], ids=str
)
def test_three_objects_collide_as_fcl_finds(options):
    worlds = [scenes.huddle(LIBRARY, seed, **options) for seed in range(60)]
    stuck, clear = scenes.collision_answers(LIBRARY, worlds)
    assert min(len(stuck), len(clear)) > 40
    assert stuck.mean() >= 0.97 and clear.mean() <= 0.01


@pytest.mark.parametrize("lean", [0, 20])
def test_thin_crossings_collide_as_fcl_finds(lean):
    worlds = [scenes.crossing(seed, lean) for seed in range(80)]
    stuck, _ = scenes.collision_answers(LIBRARY, worlds)
    assert len(stuck) > 100 and stuck.mean() >= 0.97


@pytest.mark.parametrize("seed", range(8))
def test_a_chain_that_fcl_dropped_is_supported_until_a_link_is_lifted(seed):
    draw, chain = np.random.default_rng(seed), []
    for name, width in (("table", 3), ("crate", 1.6), ("barrel", 0.9), ("lamp", 0.3)):
        size, tilt = width * draw.uniform(0.9, 1.1, 3), draw.uniform(-3, 3, 2)
        above = placed(name, *draw.uniform(9.95, 10.05, 2), 8, draw.uniform(0, 360), size, tilt)
        chain.append(scenes.dropped(LIBRARY, above, chain))
    lifted = chain[:2] + [
        each | {"pos": np.add(each["pos"], (0, 0, 0.4)).tolist()} for each in chain[2:]
    ]
    whole, broken = verdicts_of([world_of(chain), world_of(lifted)])
    assert (
        whole.collision_pass
        and whole.height[:4].tolist() == [Height.GROUND] + [Height.SUPPORTED] * 3
    )
    assert (broken.height[:4] == Height.FLAGGED).tolist() == [False, False, True, True]


@pytest.mark.parametrize("tilts", [False, True])
def test_an_asset_comes_to_rest_where_fcl_drops_it(tilts):
    draw, errors = np.random.default_rng(1), []
    for _ in range(30):
        lower = scenes.random_object(LIBRARY, draw, 20, 20, 8, tilts=tilts, resizes=True)
        lower = scenes.dropped(LIBRARY, lower, [])
        upper = scenes.random_object(LIBRARY, draw, *draw.uniform(19.5, 20.5, 2), 16, resizes=True)
        asked = LIBRARY.index_of_name[upper["name"]], upper["pos"][:2], upper["Extend"]
        found = rest_height(world_of([lower]), *asked, upper["rotate"][2])
        errors.append(abs(found - scenes.dropped(LIBRARY, upper, [lower])["pos"][2]))
    assert np.median(errors) < 0.02 and np.percentile(errors, 85) < 0.1


def test_rest_height_works_under_jit_and_from_under_a_canopy():
    world, bench = world_of([OAK]), LIBRARY.index_of_name["bench"]

    def height(start):
        return rest_height(world, bench, (10, 11.3), (1.8, 0.6, 1), start=start)

    on_the_tree, under_it = jax.jit(jax.vmap(height))(np.array([np.inf, 0.5]))
    assert 6 < on_the_tree < 7 and under_it == 0


def test_a_hill_is_solid_and_things_stand_on_its_surface():
    library = benchmark_library()
    names = {
        card.entity: asset.name for asset, card in zip(library.assets, library.cards, strict=True)
    }
    hill = placed(names["hill"], 10, 10, size=(12, 10, 3), library=library)
    hut = placed(names["cabin"], 9, 9.5, 9, size=(2, 2, 2), library=library)
    road = placed(names["road"], 10, 10, library=library)
    z = scenes.dropped(library, hut, [hill])["pos"][2]
    worlds = [[hill, hut | {"pos": pos}, road] for pos in ([9, 9.5, z], [9, 9.5, 0], [15, 6, 3])]
    on, inside, over = verdicts_of([world_of(each, library) for each in worlds])
    assert on.collision_pass and on.height[1] == Height.SUPPORTED
    assert inside.colliding[:3].tolist() == [True, True, False]
    assert over.collision_pass and not over.height_pass


def test_an_asset_with_no_mesh_keeps_the_box_rule_and_is_counted():
    record = score(
        STRICT, [], [placed("barn", 10, 10), thing("unknown", 10, 10), thing("cup", 10, 10, 2)]
    )
    assert (record["collision_pass"], record["height_pass"], record["judged_as_boxes"]) == (
        True,
        True,
        2,
    )


def test_only_the_collisions_that_an_agent_made_count():
    before = [crate(10, 10), crate(10.5, 10)]
    assert score(STRICT, before, [before[0], crate(10.5, 10, yaw=10)])["faults"] == {}
    record = score(STRICT, before, [*before, crate(11.2, 10)])
    assert [each["pos"][0] for each in record["faults"]["colliding"]] == [10.5, 11.2]
    assert record["overlap_count"] == 1


def test_a_fault_names_its_pair_and_its_depth_or_gap():
    objects = [crate(20, 20), crate(20.7, 20), TABLE, crate(9.5, 10, 1.6), crate(11.3, 10, 1)]
    objects += [crate(11.3, 10, 2), crate(30, 30, 2.4), crate(35, 35, -0.8)]
    faults = score(STRICT, [], objects)["faults"]
    first, second = faults["colliding"]
    assert (first["other"]["pos"], second["other"]["pos"]) == (second["pos"], first["pos"])
    assert first["depth"] == pytest.approx(0.3, abs=0.03) and first["text"] == second["text"]
    assert [each["text"] for each in faults["unsupported"]] == [
        "crate at (9.5, 10) is 0.6 m above table at (10, 10)",
        "crate at (11.3, 10) has its centre beyond its contact with table at (10, 10)",
        "crate at (11.3, 10) stands on unsupported crate at (11.3, 10)",
        "crate at (30, 30) is 2.4 m above the ground",
        "crate at (35, 35) is 0.8 m into the ground",
    ]
    assert [each.get("gap") for each in faults["unsupported"]] == [0.6, 0, 0, 2.4, None]


@pytest.mark.integration
@pytest.mark.parametrize("name", ["builtin", "meshes"])
def test_the_labelled_scenes_of_both_libraries(name, tmp_path, capsys):
    path, flags = shared(f"shapes/{name}.jsonl"), ["--data", "builtin"]
    if name == "meshes":
        flags = ["--assets", str(tmp_path)]
        assert (
            main(["assets", "import", str(shared("meshes")), "--out", flags[1], "--scale", "5"])
            == 0
        )
        library = read_library(tmp_path)
        worlds = [scenes.huddle(library, seed, tilts=True, resizes=True) for seed in range(60)]
        stuck, clear = scenes.collision_answers(library, worlds)
        assert stuck.mean() >= 0.95 and clear.mean() <= 0.02
        capsys.readouterr()
    assert main(["score", str(path), *flags, "--json"]) == 0
    right = Counter()
    passes = {"CLEAR": (True, True), "SUPPORTED": (True, True), "FLOATING": (True, False)}
    lines = path.read_text("utf-8").splitlines()
    for line, record in zip(lines, json_lines(capsys.readouterr().out), strict=True):
        truth, found = json.loads(line)["truth"], (record["collision_pass"], record["height_pass"])
        right[truth] += found == passes.get(truth, (False, found[1]))
    assert len(right) == 4 and min(right.values()) >= 0.95 * 150, right
