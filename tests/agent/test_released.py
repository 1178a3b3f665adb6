"""The released system's tools, observations and result folders."""

import json
import random
from dataclasses import replace

import chex
import numpy as np
import pytest

from tests.data import benchmark_checks
from tests.data.vwe_layout import element
from tests.helpers import Scripted, call, json_lines
from vwjax import InputError
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes, write_episode
from vwjax.agent.observers import views_at
from vwjax.agent.released.calls import parse_released_calls
from vwjax.agent.released.views import refitted_cameras
from vwjax.cli.main import main
from vwjax.data import maps, open_dataset
from vwjax.render.scene import GROUND, SKY
from vwjax.sim.world import take_slots
from vwjax.utils.files import read_json

RELEASED = EpisodeSettings(
    dialect="vwe", observation="released", rules="vwe", width=64, height=32, retriever="lexical"
)
PINE = element("00001", 5, 5)


@pytest.fixture
def cases(vwe):
    return list(open_dataset(vwe).cases("test"))


def play(case, *replies, **settings):
    return run_episodes([case], Scripted(*replies), RELEASED.model_copy(update=settings))[0]


def elements(episode):
    return [each for _, each in maps.elements(episode.map())]


@pytest.mark.integration
def test_the_oracle_solves_the_benchmark_in_this_dialect(dataset):
    benchmark_checks.assert_oracle_scores_1_and_idling_0(
        [c for c in dataset.cases("rl") if c.world.capacity < 100], RELEASED
    )


def test_matching_is_exact_and_a_move_replaces(cases):
    nearly = PINE | {"pos": [5.001, 5, 0]}
    assert play(cases[0], call("delete", modified_data=[nearly])).map() == cases[0].source
    moved = {"name": "松树01", "pos": [5, 9, 0], "Extend": [3, 3, 8]}
    correction = {"original_data": PINE | {"pos": [5.0, 5.0, 0]}, "modified_data": moved}
    episode = play(cases[0], call("rotation_and_translation", corrections=correction))
    assert (elements(episode)[0], episode.reward) == (moved, 0.25)
    nameless = correction | {"modified_data": {}}
    assert (
        len(elements(play(cases[0], call("rotation_and_translation", corrections=[nameless])))) == 2
    )


def test_an_add_needs_an_id_but_is_drawn_by_its_name(cases):
    barrel = {"name": "木桶01", "pos": [12, 12, 0], "Extend": [4, 4, 4]}
    dropped, invented, right = (
        play(cases[0], call("add", modified_data=[barrel | more]))
        for more in ({}, {"type_id": "20006579"}, {"typeId": "00002"})
    )
    assert (len(elements(dropped)), elements(right)[-1]["type_id"]) == (3, "00002")
    views = [each.observations[1].views for each in (dropped, invented, right)]
    assert (views[0] != views[1]).any() and (views[1] == views[2]).all()


def test_a_scatter_rule_can_be_added_and_a_spoilt_map_cannot(cases):
    rule = {
        "name": "木桶01",
        "type_id": "2",
        "pos": [[2, 9, 0], [18, 18, 0]],
        "Extend": [[2] * 3] * 2,
    }
    bad = call("add", modified_data=[rule | {"num": 10**9}]) + call(
        "add", modified_data=[{"type_id": "2"}]
    )
    episode = play(cases[0], bad, call("add", modified_data=[rule | {"num": 9}]))
    first, refused, scattered = episode.observations
    assert refused.text.count("error: add: ") == 2 and (refused.views == first.views).all()
    assert (scattered.views != first.views).any()


def test_construction_starts_blind_and_takes_half_sizes_and_aliases(cases):
    placed = call("add", elements=[{"type_id": 4, "position": [3, 4, -1]}])
    episode = play(cases[1], call("retrieve_assets", entity_name="帐篷", top_k="1"), placed)
    assert [len(each.views) for each in episode.observations] == [0, 0, 5]
    assert episode.observations[0].text == "建一个营地"
    assert episode.observations[1].text.startswith(
        "资产检索结果:\n  [retrieve_assets(帐篷)] top-1:\n    type_id=00004 name=帐篷01 score=0."
    )
    assert (
        "cat=道具/道具 size=中尺寸物体 native_bbox(m)=[1.5,1.25,1.0]"
        in episode.observations[1].text
    )
    assert (elements(episode)[0]["pos"], episode.worlds[-1].size[:1].tolist()) == (
        [3, 4, 0],
        [[3, 2.5, 2]],
    )


