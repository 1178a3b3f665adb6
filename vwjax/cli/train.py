"""`vwjax train`"""

import re
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from vwjax.cli.devices import warn_if_gpu_unused
from vwjax.cli.main import STARTED
from vwjax.cli.presets import Overrides, parse_with_preset
from vwjax.reports.training_run import LiveReport
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.learning.cluster import is_leader, join
from vwjax.rl.learning.gpu_share import leave_room_for
from vwjax.rl.training import run_stages
from vwjax.scoring.summary import OF_CONSTRAINTS
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.verifier.rules import changes_in_words

_DEFAULT_OUT = Path("runs/demo")
_LINE_EVERY_S = 10  # where no bar can be drawn
COMMON_FLAGS = {
    "--out DIR": "The run's folder. The same command resumes it.",
    "--seed N": "Seed for the weights, the cases and sampling.",
    "--model.pretrained NAME": "A Qwen3-VL or SmolVLM model to start from.",
    "--model.lora-rank N": "Train adapters of this rank, and not every weight.",
    "--data.source DATA": "A dataset, such as builtin, in place of generated cases.",
    "--sft.steps N": "Steps of supervised fine-tuning before GRPO.",
    "--grpo.steps N": "Steps of GRPO. A larger number continues a run.",
    "--grpo.prompts N": "Queries in a GRPO step.",
    "--grpo.group-size N": "Rollouts of each query.",
    "--grpo.learning-rate X": "GRPO's peak learning rate.",
    "--eval.every N": "Score the validation split after every N steps.",
    "--vllm.environment DIR": "Sample on vLLM, from this Python environment.",
}


@dataclass(frozen=True)
class TrainOptions:
    config: Overrides
    out: Path = _DEFAULT_OUT
    """Folder of the run. If you run the same command again, it resumes. With a larger
    --grpo.steps, a finished run goes on."""
    processes: int = 1
    """Number of training processes, one per machine. All of them must be able to read the run's
    folder."""
    rank: int = 0
    """Number of this process, from 0. Rank 0 writes the files."""
    coordinator: str = ""
    """Address as HOST:PORT on which rank 0 listens for the other processes."""


def main(arguments: list[str]) -> int:
    options = parse_with_preset(
        TrainOptions, arguments, "train", "--out DIR", common_flags=COMMON_FLAGS
    )
    leave_room_for(options.config.vllm)
    _join(options)
    warn_if_gpu_unused()
    if not is_leader():
        run_stages(options.config, options.out, None, STARTED)
        return 0
    report = LiveReport(options.out)

    def follow(record: JsonObject) -> None:
        display.show(record)
        report.refresh()

    with _Display(options.config) as display:
        summary = run_stages(options.config, options.out, follow, STARTED)
    report.write()

    what = f"{summary['eval_split']} queries" if options.config.data.source else "unseen worlds"
    scores = ", ".join(f"{name} {score:.1%}" for name, score in summary["pass_at_1"].items())
    print(f"Pass@1 on {summary['eval_cases']} {what}, {summary['rules']} rules: {scores}")
    if summary["strict_changes"]:
        print(changes_in_words(summary["strict_changes"]))
    if unscored := summary["unscored"]["grpo"]:
        with_zeros = summary["unscored_as_0"]["grpo"]
        print(
            f"The last score leaves out {unscored} cases. With them as 0, it is {with_zeros:.1%}."
        )
    if unknown := summary["unknown_rewards"]:
        print(f"GRPO left out {unknown} rollouts whose reward was unknown.")
    if summary["pass_at_1_of"]["grpo"] == "constraints":
        print(OF_CONSTRAINTS)
    elif not options.config.judge.model and None not in summary["constraints"].values():
        met = ", ".join(f"{name} {score:.1%}" for name, score in summary["constraints"].items())
        print(f"With no judge, Pass@1 covers only verified queries. The others' constraints: {met}")
    print(f"Trained in {summary['wall_s']:.0f} s. Report: {options.out / 'report.html'}")
    return 0


def _join(options: TrainOptions) -> None:
    if options.processes == 1 and not options.rank and not options.coordinator:
        return
    if not (
        re.fullmatch(r".+:[0-9]+", options.coordinator) and 0 <= options.rank < options.processes
    ):
        raise InputError("give --coordinator HOST:PORT, --processes N and a --rank from 0 to N - 1")
    join(options.coordinator, options.processes, options.rank)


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
        self._config, self._last_line_s = config, 0.0
        console.print("Starting. Each stage compiles for some seconds before its first step.")

    def show(self, record: JsonObject) -> None:
        stage = record["stage"]
        if stage in ("eval", "validation"):
            for task in self.tasks if stage == "eval" else ():
                self.update(task.id, total=task.completed)
            said = f"{record['of']} {record.get('step', '')}".strip()
            said += (
                " on validation" * (stage == "validation") + f": Pass@1 {record['pass_at_1']:.1%}"
            )
            said += (
                f", constraints {record['constraints']:.1%}"
                if record["constraints"] is not None
                else ""
            )
            self.console.print(said + f", {record['unknown']} unknown" * bool(record["unknown"]))
            return
        steps = getattr(self._config, stage).steps
        key = "reward" if stage == "grpo" else "loss"
        note = f"{key} {record[key]:.3f}" if key in record else "no reward is known"
        if not self.tasks or self.tasks[-1].description != stage:
            self.add_task(stage, total=steps, note=note)
        self.update(self.tasks[-1].id, completed=record["step"], note=note)
        if self.disable and record["wall_s"] >= self._last_line_s + _LINE_EVERY_S:
            self._last_line_s = record["wall_s"]
            self.console.print(
                f"{stage} {record['step']}/{steps}  {note}  {record['wall_s']:.0f} s"
            )
