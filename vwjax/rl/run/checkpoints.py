"""A run's Orbax checkpoints. One appears whole or not at all.

A checkpoint's folder is named by the number of lines of `metrics.jsonl` behind it. Users name one
by its step, as in `RUN@100`.
"""

import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from vwjax.models.hf_weights import read_weights
from vwjax.rl.learning.cluster import from_leader
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.network import Network, Weights, flat, nested
from vwjax.rl.run.shipped import PREFIX, is_shipped, shipped_folder
from vwjax.rl.run.upgrades import upgraded_scores
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.records import validated

FORMAT_VERSION = 1
STAGES = {"warmup": "base", "sft": "sft", "grpo": "grpo"}  # and the name of each one's result

_KEPT_WITH_BEST = 2
_NAMES_SHOWN = 24
# How Orbax, and TensorStore beneath it, report a file that is missing, cut short or overwritten.
_DAMAGE = (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError)
_DAMAGE_CODES = ("DATA_LOSS", "NOT_FOUND", "OUT_OF_RANGE", "FAILED_PRECONDITION: Error reading")


@dataclass
class Progress:
    """How far a run has come. It is saved with each checkpoint."""

    version: int = FORMAT_VERSION
    stages_done: int = 0
    step: int = 0  # within the current stage
    records: int = 0  # lines of metrics.jsonl that these weights have behind them
    wall_s: float = 0.0
    results: dict[str, JsonObject] = field(default_factory=dict)  # each finished stage's
    best: tuple[float, int] | None = None  # the highest validation score so far, and its checkpoint

    def __post_init__(self) -> None:
        self.results = {name: upgraded_scores(scores) for name, scores in self.results.items()}

    def names(self) -> list[str]:
        """Returns what may follow `RUN@` to mean this checkpoint."""
        stage = list(STAGES)[self.stages_done - (not self.step)]
        step = self.step or self.results[STAGES[stage]]["steps"]
        names = [str(step) if stage == "grpo" else f"{stage}:{step}"]
        return names if self.step else [STAGES[stage], *names, *["0"] * (stage == "sft")]


class Checkpoints:
    def __init__(self, manager: ocp.CheckpointManager, keep: int | str) -> None:
        self._manager, self._keep = manager, keep

    @property
    def exist(self) -> bool:
        return self._manager.latest_step() is not None

    def restore(self, learner: Learner) -> tuple[LearnerState, Progress]:
        """Restores the latest checkpoint that can be read, onto this run's devices, which need not
        be those that saved it."""
        placement, device = learner.placement, jax.sharding.SingleDeviceSharding(jax.devices()[0])
        shapes = jax.tree.map(
            lambda each: each.update(sharding=placement.sharding(each.shape) or device),
            jax.eval_shape(learner.begin_stage, _trained_shapes(learner.network)),
        )
        wanted = {"state": ocp.args.StandardRestore(shapes), "progress": ocp.args.JsonRestore()}
        folder, arguments = Path(self._manager.directory), ocp.args.Composite(**wanted)
        saved, damaged = _latest_readable(
            folder, saved_steps(folder.parent), partial(self._manager.restore, args=arguments)
        )
        if damaged:  # or they would be in the way of those that are saved next
            from_leader(
                lambda: [
                    path.rename(path.with_name(f"damaged-{path.name}-{time.time_ns()}"))
                    for path in damaged
                ]
            )
            self._manager.reload()
        state = saved.state
        if placement.mesh is None:
            # Arrays that Orbax has placed on a device would have every program compiled again.
            state = jax.device_put(jax.device_get(state))
        return state, Progress(**saved.progress)

    def save(self, state: LearnerState, progress: Progress, stage_ends: Iterable[int] = ()) -> None:
        """Saves a checkpoint, and deletes older ones that are neither wanted nor a stage's end."""
        items = {
            "state": ocp.args.StandardSave(state),
            "progress": ocp.args.JsonSave(asdict(progress)),
        }
        try:
            self._manager.save(progress.records, args=ocp.args.Composite(**items))
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as the second
            cause = str(error).partition(" [")[0]
            raise OSError(
                f"{self._manager.directory}: not saved; earlier ones are intact: {cause}"
            ) from error
        if self._keep != "all":
            last = self._keep if isinstance(self._keep, int) else _KEPT_WITH_BEST
            best = progress.best[1] if progress.best and self._keep == "best" else None
            for number in set(sorted(self._manager.all_steps())[:-last]) - {best, *stage_ends}:
                self._manager.delete(number)


