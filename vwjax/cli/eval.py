"""`vwjax eval`"""

import argparse
import json as json_module
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

import tyro

from vwjax.cli import flags
from vwjax.cli.terminal import progress
from vwjax.evaluation.defaults import check_trusted, defaults_for
from vwjax.evaluation.running import open_evaluation
from vwjax.evaluation.settings import EvalConfig
from vwjax.evaluation.tables import summary_lines
from vwjax.scoring.judge.settings import JudgeSettings
from vwjax.utils.files import JsonObject
from vwjax.utils.text import printable


@dataclass(frozen=True)
class EvalOptions:
    """Play a policy on a dataset, and print the paper's tables.

    --policy and --out are required. `--judge MODEL` names the judge, and `--preset NAME` takes the
    data and episode settings from a training preset or file. If you run the same command again, it
    resumes and retries the episodes that have no score. The exit status is 1 if any are left.
    """

    config: Annotated[EvalConfig, tyro.conf.arg(name="")]
    judge: JudgeSettings
    out: Path = Path()
    """Folder for the evaluation's episodes and summary."""
    json: flags.Json = False
    trust: flags.Trust = ()


Parsed = TypeVar("Parsed", bound=EvalOptions)


def parse(
    options: type[Parsed], defaults: EvalConfig, arguments: list[str], command: str
) -> Parsed:
    """Parses the flags of an evaluation. The policy, scaffold and preset choose the defaults of the
    other flags."""
    early = argparse.ArgumentParser(f"vwjax {command}", add_help=False, allow_abbrev=False)
    wants_help = bool({"-h", "--help"} & set(arguments))
    early.add_argument("--policy", required=not wants_help, default="oracle")
    early.add_argument("--out", required=not wants_help, default="", type=Path)
    for flag in ("--scaffold", "--preset", "--judge", "--split"):
        early.add_argument(flag)
    first, rest = early.parse_known_args(arguments)
    config = defaults_for(defaults, first.policy, first.scaffold, first.preset, first.split)
    rest += ["--split", first.split] * (first.split is not None)
    config, rest = flags.with_part_options(config, rest)
    default = options(config, JudgeSettings(model=first.judge), first.out)
    parsed = flags.parse(options, rest, command, default)
    if not first.preset:  # which the user has named, and so all that it names
        check_trusted(parsed.config, flags.words_of(arguments))
    return parsed


def print_summary(summary: JsonObject) -> None:
    for line in "\n".join(summary_lines(summary)).splitlines():
        print(printable(line))


def main(arguments: list[str]) -> int:
    options = parse(EvalOptions, EvalConfig(), arguments, "eval")
    with (
        open_evaluation(options.config, options.judge, options.out) as run,
        progress("Episodes") as update,
    ):
        summary = run.run(update)
    if options.json:
        print(json_module.dumps(summary))
    else:
        print_summary(summary)
    return int(bool(summary["unknown_causes"]))
