"""Copies a run's metrics to TensorBoard and Weights & Biases. `metrics.jsonl` is the record."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from vwjax.rl.config.stages import LogSettings
from vwjax.rl.config.train import TrainConfig
from vwjax.utils.errors import ServiceError
from vwjax.utils.extras import check_installed, require
from vwjax.utils.files import JsonObject, read_text, write_text
from vwjax.utils.settings import flattened

WANDB_ID = "wandb-id.txt"

Write = Callable[[int, int, dict[str, float]], None]  # the record's number, its step, its scalars


def timeline(records: list[JsonObject], step: int = 0) -> Iterator[tuple[int, dict[str, float]]]:
    """Yields each record's step and its numbers, under names such as `grpo.reward` or
    `test.by_kind.add`. Steps count through SFT and then GRPO, and the warm-up counts its own."""
    for record in records:
        stage = {"eval": "test", "validation": "val"}.get(record["stage"], record["stage"])
        step += stage in ("sft", "grpo", "baseline")
        scalars = {
            f"{stage}.{key}": float(value)
            for key, value in flattened(record)
            if isinstance(value, int | float) and key != "step"
        }
        yield record["step"] if stage == "warmup" else step, scalars


def check_trackers(log: LogSettings) -> None:
    if log.tensorboard:
        check_installed("tensorboardX", "tensorboard")
    if log.wandb:
        check_installed("wandb", "wandb")


@contextmanager
def open_trackers(
    config: TrainConfig, out: Path, earlier: list[JsonObject]
) -> Iterator[Callable[[JsonObject], None]]:
    """Opens the trackers, and also gives them the `earlier` records of a resumed run."""
    with ExitStack() as stack:
        writers = [stack.enter_context(_tensorboard(out))] if config.log.tensorboard else []
        writers += [stack.enter_context(_wandb(config, out))] if config.log.wandb else []
        count = steps = 0

        def track(record: JsonObject) -> None:
            nonlocal count, steps
            for step, scalars in timeline([record], steps) if writers else ():
                for write in writers:
                    write(count, step, {k.replace(".", "/", 1): v for k, v in scalars.items()})
                count, steps = count + 1, step * (record["stage"] != "warmup")

        for record in earlier:
            track(record)
        yield track


@contextmanager
def _tensorboard(out: Path) -> Iterator[Write]:
    shutil.rmtree(out / "tensorboard", ignore_errors=True)  # it may hold steps that were lost
    with require("tensorboardX", "tensorboard").SummaryWriter(str(out / "tensorboard")) as writer:

        def write(_: int, step: int, scalars: dict[str, float]) -> None:
            for name, value in scalars.items():
                writer.add_scalar(name, value, step)

        yield write


@contextmanager
def _wandb(config: TrainConfig, out: Path) -> Iterator[Write]:
    wandb, folder = require("wandb", "wandb"), out.resolve()
    settings = config.model_dump(mode="json")
    if not (folder / WANDB_ID).exists():  # it goes with the folder, so a new run is never resumed
        write_text(folder / WANDB_ID, uuid.uuid4().hex[:16])
    try:
        run = wandb.init(
            project=config.log.wandb,
            group=config.log.group,
            name="/".join(folder.parts[-2:]),
            id=read_text(folder / WANDB_ID),
            resume="allow",
            config=settings,
            dir=folder,
        )
    except wandb.Error as error:
        raise ServiceError(f"log.wandb: {error}") from None
    with run:
        run.define_metric("*", step_metric="step")
        known = run.step

        def write(number: int, step: int, scalars: dict[str, float]) -> None:
            if number >= known:
                run.log(scalars | {"step": step}, step=number, commit=True)

        yield write
