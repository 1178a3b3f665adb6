"""Worlds of a thousand objects: the overview, `inspect`, and the oracle's town."""

import re

import pytest

from tests.helpers import Scripted, call, case_of, thing
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.agent.settings import TOWN_TOOLS
from vwjax.data.tasks.town import town_case

SETTINGS = EpisodeSettings(width=48, height=32, views=("top",), tools=TOWN_TOOLS, max_turns=20)


@pytest.mark.integration
def test_the_oracle_builds_a_town_in_20_turns_and_30_000_tokens():
    (episode,) = run_episodes(
        [town_case("a", 1000)], OraclePolicy(), SETTINGS.model_copy(update={"views": ()})
    )
    assert episode.worlds[-1].active.sum() >= 1000 and episode.replies[-1].text == "Done."
    assert episode.verdict.collision_pass and episode.reward == 1
    said = "".join(reply.text for reply in episode.replies)
    assert all(f"asset_{tool}" in said for tool in ("row", "ring", "scatter"))
    texts = [
        episode.system_prompt,
        *(each.text for each in (*episode.observations, *episode.replies)),
    ]
    # A token for each word, digit and mark is more than Qwen's or SmolVLM's tokenizer needs.
    assert len(re.findall(r"[a-zA-Z]+|\S|\n| (?=\d)", "\n".join(texts))) <= 30_000


@pytest.fixture(scope="module")
def crowd():
    names = [f"{'long name ' * 9}{number}" for number in range(300)]
    things = [thing(name, n % 20 * 2, n // 20 * 2) for n, name in enumerate(names)]
    return case_of([*things, thing("well", 39, 39), thing("well", 1, 39)])


def test_an_overview_stands_in_for_a_long_map_only_beside_inspect(crowd):
    (with_tool,), (without,) = (
        run_episodes([crowd], Scripted(), SETTINGS.model_copy(update={"tools": tools}))
        for tools in (TOWN_TOOLS, ())
    )
    _, _, overview = with_tool.observations[0].text.split("\n", 2)
    assert overview.startswith("Overview of 302 objects") and len(overview) <= 4000
    regions = [line.partition(": ")[2] for line in overview.splitlines()[2:]]
    assert sum(int(n) for line in regions for n in re.findall(r"(?:^|, )(\d+) ", line)) == 302
    assert len(without.observations[0].text.splitlines()) > 302


def test_inspect_gives_the_lines_and_views_of_a_region_an_object_or_a_kind(crowd):
    asked = [
        {"x0": 3, "y0": 3, "x1": -1, "y1": -1},
        {"id": 301},
        {"kind": "well"},
        {"x0": 0, "y0": 0, "x1": 40, "y1": 40},
        {"x0": 20, "y0": 35, "x1": 21, "y1": 36},
        {"id": 999},
        {"x0": 1},
    ]
    (episode,) = run_episodes(
        [crowd], Scripted("".join(call("inspect", **each) for each in asked)), SETTINGS
    )
    region, around, wells, whole, bare, unknown, partial = episode.results[0]
    ids = [re.findall(r" (\d+) \d+ \d+ 0 0 1x1x2", each) for each in (region, around, wells)]
    assert ids == [["1", "2", "21", "22"], ["301"], ["301", "302"]]
    assert whole.startswith("Overview of 302") and bare == "Nothing."
    assert unknown == "error: no object has that id" and "give x0, y0, x1 and y1" in partial
    pictures = episode.observations[1].pictures
    assert len(pictures) == 10 and (pictures[1] != pictures[3]).any()
