"""In the `vwe` dialect the maps are edited, and the batch's arrays must follow them."""

import random

import jax
import numpy as np

from tests.helpers import call, case_of, scatter, thing
from vwjax.agent import EpisodeSettings, Reply
from vwjax.agent.loop import EpisodeBatch
from vwjax.data import maps
from vwjax.sim.world import take_slots
from vwjax.utils.stopwatch import Stopwatch


def some_call(episode, draw):
    listed = maps.listed_elements(episode.map())
    new = thing(draw.choice(("oak", "yak")), draw.randrange(40), 5.5, yaw=draw.randrange(360))
    options = [call("add", modified_data=[new, scatter("grass"), new][: draw.randint(1, 3)])]
    options.append(call("add", modified_data=[new | {"pos": "nowhere"}]))
    for old in draw.sample(listed, min(len(listed), 1)):
        options.append(call("delete", modified_data=[old]))
        options.append(
            call(
                "rotation_and_translation",
                corrections=[{"original_data": old, "modified_data": new}],
            )
        )
    return draw.choice(options)


def test_each_world_is_what_its_map_reads_as():
    draw, settings = (
        random.Random(0),
        EpisodeSettings(dialect="vwe", views=(), room=0, max_turns=99),
    )
    cases = [case_of([thing("oak", x, 1) for x in range(count)]) for count in (0, 3, 8, 8)]
    batch = EpisodeBatch(cases, settings, Stopwatch())
    for _ in range(12):
        turn = draw.sample(range(4), 3)
        batch.advance(
            {i: Reply("".join(some_call(batch.episodes[i], draw) for _ in range(3))) for i in turn}
        )
        for episode in batch.episodes:
            read, kept = (
                maps.read_world(episode.map(), episode.case.catalog, 1.0),
                episode.worlds[-1],
            )
            assert kept.active.sum() == read.capacity
            jax.tree.map(
                np.testing.assert_array_equal, take_slots(kept, np.arange(read.capacity)), read
            )
    assert batch.worlds.capacity == batch.initial.capacity > 8
