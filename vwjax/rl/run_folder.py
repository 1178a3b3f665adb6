"""A run's folder: its config, tokenizer, metrics and checkpoints."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from vwjax.data.library import Library
from vwjax.errors import InputError, located
from vwjax.files import exclusive, read_json, read_text, write_json, write_text
from vwjax.rl.config import TrainConfig, with_overrides
from vwjax.rl.learner import LearnerState
from vwjax.rl.small_model import task_tokenizer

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


class RunFolder:
    def __init__(self, path: Path, manager: Any) -> None:
        self.path = path
        self.records: list[dict[str, Any]] = []
        self._manager = manager

    def tokenizer(self, config: TrainConfig, library: Library) -> Any:
        """The one that the run's checkpoints were trained with, if there are any."""
        from transformers import PreTrainedTokenizerFast  # slow to import

        if self._manager.latest_step() is None:
            task_tokenizer(config, library).save_pretrained(self.path / "tokenizer")
        return PreTrainedTokenizerFast.from_pretrained(self.path / "tokenizer")

    def resume(self, fresh: LearnerState) -> tuple[LearnerState, Progress]:
        """The latest checkpoint, if any. Metrics logged after it are dropped, to be made again."""
        state, progress, lines = fresh, Progress(), []
        if self._manager.latest_step() is not None:
            wanted = {"state": ocp.args.StandardRestore(fresh), "progress": ocp.args.JsonRestore()}
            saved = self._manager.restore(
                self._manager.latest_step(), args=ocp.args.Composite(**wanted)
            )
            # Arrays that Orbax has placed on a device would have every program compiled again.
            state, progress = (
                jax.device_put(jax.device_get(saved.state)),
                Progress(**saved.progress),
            )
            lines = read_text(self.path / "metrics.jsonl").splitlines()[: progress.records]
        self.records = [json.loads(line) for line in lines]
        write_text(self.path / "metrics.jsonl", "".join(f"{line}\n" for line in lines))
        return state, progress

    def log(self, record: dict[str, Any]) -> None:
        self.records.append(record)
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def save(self, state: LearnerState, progress: Progress) -> None:
        progress.records = len(self.records)
        items = {
            "state": ocp.args.StandardSave(state),
            "progress": ocp.args.JsonSave(asdict(progress)),
        }
        self._manager.save(progress.records, args=ocp.args.Composite(**items))


@contextmanager
def open_run(path: Path, config: TrainConfig) -> Iterator[RunFolder]:
    """Starts a run in an empty folder, or takes up the one that has the same config."""
    with exclusive(path, "run"):
        _record_config(path, config)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        with ocp.CheckpointManager(
            os.fspath(path.resolve() / "checkpoints"), options=options
        ) as manager:
            yield RunFolder(path, manager)


def _record_config(path: Path, config: TrainConfig) -> None:
    stored_at = path / "config.json"
    if not stored_at.exists():
        if ours := [
            n
            for n in ("checkpoints", "metrics.jsonl", "summary.json", "report.html", "tokenizer")
            if (path / n).exists()
        ]:
            raise InputError(f"{path}: holds {ours[0]} but no vwjax run; choose another folder")
        write_json(stored_at, config.model_dump(mode="json"))
        return
    written = read_json(stored_at)
    with located(stored_at):
        stored = dict(_flatten(with_overrides(TrainConfig(), written).model_dump()))
    changed = [
        f"{k} is {stored[k]}, not {v}" for k, v in _flatten(config.model_dump()) if v != stored[k]
    ]
    if changed:
        raise InputError(
            f"{path}: holds a run in which {'; '.join(changed)}. "
            "Repeat its settings to resume it, or choose another folder."
        )


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
