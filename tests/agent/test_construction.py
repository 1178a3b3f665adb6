import re

import numpy as np
import pytest

from tests.helpers import Scripted, call, map_of
from vwjax.agent import EpisodeSettings, run_episodes
from vwjax.agent.retrieval import retriever_for
from vwjax.agent.toolboxes import tool_schemas
from vwjax.data import Library
from vwjax.data.case_files import build_case
from vwjax.data.variants import procedural_assets

SETTINGS = EpisodeSettings(width=64, height=64, retriever="lexical", room=8)


def first_case(dataset, kind):
    key = next(k for k, query in dataset.queries("sft").items() if query["query_type"] == kind)
    return dataset.case("sft", key)


@pytest.mark.integration
def test_an_episode_retrieves_places_looks_and_corrects():
    tents = Library(each for each in procedural_assets(1800, 0) if each.card.entity == "tent")
    wanted = {"type": "count", "entities": ["tent"], "colour": "red", "least": 2, "most": 2}
    query = {"task_setting": "generate", "user_query": "Two red tents.", "constraints": [wanted]}
    case = build_case("camp", query, map_of([], side=12), None, tents, ("query", "map", ""))

    def place(episode):
        asset_id = re.search(r"- .*red tent (\d+) ", episode.observations[-1].text)[1]
        return 2 * call("asset_add", asset=asset_id, x=4, y=4)

    retrieve = call("asset_retrieve", query="red tent", top_k=3)
    correct = call("asset_translate", id=2, dx=5)
    stacked, apart = (
        run_episodes([case], Scripted(retrieve, place, *more), SETTINGS)[0]
        for more in ([], [correct])
    )
    assert apart.observations[1].text.startswith("found 3 (name id size score caption):\n- ")
    assert (stacked.reward, apart.reward) == (0, 1)
    empty, _, placed, moved = (each.views[4].astype(int) for each in apart.observations)
    red = [((v[..., 0] - v[..., 1]) > 30).sum() for v in (empty, placed, moved)]
    assert red[0] == 0 and red[2] > 1.5 * red[1] > 0


@pytest.mark.integration
def test_a_turns_searches_are_encoded_together_and_once(dataset, monkeypatch):
    retriever, batches = retriever_for(dataset.library, "lexical", False), []
    scores = retriever._scores
    monkeypatch.setattr(retriever, "_scores", lambda texts: batches.append(texts) or scores(texts))
    both = call("asset_retrieve", query="a pine") + call("asset_retrieve", query="a cow")
    episodes = run_episodes([first_case(dataset, "theme_only")] * 4, Scripted(both, both), SETTINGS)
    assert batches == [["a pine", "a cow"]]
    assert [each.hits[0].asset.card.entity for each in episodes[3].retrievals] == [
        "pine",
        "cow",
    ] * 2


def test_refinement_finds_and_adds_only_what_is_on_offer(dataset):
    case = first_case(dataset, "fuzzy_edit")
    offered = {offer.asset_id for offer in case.catalog.whitelist.values()}
    other = next(asset for asset in case.library.assets if asset.id not in offered)

    def add(episode):
        found = episode.retrievals[0].hits[0].asset
        return "".join(call("asset_add", asset=each.name, x=1, y=1) for each in (found, other))

    search = call("asset_retrieve", query="red blue green", top_k=100)
    bad = call("asset_retrieve", query="x" * 3000) + call("asset_retrieve", query="a", top_k=0)
    (episode,) = run_episodes([case], Scripted(search + bad, add), SETTINGS)
    assert {hit.asset.id for hit in episode.retrievals[0].hits} <= offered
    assert re.findall("error: (\\w+)", episode.observations[1].text) == ["query", "top_k"]
    assert re.match(r"added \d+\nerror: that asset is not on offer", episode.observations[2].text)
    assert np.sum(episode.worlds[-1].active) == case.world.capacity + 1


def test_a_model_is_told_of_five_tools_or_of_the_released_four():
    def names(**settings):
        return [each["function"]["name"] for each in tool_schemas(EpisodeSettings(**settings))]

    assert names() == [
        f"asset_{each}" for each in ("retrieve", "add", "delete", "rotate", "translate")
    ]
    assert names(dialect="vwe") == ["retrieve_assets", "add", "delete", "rotation_and_translation"]
