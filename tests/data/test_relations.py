"""The task `relations`. Its answers are worked out again here, from the request and the map."""

import math
import re

import pytest

from vwjax import InputError
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.data import open_source

WAYS = {"left": (-1, 0), "right": (1, 0), "forward|frontmost": (0, 1), "back|rearmost": (0, -1)}


def cases_of(count, objects=8, **options):
    source = open_source(
        "generated", {"task": "relations", "objects": objects, "task_options": options}
    )
    return [source.case("test", index) for index in range(count)]


def lines_of(case):
    world = case.world
    names = map(case.catalog.name, world.name.tolist())
    return list(zip(names, world.instance_id.tolist(), world.position[:, :2].tolist(), strict=True))


def way_in(words):
    (way,) = (way for pattern, way in WAYS.items() if re.search(pattern, words))
    return way


def test_the_extreme_and_the_nearest_are_one_of_several():
    for case in cases_of(24, referents=["extreme", "nearest"]):
        lines, (step,) = lines_of(case), case.solution
        places = {number: place for name, number, place in lines if name == step.name}
        if found := re.search(r"(?:nearest|closest) to the (\w+)", case.request):
            (mark,) = (place for name, _, place in lines if name == found[1])
            scores = {number: -math.dist(place, mark) for number, place in places.items()}
        else:
            dx, dy = way_in(re.search(r"\w+most|farthest (to the )?\w+", case.request)[0])
            scores = {number: dx * x + dy * y for number, (x, y) in places.items()}
        assert len(places) > 1 and max(scores, key=scores.get) == step.instance_id


def test_an_offset_is_from_the_landmarks_centre():
    for case in cases_of(12, referents=["offset"]):
        metres, way, mark = re.search(r"(\d) m (.+) the centre of the (\w+)", case.request).groups()
        ((x, y),) = (place for name, _, place in lines_of(case) if name == mark)
        dx, dy = (int(metres) * each for each in way_in(way))
        assert case.solution[0].vector[:2] == (x + dx, y + dy)


def test_every_referent_comes_in_turn_and_sizes_do_not_overlap_their_doubles():
    small, large = cases_of(12), cases_of(12, objects=16)
    assert max(case.objects for case in small) <= 8 < min(case.objects for case in large)
    assert len({case.query["referents"][0] for case in small[:6]}) == 6
    episodes = run_episodes(small + large, OraclePolicy(worked=True), EpisodeSettings(views=()))
    assert {each.reward for each in episodes} == {1}


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"referents": ["sight"]}, "expected some of extreme"), ({"objects": 40}, "from 6 to 18")],
)
def test_what_it_cannot_make_is_named(given, cause):
    with pytest.raises(InputError, match=cause):
        cases_of(1, **given)
