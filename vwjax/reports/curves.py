"""A training run's curves. A panel with nothing to show is left out."""

import io
from collections import Counter
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vwjax.reports.titles import is_share, title_of
from vwjax.scoring.result import CAPABILITIES
from vwjax.utils.files import JsonObject

Lines = dict[str, tuple[list[int], list[float]]]  # steps and values, by label

_TRAINING = (
    *("warmup.loss", "sft.loss", "sft.accuracy", "grpo.reward", "grpo.kl", "grpo.entropy"),
    *("grpo.reply_tokens", "grpo.turns", "grpo.cut_off_share", "grpo.malformed_share"),
)
_SOURCES = ("reward_verified", "reward_judged", "reward_constrained")
_SCORES = ("verified", "unverified", "constraints")
_HELD_OUT = {
    "Validation: scores": ("validation", _SCORES),
    "Validation: capabilities": ("validation", CAPABILITIES),
    "Test: scores": ("eval", _SCORES),
    "Test: capabilities": ("eval", CAPABILITIES),
}
_MIX, _MIX_POINTS = "share of cases by bucket", 30
SMOOTHING_STEPS = 10
_COLUMNS = 3


def panels_of(records: list[JsonObject]) -> dict[str, Lines]:
    panels = {}
    for stage, key in (each.split(".") for each in _TRAINING):
        panels[title_of(f"{stage}.{key}")] = _lines(
            [r for r in records if r["stage"] == stage], [key]
        )
    steps = [record for record in records if record["stage"] == "grpo"]
    if any(each.get("verifier_reward", each.get("reward")) != each.get("reward") for each in steps):
        panels[title_of("grpo.reward")] |= _lines(steps, ["verifier_reward"])
    panels["GRPO: reward by its source"] = _lines(steps, _SOURCES)
    for key, title in {"reward_components": "component", "reward_by_task": "task"}.items():
        tables = [each.get(key, {}) | {"step": each["step"]} for each in steps]
        names = dict.fromkeys(name for each in steps for name in each.get(key, ()))
        panels[f"GRPO: reward by {title}"] = _lines(tables, names)
    for stage, title in {"sft": "SFT", "grpo": "GRPO"}.items():
        mixes = [each for each in records if each["stage"] == stage and "mix" in each]
        panels[f"{title}: {_MIX}"] = _mix_lines(mixes)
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


def _mix_lines(records: list[JsonObject]) -> Lines:
    """Returns each bucket's share of the cases in runs of steps, since one step has too few."""
    size = len(records) // _MIX_POINTS + 1
    runs = [records[start : start + size] for start in range(0, len(records), size)]
    counts = [sum((Counter(each["mix"]) for each in run), Counter[str]()) for run in runs]
    steps, names = [run[-1]["step"] for run in runs], sorted(set().union(*counts))
    return {name: (steps, [each[name] / each.total() for each in counts]) for name in names}


def smoothed(values: list[float]) -> list[float]:
    ends = range(1, len(values) + 1)
    return [float(np.mean(values[max(0, end - SMOOTHING_STEPS) : end])) for end in ends]


def keep_within_shares(axes: Axes) -> None:
    """Limits the y axis to 0 to 1. Lines along its edge are still drawn whole."""
    axes.set_ylim(tuple(np.clip(axes.get_ylim(), 0, 1)) if axes.dataLim.height > 0 else (0, 1))
    for line in axes.get_lines():
        line.set_clip_on(False)


@matplotlib.rc_context({"text.parse_math": False})
def draw_curves(records: list[JsonObject]) -> io.BytesIO:
    panels = panels_of(records)
    rows = max(1, -(-len(panels) // _COLUMNS))
    figure = Figure(figsize=(11, 2.7 * rows), layout="constrained")
    for number, (title, lines) in enumerate(panels.items(), start=1):
        axes, is_held_out = figure.add_subplot(rows, _COLUMNS, number), title in _HELD_OUT
        is_smoothed = not (is_held_out or _MIX in title)
        for colour, (label, (steps, values)) in enumerate(lines.items()):
            if not is_smoothed:
                axes.plot(steps, values, "o-", color=f"C{colour}", label=label, markersize=3)
                continue
            axes.plot(steps, values, color=f"C{colour}", alpha=0.25, linewidth=0.8)
            axes.plot(steps, smoothed(values), color=f"C{colour}", label=label)
        if is_held_out or len(lines) > 1 or " by " in title:
            marks = axes.get_lines()[is_smoothed :: 1 + is_smoothed]
            axes.legend(
                marks, [each.replace("_", " ") for each in lines], fontsize=7, frameon=False
            )
        if is_held_out or all(map(is_share, lines)):
            keep_within_shares(axes)
        axes.set_title(title, fontsize=10)
        axes.set_xlabel(
            "Step of SFT, then GRPO"
            if is_held_out
            else "Step" + f" (dark: mean of the last {SMOOTHING_STEPS})" * is_smoothed
        )
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(png := io.BytesIO(), format="png", dpi=130)
    return png
