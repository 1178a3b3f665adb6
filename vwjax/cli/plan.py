"""`vwjax plan`"""

import json as json_module
from dataclasses import dataclass

import tyro

from vwjax.cli.presets import Overrides, parse_with_preset
from vwjax.rl.plan.advice import plan
from vwjax.rl.plan.cards import CARDS, CardName
from vwjax.rl.plan.formulas import MARGIN
from vwjax.utils.files import JsonObject

_LEARNER = ("weights", "gradients", "optimiser", "reference", "activations")


@dataclass(frozen=True)
class PlanOptions:
    config: Overrides
    devices: int = 1
    """Total number of the learner's GPUs, over all machines."""
    device_gb: int | None = None
    """Memory of each GPU, in GB. By default it is the card's, or 80."""
    compile: CardName | None = None
    """Compile the SFT and GRPO steps for this card, which need not be here. It needs the compile or
    cuda extra, and a large model takes minutes."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print the plan as JSON."""


def main(arguments: list[str]) -> int:
    options = parse_with_preset(
        PlanOptions, arguments, "plan", "--devices N [--compile CARD] [--json]"
    )
    card = CARDS[options.compile] if options.compile else None
    gb = (card or CARDS["h100"]).memory_gb if options.device_gb is None else options.device_gb
    found = plan(options.config, options.devices, gb * 10**9, card)
    print(json_module.dumps(found) if options.json else _in_words(found, options))
    return 0


def _in_words(found: JsonObject, options: PlanOptions) -> str:
    sizes = found["bytes_per_device"] | {"total": sum(found["bytes_per_device"].values())}
    lines = [
        f"{found['parameters']:,} parameters, {found['trained_parameters']:,} of them trained.",
        f"On each of {options.devices} device(s), "
        f"for episodes of {options.config.max_episode_tokens:,} tokens:",
        *(f"  {name:12}{size / 1e9:9.2f} GB" for name, size in sizes.items() if size),
    ]
    for stage, each in found.get("stages", {}).items():
        lines.append(
            f"Compiled for the {found['card']}, {stage.upper()}'s learner takes "
            f"{each['compiled_bytes'] / 1e9:.2f} GB. A micro-batch sends "
            f"{sum(each['collective_bytes'].values()) / 1e9:.3g} GB from each device, and takes at "
            f"least {each['least_seconds']:.3g} s."
        )
    if group := found.get("group"):
        lines.append(
            f"For a group of short replies to one prompt, it reads {group['tokens_read']:,} of "
            f"{group['tokens_apart']:,} tokens, and takes {group['compiled_bytes'] / 1e9:.2f} GB."
        )
    usable = f"the {found['usable_bytes'] / 1e9:.3g} GB that a device can use"
    if found["fits"]:
        basis = "by the compiled figure" if options.compile else "by an estimate of the activations"
        lines.append(f"It fits in {usable}, {basis}.")
        learner = sum(sizes[part] for part in _LEARNER)
        if not options.compile and sizes["total"] + MARGIN * learner > found["usable_bytes"]:
            lines.append(
                f"The learner may need up to {MARGIN:.0%} more than that, which would not fit. "
                "--compile gives XLA's own figure."
            )
        return "\n".join(lines)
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
