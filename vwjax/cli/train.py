"""`vwjax train`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from pydantic import ValidationError
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from vwjax.analysis.report import write_report
from vwjax.cli.devices import warn_if_gpu_unused
from vwjax.cli.main import STARTED
from vwjax.errors import InputError, describe
from vwjax.rl.config import TrainConfig, load_config, preset_names
from vwjax.rl.training import Record, run_stages

_DEFAULT_OUT = Path("runs/demo")
_LINE_EVERY = {"warmup": 100, "sft": 50, "grpo": 10}  # steps, where no bar can be drawn


@dataclass(frozen=True)
class Options:
    config: Annotated[TrainConfig, tyro.conf.arg(name="")]
    out: Path = _DEFAULT_OUT
    """The run's folder. Running the same command again resumes it."""


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    warn_if_gpu_unused()
    with _Display(options.config) as display:
        outcome = run_stages(options.config, options.out, display.show, STARTED)
    write_report(outcome, options.config, options.out / "report.html")

    summary = outcome.summary
    scores = ", ".join(f"{name} {score:.1%}" for name, score in summary["pass_at_1"].items())
    print(f"Pass@1 on {summary['eval_cases']} unseen worlds, {summary['rules']} rules: {scores}")
    print(f"Trained in {summary['wall_s']:.0f} s. Report: {options.out / 'report.html'}")
    return 0


def _parse(arguments: list[str]) -> Options:
    # The preset is the first argument, or the first after `--out DIR`.
    at = 2 if arguments[:1] == ["--out"] else 0
    named = at < len(arguments) and not arguments[at].startswith("-")
    preset = load_config(arguments.pop(at)) if named else load_config()
    description = (
        "vwjax train [PRESET or FILE.toml] [--dotted.overrides] --out DIR\n\n"
        f"Presets: {', '.join(preset_names())}."
    )
    try:
        return tyro.cli(
            Options,
            args=arguments,
            default=Options(preset),
            prog="vwjax train",
            description=description,
        )
    except ValidationError as error:
        raise InputError(describe(error)) from None


class _Display(Progress):
    def __init__(self, config: TrainConfig) -> None:
        console = Console(stderr=True, highlight=False)
        columns = (
            TextColumn("{task.description:6}"),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
        )
        super().__init__(
            *columns,
            TextColumn("{task.fields[note]}"),
            console=console,
            disable=not console.is_terminal,
        )
        self._config = config
        console.print("Starting. Each stage compiles for some seconds before its first step.")

    def show(self, record: Record) -> None:
        stage = record["stage"]
        if stage == "eval":
            for task in self.tasks:
                self.update(task.id, total=task.completed)
            self.console.print(f"{record['of']}: Pass@1 {record['pass_at_1']:.1%}")
            return
        steps = getattr(self._config, stage).steps
        key = "reward" if stage == "grpo" else "loss"
        note = f"{key} {record[key]:.3f}"
        if not self.tasks or self.tasks[-1].description != stage:
            self.add_task(stage, total=steps, note=note)
        self.update(self.tasks[-1].id, completed=record["step"], note=note)
        if self.disable and record["step"] % _LINE_EVERY[stage] == 0:
            self.console.print(
                f"{stage} {record['step']}/{steps}  {note}  {record['wall_s']:.0f} s"
            )
