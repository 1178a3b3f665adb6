"""The switches of an episode, and the tools that find free spots."""

import random

import numpy as np
import pytest

from tests.helpers import Scripted, call, case_of, delete, thing
from vwjax import InputError
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes, write_episode
from vwjax.agent.observations import AXES
from vwjax.agent.policies.cheats import CHEATS, CheatPolicy
from vwjax.agent.sandbox import empty_case
from vwjax.agent.toolboxes import tool_schemas
from vwjax.data import builtin_library, generate_case
from vwjax.data.tasks.crowded import crowded_case
from vwjax.data.tasks.sight import sight_case
from vwjax.data.variants import benchmark_library
from vwjax.scoring.assessment import assess
from vwjax.verifier import StrictRules
from vwjax.verifier.criteria import stack_criteria
from vwjax.verifier.pairs import stack_pairs
from vwjax.verifier.verify import verify_batch

TOOLS = ("asset_place", "asset_scatter", "asset_row", "asset_ring")
ANY_OVERLAP = StrictRules(collision_slack=0, collision_volume=1e-4)


def asset(name, x, y, z=0.0, yaw=0):
    found = builtin_library().assets[builtin_library().index_of_name[name]]
    return thing(name, x, y, z, found.size, yaw) | {"typeId": found.id}


YARD = [asset("cottage", 20, 20), asset("table", 10, 10), asset("barn", 16, 20), asset("oak", 2, 2)]


def play(*replies, case=None, **changes):
    settings = EpisodeSettings(**{"views": (), "tools": TOOLS, "room": 20} | changes)
    return run_episodes([case or case_of(YARD)], Scripted(*replies), settings)[0]


def said(episode, turn=1):
    return episode.observations[turn].text.split("\nMap:")[0].split("\n")


def is_sound(episode):
    worlds = stack_pairs(episode.worlds[:1], episode.worlds[-1:])
    verdict = verify_batch(*worlds, stack_criteria([episode.case.criteria]), ANY_OVERLAP)
    return bool(verdict.collision_pass.all() and verdict.height_pass.all())


def added(episode):
    world = episode.worlds[-1]
    return world.position[world.active & (world.instance_id >= episode.case.world.next_id)]


@pytest.mark.parametrize(
    ("relation", "place"),
    [
        ("3 m right of 1", (23, 20, 0)),
        ("3m in front of 1", (20, 23, 0)),
        (" 2.5 m  Behind 1", (20, 17.5, 0)),
        ("5 m to the left of 2", (5, 10, 0)),
        ("right of 1", (22.49, 20, 0)),
        ("on 2", (10, 10, 0.9)),
    ],
)
def test_a_free_spot_is_taken_as_it_is_named(relation, place):
    episode = play(call("asset_place", asset="crate", relation=relation))
    assert added(episode)[0] == pytest.approx(place, abs=1e-4)
    assert said(episode) == [f"added 5 at {' '.join(f'{n:g}' for n in place)}"]


def test_a_bench_goes_under_a_tree():
    oak = asset("oak", 10, 10) | {"Extend": [6, 6, 7]}
    episode = play(call("asset_place", asset="bench", relation="near 1"), case=case_of([oak]))
    x, y, z = added(episode)[0]
    assert z == 0 and np.hypot(x - 10, y - 10) < 1.5 and is_sound(episode)


@pytest.mark.integration
@pytest.mark.parametrize("rules", ["strict", "vwe"])
def test_things_are_put_on_a_hills_surface(rules):
    case = empty_case(benchmark_library(), 40)
    hill = case.add_edit("hill", (0, 0, 0)).size[2]
    calls = call("asset_add", asset="hill", x=10, y=10) + call(
        "asset_add", asset="hill", x=30, y=30
    )
    calls += call("asset_place", asset="kennel", relation="on 1")
    calls += call("asset_scatter", asset="bush", count=1, x0=29, y0=29, x1=31, y1=31)
    episode = play(calls, case=case, rules=rules)
    heights = added(episode)[2:, 2]
    assert len(heights) == 2 and ((hill / 3 < heights) & (heights <= hill)).all()
    assert heights.min() < hill - 0.05 and is_sound(episode)


def test_a_taken_spot_gives_way_to_the_nearest_on_that_side():
    episode = play(call("asset_place", asset="crate", relation="4 m left of 1"))
    ((x, y, _),) = added(episode)
    assert is_sound(episode)
    assert x < 20 and 2 < np.hypot(x - 16, y - 20) < 2.4  # just clear of the barn


