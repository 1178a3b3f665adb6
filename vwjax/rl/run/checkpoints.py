"""A run's last two Orbax checkpoints. One appears whole or not at all."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from vwjax.rl.learning.cluster import from_leader
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.network import Network, Weights, nested
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject

FORMAT_VERSION = 1


@dataclass
class Progress:
    """Saved with each checkpoint."""

    version: int = FORMAT_VERSION
    stages_done: int = 0
    step: int = 0  # within the current stage
    records: int = 0  # lines of metrics.jsonl that these weights have behind them
    wall_s: float = 0.0
    results: dict[str, JsonObject] = field(default_factory=dict)  # each finished stage's


class Checkpoints:
    def __init__(self, manager: ocp.CheckpointManager) -> None:
        self._manager = manager

    @property
    def exist(self) -> bool:
        return self._manager.latest_step() is not None

    def restore(self, learner: Learner) -> tuple[LearnerState, Progress]:
        """The latest that can be read, on this run's devices whatever those that saved it were."""
        placement, device = learner.placement, jax.sharding.SingleDeviceSharding(jax.devices()[0])
        shapes = jax.tree.map(
            lambda each: each.update(sharding=placement.sharding(each.shape) or device),
            jax.eval_shape(learner.begin_stage, _trained_shapes(learner.network)),
        )
        wanted = {"state": ocp.args.StandardRestore(shapes), "progress": ocp.args.JsonRestore()}
        folder, arguments = Path(self._manager.directory), ocp.args.Composite(**wanted)
        saved, damaged = _latest_readable(folder, partial(self._manager.restore, args=arguments))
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

    def save(self, state: LearnerState, progress: Progress) -> None:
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


@contextmanager
def open_checkpoints(run: Path) -> Iterator[Checkpoints]:
    options = ocp.CheckpointManagerOptions(
        max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
    )
    with ocp.CheckpointManager(os.fspath(_folder(run)), options=options) as manager:
        yield Checkpoints(manager)


def latest_weights(run: Path, network: Network) -> Weights:
    """The trained weights alone, on the host. It changes nothing, so the run may be going on."""
    wanted = {"weights": _trained_shapes(network)}
    as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), wanted)
    arguments = ocp.args.PyTreeRestore(wanted, restore_args=as_numpy, partial_restore=True)

    def read(step: int) -> Weights:
        path = _folder(run) / str(step) / "state"
        return ocp.PyTreeCheckpointer().restore(path, args=arguments)["weights"]

    return _latest_readable(_folder(run), read)[0]


def saved_steps(run: Path) -> list[int]:
    """The newest first."""
    return sorted((int(p.name) for p in _folder(run).glob("*") if p.name.isdigit()), reverse=True)


def _latest_readable(folder: Path, read: Callable[[int], Any]) -> tuple[Any, list[Path]]:
    """Returns what `read` gives for the newest checkpoint that is whole, and the paths of any newer
    damaged ones."""
    faults: dict[Path, str] = {}
    for step in saved_steps(folder.parent):
        try:
            found = read(step)
        except Exception as error:  # Orbax and TensorStore meet damage with errors of any type
            faults[folder / str(step)] = " ".join(str(error).partition(" [")[0].split())[:200]
            continue
        for path in faults:
            logging.getLogger(__name__).warning(
                "%s is damaged, so %s is used", path, folder / str(step)
            )
        return found, list(faults)
    said = "; ".join(f"{path} is damaged or cut short ({why})" for path, why in faults.items())
    raise InputError(said or f"{folder.parent}: has no checkpoint yet")


def _folder(run: Path) -> Path:
    return run.resolve() / "checkpoints"


def _trained_shapes(network: Network) -> Weights:
    return nested({p: shape for p, shape in network.shapes().items() if network.trains(p)})
