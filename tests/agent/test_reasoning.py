"""Selectors, and the oracle's worked reasoning."""

import itertools
import math
import re
import runpy

import jax
import pytest

from tests.helpers import ROOT, Scripted, call
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.agent.calls import after_thought, split_thought
from vwjax.agent.toolboxes import tool_schemas
from vwjax.cli.main import main
from vwjax.data import Added, Deleted, Moved, Step, make_case
from vwjax.data.datasets.parquet import Trajectories

BLIND = EpisodeSettings(views=(), max_turns=1, retriever="lexical")
SELECTING = BLIND.model_copy(update={"selectors": True})
OBJECTS = {
    1: ("oak", 3, 20),
    2: ("oak", 10, 4),
    3: ("oak", 22, 15),
    4: ("oak", 14, 26),
    5: ("well", 6, 7),
    6: ("barn", 22, 26),
    7: ("crate", 6, 11),
    8: ("crate", 2, 7),
}


def case_of(request="Look.", criterion=None, **options):
    criterion = criterion or Deleted(expected_name="oak", expected_pos=[10, 4, 0])
    return make_case(request, OBJECTS, [criterion], side=30, **options)


def played(*calls):
    (episode,) = run_episodes([case_of()], Scripted("".join(calls)), SELECTING)
    return episode.worlds[-1], episode.results[0]


def thought_on(case):
    (episode,) = run_episodes([case], OraclePolicy(worked=True), BLIND)
    return split_thought(episode.replies[0].text)[0].strip()


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("well", 5),
        ("  The  WELL ", 5),
        ("nearest oak to well", 2),
        ("the oak closest to the barn", 4),
        ("farthest oak from barn", 2),
        ("the oak furthest from the well", 4),
        ("leftmost oak", 1),
        ("the oak farthest to the right", 3),
        ("the frontmost oak", 4),
        ("the oak farthest back", 2),
        ("oak between well and barn", 3),
        ("the oak at x 22, y 15", 3),
        (3, 3),
    ],
)
def test_a_selector_picks_the_object_that_a_reader_would(words, meant):
    world, results = played(call("asset_delete", id=words))
    assert results == ["done"]
    assert {*OBJECTS} - {*world.instance_id[world.active].tolist()} == {meant}


@pytest.mark.parametrize(
    ("words", "place"),
    [
        ("2 m left of the well", [4, 7]),
        ("1.5m behind barn", [22, 24.5]),
        ("3 m forward of the centre of the well", [6, 10]),
        ("halfway between the well and the barn", [14, 16.5]),
    ],
)
def test_a_selector_gives_a_place(words, place):
    world, results = played(call("asset_add", asset="lamp", at=words))
    assert results == ["added 9"]
    assert world.position[world.instance_id == 9].tolist() == [[*place, 0]]


def test_a_selector_sees_the_calls_before_it():
    calls = (
        call("asset_translate", id="well", dx=16, dy=5),
        call("asset_delete", id="oak nearest well"),
    )
    world, _ = played(*calls)
    assert 3 not in world.instance_id[world.active]


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("asset_delete", {"id": "oak"}, "4 objects fit"),
        ("asset_delete", {"id": "nearest crate to well"}, "2 objects fit"),
        ("asset_delete", {"id": "oak at 1 1"}, "0 objects fit"),
        ("asset_delete", {"id": "nearest oak to crate"}, "crate is not"),
        ("asset_delete", {"id": "nearest oak to tower"}, "uses the map's names"),
        ("asset_delete", {"id": "the red well"}, "uses the map's names"),
        ("asset_delete", {"id": "2 m left of the well"}, "uses the map's names"),
        ("asset_delete", {"id": "\ue001"}, "uses the map's names"),
        ("asset_add", {"asset": "lamp", "at": "well"}, "2 m left of the well"),
        ("asset_add", {"asset": "lamp", "at": "2 m left of well", "x": 1}, "either at, or x and y"),
        ("asset_add", {"asset": "unicorn", "at": "2 m left of well"}, "not on offer"),
    ],
)
def test_a_selector_without_one_meaning_changes_nothing_and_says_why(tool, arguments, said):
    world, (result,) = played(call(tool, **arguments))
    assert result.startswith("error") and said in result
    assert world.active.sum() == len(OBJECTS)


def test_only_a_model_with_selectors_is_offered_them():
    def type_of_id(settings):
        functions = {each["function"]["name"]: each["function"] for each in tool_schemas(settings)}
        return functions["asset_delete"]["parameters"]["properties"]["id"]["type"]

    assert (type_of_id(BLIND), type_of_id(SELECTING)) == ("integer", ["integer", "string"])
    (episode,) = run_episodes([case_of()], Scripted(call("asset_delete", id="well")), BLIND)
    assert episode.results[0][0].startswith("error")


def test_the_oracle_selects_whatever_the_text_decides(dataset):
    cases = [each for each in dataset.cases("val") if each.route == "verified"]
    for episode in run_episodes(cases, OraclePolicy(), SELECTING):
        assert episode.reward == 1
        decided = [r for r in episode.case.query["referents"] if r not in ("sight", "coordinates")]
        assert len(re.findall(r'"(id|at)": "', episode.replies[0].text)) == len(decided)


