"""A sweep's picture: each measure by variant, and learning curves as means over seeds."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from vwjax.reports.curves import SMOOTHING_STEPS, keep_within_shares, smoothed
from vwjax.reports.titles import is_share, title_of
from vwjax.rl.run.trackers import timeline
from vwjax.sweep.jobs import Job
from vwjax.sweep.tables import Column
from vwjax.utils.records import read_lines

Curves = dict[str, dict[str, list[dict[int, float]]]]  # by key and variant, each seed's by step

_ACROSS = 4
_LABEL_WIDTH = 30


def read_curves(runs: Sequence[Job], keys: Sequence[str]) -> Curves:
    """Reads the curves of the runs that have ended. A key that none of them has is left out."""
    curves: Curves = {key: {} for key in keys}
    for job in filter(lambda job: keys and job.result, runs):
        points = list(timeline(list(read_lines(job.out / "metrics.jsonl", dict))))
        for key in keys:
            if line := {step: scalars[key] for step, scalars in points if key in scalars}:
                if key.startswith("grpo."):  # cold starts end at different steps
                    line = {step + 1 - min(line): value for step, value in line.items()}
                curves[key].setdefault(job.variant, []).append(line)
    return {key: lines for key, lines in curves.items() if lines}


@matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42})
def draw_results(path: Path, question: str, columns: Sequence[Column], curves: Curves) -> None:
    """Writes `path` with the suffixes .png and .pdf."""
    colours = {variant: f"C{number}" for number, variant in enumerate(columns[0].values)}
    across = min(_ACROSS, max(len(columns), len(curves)))
    rows = [-(-len(each) // across) for each in (columns, curves)]
    wide = max(across, 2)  # one panel alone leaves no room for the names
    side_by_side = wide + (max(map(len, colours)) < _LABEL_WIDTH * 2 // 3)
    name_lines = max(len(textwrap.wrap(variant, _LABEL_WIDTH)) for variant in colours)
    legend = min(0.4 + 0.16 * name_lines * -(-len(colours) // side_by_side), 20) * bool(curves)
    dots = min(1.1 + (0.15 + 0.15 * name_lines) * len(colours), 40)
    heights = [rows[0] * dots, rows[1] * 2.5 + legend]
    figure = Figure(figsize=(1.5 + 2.8 * wide, sum(heights) + 0.4), layout="constrained")
    figure.suptitle(textwrap.fill(question, 38 * wide), fontsize=11)
    parts: Any = figure.subfigures(2, 1, height_ratios=heights) if curves else [figure]
    for number, column in enumerate(columns):
        axes = parts[0].add_subplot(rows[0], across, number + 1)
        _draw_column(axes, column, colours, is_labelled=number % across == 0)
    for number, (key, lines) in enumerate(curves.items()):
        _draw_curve(parts[1].add_subplot(rows[1], across, number + 1), key, lines, colours)
    for axes in figure.get_axes():
        axes.spines[["top", "right"]].set_visible(False)
    if curves:
        marks = [
            Line2D([], [], color=c, linestyle=_style(n)) for n, c in enumerate(colours.values())
        ]
        names = [textwrap.fill(variant, _LABEL_WIDTH) for variant in colours]
        note = "Lines are means over seeds, and bands are the seeds' range."
        figure.legend(
            marks, names, loc="outside lower center", ncols=side_by_side, frameon=False, title=note
        )
    figure.savefig(path.with_suffix(".png"), dpi=130)
    figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})


def _style(number: int) -> Any:
    """Returns a line style, which tells variants apart once the ten colours repeat."""
    return ("-", "--", ":", "-.")[number // 10 % 4]


def _draw_column(axes: Axes, column: Column, colours: dict[str, str], is_labelled: bool) -> None:
    """Draws a dot for each seed, and a bar at their mean."""
    for row, (variant, own) in enumerate(column.values.items()):
        if values := list(own.values()):
            style: Any = {"color": colours[variant], "clip_on": False}
            axes.plot(values, [row] * len(values), "o", alpha=0.6, ms=5, **style)
            axes.plot(np.mean(values), row, "|", ms=14, mew=2, **style)
    labels = [textwrap.fill(variant, _LABEL_WIDTH) * is_labelled for variant in colours]
    axes.set_yticks(range(len(labels)), labels)
    for label, colour in zip(axes.get_yticklabels(), colours.values(), strict=True):
        label.set_color(colour)
    axes.set(
        title=column.heading, xlabel="Each seed, and their mean", ylim=(len(labels) - 0.5, -0.5)
    )
    axes.xaxis.set_major_locator(MaxNLocator(4))
    is_one_share = column.is_share and not axes.dataLim.width > 0
    axes.set_xlim(
        column.limits if is_one_share else tuple(np.clip(axes.get_xlim(), *column.limits))
    )
    if column.is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_curve(
    axes: Axes, key: str, lines: dict[str, list[dict[int, float]]], colours: dict[str, str]
) -> None:
    """Draws each variant's mean curve. The band is the seeds' range. A seed that has ended keeps
    its last value."""
    is_score = key.startswith(("val.", "test."))
    for variant, seeds in lines.items():
        steps = sorted({step for line in seeds for step in line})
        own = [list(line.values()) if is_score else smoothed(list(line.values())) for line in seeds]
        values = np.array([np.interp(steps, list(x), y) for x, y in zip(seeds, own, strict=True)])
        style = "o" * is_score + _style(list(colours).index(variant))
        axes.plot(steps, values.mean(0), style, color=colours[variant], ms=2.5)
        axes.fill_between(
            steps, values.min(0), values.max(0), color=colours[variant], alpha=0.15, lw=0
        )
    label = "Step of SFT, then GRPO" if is_score else f"Step (mean of the last {SMOOTHING_STEPS})"
    axes.set(title=textwrap.fill(title_of(key), _LABEL_WIDTH + 4), xlabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if is_share(key):
        keep_within_shares(axes)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
