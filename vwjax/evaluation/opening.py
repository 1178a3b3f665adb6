"""Opens a case, a result, an evaluation's episode or a saved world, for every command that reads
one."""

import itertools
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, model_validator

from vwjax.agent.sandbox import State
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.transcript import note_of
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.case_files import FINAL_MAP, INIT_MAP, QUERY, build_case, read_case_from
from vwjax.data.library import Library
from vwjax.data.opening import check_data, remembered_data
from vwjax.data.value_types import Count
from vwjax.evaluation import folder as evaluation
from vwjax.scoring.changes import Changes
from vwjax.scoring.stories.story import STORY, Story
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_json
from vwjax.utils.pictures import read_picture
from vwjax.utils.records import read_model
from vwjax.verifier.rules import StrictRules

RECORD = "world.json"
FIRST_MAP = "turn_0/map.json"  # of a saved world whose size has changed, as it was at first
PICTURE = "picture_{}.png"  # of a chat's requests, counted from 1


class Change(BaseModel):
    note: str = ""
    ids: list[Count] = []  # of its map's elements, in order
    request: int | None = None  # which of its user's requests it is part of
    next_id: Count = 0


class SavedWorld(BaseModel):
    version: Literal[1] = 1
    data: str  # whose assets it uses
    changes: list[Change]  # the first is the initial map
    focus: list[list[float]] | None = None  # the box that its cameras frame, if not its objects'
    said: dict[int, tuple[str, str]] = {}  # each request of a chat, and its answer

    @model_validator(mode="after")
    def _number_requests(self) -> Self:
        """Numbers the requests of a world that was stored without numbers. A chat's note is its
        request, and then its calls."""
        for before, change in itertools.pairwise(self.changes):
            if change.request is None:
                asked, _, calls = change.note.partition("\n")
                is_new = not calls or asked != before.note.partition("\n")[0]
                change.request = (before.request or 0) + is_new
        return self


@dataclass(frozen=True)
class Origin:
    """How a folder was made, as far as its files say."""

    folder: Path
    record: SavedWorld | None = None
    episode: EpisodeSettings | None = None  # if an evaluation played it

    @property
    def data(self) -> str:
        """The dataset or library whose assets it uses."""
        return self.record.data if self.record else remembered_data(self.folder)


def origin_of(path: Path) -> Origin:
    folder = path.resolve().parent if path.is_file() else path.resolve()
    if path.is_file() and re.fullmatch(r"turn_\d+", folder.name):
        folder = folder.parent
    if (folder / RECORD).is_file():
        return Origin(folder, read_model(folder / RECORD, SavedWorld))
    if not (folder.parent.parent / evaluation.CONFIG).is_file():
        return Origin(folder)
    config, provenance = evaluation.stored_evaluation(folder.parent.parent)
    record = SavedWorld(data=_found(folder, provenance.library, config.data), changes=[])
    if (folder / STORY).is_file():
        story = read_model(folder / STORY, Story)
        notes = ["", *(note_of(turn.calls, turn.results) for turn in story.turns)]
        has_ids = story.ids and config.episode.tool_dialect.has_instance_ids
        turns = enumerate(zip(notes, story.ids if has_ids else [[]] * story.worlds, strict=False))
        record.changes = [Change(note=note, ids=ids, request=min(n, 1)) for n, (note, ids) in turns]
        record.focus = story.focus
    return Origin(folder, record, config.episode)


def _found(folder: Path, lasting: str | None, typed: str) -> str:
    """Finds an evaluation's dataset where it was, or where it now is if it was moved with the
    evaluation."""
    places = (str(parent / typed) for parent in folder.parents)
    for data in filter(None, [lasting, typed, *places]):
        try:
            check_data(data)
        except InputError:
            continue
        return data
    return lasting or typed