def test_the_observation_has_no_ground_or_map_info_and_the_released_labels(cases):
    first, later = play(cases[0], call("delete", modified_data=[])).observations
    shown = {"自然元件": cases[0].source["自然元件"]}
    assert (
        str(shown) in first.text and json.dumps(shown, ensure_ascii=False, indent=4) in later.text
    )
    assert first.round_images()[0].endswith("left, right, front, back and top: ")
    assert (first.views[4, 0, 0] == SKY).all() and not (first.views == GROUND).all(-1).any()
    plain = play(cases[0], observation="default").observations[0]
    assert (plain.views == GROUND).all(-1).any()
    assert "'id': 3" in play(cases[0], dialect="paper").observations[0].text


def test_cameras_are_refitted_by_the_released_formula(cases):
    cameras = refitted_cameras(cases[0].world, cases[0].library)  # S = 10 and H = 8, so d = 25
    assert np.allclose(
        cameras.eye[[0, 2, 4]], [[10, 31.57, 14.14], [-12.07, 9.5, 14.14], [10, 9.5, 35.5]]
    )
    assert np.allclose(cameras.target[[0, 4]], [[10, 9.5, 2.8], [10, 9.5, 0]])
    # The trainer adds 5 m on each side, so S = 20 and d = 12.
    closer = refitted_cameras(cases[0].world, cases[0].library, as_trainer=True)
    assert np.allclose(closer.eye[[0, 4]], [[10, 20.1, 5.66], [10, 9.5, 13.3]])


def test_the_trainer_writes_the_map_compactly_and_has_its_own_turn_limits(cases):
    idle, how = call("delete", modified_data=[]), {"released_as": "trainer"}
    compact = json.dumps(cases[0].source, ensure_ascii=False, separators=(",", ":"))
    tagged = replace(cases[0], query=cases[0].query | {"query_tag": "type1"})
    episode = play(tagged, *[idle] * 9, **how, turns_by_tag=(("type1", 3), ("type3", 5)))
    assert compact in episode.observations[1].text and len(episode.worlds) == 4
    episode = play(cases[0], idle, call("delete", modified_data=[PINE]), **how, max_turns=2)
    assert episode.map() == cases[0].source


@pytest.mark.parametrize("settings", [{}, {"released_as": "trainer"}, {"dialect": "paper"}])
def test_a_batch_shows_what_each_world_read_and_drawn_alone_would(cases, settings):
    far, barrel = PINE | {"pos": [-9, 30, 2]}, {"name": "木桶01", "type_id": "7", "pos": [9, 9, 0]}
    turns = [
        call(
            "rotation_and_translation", corrections=[{"original_data": PINE, "modified_data": far}]
        )
        + call("asset_translate", id=1, dx=-14),
        call("add", modified_data=[barrel | {"pos": [n, 9, 0]} for n in range(12)]),
        call("delete", modified_data=[far]) + call("asset_delete", id=1),
    ]
    both = [*cases, replace(cases[0], fixed_cameras=None)]
    for episode in run_episodes(both, Scripted(*turns), RELEASED.model_copy(update=settings)):
        case = episode.case
        for turn, seen in enumerate(episode.observations):
            np.testing.assert_array_equal(seen.views, views_at(episode, turn))
            if episode.edited_maps:
                read = maps.read_world(episode.map(turn), case.catalog, case.extend_scale)
                chex.assert_trees_all_equal(
                    take_slots(episode.worlds[turn], np.arange(read.capacity)), read
                )


@pytest.mark.parametrize(
    ("block", "count"),
    [
        ('```json\n{"name": "delete", "arguments": {"modified_data": [],},}\n```', 1),
        ('{"name": "delete", "arguments": {"modified_data": []}}}', 1),
        ('[{"name": "delete", "arguments": "{}"}, {"name": "add", "arguments": {}}]', 2),
        ('{"name": "delete", "arguments": {"modified_data": [{"name": "}}]"}}]}}', 1),
        ('{"type": "function", "function": {"name": "delete", "arguments": "{}"}}', 1),
        ("<function=delete>\n<parameter=modified_data>\n[]\n</parameter>\n</function>", 1),
        ("<function=retrieve_assets><parameter=entity_name>\n树\n</parameter></function>", 1),
        ('{"name": "terminate"}', 0),
        ("{name", 0),
        ("[" * 100_000, 0),
    ],
    ids=range(10),
)
def test_calls_are_repaired_or_dropped(block, count):
    calls = parse_released_calls(f"<think>x</think><tool_call>{block}</tool_call>", 16)
    assert len(calls) == count and not any(isinstance(each, str) for each in calls)


def test_calls_in_a_thought_count_only_if_none_follows_it():
    first, second = (call("retrieve_assets", entity_name=name) for name in "ab")
    for after, name in (("", "a"), (second, "b")):
        assert [c.text for c in parse_released_calls(f"<think>{first}</think>{after}", 4)] == [name]


