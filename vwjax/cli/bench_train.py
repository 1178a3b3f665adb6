"""`vwjax bench train`"""

import json as json_module
import typing
from dataclasses import dataclass

import tyro
from rich.console import Console

from vwjax.cli.devices import warn_if_gpu_unused
from vwjax.cli.presets import Overrides, parse_with_preset
from vwjax.profiling.benchmarks import train
from vwjax.profiling.benchmarks.table import table_of
from vwjax.profiling.benchmarks.timing import BenchmarkLine
from vwjax.utils.errors import InputError
from vwjax.utils.extras import check_installed


@dataclass(frozen=True)
class BenchTrainOptions:
    config: Overrides
    steps: int = 3
    """Number of GRPO steps to time. Steps that compile anything are not counted."""
    cases: tuple[train.Comparison, ...] = typing.get_args(train.Comparison)
    """Comparisons to make. The last two each train another cold start first."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one line of JSON for the preset, and one for each comparison."""


def main(arguments: list[str]) -> int:
    options = parse_with_preset(
        BenchTrainOptions, arguments, "bench train", "[--json]", "large-batch"
    )
    warn_if_gpu_unused()
    errors, cases = Console(stderr=True, markup=False), list(options.cases)
    if "grpo-step-trl" in cases and (reason := _why_no_trl(options)):
        errors.print(f"grpo-step-trl is left out: {reason}")
        cases.remove("grpo-step-trl")
    with errors.status("Training cold starts, and timing GRPO"):
        rows = list(train.run(options.config, options.steps, cases))
    if options.json:
        print(*map(json_module.dumps, rows), sep="\n")
        return 0
    _print_shares(rows[0])
    if rows[1:]:
        Console().print(table_of(rows[1:]))
    return 0


def _why_no_trl(options: BenchTrainOptions) -> str | None:
    if options.config.model.lora_rank or options.config.model.freeze_vision:
        return "it compares runs that train every weight"
    try:
        check_installed("trl", "trl")
    except InputError as error:
        return str(error)
    return None


def _print_shares(row: BenchmarkLine) -> None:
    print(f"{row['episodes_per_s']:,} episodes/s, {row['step_s']} s a step, {row['peak_gb']} GB")
    for activity, share in sorted(row["shares"].items(), key=lambda each: -each[1]):
        print(f"  {activity:8}{share:7.1%}")
    print(f"The environment ({', '.join(train.ENVIRONMENT)}) takes {row['environment_share']:.1%}.")
