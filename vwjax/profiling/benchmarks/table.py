"""Benchmarks' lines as one table."""

from rich.table import Table

from vwjax.profiling.benchmarks.timing import BenchmarkLine

_NOTES = {
    "worlds_per_s": "{:,} worlds/s",
    "views_per_s": "{:,} views/s",
    "steps_per_s": "{:,} steps/s",
    "share_of_peak": "{:.0%} of peak",
    "peak_gb": "{} GB",
}


def table_of(rows: list[BenchmarkLine]) -> Table:
    table = Table(box=None)
    for title in ("case", "ours", "baseline", "unit", "ratio", "compile", "notes"):
        table.add_column(title, overflow="fold", no_wrap=title not in ("unit", "notes"))
    for row in rows:
        notes = [
            f"against {row['against']}",
            *(n.format(row[k]) for k, n in _NOTES.items() if k in row),
        ]
        for rules, figures in row.get("by_rules", {"": row}).items():
            table.add_row(
                f"{row['case']} {rules}".strip(),
                *(f"{figures[side]:,g}" for side in ("ours", "baseline")),
                row["unit"],
                f"{figures['ratio']:,.1f}x",
                f"{figures['compile_s']:.1f} s",
                ", ".join(notes),
            )
    return table