def test_an_add_takes_each_of_the_released_spellings(cases):
    written = {
        "TypeId": "4",
        "Transform": {"local_position": [3, 4, 0], "sca": [1, 2, 3], "rot": [0, 0, 9]},
    }
    matrix = {"typeid": 4, "transform": [2, 0, 0, 0, 0, -3, 0, 0, 0, 0, 4, 0, 7, 8, 0, 1]}
    added = elements(play(cases[1], call("add", modified_data=[written, matrix])))
    assert [[each[key] for key in ("pos", "Extend", "rotate")] for each in added] == [
        [[3, 4, 0], [1, 2, 3], [0, 0, 9]],
        [[7, 8, 0], [2, 3, 4], [0, 0, 0]],
    ]


def test_mangled_calls_never_stop_an_episode(cases):
    draw, correction = random.Random(0), {"original_data": PINE, "modified_data": PINE}
    junk = [
        None,
        "x",
        1e300,
        -1,
        [],
        [[]],
        {},
        [None] * 3,
        [1] * 16,
        [[1, 2, 3]] * 2,
        True,
        "\ud800",
    ]

    def mangled(value):
        if draw.random() < 0.1:
            return draw.choice(junk)
        if isinstance(value, dict):
            return {key: mangled(each) for key, each in value.items()}
        return list(map(mangled, value)) if isinstance(value, list) else value

    def reply(_):
        added = PINE | {draw.choice(("transform", "num", "rotate", "reason")): draw.choice(junk)}
        moved = call("rotation_and_translation", corrections=mangled([correction]))
        return call("add", modified_data=mangled([added])) + moved

    episodes = run_episodes(cases * 60, Scripted(reply, reply), RELEASED)
    assert all(each.verdict is not None and len(each.replies) == 3 for each in episodes)


def test_a_users_templates_word_the_prompts(cases, tmp_path):
    (path := tmp_path / "prompts.toml").write_text(
        "[refine]\r\nsystem = 'Reply as {\"a\": 1}.'\r\n"
        "first = '{theme}|{scene_description}|<image><image>|{component_info}'\r\n",
        "utf-8-sig",
    )
    case = replace(cases[0], query=cases[0].query | {"description": "<image>{map}"})
    episode = play(case, templates=path)
    assert episode.system_prompt == 'Reply as {"a": 1}.'
    assert episode.observations[0].round_images() == (
        "营地|<image>{map}|",
        "|['松树01', '木桶01', '木桶02']",
    )
    path.write_text("[refine]\nfirst = '{requets}'")
    with pytest.raises(
        InputError, match=r"prompts\.toml: refine\.first: \{requets\} is not one of"
    ):
        play(case, templates=path)


@pytest.mark.parametrize("dialect", ["paper", "vwe"])
def test_result_folders_have_what_the_released_scorer_reads(cases, tmp_path, capsys, dialect):
    settings = RELEASED.model_copy(update={"dialect": dialect})
    write_episode(run_episodes(cases[:1], OraclePolicy(), settings)[0], tmp_path / "out/004")
    built = {
        "paper": (call("asset_retrieve", query="帐篷"), call("asset_add", asset="4", x=3, y=4)),
        "vwe": (
            call("retrieve_assets", entity_name="帐篷"),
            call("add", type_id="4", pos=[3, 4, 0]),
        ),
    }[dialect]
    write_episode(
        play(cases[1], *built, "<think>好</think>建好了", dialect=dialect), tmp_path / "out/005"
    )

    for folder in ("004/init_image", "004/final_image", "004/turn_1/image", "005/final_image"):
        assert len(list((tmp_path / "out" / folder).glob("*.jpg"))) == 5
    edit, build = (
        read_json(tmp_path / f"out/{n}/sft_trajectory.json")["conversations"]
        for n in ("004", "005")
    )
    assert [each["name"] for each in edit[1]["function_calls"]] == [
        "delete",
        "rotation_and_translation",
        "add",
    ]
    assert (edit[2]["role"], edit[2]["content"].count("<image>"), edit[3]["final_content"]) == (
        "tool",
        5,
        "Done.",
    )
    assert (
        "[retrieve_assets(帐篷)] top-1:" in build[2]["content"]
        and build[5]["content"] == "好\n建好了"
    )
    assert read_json(tmp_path / "out/005/final_component_info.json")["帐篷01"]["typeId"] == "00004"
    (actor,) = read_json(tmp_path / "out/005/turn_2/pcg_render.json")[0]["actors"]
    assert (actor["pos"], actor["sca"]) == ([300, 400, 0], [1, 1, 1])

    assert main(["score", str(tmp_path / "out"), "--rules", "vwe", "--json"]) == 0
    edited, constructed = json_lines(capsys.readouterr().out)
    assert (edited["total_reward"], constructed["collision_pass"]) == (1, True)
