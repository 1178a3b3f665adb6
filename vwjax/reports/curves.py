"""A training run's curves. A panel with nothing to show is left out."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vwjax.scoring.result import CAPABILITIES
from vwjax.utils.files import JsonObject

Lines = dict[str, tuple[list[int], list[float]]]  # steps and values, by label

_TRAINING = (
    ("warmup", ["loss"], "Copy warm-up: loss"),
    ("sft", ["loss"], "SFT: loss"),
    ("sft", ["accuracy"], "SFT: fresh episodes predicted exactly"),
    ("grpo", ["reward"], "GRPO: mean reward of rollouts"),
    ("grpo", ["kl"], "GRPO: KL from the cold start"),
    ("grpo", ["entropy"], "GRPO: entropy a token"),
    (
        "grpo",
        ["reward_verified", "reward_judged", "reward_constrained"],
        "GRPO: reward by its source",
    ),
)
_SCORES = ("verified", "unverified", "constraints")
_HELD_OUT = {
    "Validation: scores": ("validation", _SCORES),
    "Validation: capabilities": ("validation", CAPABILITIES),
    "Test: scores": ("eval", _SCORES),
    "Test: capabilities": ("eval", CAPABILITIES),
}
_SMOOTHING_STEPS = 10
_COLUMNS = 3


def panels_of(records: list[JsonObject]) -> dict[str, Lines]:
    panels = {
        title: _lines([r for r in records if r["stage"] == stage], keys)
        for stage, keys, title in _TRAINING
    }
    tests, step = [], 0  # SFT's and GRPO's steps, counted on from one to the other
    for record in records:
        step += record["stage"] in ("sft", "grpo")
        if record["stage"] in ("eval", "validation"):
            tests.append(record | record.get("capabilities", {}) | {"step": step})
    panels |= {
        title: _lines([each for each in tests if each["stage"] == stage], keys)
        for title, (stage, keys) in _HELD_OUT.items()
    }
    return {title: lines for title, lines in panels.items() if lines}


def _lines(records: list[JsonObject], keys: Any) -> Lines:
    having = {key: [record for record in records if record.get(key) is not None] for key in keys}
    return {
        key.removeprefix("reward_"): ([each["step"] for each in own], [each[key] for each in own])
        for key, own in having.items()
        if own
    }


def smoothed(values: list[float]) -> list[float]:
    ends = range(1, len(values) + 1)
    return [float(np.mean(values[max(0, end - _SMOOTHING_STEPS) : end])) for end in ends]


def draw_curves(records: list[JsonObject]) -> io.BytesIO:
    panels = panels_of(records)
    rows = max(1, -(-len(panels) // _COLUMNS))
    figure = Figure(figsize=(11, 2.7 * rows), layout="constrained")
    for number, (title, lines) in enumerate(panels.items(), start=1):
        axes, is_held_out = figure.add_subplot(rows, _COLUMNS, number), title in _HELD_OUT
        for colour, (label, (steps, values)) in enumerate(lines.items()):
            if is_held_out:
                axes.plot(steps, values, "o-", color=f"C{colour}", label=label, markersize=3)
                continue
            axes.plot(steps, values, color=f"C{colour}", alpha=0.25, linewidth=0.8)
            axes.plot(steps, smoothed(values), color=f"C{colour}", label=label)
        if is_held_out or "source" in title:
            axes.legend(fontsize=7, frameon=False)
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("steps of SFT and then GRPO" if is_held_out else "step")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(png := io.BytesIO(), format="png", dpi=130)
    return png
