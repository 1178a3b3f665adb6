"""A world on disk: a result folder with a `turn_N/map.json` for each change, and `world.json`."""

import io
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from vwjax.agent.sandbox import Sandbox
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case_files import FINAL_MAP, write_case
from vwjax.data.opening import lasting_name, library_named
from vwjax.evaluation.opening import (
    FIRST_MAP,
    PICTURE,
    RECORD,
    Change,
    SavedWorld,
    origin_of,
    read_states,
    turn_folders,
)
from vwjax.utils.files import write_bytes, write_json


def open_world(path: Path, data: str, settings: EpisodeSettings) -> Sandbox:
    """Opens a world so that it goes on as if it had never been closed."""
    states, record = read_states(path, library_named(data)), origin_of(path).record
    sandbox = Sandbox(states[0].case, settings)
    sandbox.states, sandbox.said = states, record.said if record and path.is_dir() else {}
    return sandbox


def save_world(sandbox: Sandbox, data: str, folder: Path, written: int = 0) -> None:
    """Writes a world, of which the first `written` states are there already. The record goes last,
    so a reader that goes by it finds every map."""
    states, focus = sandbox.states, sandbox.task.focus
    if is_resized := sandbox.task is not states[0].case:
        write_json(folder / FIRST_MAP, states[0].case.source)
    write_case(sandbox.task, folder)
    if not is_resized:
        shutil.rmtree((folder / FIRST_MAP).parent, ignore_errors=True)
    if not written:
        _save_pictures(sandbox.task.pictures, folder)
    for turn in range(max(written, 1), len(states)):
        write_json(folder / f"turn_{turn}/map.json", states[turn].case.source)
    write_json(folder / FINAL_MAP, sandbox.case.source)
    changes = [
        Change(
            note=state.note,
            ids=state.case.world.instance_id.tolist(),
            request=state.request,
            next_id=int(state.case.world.next_id),
        )
        for state in states
    ]
    record = SavedWorld(
        data=lasting_name(data),
        changes=changes,
        focus=None if focus is None else focus.tolist(),
        said=sandbox.said,
    )
    write_json(folder / RECORD, record.model_dump())
    for undone in turn_folders(folder)[len(states) - 1 :]:
        shutil.rmtree(undone)


def _save_pictures(pictures: tuple[np.ndarray, ...], folder: Path) -> None:
    paths = [folder / PICTURE.format(number + 1) for number in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        Image.fromarray(picture).save(png := io.BytesIO(), "png", compress_level=1)
        write_bytes(path, png.getvalue())
    for earlier in set(folder.glob(PICTURE.format("[0-9]"))) - set(paths):
        earlier.unlink()
