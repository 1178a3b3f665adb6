"""How a kernel's time and memory grow with the batch, and how near it comes to the ceilings."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from vwjax.profiling.benchmarks.timing import BenchmarkLine
from vwjax.profiling.profiler.measure import Ceilings
from vwjax.utils.outputs import SOFTWARE


def write_plot(rows: list[BenchmarkLine], ceilings: Ceilings, path: Path) -> None:
    figure = Figure(figsize=(13.5, 3.9), layout="constrained")
    time, memory, roofline = panels = figure.subplots(1, 3)
    points = []
    for objects, backend in dict.fromkeys((row["objects"], row["backend"]) for row in rows):
        own = (row for row in rows if (row["objects"], row["backend"]) == (objects, backend))
        series, whose = sorted(own, key=lambda row: row["worlds"]), "yours" * (backend == "variant")
        worlds, ms, peak, operations, moved = (
            np.array([row[key] for row in series], float)
            for key in ("worlds", "run_ms", "peak_bytes", "operations", "bytes")
        )
        (line,) = time.loglog(worlds, ms, "o-", label=f"{objects} objects {whose}")
        time.loglog(worlds, ms[-1] * worlds / worlds[-1], ":", color=line.get_color())
        memory.loglog(worlds, peak / 1e6, "o-")
        roofline.loglog(operations / moved, operations / ms / 1e6, "o")
        places = zip(worlds, operations / moved, operations / ms / 1e6, strict=True)
        points += [(y, x, f"{n:,.0f} x {objects} {whose}", line.get_color()) for n, x, y in places]

    ridge = ceilings.operations_per_s / ceilings.bytes_per_s
    low, high = roofline.get_xlim()
    intensity = np.array([min(low, ridge) / 3, ridge, max(high, ridge) * 3])
    roofline.loglog(intensity, np.minimum(intensity, ridge) * ceilings.bytes_per_s / 1e9, "k")
    # Points of one kernel lie close together, so their labels stand in a column, in their order.
    for number, (y, x, label, colour) in enumerate(sorted(points)):
        place, leader = (
            (1.03, (number + 0.5) / max(len(points), 8)),
            {"arrowstyle": "-", "alpha": 0.3},
        )
        style: dict[str, Any] = {
            "color": colour,
            "fontsize": 8,
            "arrowprops": leader | {"color": colour, "relpos": (0, 0.5)},
        }
        roofline.annotate(label, (x, y), place, textcoords="axes fraction", va="center", **style)
    time.set(title="Run time (dotted: in proportion)", xlabel="worlds", ylabel="ms")
    memory.set(title="Peak memory", xlabel="worlds", ylabel="MB")
    roofline.set(
        title="Against the ceilings (worlds x objects)",
        xlabel="operations a byte",
        ylabel="G operations/s",
    )
    time.legend(frameon=False)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter("")
    roofline.xaxis.set_major_locator(LogLocator(numticks=6))  # its labels are the widest
    for panel in (time, memory):
        panel.set_xticks(sorted({row["worlds"] for row in rows}))
    figure.suptitle(f"{rows[0]['kernel']}, {rows[0]['backend']} back end, {ceilings.device}")
    figure.savefig(path, dpi=120, metadata={"Software": SOFTWARE})
