"""Seeded mutations of replies and maps. Each gives a result or a message, and nothing else."""

import copy
import json
import random

import numpy as np
import pytest

from tests.helpers import FIXTURES, Scripted, call
from vwjax import InputError
from vwjax.agent import EpisodeSettings, run_episodes
from vwjax.agent.layout_tools import LAYOUT_TOOLS
from vwjax.agent.toolboxes import calls_in
from vwjax.agent.tools import Tool
from vwjax.data import builtin_library, generate_case, maps
from vwjax.data.case_files import build_case
from vwjax.data.map_writer import write_map
from vwjax.utils.files import parse_json

ODD = [None, True, -1, 0, 2**31, 10**400, 1e308, -1e-320, float("nan"), float("inf"), "", "7", "²"]
ODD += ["\ud800", "=1+1", "树" * 300, [], {}, [[]], [1], [[1, 2, 3]], [[1, 2, 3]] * 2, [None] * 3]
NOISE = [
    '"',
    "\\",
    "{",
    "}",
    "[" * 2000,
    "9" * 5000,
    "\ud800",
    "\0",
    "</think>",
    "<tool_call>",
    ",",
]
CASE = generate_case(0)
ID = int(CASE.world.instance_id[0])
ELEMENT = next(maps.elements(CASE.source))[1]
CALLS = {
    "paper": {
        "asset_add": {"asset": "pine", "x": 1.5, "y": 2, "z": 0, "yaw": 3},
        "asset_translate": {"id": ID, "dx": 1},
        "asset_rotate": {"id": ID, "degrees": 1},
        "asset_retrieve": {"query": "pine", "top_k": 2, "size_class": "large"},
        "asset_place": {"asset": "pine", "relation": f"2 m left of {ID}"},
        "asset_ring": {"asset": "crate", "count": 3, "x": 5, "y": 5, "radius": 2},
    },
    "vwe": {
        "add": {"modified_data": [ELEMENT]},
        "delete": {"modified_data": [ELEMENT]},
        "rotation_and_translation": {
            "corrections": [{"original_data": ELEMENT, "modified_data": ELEMENT}]
        },
        "retrieve_assets": {"entity_name": "pine", "top_k": 2},
    },
}


def mutated(value, draw):
    """With one value, at any depth, replaced or removed."""
    value = holder = json.loads(json.dumps(value))
    while True:
        key = draw.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and draw.random() < 0.85):
            break
        holder = holder[key]
    if draw.random() < 0.15:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(draw.choice(ODD))
    return value


def garbled(text, draw):
    at = draw.randrange(len(text))
    return text[:at] + draw.choice(NOISE) + text[at + draw.randrange(4) :]


@pytest.mark.integration
@pytest.mark.parametrize("dialect", CALLS)
def test_no_reply_breaks_the_loop_or_the_world(dialect):
    draw, tools = random.Random(0), tuple(LAYOUT_TOOLS) if dialect == "paper" else ()
    settings = EpisodeSettings(dialect=dialect, tools=tools, views=(), retriever="lexical", room=4)

    def reply(_):
        name, arguments = draw.choice(list(CALLS[dialect].items()))
        if draw.random() < 0.3:
            return garbled(call(name, **arguments), draw)
        return call(name, **mutated(arguments, draw))

    episodes = run_episodes([CASE] * 256, Scripted(reply, reply, reply), settings)
    made = [c for e in episodes for each in e.replies for c in calls_in(each.text, settings)]
    assert 0.05 < np.mean([isinstance(each, Tool) for each in made]) < 0.95
    for episode in episodes:
        world = episode.worlds[-1]
        assert np.isfinite(world.position[world.active]).all() and 0 <= episode.reward <= 1
        maps.read_world(episode.map(), CASE.catalog, 1.0)


def test_no_case_breaks_its_reader():
    names = ("query", "init_map", "component_info")
    files = {name: json.loads((FIXTURES / f"case/{name}.json").read_bytes()) for name in names}
    draw, read = random.Random(0), 0
    for _ in range(3000):
        name = draw.choice(names)
        text = json.dumps(mutated(files[name], draw))
        try:
            given = files | {name: parse_json(garbled(text, draw) if draw.random() < 0.1 else text)}
            case = build_case("fuzzed", *given.values(), builtin_library(), names)
            assert isinstance(case.request, str)
        except InputError:
            continue
        read += 1
        assert np.isfinite(case.drawn(case.world).position).all()
        assert json.dumps(write_map(case, case.world)) == json.dumps(case.source)
    assert 300 < read < 2700


def test_nesting_has_a_limit():
    assert parse_json("[" * 100 + "]" * 100)
    for depth in (102, 10**6):
        with pytest.raises(InputError, match="the limit is 100 levels"):
            parse_json("[" * depth + "]" * depth)
