"""Small maps, queries and scores, as a user would write them."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from vwjax.agent import Reply
from vwjax.agent.calls import format_call
from vwjax.data import builtin_library, maps
from vwjax.data.case_files import build_case
from vwjax.scoring.result_files import FinishedCase
from vwjax.scoring.score_files import score_results
from vwjax.verifier import StrictRules, VweRules

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests/fixtures"
STRICT, VWE = StrictRules(), VweRules()


def shared(relative):
    path = ROOT.parent / "shared/data" / relative
    if not path.exists():
        pytest.skip(f"../shared/data/{relative} is absent")
    return path


def real_case():
    return shared("vwe-sample/render_in_blender/assets/cmds/1")


def thing(name, x, y, z=0.0, size=(1, 1, 2), yaw=None, **extra):
    element = {"name": name, "pos": [x, y, z], "Extend": list(size), "typeId": f"id-{name}"}
    return element | ({} if yaw is None else {"rotate": [0, 0, yaw]}) | extra


def scatter(name, z=0.0, num=12, **extra):
    corners = {"pos": [[2, 2, z], [9, 6, z]], "Extend": [[0.5] * 3, [0.7] * 3]}
    return {"name": name, **corners, "num": num, "typeId": f"id-{name}"} | extra


def map_of(elements, side=40):
    return {"地图信息": {"size": {"x": side, "y": side, "z": 100}}, "a": {"b": list(elements)}}


def add(name, x, y, radius=1.0, count=1):
    where = {"expected_pos": [x, y, 0], "acceptance_radius": radius, "expected_count": count}
    return {"type": "proximity", "expected_element_name": name, **where}


def delete(name, x, y, count=1):
    where = {"expected_pos": [x, y, 0], "expected_count_removed": count}
    return {"type": "exact_match", "expected_name": name, **where}


def move(name, start, end, **extra):
    where = {"original_pos": [*start, 0], "expected_pos": [*end, 0]}
    return {"type": "position_delta", "element_name": name, **where, **extra}


def rotate(name, x, y, yaw):
    where = {"original_pos": [x, y, 0], "expected_rotate": [0, 0, yaw]}
    return {"type": "rotation_z", "element_name": name, **where}


def query_of(criteria):
    if criteria is None:
        return {"description": "Make it nicer."}
    return {"verifier_type": "verified", "description": "Edit.", "verification_criteria": criteria}


def case_of(elements, criteria=None, components=None, query=None):
    query, places = query or query_of(criteria), ("query", "map", "components")
    return build_case("case", query, map_of(elements), components, builtin_library(), places)


def score(rules, before, after, criteria=None, **options):
    case = case_of(before, criteria, **options)
    final = maps.read_world(map_of(after), case.catalog, case.extend_scale)
    (record,) = score_results([FinishedCase("case", case, final)], rules)
    return record


def write_folder(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content, ensure_ascii=False), "utf-8")
    return folder


class Scripted:
    """A policy that says these things in turn, and then stops."""

    def __init__(self, *replies):
        self.replies = [*replies, "Done."]

    def respond(self, episodes):
        said = [self.replies[len(episode.replies)] for episode in episodes]
        return [Reply(s(e) if callable(s) else s) for s, e in zip(said, episodes, strict=True)]


def call(name, **arguments):
    return format_call(name, arguments)


@contextmanager
def server(*arguments, python=sys.executable, **environment):
    """A command of ours that listens, on any free port. Gives the URL that it prints."""
    command = [python, "-m", "vwjax", *map(str, arguments), "--port", "0"]
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | environment}
    with subprocess.Popen(command, **options) as process:
        try:
            found = (re.search(r"http://[^\s]+[^\s.]", line) for line in process.stderr)
            yield next(filter(None, found))[0]
        finally:
            process.kill()


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
