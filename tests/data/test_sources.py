"""Every source of cases keeps one contract, and a new type of query is one file."""

import json
import subprocess
import sys

import pytest

from tests.helpers import ROOT
from vwjax import InputError
from vwjax.agent import EpisodeSettings
from vwjax.data import open_source
from vwjax.data.sources.fresh import FreshCases
from vwjax.data.sources.selection import Selection
from vwjax.data.sources.stored import StoredCases
from vwjax.integrations.gymnasium import WorldEnv

OWN_TASK = f"{ROOT}/examples/custom_task.py:beside"
GENERATORS = {
    "generated": {},
    "mix": {"mix": [{"task": "edits"}, {"task": "crowded"}]},
    "a user's task": {"task": OWN_TASK},
}
NEW_TYPE = """
from vwjax.data.writing.definitions import QueryType
from vwjax.data.writing.refinement import Refinement

def draft(seed, draw):
    request = Refinement(seed, draw)
    return request.finish(f"Tidy up: {request.clear()}.")

QUERY_TYPE = QueryType(draft, count=300)
"""
WITH_NEW_TYPE = """
import importlib.machinery, sys

class AlsoHere(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name == "vwjax.data.tasks":
            spec = super().find_spec(name, path)
            spec.submodule_search_locations.append(sys.argv[1])
            return spec

sys.meta_path.insert(0, AlsoHere)
from vwjax.cli.main import main

data, out = sys.argv[1] + "/data", sys.argv[1] + "/out"
assert main(["data", "build", "--out", data, "--scale", "0.01"]) == 0
flags = ["--split", "sft", "--types", "tidying", "--episode.views", "--out", out, "--json"]
assert main(["eval", "--policy", "oracle", "--data", data, *flags]) == 0
"""


@pytest.fixture(params=[*GENERATORS, "stored", "fresh"])
def source(request):
    if request.param in GENERATORS:
        return open_source("generated", GENERATORS[request.param])
    dataset = request.getfixturevalue("dataset")
    stored = StoredCases("built", dataset, Selection(["precise_edit"], max_objects=12))
    return stored if request.param == "stored" else FreshCases(stored)


def test_an_index_always_gives_one_case_of_the_sources_library(source):
    first, again, second = (source.case("rl", index) for index in (0, 0, 1))
    assert (first.id, first.source, first.query) == (again.id, again.source, again.query)
    assert first.id != second.id and first.library is source.library
    assert (source.case("rl", 0, seed=1).id != first.id) == (source.size("rl") is None)
    with pytest.raises(InputError, match="no split 'nothing'"):
        source.case("nothing", 0)
    for index in filter(None, (-1, source.size("rl"))):
        with pytest.raises(InputError, match="index"):
            source.case("rl", index)


def test_gymnasium_plays_a_source():
    source = open_source(generator={"task": OWN_TASK})
    _, info = WorldEnv(source, EpisodeSettings(views=())).reset(options={"case": 3})
    assert info["case_id"] == source.case("rl", 3).id


def test_a_wrong_setting_of_a_generator_is_named():
    with pytest.raises(InputError, match="generator: objcts"):
        open_source(generator={"objcts": 3})


@pytest.mark.integration
def test_a_new_type_of_query_is_one_file(tmp_path):
    (tmp_path / "tidying.py").write_text(NEW_TYPE)
    subprocess.run([sys.executable, "-c", WITH_NEW_TYPE, tmp_path], check=True, cwd=ROOT)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["cases"] > 0 and summary["constraints"]["pass_at_1"] == 1
