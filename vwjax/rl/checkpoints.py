"""A run's last two Orbax checkpoints. One appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from vwjax.errors import InputError
from vwjax.rl.learner import Learner, LearnerState
from vwjax.rl.network import Network, Weights, nested

FORMAT_VERSION = 1


@dataclass
class Progress:
    """Saved with each checkpoint."""

    version: int = FORMAT_VERSION
    stages_done: int = 0
    step: int = 0  # within the current stage
    records: int = 0  # lines of metrics.jsonl that these weights have behind them
    wall_s: float = 0.0
    results: dict[str, dict[str, Any]] = field(default_factory=dict)  # each finished stage's


class Checkpoints:
    def __init__(self, manager: Any) -> None:
        self._manager = manager

    @property
    def exist(self) -> bool:
        return self._manager.latest_step() is not None

    def restore(self, learner: Learner) -> tuple[LearnerState, Progress]:
        """The latest, on this run's devices whatever those that saved it were."""
        placement, device = learner.placement, jax.sharding.SingleDeviceSharding(jax.devices()[0])
        shapes = jax.tree.map(
            lambda each: each.update(sharding=placement.sharding(each.shape) or device),
            jax.eval_shape(learner.begin_stage, _trained_shapes(learner.network)),
        )
        wanted = {"state": ocp.args.StandardRestore(shapes), "progress": ocp.args.JsonRestore()}
        saved = self._manager.restore(None, args=ocp.args.Composite(**wanted))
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
    steps = [int(path.name) for path in _folder(run).glob("*") if path.name.isdigit()]
    if not steps:
        raise InputError(f"{run}: has no checkpoint yet")
    wanted = {"weights": _trained_shapes(network)}
    as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), wanted)
    arguments = ocp.args.PyTreeRestore(wanted, restore_args=as_numpy, partial_restore=True)
    path = _folder(run) / str(max(steps)) / "state"
    return ocp.PyTreeCheckpointer().restore(path, args=arguments)["weights"]


def _folder(run: Path) -> Path:
    return run.resolve() / "checkpoints"


def _trained_shapes(network: Network) -> Weights:
    return nested({p: shape for p, shape in network.shapes().items() if network.trains(p)})
