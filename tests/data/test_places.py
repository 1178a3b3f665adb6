"""Construction: how the oracle builds, and how requests are worded."""

import re

import numpy as np
import pytest

from tests.data import benchmark_checks as checks
from tests.data.benchmark_checks import fresh_cases
from tests.helpers import Scripted, call
from vwjax import InputError
from vwjax.agent import OraclePolicy, run_episodes
from vwjax.agent.settings import TOWN_TOOLS
from vwjax.data.case_files import build_case
from vwjax.data.queries import request_of
from vwjax.data.worlds.visibility import pixels_of
from vwjax.data.writing.wording import templates


@pytest.fixture(scope="module")
def built(dataset):
    return [case for case in dataset.cases("sft") if case.place is not None]


@pytest.mark.integration
def test_the_oracle_builds_in_stages_and_with_the_layout_tools_that_it_has(built):
    cases = list({case.seed_world: case for case in built}.values())
    episodes = run_episodes(
        cases, OraclePolicy(), checks.BLIND.model_copy(update={"tools": TOWN_TOOLS})
    )
    assert [each.reward for each in episodes] == [1] * len(cases)
    for episode in episodes:
        said = " ".join(reply.text for reply in episode.replies)
        stages = list(dict.fromkeys(re.findall("lay the ground|the buildings|add detail", said)))
        assert (
            stages == ["lay the ground", "the buildings", "add detail"] and len(episode.worlds) > 3
        )
    said = "".join(reply.text for each in episodes for reply in each.replies)
    assert "asset_row" in said


def test_an_add_takes_an_everyday_name_or_says_what_to_search_for(built):
    colour = next(c.colour for c in built[0].library.cards[::-1] if c.entity == "cottage")
    names = ("cottage", f"A {colour.title()} Cottage", "haunted cottage", "cotage", "xylophone")
    adds = "".join(call("asset_add", asset=n, x=3 + 5 * at, y=3) for at, n in enumerate(names))
    (episode,) = run_episodes(built[:1], Scripted(adds), checks.BLIND)
    cards = [episode.case.library.cards[each] for each in episode.worlds[1].asset[:2]]
    assert [each.entity for each in cards] == ["cottage"] * 2 and cards[1].colour == colour
    hints = [each.partition("search with asset_retrieve for ")[2] for each in episode.results[0]]
    assert hints[2:] == ["cottage", "cottage", "the kind of thing that you want"]


def test_a_query_can_set_the_size_of_its_map(dataset):
    def bounds(size):
        query = {"task_setting": "generate", "map_size": size}
        return build_case(
            "a", query, {}, None, dataset.library, ("query.json", "", "")
        ).world.bounds

    assert bounds(300)[1, :2].tolist() == [300, 300] and bounds([20, 50])[1, :2].tolist() == [
        20,
        50,
    ]
    with pytest.raises(InputError, match=r"query\.json: map_size"):
        bounds("large")


def test_no_held_out_wording_is_trained_on(dataset):
    def requests(*splits):
        return {request_of(query) for split in splits for query in dataset.queries(split).values()}

    assert not requests("sft", "rl") & requests("test", "val", "test-large")
    tables = [each for each in templates().values() if "taught" in each]
    tables += [need[key] for need in templates()["needs"].values() for key in ("lacks", "aims")]
    assert all(each["held_out"] and not {*each["held_out"]} & {*each["taught"]} for each in tables)


def test_requests_and_rubrics_avoid_the_faults_of_templates(dataset):
    queries = [query for split in dataset.splits for query in dataset.queries(split).values()]
    texts = [text for query in queries for text in (request_of(query), *query.get("rubric", ()))]
    faults = r"(^|\. |Please )\d|exactly no|\b1 metres|\ba [aeio]|\ban [^aeiouh]"
    faults += r"|  |seses\b|\bone \w+[^su]s\."
    assert [text for text in texts if re.search(faults, text)] == []


def test_what_a_request_edits_can_be_seen(dataset):
    cases = [case for case in fresh_cases(dataset, "precise_edit", 60) if case.world.capacity > 100]
    least, unseen = [], 0
    for case in cases:
        pixels = pixels_of(case, case.world, (640, 360))
        edited = np.isin(case.world.instance_id, [step.instance_id or 0 for step in case.solution])
        least.append(pixels[edited].min(initial=99))
        unseen += (pixels < 9).sum()
    assert len(cases) > 5 and unseen > 20 and min(least) >= 9
