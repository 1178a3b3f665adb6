"""A request in words is paid as a reader would pay it, and an agent is told all that is checked."""

from dataclasses import replace

import pytest

from tests.data.benchmark_checks import BLIND
from tests.helpers import FIXTURES, Scripted, call, map_of
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.cli.main import main
from vwjax.data import generate_case, open_dataset
from vwjax.data.case_files import build_case
from vwjax.data.everyday import everyday_asset, variants_of
from vwjax.data.tasks.town import town_case
from vwjax.data.variants import benchmark_library
from vwjax.data.writing import wishes
from vwjax.data.writing.wording import templates
from vwjax.scoring.stories.findings import findings_of

CORNER = ((0, 0), (10, 10))
GROVE = [("oak", 1.5 + 2.4 * (n % 3), 1.5 + 1.8 * (n // 3)) for n in range(9)]
FULL, LITTLE, SOME = (1, 1), (0, 0.15), (0.2, 0.9)
ANSWERS = {
    "four oaks and two bushes": ("woods", [*GROVE[:8:2], ("bush", 8.5, 2), ("bush", 8.5, 5)], FULL),
    "nine oaks whose crowns touch": ("woods", GROVE, FULL),
    "one oak": ("woods", GROVE[:1], LITTLE),
    "two oaks on one spot": ("woods", [*GROVE[:8:2], GROVE[0]], (0, 0)),
    "a bench and a table": ("seating", [("bench", 3, 3), ("table", 3, 5)], FULL),
    "a table alone": ("seating", [("table", 3, 5)], (0, 0)),
    "two lamps and a signpost": (
        "lighting",
        [("lamp", 2, 2), ("lamp", 6, 5), ("signpost", 4, 4)],
        FULL,
    ),
    "a bench under an oak": ("shade", [("large oak", 4, 4), ("bench", 4, 5.5)], FULL),
    "chairs 13 cm outside": ("seating", [("chair", 10.13, 3), ("chair", 10.13, 5)], FULL),
    "a chair a metre outside": ("seating", [("chair", 11, 3)], SOME),
    "a chair in the next ninth": ("seating", [("chair", 15, 3)], (0, 0)),
    "a chair in the road": ("seating", [("chair", 5, 9)], LITTLE),
    "a chair at the kerb": ("seating", [("chair", 5, 7.3)], FULL),
    "a cannon beside the bench": ("seating", [("bench", 3, 3), ("cannon", 6, 5)], (0.75, 0.85)),
    "a table elsewhere": ("seating", [("bench", 3, 3), ("table", 25, 25)], (0.25, 0.35)),
    "six vases": ("seating", [("bench", 3, 3), *(("vase", 1 + n, 5) for n in range(6))], SOME),
}


def element(name, x, y):
    asset = everyday_asset(benchmark_library(), name)
    return {"name": asset.name, "typeId": asset.id, "pos": [x, y, 0], "Extend": list(asset.size)}


def asking(need, *more):
    need, known = templates()["needs"][need], variants_of(benchmark_library())
    entities, companions = (
        [name for name in need[key].split(", ") if name in known]
        for key in ("entities", "companions")
    )
    wish = wishes.insideness(entities, CORNER, need["aims"]["least"], 12) | {
        "companions": companions
    }
    constraints = [*more, wish, {"type": "untouched", "except": ["igloo"]}]
    source = map_of([element("road", 5, 9), element("igloo", 20, 20)], side=30)
    query = {"description": "Change the corner.", "constraints": constraints}
    return build_case("a", query, source, None, benchmark_library(), ("query", "map", ""))


def played(answers):
    return run_episodes(list(answers), Scripted(lambda episode: answers[episode.case]), BLIND)


def adding(things):
    return "".join(call("asset_add", asset=name, x=x, y=y) for name, x, y in things)


@pytest.mark.integration
def test_needs_are_paid_by_degrees_and_their_faults_are_named():
    episodes = played({asking(need): adding(things) for need, things, _ in ANSWERS.values()})
    found = dict(zip(ANSWERS, episodes, strict=True))
    ranges = {name: answer[-1] for name, answer in ANSWERS.items()}
    assert {
        n: e.reward for n, e in found.items() if not ranges[n][0] <= e.reward <= ranges[n][1]
    } == {}
    for name, culprit in (
        ("a cannon beside the bench", "cannon at (6, 5)"),
        ("a chair in the road", "chair at (5, 9)"),
    ):
        assert any(culprit in each.text for each in findings_of(found[name]) if not each.passed)


@pytest.mark.integration
def test_mending_what_shows_without_reading_earns_nothing_alone():
    misfit = {"type": "absent", "entities": ["igloo"], "evident": True}
    removal, bench = call("asset_delete", id=2), adding([("bench", 3, 3)])
    episodes = played(
        {asking("seating", misfit): each for each in (removal, bench, removal + bench)}
    )
    assert [each.reward for each in episodes] == [0, 0.5, 1]


@pytest.mark.integration
def test_an_agent_is_told_its_plot_its_limits_and_how_a_place_is_judged(dataset):
    built = next(c for c in dataset.cases("sft") if c.place is not None)
    settings = BLIND.model_copy(update={"max_turns": 7, "max_calls": 13})
    refining, building = (
        run_episodes([c], Scripted(), settings)[0] for c in (asking("shade"), built)
    )
    (editing,) = run_episodes([generate_case(0)], Scripted(), settings)
    for episode in (refining, building, editing):
        assert "is 7, and the most calls in each is 13" in episode.system_prompt
        assert f"0 to {episode.case.world.bounds[1, 0]:g} m" in episode.observations[0].text
    assert "only what is asked" in refining.system_prompt
    assert "only what is asked" not in building.system_prompt and "door" in building.system_prompt
    assert "It needs at least" in building.observations[0].text


def test_a_request_is_not_posed_at_a_size_that_hides_its_answer(tmp_path, capsys):
    flags = f"--data {FIXTURES / 'dataset-v4'} --types reconstruction --split val --out {tmp_path}"
    assert main(["eval", "--policy", "oracle", *flags.split(), "--episode.height", "64"]) == 2
    assert "has no case" in capsys.readouterr().err


@pytest.mark.integration
def test_a_reconstruction_pays_less_without_its_ground():
    case = next(each for each in open_dataset(FIXTURES / "dataset-v4").cases("val") if each.hidden)
    (whole,) = run_episodes([case], OraclePolicy(), BLIND)
    replies = [each.text for each in whole.replies[:-1]]
    (bare,) = run_episodes([case], Scripted(*replies, call("asset_delete", id=1)), BLIND)
    assert whole.reward == 1 and 0 < bare.reward < 0.9


@pytest.mark.integration
def test_paving_is_not_counted_in_a_town():
    case = town_case("a", 60)
    tools = EpisodeSettings(views=(), retriever="lexical", tools=("asset_row",))
    heap = call("asset_row", asset="road", count=100, x0=4, y0=1, x1=4, y1=1)
    (episode,) = run_episodes([replace(case)], Scripted(heap + adding([("shop", 4, 8)])), tools)
    assert episode.worlds[-1].active.sum() > 60
    assert episode.constraints.found[1] == 1 and episode.reward == 0