def read_states(path: Path, library: Library) -> list[State]:
    """Returns a folder's initial world and each later one, or the one world in a map's file."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    origin = origin_of(path)
    if path.is_file():
        return [State(_map_alone(path, origin, library), "", 0)]
    if not (path / QUERY).is_file():
        hint = f"; choose one of {path / 'episodes'}" * (path / "episodes").is_dir()
        raise InputError(f"{path}: has no {QUERY}, so it is not a case or a world{hint}")
    task, files = read_task(path, origin, library), [f / "map.json" for f in turn_folders(path)]
    changes = list(origin.record.changes) if origin.record else []
    changes = changes or [Change()] * (len(files) + 1)
    first = path / FIRST_MAP
    has_first = (path / RECORD).is_file() and first.is_file()
    sources = [(first, read_json(first)) if has_first else (path / INIT_MAP, task.source)]
    sources += [(file, read_json(file)) for file in files[: len(changes) - 1]]
    if (path / FINAL_MAP).is_file() and (final := read_json(path / FINAL_MAP)) != sources[-1][1]:
        sources.append((path / FINAL_MAP, final))
        changes[len(sources) - 1 :] = [Change()]
    states: list[State] = []
    for (file, source), change in zip(sources, changes, strict=False):
        with located(file):
            states.append(_state(task, source, change, states[-1] if states else None))
    return states


def read_task(folder: Path, origin: Origin, library: Library) -> Case:
    task = read_case_from(folder, library, INIT_MAP)
    focus = origin.record and origin.record.focus
    files = (folder / PICTURE.format(number) for number in itertools.count(1))
    pictures = tuple(map(read_picture, itertools.takewhile(Path.is_file, files)))
    return replace(task, focus=np.array(focus) if focus else task.focus, pictures=pictures)


def turn_folders(folder: Path) -> list[Path]:
    numbered = (folder / f"turn_{number}" for number in itertools.count(1))
    return list(itertools.takewhile(lambda each: (each / "map.json").is_file(), numbered))


def _state(task: Case, source: Any, change: Change, before: State | None) -> State:
    fits = len({*change.ids}) == len(change.ids) == len(list(maps.elements(source)))
    ids = change.ids if fits else None
    world: Any = maps.read_world(source, task.catalog, task.extend_scale, ids)
    if before and not fits:  # its ids were not kept, or it was edited by hand
        world = _with_ids_of(before.case.world, world)
    used = [world.next_id, change.next_id, before.case.world.next_id if before else 0]
    world = world.replace(next_id=np.int32(max(used)))
    request = change.request
    if request is None:  # the folder has no record of this world, so it is a request of its own
        request = before.request + 1 if before else 0
    return State(replace(task, source=source, world=world), change.note, request)


def _with_ids_of(earlier: Any, world: Any) -> Any:
    """Gives each object the id that it had in an earlier world, and each new one a new id."""
    origin = Changes(earlier, world, StrictRules(), by_id=False).origin
    ids = earlier.next_id + np.cumsum(origin < 0) - 1
    ids[origin >= 0] = earlier.instance_id[origin[origin >= 0]]
    next_id = earlier.next_id + (origin < 0).sum()
    return world.replace(instance_id=ids.astype(np.int32), next_id=next_id)


def _map_alone(path: Path, origin: Origin, library: Library) -> Case:
    """Reads one map. A case's folder around it gives the meaning of `Extend` and the ids."""
    if (origin.folder / QUERY).is_file():
        name = path.resolve().relative_to(origin.folder).as_posix()
        case = read_case_from(origin.folder, library, name)
        with suppress(InputError):  # a fault in another of its files does not spoil this one
            states = read_states(origin.folder, library)
            turn = re.fullmatch(r"turn_(\d+)/map.json", name)
            number = int(turn[1]) if turn else 0 if name == INIT_MAP else len(states) - 1
            for state in states[number : number + 1]:
                if maps.listed_elements(state.case.source) == maps.listed_elements(case.source):
                    ids = {
                        key: getattr(state.case.world, key) for key in ("instance_id", "next_id")
                    }
                    return replace(case, world=case.world.replace(**ids))
        return case
    query: JsonObject = {"task_setting": "refine"}
    return build_case(path.stem, query, read_json(path), None, library, (path, path, path))
