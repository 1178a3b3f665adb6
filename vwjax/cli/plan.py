"""`vwjax plan`"""

import json as json_module
from dataclasses import dataclass

import tyro

from vwjax.cli.presets import Overrides, parse_with_preset
from vwjax.rl.plan.advice import plan
from vwjax.utils.files import JsonObject


@dataclass(frozen=True)
class PlanOptions:
    config: Overrides
    devices: int = 1
    """Total number of GPUs, over all machines."""
    device_gb: int = 80
    """Memory of each GPU, in GB."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print the plan as JSON."""


def main(arguments: list[str]) -> int:
    options = parse_with_preset(PlanOptions, arguments, "plan", "--devices N [--json]")
    found = plan(options.config, options.devices, options.device_gb * 10**9)
    print(json_module.dumps(found) if options.json else _in_words(found, options))
    return 0


def _in_words(found: JsonObject, options: PlanOptions) -> str:
    sizes = found["bytes_per_device"] | {"total": found["total_bytes"]}
    lines = [
        f"{found['parameters']:,} parameters, {found['trained_parameters']:,} of them trained.",
        f"On each of {options.devices} device(s), "
        f"for episodes of {options.config.max_episode_tokens:,} tokens:",
        *(f"  {name:12}{size / 1e9:9.2f} GB" for name, size in sizes.items() if size),
    ]
    usable = f"the {found['usable_bytes'] / 1e9:.3g} GB that a device can use"
    if found["fits"]:
        return "\n".join([*lines, f"It fits in {usable}. Activations are an estimate."])
    flags = " ".join(_flag(key, value) for key, value in found["changes"].items())
    after = found["total_bytes_after_changes"]
    if after <= found["usable_bytes"]:
        advice = f"With these flags it takes {after / 1e9:.1f} GB of {usable}:\n  {flags}"
    else:
        advice = (
            f"The leanest settings still take {after / 1e9:.1f} GB of {usable}. "
            "Use more devices or a smaller model, or run vLLM on other GPUs with --vllm.urls."
        )
    return "\n".join([*lines, f"It does not fit as it is. {advice}"])


def _flag(key: str, value: object) -> str:
    return f"--{key.replace('_', '-')}" + ("" if value is True else f" {value}")
