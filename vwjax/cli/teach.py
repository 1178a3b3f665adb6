"""`vwjax data teach`"""

import json
from dataclasses import dataclass

from vwjax.cli import eval as eval_command
from vwjax.cli.terminal import progress
from vwjax.evaluation.running import open_evaluation
from vwjax.evaluation.settings import EvalConfig, Sampling
from vwjax.synthesis.teaching import TRAJECTORIES, write_trajectories
from vwjax.utils.extras import require

_DEFAULTS = EvalConfig(split="sft", both_rules=False, sampling=Sampling(temperature=1))
_ENDS = {
    "teacher": "of the teacher's episodes passed, and are kept",
    "oracle": "trajectories are the oracle's, with the teacher's reasoning",
    "unfinished": "episodes passed but never stopped calling tools, and are dropped",
    "unsolved": "cases have no trajectory",
    "unknown": "cases got no usable reasoning, and are tried again on a rerun",
}


@dataclass(frozen=True)
class TeacherOptions(eval_command.EvalOptions):
    """Make SFT trajectories from a teacher.

    It is `vwjax eval` on the sft split, with the teacher as --policy. Passing episodes are kept.
    For the other cases, the teacher writes the reasoning behind the oracle's solution. With
    --policy worked no model is needed: the oracle shows its own work.
    """


def main(arguments: list[str]) -> int:
    options = eval_command.parse(TeacherOptions, _DEFAULTS, arguments, "data teach")
    require("pyarrow.parquet", "parquet")
    with open_evaluation(options.config, options.judge, options.out) as run:
        with progress("Episodes") as update:
            summary = run.run(update)
        with progress("Trajectories") as update:
            counts = write_trajectories(run, update)
    if options.json:
        print(json.dumps({**counts, "unknown_episodes": summary["unknown"]}))
    else:
        eval_command.print_summary(summary)
        print("", *(f"{count:6} {_ENDS[end]}" for end, count in counts.items() if count), sep="\n")
        print(f"Train on them with --sft.trajectories {options.out / TRAJECTORIES}")
    return int(bool(summary["unknown_causes"] or counts["unknown"]))
