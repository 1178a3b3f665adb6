import random
from concurrent.futures import Future

import numpy as np
import pytest

from tests.helpers import FIXTURES
from vwjax.agent import EpisodeSettings, OraclePolicy, Reply, run_episodes
from vwjax.agent.calls import format_call, parse_calls
from vwjax.agent.discounts import turn_discounts
from vwjax.agent.solution_calls import solution_text
from vwjax.agent.tools import Tool
from vwjax.data import builtin_library, generate_case, read_case, write_case
from vwjax.evaluation.result_folders import read_results
from vwjax.scoring.score_files import score_results

SETTINGS = EpisodeSettings(width=64, height=64, room=4)
CASE = generate_case(1)
FIRST_ID = int(CASE.world.instance_id[0])


class Script:
    def __init__(self, *turns):
        self.turns = [*turns, "Finished."]

    def respond(self, episodes):
        return [Reply(self.turns[len(episode.replies)]) for episode in episodes]


def play(*turns, case=CASE, **changes):
    return run_episodes([case], Script(*turns), SETTINGS.model_copy(update=changes))[0]


def results(episode, turn=1):
    return episode.observations[turn].text.split("\nMap:")[0].split("\n")


@pytest.mark.parametrize("rules", ["strict", "vwe"])
def test_the_oracle_scores_1_doing_nothing_0_and_files_score_alike(rules, tmp_path):
    cases = [generate_case(index, objects=12, edits=1 + index % 16 // 4) for index in range(64)]
    settings = SETTINGS.model_copy(update={"rules": rules})
    solved = run_episodes(cases, OraclePolicy(), settings)
    assert {episode.reward for episode in solved} == {1}
    assert {len(episode.replies) for episode in solved} == {2}
    assert {episode.reward for episode in run_episodes(cases, Script(), settings)} == {0}

    for episode in solved:
        write_case(episode.case, tmp_path / episode.case.id, episode.worlds[-1])
    records = list(score_results(read_results(tmp_path, builtin_library()), settings.rule_set))
    assert [record["total_reward"] for record in records] == [1] * 64
    assert all(record["faults"] == {} for record in records)


def test_a_turn_returns_results_the_new_map_and_five_views():
    calls = format_call("asset_add", {"asset": "barn", "x": 3.5, "y": 4, "yaw": 90})
    calls += format_call("asset_delete", {"id": FIRST_ID}) * 2
    episode = play(f"<think>Swap them.</think>{calls}")
    new_id = int(CASE.world.next_id)
    assert results(episode) == [f"added {new_id}", "done", "error: no object has that id"]
    first, second = episode.observations
    assert first.text.startswith(CASE.request)
    assert second.text.endswith(f"- barn {new_id} 3.5 4 0 90 3.4x3.9x3.6")
    assert f" {FIRST_ID} " not in second.text.split("Map:")[1]
    assert second.views.shape == (5, 64, 64, 3)
    assert (first.views != second.views).any((1, 2, 3)).all()


def test_cameras_stay_fixed_through_an_episode():
    away, back = (format_call("asset_translate", {"id": FIRST_ID, "dx": dx}) for dx in (500, -500))
    first, gone, returned = (observation.views for observation in play(away, back).observations)
    assert 0 < (first != gone).any(-1).mean() < 0.2
    np.testing.assert_array_equal(first, returned)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ("<tool_call>{nope}</tool_call>", "not valid JSON"),
        ("<tool_call>" + "[" * 100_000 + "</tool_call>", "not valid JSON"),
        ('<tool_call>{"name": "asset_delete"', "not closed"),
        ("<tool_call>[]</tool_call>", "object"),
        (format_call("asset_paint", {}), "no tool of that name"),
        (format_call("asset_delete", {}), "id: Field required"),
        (format_call("asset_delete", {"id": 10**30}), "id: Input should be less than"),
        (format_call("asset_delete", {"id": True}), "id: Input should be a valid integer"),
        (format_call("asset_rotate", {"id": FIRST_ID, "angle": 5, "degrees": 5}), "angle: Extra"),
        (format_call("asset_rotate", {"id": FIRST_ID, "degrees": float("nan")}), "not finite"),
        (format_call("asset_translate", {"id": FIRST_ID, "dx": 1e300}), "not finite"),
        (format_call("asset_add", {"asset": "dragon", "x": 1, "y": 1}), "not on offer"),
    ],
    ids=lambda value: value[:30],
)
def test_a_malformed_call_is_an_error_and_the_world_is_unchanged(reply, error):
    episode = play(reply)
    (result,) = results(episode)
    assert result.startswith("error: ")
    assert error in result
    np.testing.assert_array_equal(episode.worlds[0].position, episode.worlds[1].position)
    np.testing.assert_array_equal(episode.worlds[0].active, episode.worlds[1].active)


def test_no_mutation_of_a_call_raises():
    draw, call = random.Random(0), format_call("asset_add", {"asset": "pine", "x": 1.5, "y": -2})
    kinds = set()
    for _ in range(2000):
        at = draw.randrange(len(call))
        noise = draw.choice(["", '"', "}", "9" * 400, "\ud800", "\\u0000", "null", "<tool_call>"])
        parsed = parse_calls(call[:at] + noise + call[at + draw.randrange(3) :], 4)
        kinds |= {isinstance(each, Tool) for each in parsed}
    assert kinds == {True, False}


def test_a_call_inside_the_thought_does_not_run():
    call = format_call("asset_delete", {"id": FIRST_ID})
    assert parse_calls(f"<think>{call}</think>No.", 4) == parse_calls(f"<think>{call}", 4) == []


