"""`vwjax bench train`"""

import json as json_module
import sys
import typing
from dataclasses import dataclass
from pathlib import Path

import tyro
from rich.console import Console

from vwjax.cli.devices import warn_if_gpu_unused
from vwjax.cli.presets import Overrides, parse_with_preset
from vwjax.profiling.benchmarks import train
from vwjax.profiling.benchmarks.table import table_of
from vwjax.profiling.benchmarks.timing import BenchmarkLine
from vwjax.rl.sampling.vllm.process import python_of
from vwjax.utils.errors import InputError
from vwjax.utils.extras import check_installed


@dataclass(frozen=True)
class BenchTrainOptions:
    config: Overrides
    steps: int = 3
    """Number of GRPO steps to time. Steps that compile anything are not counted."""
    cases: tuple[train.Comparison, ...] = typing.get_args(train.Comparison)
    """Comparisons to make. Those of SmolVLM always use the smolvlm-cpu preset, and on two cores
    take most of an hour."""
    beside_vllm: Path = Path(".venv-vllm")
    """Python environment that has vLLM, for sample-smolvlm."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one line of JSON for the preset, and one for each comparison."""


def main(arguments: list[str]) -> int:
    options = parse_with_preset(
        BenchTrainOptions, arguments, "bench train", "[--json]", "large-batch"
    )
    warn_if_gpu_unused()
    errors, cases, rows = Console(stderr=True, markup=False), [], []
    for case in options.cases:
        try:
            _check_possible(case, options)
            cases.append(case)
        except InputError as error:
            errors.print(f"{case} is left out: {error}")
    output = sys.stdout  # the status line would take it over
    with errors.status("Training cold starts, and timing GRPO"):
        for row in train.run(options.config, options.steps, cases, options.beside_vllm):
            rows.append(row)
            if options.json:  # at once, since the next may take minutes
                print(json_module.dumps(row), file=output, flush=True)
    if not options.json:
        _print_shares(rows[0])
        if rows[1:]:
            Console().print(table_of(rows[1:]))
    return 0


def _check_possible(case: train.Comparison, options: BenchTrainOptions) -> None:
    model = options.config.model
    if case == "grpo-step-trl" and (model.lora_rank or model.freeze_vision):
        raise InputError("it compares runs that train every weight")
    if case.startswith("grpo-step"):
        check_installed("trl", "trl")
        check_installed("peft", "trl")
    if case == "sample-smolvlm":
        python_of(options.beside_vllm, "--beside-vllm")


def _print_shares(row: BenchmarkLine) -> None:
    print(f"{row['episodes_per_s']:,} episodes/s, {row['step_s']} s a step, {row['peak_gb']} GB")
    print(f"That is {row['share_of_peak']:.0%} of this machine's matrix-product rate.")
    for activity, share in sorted(row["shares"].items(), key=lambda each: -each[1]):
        print(f"  {activity:8}{share:7.1%}")
    print(f"The environment ({', '.join(train.ENVIRONMENT)}) takes {row['environment_share']:.1%}.")
