"""How a kernel's time and memory grow with the batch, and how near it comes to the ceilings."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from vwjax.profiling.benchmarks.timing import BenchmarkLine
from vwjax.profiling.profiler.measure import Ceilings
from vwjax.utils.outputs import SOFTWARE


def write_plot(rows: list[BenchmarkLine], ceilings: Ceilings, path: Path) -> None:
    figure = Figure(figsize=(12, 3.9), layout="constrained")
    time, memory, roofline = panels = figure.subplots(1, 3)
    for objects in dict.fromkeys(row["objects"] for row in rows):
        series = sorted(
            (row for row in rows if row["objects"] == objects), key=lambda r: r["worlds"]
        )
        worlds, ms, peak, operations, moved = (
            np.array([row[key] for row in series], float)
            for key in ("worlds", "run_ms", "peak_bytes", "operations", "bytes")
        )
        (line,) = time.loglog(worlds, ms, "o-", label=f"{objects} objects")
        time.loglog(worlds, ms[-1] * worlds / worlds[-1], ":", color=line.get_color())
        memory.loglog(worlds, peak / 1e6, "o-")
        roofline.loglog(operations / moved, operations / ms / 1e6, "o")

    ridge = ceilings.operations_per_s / ceilings.bytes_per_s
    low, high = roofline.get_xlim()
    intensity = np.array([min(low, ridge) / 3, ridge, max(high, ridge) * 3])
    roofline.loglog(intensity, np.minimum(intensity, ridge) * ceilings.bytes_per_s / 1e9, "k")
    time.set(title="Run time (dotted: in proportion)", xlabel="worlds", ylabel="ms")
    memory.set(title="Peak memory", xlabel="worlds", ylabel="MB")
    roofline.set(title="Against the ceilings", xlabel="operations a byte", ylabel="G operations/s")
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
