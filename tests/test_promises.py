"""All that a release offers. A line of `promises.txt` may be added, and never taken away."""

import contextlib
import importlib
import inspect
import io
import pkgutil
import re
import subprocess
import sys

import pytest

import vwjax
from tests.helpers import FIXTURES, ROOT
from vwjax.agent import EpisodeSettings
from vwjax.agent.layout_tools import LAYOUT_TOOLS
from vwjax.agent.templates import Templates
from vwjax.agent.toolboxes import tool_schemas
from vwjax.cli.main import COMMANDS, main
from vwjax.data import builtin_library
from vwjax.data.datasets.records import QueryRecord, WorldRecord
from vwjax.evaluation import opening
from vwjax.evaluation.folder import Story
from vwjax.evaluation.settings import EvalConfig
from vwjax.integrations.mcp_tools import Workshop
from vwjax.integrations.reward_service import make_app
from vwjax.retriever.settings import TuningConfig
from vwjax.rl import TrainConfig
from vwjax.scoring.result import Result
from vwjax.sweep.jobs import JobResult
from vwjax.sweep.sweep_file import SweepFile
from vwjax.utils.settings import flattened, presets

PINNED = FIXTURES / "promises.txt"
SUBCOMMANDS = {
    "assets": "import list",
    "bench": "verifier render env train",
    "data": "build stats check show teach synthesize",
    "retriever": "train eval search",
}
FORMATS = {
    "config": TrainConfig,
    "eval.json": EvalConfig,
    "result.json": Result,
    "episode.json": Story,
    "retriever.json": TuningConfig,
    "templates": Templates,
    "sweep": SweepFile,
    "sweep-result.json": JobResult,
    "world.json": opening.WorldRecord,
    "worlds.jsonl": WorldRecord,
    "queries.jsonl": QueryRecord,
}


def names():
    packages = [f"vwjax.{each.name}" for each in pkgutil.iter_modules(vwjax.__path__) if each.ispkg]
    for module in ("vwjax", *packages, "vwjax.integrations.gymnasium", "vwjax.integrations.verl"):
        for name in getattr(importlib.import_module(module), "__all__", ()):
            yield f"name {module}.{name}"
            offered = getattr(sys.modules[module], name)
            if inspect.isfunction(offered):
                for at, (key, each) in enumerate(inspect.signature(offered).parameters.items()):
                    place = f" {at}" * (each.kind is each.POSITIONAL_OR_KEYWORD)
                    yield f"argument {module}.{name} {key}{place}"
            elif inspect.isclass(offered):
                members = {*vars(offered), *vars(offered).get("__annotations__", ())}
                yield from (
                    f"member {module}.{name}.{m}"
                    for m in members
                    if m[0] != "_" and m[:6] != "model_"
                )


def flags():
    for command in COMMANDS:
        for words in [[command, each] for each in SUBCOMMANDS.get(command, "").split()] or [
            [command]
        ]:
            with (
                contextlib.redirect_stdout(printed := io.StringIO()),
                pytest.raises(SystemExit) as ended,
            ):
                main([*words, "--help"])
            assert ended.value.code == 0, words
            listed = re.findall(r"^.{0,2}?(?:-h, )?(--[a-z][\w.-]*)", printed.getvalue(), re.M)
            assert listed, words
            # Those of a table of settings are the keys of a stored format.
            yield from (f"flag {' '.join(words)} {flag.split('.')[0]}" for flag in listed)


def formats():
    for name, model in FORMATS.items():
        yield from (f"key {name} {key}" for key in model.model_fields)
        if "version" in model.model_fields:
            yield f"version {name} {model.model_fields['version'].default}"
    for name, config in (("config", TrainConfig()), ("eval.json", EvalConfig())):
        yield from (f"key {name} {key}" for key, _ in flattened(config.model_dump()))
    yield from (f"preset {name}" for name in (*presets(), *presets("retriever")))


def routes():
    settings = EpisodeSettings(tools=tuple(LAYOUT_TOOLS))
    released = [each["function"] for each in tool_schemas(EpisodeSettings(dialect="vwe"))]
    for tool in Workshop("generated", None, settings).schemas + released:
        yield from (
            f"tool {tool['name']} {key}".strip() for key in ("", *tool["parameters"]["properties"])
        )
    described = make_app(builtin_library(), settings, None).openapi()
    yield from (
        f"route {verb} {path}" for path, verbs in described["paths"].items() for verb in verbs
    )
    for name, schema in described["components"]["schemas"].items():
        yield from (f"body {name} {key}" for key in schema["properties"])


def offered():
    return {*names(), *flags(), *formats(), *routes()}


def test_nothing_is_withdrawn_and_nothing_is_offered_unpinned():
    now, pinned = offered(), set(PINNED.read_text("utf-8").splitlines())
    assert sorted(pinned - now) == [], "a release offered these"
    assert sorted(now - pinned) == [], f"make these private, or add them to {PINNED.name}"


def test_help_imports_nothing_heavy():
    code = "import sys\nfrom vwjax.cli.main import main\n"
    code += "try: main(['--help'])\nfinally: print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "doctor" in loaded and not {"jax", "numpy", "pydantic", "tyro"} & set(loaded)
