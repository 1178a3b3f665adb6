"""What must hold of any build of the benchmark. None of it trusts the generator's own tests."""

import math
import re

import numpy as np

from tests.helpers import Scripted
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.agent.policies.cheats import CheatPolicy
from vwjax.data import maps
from vwjax.data.sources.fresh import FreshCases
from vwjax.data.sources.selection import Selection
from vwjax.data.sources.stored import StoredCases
from vwjax.render import render_layers
from vwjax.sim.world import stack_worlds, take
from vwjax.verifier import Height, stack_criteria, verify_batch
from vwjax.verifier.pairs import stack_pairs

BLIND = EpisodeSettings(views=(), retriever="lexical", room=16)
_SPATIAL = re.compile(
    r"the (?P<end>left|right|front|rear)most |farthest (?:to the )?(?P<way>left|right|forward|back)"
    r"|(?P<by>nearest to|closest to|farthest from) the |between the "
)
_WAYS = {
    "left": (-1, 0),
    "right": (1, 0),
    "front": (0, 1),
    "forward": (0, 1),
    "rear": (0, -1),
    "back": (0, -1),
}


def files_of(folder):
    """Leaves out a library's shapes, which appear as whoever opens it first needs them."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.parent.name != "shapes")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def every_case(dataset):
    return [case for split in dataset.splits for case in dataset.cases(split)]


def rewarded_cases(dataset, split):
    cases = dataset.cases(split)
    return [case for case in cases if case.route == "verified" or case.constraints is not None]


def full_marks(cases, cheat):
    """The share of each type's cases on which the cheat gets them."""
    settings = EpisodeSettings(
        views=(), retriever="lexical", dialect="vwe", max_calls=256, room=128
    )
    found = {}
    for episode in run_episodes(cases, CheatPolicy(cheat), settings):
        found.setdefault(episode.case.query_type, []).append(episode.reward == 1)
    return {kind: np.mean(each) for kind, each in found.items()}


def assert_worlds_pass_strict(dataset):
    """As if an agent had built each from nothing, so that no fault counts as inherited."""
    cases = list(map(dataset._world, dataset._world_ids()))
    worlds = stack_worlds([case.world for case in cases])
    empty = worlds.replace(active=np.zeros_like(worlds.active))
    verdicts = verify_batch(empty, worlds, stack_criteria([case.criteria for case in cases]))
    assert verdicts.collision_pass.all() and verdicts.height_pass.all()
    assert (verdicts.height == Height.SUPPORTED).any(-1).mean() > 0.3  # things are stacked
    assert (worlds.active.sum(-1).min(), worlds.active.sum(-1).max()) == (8, 258)


def assert_oracle_scores_1_and_idling_0(cases, settings=BLIND):
    cases = [case for case in cases if case.route == "verified" or case.constraints is not None]
    solved = run_episodes(cases, OraclePolicy(), settings)
    assert [each.case.id for each in solved if each.reward != 1] == []
    assert [each.case.id for each in run_episodes(cases, Scripted(), settings) if each.reward] == []
    ends = stack_pairs(*([each.worlds[end] for each in solved] for end in (0, -1)))
    verdicts = verify_batch(*ends, stack_criteria([case.criteria for case in cases]))
    assert verdicts.collision_pass.all() and verdicts.height_pass.all()


def steps_of(case):
    sentences = re.split(r"(?<=\.) (?=[A-Z0-9])", case.request)
    return zip(case.query["referents"], sentences, case.query["verification_criteria"], strict=True)


def assert_words_pick_out_the_subject(case):
    """Reads each spatial referent from the request's text, and resolves it on the map."""
    things = [element for _, element in maps.elements(case.source)]
    for kind, sentence, criterion in steps_of(case):
        name = criterion.get("element_name") or criterion.get("expected_name")
        places = [each["pos"] for each in things if each["name"] == name]
        subject = criterion.get("original_pos") or criterion["expected_pos"]
        if kind == "name":
            assert places == [subject], case.id
        if kind not in ("extreme", "nearest", "farthest", "between"):
            continue
        found = _SPATIAL.search(sentence)
        rest = sentence[found.end() :]
        named = [e for e in things if re.search(rf"(^|and the ){e['name']}\b", rest)]
        # "The bus stop" does not name a bus.
        anchors = [
            e["pos"] for e in named if not any(o["name"].startswith(f"{e['name']} ") for o in named)
        ]
        assert len(anchors) == {"extreme": len(anchors), "between": 2}.get(kind, 1), case.id
        if kind == "extreme":
            costs = [-np.dot(place[:2], _WAYS[found["end"] or found["way"]]) for place in places]
        else:
            sign = -1 if found["by"] == "farthest from" else 1
            costs = [
                sign * sum(math.dist(place[:2], each[:2]) for each in anchors) for place in places
            ]
        assert len(places) > 1 and places[np.argmin(costs)] == subject, case.id


def rank_of_sight_subject(case):
    """Asserts that only sight tells the twins apart, and returns which in map order is meant."""
    (_, sentence, _), *_ = steps_of(case)
    step, world = case.solution[0], case.world
    slots = np.flatnonzero(world.name == case.catalog.name_number(step.name))
    for field in (world.size, world.rotation, world.position[:, 2:]):
        assert len(slots) > 1 and (field[slots] == field[slots[0]]).all(), case.id
    colours = [case.library.cards[number].colour for number in world.asset[slots]]
    named = [bool(re.search(rf"\b{colour}\b", sentence)) for colour in colours]
    assert named == (world.instance_id[slots] == step.instance_id).tolist(), case.id

    padded = take(stack_worlds([world], room=320 - world.capacity), 0)
    drawn = render_layers(
        padded, case.cameras((64, 64)), case.library.meshes_for(world), size=(64, 64)
    )
    for each in world.instance_id[slots]:
        assert (np.asarray(drawn.instance) == each).sum((1, 2)).max() >= 16, case.id
    return named.index(True), len(slots)


def fresh_cases(dataset, kind, count, max_objects=None):
    source = FreshCases(StoredCases("built", dataset, Selection([kind], max_objects)))
    return [source.case("sft", index) for index in range(count)]
