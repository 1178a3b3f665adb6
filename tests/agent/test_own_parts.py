"""A user's tools in both dialects, their criteria, and changed thresholds."""

import numpy as np
import pytest

from tests.helpers import ROOT, Scripted, call, case_of, json_lines, thing
from vwjax import InputError
from vwjax.agent import EpisodeSettings, Reply, run_episodes, write_episode
from vwjax.cli.main import main
from vwjax.data import Deleted, make_case
from vwjax.utils.plugins import load_plugin

OWN, EXAMPLES = ROOT / "tests/fixtures/own_parts.py", ROOT / "examples"
TOOLS = (
    f"{OWN}:Count",
    f"{OWN}:Broken",
    *(f"{EXAMPLES}/custom_tool.py:{n}" for n in ("Swap", "Inspect")),
)
CLEAR = f"{EXAMPLES}/custom_criterion.py:Clear"
OBJECTS = {1: ("well", 3, 3), 2: ("barrel", 5, 3), 3: ("oak", 9, 9), 4: ("barrel", 9, 2)}
NO_OAK = Deleted(expected_name="oak", expected_pos=[9, 9, 0])


@pytest.mark.parametrize("dialect", ["paper", "vwe"])
def test_a_tool_edits_or_answers_with_text_or_a_picture(dialect, tmp_path):
    settings = EpisodeSettings(dialect=dialect, tools=TOOLS, width=48, height=32, room=2)
    case = make_case("Swap them.", OBJECTS, [NO_OAK])
    swap, look = call("asset_swap", first=1, second=3), call("inspect", x=3.0, y=3.0)
    script = Scripted(look + swap + look + call("count"), call("asset_swap", first=1, second=9))
    (episode,) = run_episodes([case], script, settings)
    assert episode.results[0][1::2] == ["done", "4 objects"]
    assert episode.results[1] == ["error: no object has that id"]
    places = [each["pos"][:2] for each in episode.elements(-1).values()]
    assert places == [[9, 9], [5, 3], [3, 3], [9, 2]]
    assert [len(each.views) for each in episode.observations] == [5, 7, 5]
    well, oak = episode.observations[1].views[5:]
    assert well.shape == (32, 48, 3) and np.abs(well.astype(int) - oak).mean() > 3
    write_episode(episode, tmp_path)
    assert len(list(tmp_path.glob("turn_1/image/*"))) == 5
    with pytest.raises(InputError, match=r"the tool broken:\n(.*\n)+.*1 / 0"):
        run_episodes([case], Scripted(call("broken")), settings)


@pytest.mark.parametrize("rules", ["strict", "vwe"])
def test_a_users_criterion_scores_beside_built_in_ones_live_and_from_files(rules, tmp_path, capsys):
    case = make_case("Clear.", OBJECTS, [load_plugin(CLEAR)(landmark="well", radius=3), NO_OAK])
    fell, away = call("asset_delete", id=3), call("asset_translate", id=2, dy=5)
    expected = {
        "": 0,
        fell: 0.5,
        away: 0.5,
        away + fell: 1,
        call("asset_delete", id=2) + fell: 1,
        call("asset_translate", id=2, dy=1) + fell: 0.5,
        away + fell + call("asset_delete", id=1): 0,
        away + fell + call("asset_translate", id=4, dy=1): 0,
        away + fell + call("asset_add", asset="barrel", x=1, y=9): 0,
    }
    settings = EpisodeSettings(rules=rules, width=8, height=8, room=2, max_turns=1)
    for number, (reply, reward) in enumerate(expected.items()):
        (episode,) = run_episodes([case], Scripted(reply), settings)
        assert episode.reward == reward, reply
        write_episode(episode, tmp_path / str(number))
    assert main(["score", str(tmp_path), "--rules", rules, "--json", "--criteria", CLEAR]) == 0
    assert [each["total_reward"] for each in json_lines(capsys.readouterr().out)] == list(
        expected.values()
    )


def test_a_whole_float_is_an_integer_and_null_is_an_argument_left_out():
    reply = call("asset_delete", id=3.0) + call("asset_add", asset="oak", x=1, y=9, z=None)
    reply += call("asset_delete", id=1.5) + call("asset_delete", id=None)
    case = make_case("Clear.", OBJECTS, [NO_OAK])
    (episode,) = run_episodes([case], Scripted(reply), EpisodeSettings(views=(), room=2))
    assert episode.results[0] == [
        "done",
        "added 5",
        "error: id: Input should be a valid integer",
        "error: id: Field required",
    ]


def test_a_criterion_allows_only_the_changes_that_it_names():
    settings, gone = EpisodeSettings(views=(), room=2), call("asset_delete", id=2)
    replies = (gone, gone + call("asset_delete", id=3) + call("asset_add", asset="crate", x=1, y=9))
    for name, rewards in (("Fewer", [0, 0]), ("FewerOfAny", [1, 0])):
        case = make_case("Remove something.", OBJECTS, [load_plugin(f"{OWN}:{name}")()])
        assert [run_episodes([case], Scripted(r), settings)[0].reward for r in replies] == rewards


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (["Done.", "Done."], "'Done.'"),
        ([Reply("")], "1 for 2"),
        (Reply(""), "a Reply"),
        (None, "a NoneType"),
    ],
)
def test_a_policy_that_answers_in_the_wrong_form_is_told_so(answer, said):
    policy = type("Mine", (), {"respond": lambda *_: answer})()
    with pytest.raises(InputError, match=f"Mine.respond must return a list .* it gave {said}"):
        run_episodes([make_case("Go.", OBJECTS, [NO_OAK])] * 2, policy, EpisodeSettings(views=()))


@pytest.mark.integration
def test_a_threshold_reaches_the_verdict_the_constraints_and_the_scorer(tmp_path, capsys):
    query = {"description": "A crate.", "constraints": [{"type": "present", "entities": ["crate"]}]}
    case = case_of(
        [thing("oak", 9, 9, typeId=make_case("", OBJECTS, [NO_OAK]).library.assets[0].id)],
        query=query,
    )
    hover = Scripted(call("asset_add", asset="crate", x=3, y=3, z=0.4))
    for strict, is_sound in (({}, False), ({"support_gap": 0.5}, True)):
        (episode,) = run_episodes([case], hover, EpisodeSettings(strict=strict, width=8, height=8))
        assert (episode.verdict.height_pass, episode.reward) == (is_sound, is_sound)
    write_episode(episode, tmp_path)
    assert main(["score", str(tmp_path), "--json", "--strict.support-gap", "0.5"]) == 0
    (record,) = json_lines(capsys.readouterr().out)
    assert record["height_pass"] and record["strict_changes"] == {"support_gap": 0.5}
    for wrong in ({"support_gap": -1}, {"suport_gap": 1}):
        with pytest.raises(ValueError, match="port_gap"):
            EpisodeSettings(strict=wrong)