def test_the_oracle_keeps_an_id_where_an_earlier_step_changes_what_the_words_mean():
    moved = Moved(element_name="well", original_pos=[6, 7, 0], expected_pos=[26, 7, 0])
    gone = Deleted(expected_name="oak", expected_pos=[10, 4, 0])
    request = "Move the well 20 m right. Delete the oak nearest to the well, as it first stood."
    case = make_case(request, OBJECTS, [moved, gone], side=30)
    assert run_episodes([case], OraclePolicy(), SELECTING)[0].reward == 1


def test_worked_reasoning_shows_the_candidates_and_the_comparison_or_the_sum():
    crate = Deleted(expected_name="crate", expected_pos=[6, 11, 0])
    assert thought_on(case_of("Remove the crate nearest to the barn.", crate)) == (
        "First, the crate nearest to the barn. The barn is at 22 26. "
        "crate 7: 6 to 22 is 16, 11 to 26 is 15, so 22 for crate 7. "
        "crate 8: 2 to 22 is 20, 7 to 26 is 19, so 27.5 for crate 8. "
        "The least is 22 for crate 7. So delete crate 7."
    )
    lamp = Added(expected_element_name="lamp", expected_pos=[22, 21, 0], acceptance_radius=0.5)
    assert thought_on(case_of("Add a lamp 5 m back from the barn.", lamp)) == (
        "First, a new lamp 5 m back from the barn. The barn is at 22 26. "
        "Its y of 26 minus 5 is 21. So add lamp at 22 21."
    )


def test_a_users_task_gets_worked_reasoning_or_gives_its_own():
    beside = runpy.run_path(str(ROOT / "examples/custom_task.py"))["beside"]
    assert re.search(
        r"well is at .* plus 2 is .* minus .* is -4", thought_on(beside(jax.random.key(0)))
    )
    own = Step("delete", "oak", 2, thought="cut it", working="It shades the well.")
    assert thought_on(case := case_of(solution=[own])) == "It shades the well."
    assert "cut it" in run_episodes([case], OraclePolicy(), BLIND)[0].replies[0].text


NUMBER = r"(-?\d+(?:\.\d+)?)"
SUMS = {
    "# minus # is #": lambda a, b, c: abs(a - b - c) < 0.016,
    "# plus # is #": lambda a, b, c: abs(a + b - c) < 0.016,
    "from # to # is #": lambda a, b, c: abs((a + b) / 2 - c) < 0.26,
    ": # to # is #, # to # is #, so #": lambda a, b, x, c, d, y, far: (
        abs(abs(a - b) - x) + abs(abs(c - d) - y) < 0.02 and abs(math.hypot(x, y) - far) < 0.26
    ),
}


def test_worked_reasoning_is_true_to_the_observation_for_every_type(dataset):
    cases = [c for c in itertools.chain(*map(dataset.cases, ("val", "hard"))) if c.solution]
    cases = [each for each in cases if each.route != "generate"]
    settings, checked = BLIND.model_copy(update={"max_turns": 8}), dict.fromkeys(SUMS, 0)
    worked, bare = (run_episodes(cases, OraclePolicy(each), settings) for each in (True, False))
    for episode, plain in zip(worked, bare, strict=True):
        assert [after_thought(r.text) for r in episode.replies] == [
            after_thought(r.text) for r in plain.replies
        ]
        thought = " ".join(split_thought(each.text)[0] for each in episode.replies)
        shown = episode.observations[0].text
        assert "First, " in thought
        for number, x, y in re.findall(rf" (\d+) is at {NUMBER} {NUMBER}", thought):
            assert f" {number} {x} {y} " in shown
        for name, x, y in re.findall(rf"The ([a-z ]+) is at {NUMBER} {NUMBER}", thought):
            assert re.search(rf"- {name} \d+ {x} {y} ", shown)
        for pattern, is_right in SUMS.items():
            for numbers in re.findall(pattern.replace("#", NUMBER), thought):
                assert is_right(*map(float, numbers)), thought
                checked[pattern] += 1
        if episode.case.route == "verified":
            assert ("views show" in thought) == ("sight" in episode.case.query["referents"])
    assert all(checked.values())


@pytest.mark.integration
def test_worked_reasoning_is_exported_as_sft_data(dataset, tmp_path):
    flags = f"--types precise_edit --limit 3 --episode.views top --out {tmp_path}/out".split()
    assert main(["data", "teach", "--policy", "worked", "--data", dataset.name, *flags]) == 0
    parquet = pytest.importorskip("pyarrow.parquet").read_table(tmp_path / "out/train.parquet")
    replies = [row[2]["content"] for row in parquet["messages"].to_pylist()]
    assert len(Trajectories(tmp_path / "out/train.parquet")) == 3
    assert all(each.startswith("<think> First, ") for each in replies)


def test_the_map_may_come_first_and_be_sorted_by_name():
    settings = EpisodeSettings(
        request_last=True,
        map_by_name=True,
        map_columns=["x"],
        state_limits=False,
        list_assets=False,
    )
    (episode,) = run_episodes([case_of()], Scripted(), settings)
    before, after = episode.observations[0].round_images()
    assert before.splitlines()[:5] == [
        "Map:",
        "- barn 6 22",
        "- crate 7 6",
        "- crate 8 2",
        "- oak 1 3",
    ]
    assert after == "\nLook."
