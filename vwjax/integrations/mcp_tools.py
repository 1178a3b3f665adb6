"""What one MCP client can do. The tools that edit and search are those of training."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, ValidationError

from vwjax.agent.briefs import rules_of
from vwjax.agent.calls import complaint
from vwjax.agent.observations import system_prompt
from vwjax.agent.sandbox import Sandbox, empty_case
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.toolboxes import schema_of, tool_schemas, toolbox
from vwjax.agent.tools import Retrieve, Tool
from vwjax.data.case import Case
from vwjax.data.case_files import CAMERAS, SCATTER
from vwjax.data.maps import MAX_SIDE_M
from vwjax.data.opening import GENERATED, library_named
from vwjax.data.queries import HARD
from vwjax.data.sources.opening import open_source
from vwjax.data.sources.source import CaseSource
from vwjax.data.sources.unbuilt import UnbuiltBenchmark
from vwjax.data.tasks.edits import Split
from vwjax.evaluation.opening import RECORD, origin_of
from vwjax.integrations.mcp_search import WarmingEncoder
from vwjax.integrations.saved_worlds import open_world, save_world
from vwjax.scoring.result_files import FinishedCase
from vwjax.scoring.score_files import score_results
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject, check_unused, exclusive

Content = list[str | np.ndarray]  # text and pictures

_DEFAULT_SIDE_M = 40
_FOLDER = Field(min_length=1, max_length=255, description="Its name inside the server's folder")


class StartTask(Tool):
    """Start a task of the benchmark, in place of your world. Gives its request, map and views."""

    name = "start_task"
    index: int = Field(default=0, ge=0, lt=2**31, description="Its number in the split")
    split: Literal[Split, "hard"] = "test"


class StartEmpty(Tool):
    """Start an empty square world, in place of your world."""

    name = "start_empty"
    side: float = Field(default=_DEFAULT_SIDE_M, ge=1, le=MAX_SIDE_M, description="In metres")


class Open(Tool):
    """Open a saved world or a case folder, in place of your world."""

    name = "open"
    folder: str = _FOLDER


class LookTool(Tool):
    """See the map of your world, and its views."""

    name = "look"


class Verify(Tool):
    """Check your world for collisions and floating objects, and against its task if it has one."""

    name = "verify"


class Undo(Tool):
    """Take back the last call that changed your world."""

    name = "undo"


class Save(Tool):
    """Save your world in a new folder, or again in one that you saved it in."""

    name = "save"
    folder: str = _FOLDER


_OWN = {tool.name: tool for tool in (StartTask, StartEmpty, Open, LookTool, Verify, Undo, Save)}


@dataclass(frozen=True)
class Workshop:
    """What all clients share."""

    data: str
    root: Path | None
    settings: EpisodeSettings

    @cached_property
    def source(self) -> CaseSource:
        """The source of tasks. The built-in benchmark's are written on demand, so that no client
        waits minutes for it to be built."""
        return UnbuiltBenchmark() if self.data == "builtin" else self.stored

    @cached_property
    def stored(self) -> CaseSource:
        return open_source(self.data)

    @cached_property
    def encoder(self) -> WarmingEncoder:
        return WarmingEncoder(self.settings)

    @property
    def instructions(self) -> str:
        _, _, facts = system_prompt(self.settings).partition("\n")
        return (
            f"Build and edit a 3D world. Yours is empty until you start or open another.\n{facts}"
        )

    @property
    def schemas(self) -> list[JsonObject]:
        return [
            each["function"]
            for each in (*tool_schemas(self.settings), *map(schema_of, _OWN.values()))
        ]

    def folder(self, name: str) -> Path:
        """Resolves a client's folder name. It must be inside the root, and so must every file that
        would be read with it, wherever links lead."""
        if self.root is None:
            raise InputError("the server was started without --root, so it opens and saves nothing")
        root = self.root.resolve()
        if not name.isprintable() or root not in (folder := (root / name).resolve()).parents:
            raise InputError("folder: expected the name of a folder inside the server's folder")
        read = [*folder.glob("*"), *folder.glob("*/map.json")]
        read += [folder.parent / CAMERAS, folder.parent / SCATTER]
        if any(root not in path.resolve().parents for path in read):
            raise InputError("folder: it has a link that leads out of the server's folder")
        return folder


class Workbench:
    """One client's world."""

    def __init__(self, shop: Workshop) -> None:
        self._shop, self._data = shop, shop.data
        self._world: Sandbox | None = None
        self._saved: set[Path] = set()

    def call(self, name: str, arguments: JsonObject) -> Content:
        """Runs one tool call. Text that starts with `error:` is a refusal."""
        try:
            if name in toolbox(self._shop.settings):
                sandbox, encoder = self._sandbox, self._shop.encoder
                sandbox.settings = encoder.settings_for(sandbox.task.library)
                text, pictures = sandbox.call(name, arguments)
                if name == Retrieve.name:
                    encoder.warm(sandbox.task.library)
                return [text, *pictures]
            if name not in _OWN:
                return ["error: there is no tool of that name"]
            return getattr(self, f"_{name}")(**_OWN[name].model_validate(arguments).model_dump())
        except ValidationError as error:
            return [complaint(error)]
        except (InputError, OSError) as error:
            return [f"error: {error}"]

    @property
    def _sandbox(self) -> Sandbox:
        if self._world is None:
            self._start_empty(_DEFAULT_SIDE_M)
        assert self._world is not None
        return self._world

    def _start(self, task: Case, data: str) -> None:
        self._world, self._data, self._saved = Sandbox(task, self._shop.settings), data, set()

    def _start_task(self, index: int, split: str) -> Content:
        # Which assets the hard split takes for unseen depends on the rest of the benchmark.
        source = self._shop.stored if split == HARD else self._shop.source
        self._start(source.case(split, index), self._shop.data)
        return self._look()

    def _start_empty(self, side: float) -> Content:
        self._start(empty_case(library_named(self._shop.data), side), self._shop.data)
        return [f"The world is empty, and runs from 0 to {side:g} m in x and y."]

    def _open(self, folder: str) -> Content:
        path = self._shop.folder(folder)
        # A folder may name any library, but only the server's own and the built-in ones are read.
        named = origin_of(path).data if (path / RECORD).is_file() else self._shop.data
        data = named if named in (GENERATED, "builtin") else self._shop.data
        self._world, self._data, self._saved = (
            open_world(path, data, self._shop.settings),
            data,
            set(),
        )
        return self._look()

    def _look(self) -> Content:
        seen = self._sandbox.look()
        asked = f"The last {len(seen.pictures)} of the images are the request's." * bool(
            seen.pictures
        )
        task = self._sandbox.task
        rules = rules_of(task) if task.place or task.hidden else ""
        return [
            "\n".join(filter(None, [seen.text.strip(), asked, rules])),
            *seen.views,
        ]

    def _verify(self) -> Content:
        result = FinishedCase(self._sandbox.task.id, self._sandbox.task, self._sandbox.case.world)
        (record,) = score_results([result], self._shop.settings.rule_set, with_constraints=True)
        return [json.dumps(record, ensure_ascii=False)]

    def _undo(self) -> Content:
        return ["undone" if self._sandbox.undo() else "error: there is nothing to undo"]

    def _save(self, folder: str) -> Content:
        if (path := self._shop.folder(folder)) not in self._saved:
            check_unused(path)
        with exclusive(path, "chat"):
            save_world(self._sandbox, self._data, path)
        self._saved.add(path)
        return [f"saved in {path}"]
