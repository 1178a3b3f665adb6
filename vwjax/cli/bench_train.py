"""`vwjax bench train`"""

import json as json_module
from dataclasses import dataclass

import tyro
from rich.console import Console

from vwjax.analysis.bench import train
from vwjax.cli.devices import warn_if_gpu_unused
from vwjax.cli.presets import Overrides, parse_with_preset


@dataclass(frozen=True)
class Options:
    config: Overrides
    steps: int = 3
    """GRPO steps to time, after the cold start and a first step."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False


def main(arguments: list[str]) -> int:
    options = parse_with_preset(Options, arguments, "bench train", "[--json]", "large-batch")
    warn_if_gpu_unused()
    with Console(stderr=True).status("Training the cold start, then timing GRPO"):
        row = train.run(options.config, options.steps)
    if options.json:
        print(json_module.dumps(row))
        return 0
    print(f"{row['episodes_per_s']:,} episodes/s, {row['step_s']} s a step, {row['peak_gb']} GB")
    for activity, share in sorted(row["shares"].items(), key=lambda each: -each[1]):
        print(f"  {activity:8}{share:7.1%}")
    print(f"The environment ({', '.join(train.ENVIRONMENT)}) takes {row['environment_share']:.1%}.")
    return 0