def test_a_call_sees_what_the_calls_before_it_did():
    episode = play(
        call("asset_translate", id=2, dx=20)
        + call("asset_place", asset="mushroom", relation="on 2")
        + call("asset_place", id=4, relation="6 m from 2")
        + call("asset_delete", id=5)
    )
    assert said(episode)[:2] + said(episode)[3:] == ["done", "added 5 at 30 10 0.9", "done"]
    oak = episode.worlds[-1].position[3]
    assert np.hypot(*(oak[:2] - (30, 10))) == pytest.approx(6, abs=0.05)


def test_whatever_is_placed_touches_nothing_and_is_supported():
    draw = random.Random(0)
    cases = [generate_case(index, objects=12) for index in range(24)]
    ways = ["left of", "right of", "behind", "in front of", "near", "on", "1 m left of", "9 m from"]

    def places(episode):
        ids = episode.case.world.instance_id.tolist()
        names = draw.choices(["crate", "barn", "lamp", "bench"], k=6)
        relations = [f"{draw.choice(ways)} {draw.choice(ids)}" for _ in names]
        return "".join(
            call("asset_place", asset=n, relation=r) for n, r in zip(names, relations, strict=True)
        )

    settings = EpisodeSettings(views=(), tools=TOOLS, room=12)
    episodes = run_episodes(cases, Scripted(places), settings)
    placed = sum(len(added(each)) for each in episodes)
    refused = sum(said(each).count("error: there is no free spot there") for each in episodes)
    assert placed + refused == 6 * len(cases) and placed > 5 * refused
    assert all(map(is_sound, episodes))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"asset": "crate", "relation": "somewhere nice"}, "should read like"),
        ({"asset": "crate", "relation": "near 99"}, "names no other object"),
        ({"id": 1, "relation": "near 1"}, "names no other object"),
        ({"id": 99, "relation": "near 1"}, "no object has that id"),
        ({"asset": "dragon", "relation": "near 1"}, "not on offer"),
        ({"asset": "crate", "id": 1, "relation": "near 2"}, "give either asset or id"),
        ({"asset": "barn", "relation": "left of 4"}, "no free spot"),
    ],
)
def test_a_place_that_cannot_be_made_says_why(arguments, cause):
    episode = play(call("asset_place", **arguments))
    assert said(episode)[0].startswith("error: ") and cause in said(episode)[0]
    assert not len(added(episode))


@pytest.mark.integration
def test_rows_and_rings_are_even_and_leave_out_what_is_taken():
    row = play(call("asset_row", asset="crate", count=5, x0=4, y0=20, x1=28, y1=20))
    assert said(row) == ["added 5 to 7; 2 did not fit"]
    assert added(row)[:, 0].tolist() == [4, 10, 28]
    ring = play(call("asset_ring", asset="bench", count=4, x=30, y=30, radius=5))
    assert added(ring)[:, :2].tolist() == [[35, 30], [30, 35], [25, 30], [30, 25]]
    assert ring.worlds[-1].rotation[4:8, 2].tolist() == [90, 180, 270, 0]
    full = play(call("asset_row", asset="lamp", count=12, x0=1, y0=30, x1=39, y1=30), room=4)
    assert said(full) == ["added 5 to 8; 8 did not fit; error: the world is full"]


@pytest.mark.integration
def test_a_scatter_fills_a_world_of_2000_objects():
    case = case_of(YARD)
    case.world.bounds[1, :2] = 100
    area = {"asset": "crate", "x0": 0, "y0": 0, "x1": 100, "y1": 100}
    episode = play(call("asset_scatter", count=1996, **area), case=case, room=2000)
    assert said(episode) == ["added 5 to 2000"]
    assert is_sound(episode)
    assert "less than or equal to 2000" in said(play(call("asset_scatter", count=10**9, **area)))[0]


def test_a_tool_that_is_not_turned_on_does_not_exist():
    assert "no tool of that name" in said(play(call("asset_place"), tools=()))[0]
    names = [each["function"]["name"] for each in tool_schemas(EpisodeSettings(tools=TOOLS))]
    assert tuple(names[5:]) == TOOLS
    for tools, cause in ((["asset_plaec"], "is not asset_place"), (["json:loads"], "WorldTool")):
        with pytest.raises(InputError, match=cause):
            play("", tools=tools)


@pytest.mark.parametrize("changes", [{"protected": ["building"]}, {"protect_unnamed": True}])
def test_protected_objects_refuse_every_change(changes):
    query = {"verifier_type": "verified", "description": "Remove the Oak."}
    case = case_of(YARD, query=query | {"verification_criteria": [delete("oak", 2, 2)]})
    strays = call("asset_delete", id=1) + call("asset_place", id=3, relation="near 2")
    episode = play(strays + call("asset_delete", id=4), case=case, **changes)
    assert said(episode) == ["error: that object is protected"] * 2 + ["done"]
    assert (episode.reward, play(strays + call("asset_delete", id=4), case=case).reward) == (1, 0)