@contextmanager
def open_checkpoints(run: Path, keep: int | str) -> Iterator[Checkpoints]:
    options = ocp.CheckpointManagerOptions(
        enable_async_checkpointing=False, cleanup_tmp_directories=True
    )
    with ocp.CheckpointManager(os.fspath(_folder(run)), options=options) as manager:
        yield Checkpoints(manager, keep)


def split_step(named: str | Path) -> tuple[Path, str | None]:
    """Splits `RUN@STEP`. A folder whose own name has an @ in it stays whole, and
    `pretrained:NAME` gives that model's folder."""
    if str(named).startswith(PREFIX):
        return shipped_folder(str(named)), None
    run, _, step = str(named).rpartition("@")
    is_whole = not run or _folder(Path(named)).is_dir() or not _folder(Path(run)).is_dir()
    return (Path(named), None) if is_whole else (Path(run), step)


def is_run(folder: Path) -> bool:
    return is_shipped(folder) or (folder / "checkpoints").is_dir()


def progress_of(checkpoint: Path) -> Progress:
    return validated(Progress, json.loads((checkpoint / "progress/metadata").read_text("utf-8")))


def find_checkpoint(run: Path, step: str | None) -> Path:
    """Returns the folder of the newest checkpoint of this name, or with none of the latest. A
    shipped model has only its export."""
    if is_shipped(run):
        return run / "model"
    saved = {}
    for number in saved_steps(run):
        with suppress(*_DAMAGE):  # or it has just been deleted
            saved[number] = progress_of(_folder(run) / str(number))
    if not saved:
        raise InputError(f"{run}: has no checkpoint yet")
    names = {number: progress.names() for number, progress in saved.items()}
    if (best := saved[max(saved)].best) and best[1] in names:
        names[best[1]].append("best")
    for number, own in names.items():
        if step is None or step in own:
            return _folder(run) / str(number)
    known = list(dict.fromkeys(name for own in names.values() for name in own))
    raise InputError(
        f"{run}: has no checkpoint @{step}, only {', '.join(known[:_NAMES_SHOWN])}"
        f"{' and earlier ones' * (len(known) > _NAMES_SHOWN)}. "
        "keep_checkpoints sets which are kept."
    )


def saved_weights(run: Path, network: Network, step: str | None = None) -> Weights:
    """Returns the trained weights on the host, from the checkpoint that `step` names or else the
    latest. It changes nothing, so the run may be going on."""
    wanted = {"weights": _trained_shapes(network)}
    if is_shipped(run):
        return nested(dict(read_weights(run / "model", network.config, flat(wanted["weights"]))))
    as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), wanted)
    arguments = ocp.args.PyTreeRestore(wanted, restore_args=as_numpy, partial_restore=True)

    def read(number: int) -> Weights:
        path = _folder(run) / str(number) / "state"
        return ocp.PyTreeCheckpointer().restore(path, args=arguments)["weights"]

    numbers = saved_steps(run) if step is None else [int(find_checkpoint(run, step).name)]
    return _latest_readable(_folder(run), numbers, read)[0]


def saved_steps(run: Path) -> list[int]:
    """Returns the numbers of a run's checkpoints, newest first."""
    return sorted((int(p.name) for p in _folder(run).glob("*") if p.name.isdigit()), reverse=True)


def _latest_readable(
    folder: Path, numbers: list[int], read: Callable[[int], Any]
) -> tuple[Any, list[Path]]:
    """Returns what `read` gives for the newest checkpoint that is whole, and the paths of any newer
    damaged ones."""
    faults: dict[Path, str] = {}
    for step in numbers:
        try:
            found = read(step)
        except Exception as error:  # Orbax raises errors of many types
            why = " ".join(str(error).partition(" [")[0].split())[:200]
            if not _is_damage(error):
                raise OSError(
                    f"{folder / str(step)}: could not be read, and is left as it is: {why}"
                ) from error
            faults[folder / str(step)] = why
            continue
        for path in faults:
            logging.getLogger(__name__).warning(
                "%s is damaged, so %s is used", path, folder / str(step)
            )
        return found, list(faults)
    said = "; ".join(f"{path} is damaged or cut short ({why})" for path, why in faults.items())
    raise InputError(said or f"{folder.parent}: has no checkpoint yet")


def _is_damage(error: BaseException | None) -> bool:
    """Whether the files themselves are at fault, and not the disk, the network or the memory."""
    if error is None:
        return False
    is_own = isinstance(error, _DAMAGE) or str(error).startswith(_DAMAGE_CODES)
    return is_own or _is_damage(error.__cause__)


def _folder(run: Path) -> Path:
    return run.resolve() / "checkpoints"


def _trained_shapes(network: Network) -> Weights:
    return nested({p: shape for p, shape in network.shapes().items() if network.trains(p)})
