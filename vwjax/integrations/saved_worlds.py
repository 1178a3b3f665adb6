"""A world on disk: a result folder with a `turn_N/map.json` for each change, and `world.json`."""

import functools
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from vwjax.agent.sandbox import Sandbox, State
from vwjax.analysis.evaluating import folder as evaluation
from vwjax.analysis.evaluating.settings import GENERATED
from vwjax.data import fields, maps
from vwjax.data.case import Case
from vwjax.data.case_files import FINAL_MAP, INIT_MAP, QUERY, build_case, read_case_from, write_case
from vwjax.data.library import Library, builtin_library
from vwjax.data.opening import open_library
from vwjax.errors import InputError, located
from vwjax.files import read_json, write_json
from vwjax.records import read_model

RECORD = "world.json"
_NAMED = ("builtin", GENERATED, "vwe-bench")


class Change(BaseModel):
    note: str
    ids: list[int]  # of its map's elements, in order


class WorldRecord(BaseModel):
    version: Literal[1] = 1
    data: str  # whose assets it uses
    changes: list[Change]  # the first is the initial map


@functools.lru_cache(maxsize=4)
def library_named(data: str) -> Library:
    """A dataset's or an imported one. `generated` is that of generated cases."""
    return builtin_library() if data == GENERATED else open_library(data)


def check_data(data: str) -> None:
    """That it names something, without the time that opening it takes."""
    if not (data in _NAMED or data.startswith("hf://") or Path(data).expanduser().is_dir()):
        raise InputError(
            f"--data: {data} is not a folder, nor {', '.join(_NAMED)} or hf://OWNER/NAME"
        )


def lasting_name(data: str) -> str:
    """One that means the same from another working directory."""
    is_folder = data not in _NAMED and Path(data).is_dir()
    return str(Path(data).resolve()) if is_folder else data


def data_of(path: Path) -> str:
    """What a saved world or an evaluation's episode says that it uses."""
    if (path / RECORD).is_file():
        return read_model(path / RECORD, WorldRecord).data
    if (config := path.resolve().parent.parent / evaluation.CONFIG).is_file():
        written = read_json(config)
        with located(config):
            return fields.get(fields.mapping(written), "data", fields.text)
    return GENERATED


def save_world(sandbox: Sandbox, data: str, folder: Path, written: int = 0) -> None:
    """The first `written` states are there already. The record goes last, so a reader that goes
    by it finds every map."""
    states = sandbox.states
    write_case(sandbox.task, folder)
    for turn in range(max(written, 1), len(states)):
        write_json(folder / f"turn_{turn}/map.json", states[turn].case.source)
    write_json(folder / FINAL_MAP, sandbox.case.source)
    changes = [Change(note=s.note, ids=s.case.world.instance_id.tolist()) for s in states]
    write_json(folder / RECORD, WorldRecord(data=lasting_name(data), changes=changes).model_dump())
    for undone in _turn_folders(folder)[len(states) - 1 :]:
        shutil.rmtree(undone)


def read_states(path: Path, library: Library) -> list[State]:
    """Of a case, result or episode folder, or of one map's file: the initial world, and then
    each later one."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file():
        return [State(_map_alone(path, library), "", 0)]
    if not (path / QUERY).is_file():
        hint = f"; choose one of {path / 'episodes'}" * (path / "episodes").is_dir()
        raise InputError(f"{path}: has no {QUERY}, so it is not a case or a world{hint}")
    task = read_case_from(path, library, INIT_MAP)
    files = [folder / "map.json" for folder in _turn_folders(path)]
    changes = _changes(path, len(files) + 1)
    sources = [(path / INIT_MAP, task.source)]
    sources += [(file, read_json(file)) for file in files[: len(changes) - 1]]
    if (path / FINAL_MAP).is_file() and (final := read_json(path / FINAL_MAP)) != sources[-1][1]:
        sources.append((path / FINAL_MAP, final))
        changes[len(sources) - 1 :] = [Change(note="", ids=[])]
    states = []
    for number, ((file, source), change) in enumerate(zip(sources, changes, strict=False)):
        with located(file):
            # A map that was edited by hand is numbered afresh.
            fits = len({*change.ids}) == len(change.ids) == len(list(maps.elements(source)))
            ids = list(map(fields.count, change.ids)) if fits else None
            world = maps.read_world(source, task.catalog, task.extend_scale, ids)
        states.append(State(replace(task, source=source, world=world), change.note, number))
    return states


def _turn_folders(folder: Path) -> list[Path]:
    found: list[Path] = []
    while (folder / f"turn_{len(found) + 1}/map.json").is_file():
        found.append(folder / f"turn_{len(found) + 1}")
    return found


def _changes(folder: Path, worlds: int) -> list[Change]:
    """As a saved world or an evaluation's episode records them."""
    known: list[Change] = []
    if (folder / RECORD).is_file():
        known = read_model(folder / RECORD, WorldRecord).changes
    elif (folder / evaluation.STORY).is_file():
        story = read_model(folder / evaluation.STORY, evaluation.Story)
        notes = ["", *("\n".join(turn.calls) for turn in story.turns)]
        pairs = zip(notes, story.ids or [[]] * story.worlds, strict=False)
        known = [Change(note=note, ids=ids) for note, ids in pairs]
    return known or [Change(note="", ids=[])] * worlds


def _map_alone(path: Path, library: Library) -> Case:
    """Its folder's query, if there is one, says what `Extend` means."""
    if (path.parent / QUERY).is_file():
        return read_case_from(path.parent, library, path.name)
    query: dict[str, Any] = {"task_setting": "refine"}
    return build_case(path.stem, query, read_json(path), None, library, (path, path, path))