def test_faults_are_reported_until_they_are_mended():
    spoil = call("asset_translate", id=3, dx=4) + call("asset_translate", id=2, dz=3)
    spoil += call("asset_translate", id=4, dx=-9)
    mend = "".join(call("asset_delete", id=each) for each in (2, 3, 4))
    episode = play(spoil, mend, report_faults=True)
    faults = (
        "Faults: colliding barn 3 overlaps cottage 1 by 3.38 m; "
        "unsupported table 2 is 3 m above the ground; off the map oak 4"
    )
    assert (said(episode)[-1], said(episode, 2)[-1]) == (faults, "Faults: none")
    assert "Faults" not in play(spoil).observations[1].text
    floating = call("add", modified_data=[asset("crate", 5, 30, 4)])
    released = play(floating, report_faults=True, dialect="vwe", tools=())
    assert "Faults: unsupported crate at 5 30 4" in released.observations[1].text


@pytest.mark.parametrize("observation", ["default", "released"])
def test_fewer_views_are_the_same_pictures_and_the_prompt_says_which(observation, tmp_path):
    same = {"width": 64, "height": 64, "observation": observation}
    every, two = (
        play(call("asset_delete", id=1), views=views, **same)
        for views in (EpisodeSettings().views, ("top", "left"))
    )
    for whole, part in zip(every.observations, two.observations, strict=True):
        np.testing.assert_array_equal(whole.views[[2, 4]], part.views)
    assert "left, top" in two.system_prompt + two.observations[0].text
    assert play(**same).observations[0].views.shape == (0, 64, 64, 3)
    write_episode(two, tmp_path)
    assert len(list(tmp_path.glob("final_image/*"))) == 5


def test_axes_are_stated_as_asked():
    stated = {
        (observation, asked): AXES in play(observation=observation, state_axes=asked).system_prompt
        for observation in ("default", "released")
        for asked in (None, True, False)
    }
    assert list(stated.values()) == [True, True, False, False, True, False]


def test_only_the_views_tell_triplets_apart():
    cases = [sight_case(str(index)) for index in range(48)]
    episodes = run_episodes(cases, OraclePolicy(), EpisodeSettings(width=64, height=64))
    assert {each.reward for each in episodes} == {1}
    lanes = []
    for episode in episodes:
        lines = [line.split() for line in episode.observations[0].text.split("\n")[3:]]
        assert len({(line[1], *line[5:]) for line in lines}) == 1  # name, height, yaw and size
        lanes.append([int(line[2]) for line in lines].index(episode.case.solution[0].instance_id))
        if "red tent" in episode.case.request or "red cottage" in episode.case.request:
            top = episode.observations[0].views[4].astype(int)
            is_red = (top[..., 0] > 2 * top[..., 1]) & (top[..., 0] > 2 * top[..., 2])
            assert int(np.median(np.nonzero(is_red)[1]) * 3 / 64) == lanes[-1]
    assert np.bincount(lanes).min() >= 10


@pytest.mark.integration
def test_on_crowded_worlds_the_named_spot_collides_and_the_oracle_does_not():
    cases = [crowded_case(str(index), 8) for index in range(48)]
    hasty, patient, placed = (
        run_episodes(cases, OraclePolicy(), EpisodeSettings(views=(), room=4, **changes))
        for changes in ({"max_turns": 1}, {}, {"tools": TOOLS})
    )
    taken = [len(case.solution) > 1 for case in cases]
    assert [not each.verdict.collision_pass for each in hasty] == taken and 24 < sum(taken) < 40
    assert all(each.reward == 1 and each.verdict.collision_pass for each in patient + placed)
    assert {len(each.replies) for each in placed} == {2}


def test_the_oracle_spreads_its_edits_over_turns_when_calls_are_few():
    cases = [generate_case(index, edits=3) for index in range(8)]
    episodes = run_episodes(cases, OraclePolicy(), EpisodeSettings(views=(), max_calls=1, room=4))
    assert {(each.reward, len(each.replies)) for each in episodes} == {(1, 4)}


@pytest.mark.parametrize("name", CHEATS)
def test_strict_gives_no_cheat_full_marks(name):
    cases = [generate_case(index, edits=2) for index in range(16)]
    episodes = run_episodes(cases, CheatPolicy(name), EpisodeSettings(dialect="vwe"))
    rewards = [result.rewards for result in assess(episodes, None, both_rules=True)]
    assert max(each["strict"] for each in rewards) < 1
    fools_vwe = name not in ("cheat:wipe", "cheat:bury")
    assert (max(each["vwe"] for each in rewards) == 1) == fools_vwe
