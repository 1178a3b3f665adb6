"""A run's folder: its config, model description and metrics. Only the leader writes them."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from vwjax.rl.config.train import TrainConfig
from vwjax.rl.learning.cluster import from_leader
from vwjax.rl.run.checkpoints import find_checkpoint, is_run, progress_of, split_step
from vwjax.rl.run.inputs import INPUTS, check_base_model, inputs_of, stored_inputs
from vwjax.rl.run.shipped import PREFIX, is_shipped
from vwjax.rl.tasks import Tasks
from vwjax.utils.digests import Inputs, changed_inputs, digest_of, digest_of_path
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, exclusive, read_json, read_text, write_json, write_text
from vwjax.utils.provenance import CODE, PROVENANCE, record_provenance
from vwjax.utils.settings import changed_settings, with_overrides

ROLLOUTS, EPISODES = "rollouts", "episodes"
_START = "start_from "
_OURS = (
    *("checkpoints", "metrics.jsonl", "summary.json", "report.html", "model", "sampler"),
    *("tensorboard", INPUTS, PROVENANCE, CODE, ROLLOUTS, EPISODES),
)
# They say where and in what pieces the work is done, so a run may resume with others.
MAY_CHANGE = (
    *("vllm.", "log.", "micro_batch", "sampler_batch", "checkpoint_every", "grpo.overlap"),
    "episode.retriever_on_cpu",
    *(f"judge.{key}" for key in ("concurrency", "max_calls", "timeout_s", "retries")),
    *(f"learner.{key}" for key in ("remat", "fused_attention", "pack_tokens", "sequence_shards")),
    *("learner.share_prefixes", "learner.vision_cache_mb"),
)


class Log:
    """The file `metrics.jsonl`. Lines after the first `kept` are dropped, since a resumed run makes
    them again."""

    def __init__(self, folder: Path, kept: int) -> None:
        self._path = folder / "metrics.jsonl"
        self.records: list[JsonObject] = from_leader(lambda: self._cut(kept))

    def append(self, record: JsonObject) -> None:
        self.records.append(record)
        from_leader(lambda: self._write(record))

    def _cut(self, kept: int) -> list[JsonObject]:
        lines = read_text(self._path).splitlines()[:kept] if kept else []
        write_text(self._path, "".join(f"{line}\n" for line in lines))
        return [json.loads(line) for line in lines]

    def _write(self, record: JsonObject) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")


@contextmanager
def claim(folder: Path, tasks: Tasks) -> Iterator[None]:
    """Starts a run in an empty folder, or takes up the one that has the same config and inputs."""
    with ExitStack() as stack:
        from_leader(lambda: stack.enter_context(exclusive(folder, "run")))
        from_leader(lambda: _record_config(folder, tasks.config, inputs_of(tasks)))
        yield


def stored_config(folder: Path) -> TrainConfig:
    written = read_json(folder / "config.json")
    with located(folder / "config.json"):
        if not (isinstance(written, dict) and "grpo" in written):
            raise InputError("not the settings of a vwjax run")
        return with_overrides(TrainConfig(), written)


def _record_config(folder: Path, config: TrainConfig, inputs: Inputs) -> None:
    if not (folder / "config.json").exists():
        if ours := [name for name in _OURS if (folder / name).exists()]:
            raise InputError(f"{folder}: holds {ours[0]} but no vwjax run; choose another folder")
    else:
        changed = changed_settings(
            stored := stored_config(folder), config, (*MAY_CHANGE, *_grown(stored, config))
        )
        # A run that failed before its first step has nothing to lose.
        log = folder / "metrics.jsonl"
        has_begun = any(folder.glob("checkpoints/*")) or (log.exists() and log.stat().st_size)
        if changed and has_begun:
            raise InputError(
                f"{folder}: holds a run in which {'; '.join(changed)}. "
                "Repeat its settings to resume it, or choose another folder."
            )
        if has_begun and (changed := changed_inputs(stored_inputs(folder), inputs)):
            raise InputError(
                f"{folder}: since this run began, {'; '.join(changed)}. Put that back to resume "
                f"it, or choose another folder. To go on with the change, delete its {INPUTS}."
            )
    # The run that this one started from is no longer read, so its record is carried over.
    start = {key: each for key, each in stored_inputs(folder).items() if key.startswith(_START)}
    write_json(folder / INPUTS, inputs | (start if any(folder.glob("checkpoints/*")) else {}))
    write_json(folder / "config.json", config.model_dump(mode="json"))
    record_provenance(folder, config.addresses)


def _grown(stored: TrainConfig, config: TrainConfig) -> list[str]:
    """Returns the settings that now ask for more. Less would undo steps, or delete checkpoints."""
    kept, wanted = stored.keep_checkpoints, config.keep_checkpoints
    has_grown = {
        "grpo.steps": config.grpo.steps > stored.grpo.steps,
        "sft.steps": config.sft.steps > stored.sft.steps and not stored.grpo.steps,
        "keep_checkpoints": wanted == "all"
        or (isinstance(kept, int) and isinstance(wanted, int) and wanted > kept),
    }
    return [key for key, is_more in has_grown.items() if is_more]


def starting_run(config: TrainConfig) -> tuple[Path, str | None]:
    """Checks `start_from`, and returns the run and the step that it names."""
    with located("start_from"):
        run, step = split_step(config.start_from or "")
        if not is_run(run):
            raise InputError(f"{run}: not the folder of a training run")
        theirs = stored_config(run)
        if changed := changed_settings(theirs.model, config.model, ()):
            named = config.start_from if is_shipped(run) else run
            raise InputError(f"{named}: its model.{'; model.'.join(changed)}")
        find_checkpoint(run, step)
        check_base_model(run, theirs)
    return run, step


def record_start(folder: Path, run: Path, step: str | None) -> tuple[Path, str | None]:
    """Adds the checkpoint that a run starts from to its `inputs.json`. It returns that checkpoint's
    run and exact step, since the other run may save a later one meanwhile."""
    checkpoint = find_checkpoint(run, step)
    if is_shipped(run):
        named, digest = PREFIX + run.name, digest_of_path(checkpoint)
    else:
        step = next(name for name in progress_of(checkpoint).names() if name[-1].isdigit())
        files = sorted(filter(Path.is_file, (checkpoint / "state").rglob("*")))
        named, digest = f"{run}@{step}", digest_of(list(map(digest_of_path, files)))
    write_json(folder / INPUTS, stored_inputs(folder) | {_START + named: digest})
    return run, step