def test_limits_on_turns_calls_and_room():
    turn = format_call("asset_rotate", {"id": FIRST_ID, "degrees": 10})
    episode = play(turn * 3, turn, turn, max_turns=2, max_calls=2)
    assert results(episode) == ["done", "done", "error: only the first 2 calls of a turn are run"]
    assert len(episode.replies) == len(episode.observations) == 2
    assert episode.worlds[-1].rotation[0, 2] == CASE.world.rotation[0, 2] + 30
    crowded = play(format_call("asset_add", {"asset": "pine", "x": 1, "y": 1}) * 3, room=2)
    assert results(crowded)[2] == "error: the world is full"


def test_episodes_of_a_batch_end_at_their_own_time():
    class Staggered:
        def respond(self, episodes):
            call = format_call("asset_delete", {"id": 0})
            return [Reply(call * (len(e.replies) < int(e.case.id[-1]))) for e in episodes]

    episodes = run_episodes([generate_case(index) for index in range(3)], Staggered(), SETTINGS)
    assert [len(episode.replies) for episode in episodes] == [1, 2, 3]


def test_a_slow_reply_holds_up_no_other_episode_and_the_rest_step_together():
    slow, asked = Future(), []

    class Uneven:
        def respond(self, episodes):
            asked.append([len(episode.replies) for episode in episodes])
            replies = Script("<tool_call>", "<tool_call>").respond(episodes)
            if len(asked) == 3:
                slow.set_result(Reply(solution_text(CASE)))
            return [slow, *replies[1:]] if len(asked) == 1 else replies

    episodes = run_episodes([CASE] * 3, Uneven(), SETTINGS)
    assert asked == [[0, 0, 0], [1, 1], [2, 2], [1], [2]]
    assert [episode.reward for episode in episodes] == [1, 0, 0]


def test_the_released_discounts_count_turns_before_and_after_the_best():
    solve, idle = solution_text(CASE), format_call("asset_rotate", {"id": FIRST_ID, "degrees": 0})
    scripts = [
        [solve],
        [idle, solve],
        [solve, idle, idle],
        [idle, idle, solve, idle],
        [idle] * 2,
        [],
    ]
    episodes = [play(*turns) for turns in scripts]
    expected = [1, 0.7, 0.9**2, 0.7**2 * 0.9, 0.9, 1]
    assert turn_discounts(episodes, 0.7, 0.9) == pytest.approx(expected)


def test_an_open_ended_case_gets_physical_checks_and_no_reward():
    lift = format_call("asset_translate", {"id": 1, "dz": 3})
    episode = play(lift, case=read_case(FIXTURES / "case"))
    assert "Assets: 长椅, 石灯, 雏菊" in episode.observations[0].text
    assert "- 雏菊 3 scatter from 4 11 to 14 13" in episode.observations[0].text
    assert not episode.verdict.height_pass
    with pytest.raises(ValueError, match="open-ended"):
        _ = episode.reward


def test_deleting_a_scatter_clears_its_instances_even_if_an_add_takes_its_slot():
    case, delete = read_case(FIXTURES / "case"), format_call("asset_delete", {"id": 3})
    far_away = format_call("asset_add", {"asset": "石灯", "x": 900, "y": 900, "z": -900})
    start, cleared, refilled = (o.views for o in play(delete, far_away, case=case).observations)
    assert (start != cleared).any()
    np.testing.assert_array_equal(cleared, refilled)


def test_a_group_starts_alike_and_then_each_rollout_has_its_own_map_and_views():
    class Apart:
        def respond(self, episodes):
            calls = [format_call("asset_rotate", {"id": FIRST_ID, "degrees": n}) for n in (0, 20)]
            return [Reply(c * (not e.replies)) for c, e in zip(calls, episodes, strict=True)]

    still, turned = (e.observations for e in run_episodes([CASE] * 2, Apart(), SETTINGS))
    assert still[0].text == turned[0].text
    assert still[1].text.split("Map:")[1] == still[0].text.split("Map:")[1]
    assert len(set(turned[1].text.split("\n")) - set(still[1].text.split("\n"))) == 1
    np.testing.assert_array_equal(still[1].views, turned[0].views)
    assert (turned[1].views != turned[0].views).any()


@pytest.mark.integration
def test_the_largest_world_of_vwe_bench_steps_verifies_and_renders():
    case = generate_case(2, objects=2114, edits=4)
    (episode,) = run_episodes([case], OraclePolicy(), EpisodeSettings(width=640, height=384))
    assert (episode.reward, episode.verdict.collision_pass, episode.verdict.height_pass) == (
        1,
        1,
        1,
    )
    assert 0 < (episode.observations[0].views != episode.observations[1].views).mean() < 0.01


@pytest.mark.parametrize(
    ("name", "parameters", "same_as"),
    [
        ("asset_add", {"asset": "17", "x": "1.5", "y": "-2"}, {"asset": "17", "x": 1.5, "y": -2}),
        ("asset_translate", {"id": "7.0", "dx": "2", "dy": "None"}, {"id": 7, "dx": 2}),
        ("asset_delete", {"id": "the oak"}, {"id": "the oak"}),
        ("asset_delete", {"id": "[" * 9999}, {"id": "["}),
        ("asset_delete", {"ids": "7"}, {"ids": "7"}),
        ("asset_fly", {}, {}),
    ],
)
def test_a_call_in_xml_gives_the_tool_or_the_error_that_it_does_in_json(name, parameters, same_as):
    listed = "".join(
        f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in parameters.items()
    )
    reply = f"<tool_call>\n<function={name}>\n{listed}</function>\n</tool_call>"
    assert parse_calls(reply, 1) == parse_calls(format_call(name, same_as), 1)
