"""A profile's lines as tables for the terminal."""

from collections import Counter

from rich.table import Table

from vwjax.profiling.benchmarks.timing import BenchmarkLine

_COSTS = ("compile s", "run ms", "peak MB", "M ops", "of peak", "MB", "of peak")


def tables_of(rows: list[BenchmarkLine]) -> list[Table]:
    ours, theirs = ([row for row in rows if ("ratio" in row) == is_it] for is_it in (False, True))
    tables = [_costs("Costs", ours), _phases("Share of the time by phase", ours)]
    if theirs:
        beside = _table("Your variant, whose answers equal ours", "ours ms", "yours ms", "speed-up")
        for own, row in zip(ours, theirs, strict=True):
            times = (f"{each['run_ms']:,}" for each in (own, row))
            beside.add_row(*_size(row), *times, f"{row['ratio']:,.2f}x")
        tables += [_costs("Your variant's costs", theirs), beside]
    return tables


def _table(title: str, *headings: str) -> Table:
    table = Table(title=title, title_justify="left", box=None, padding=(0, 0, 0, 2))
    for heading in ("objects", "worlds", *headings):
        table.add_column(heading, justify="right")
    return table


def _size(row: BenchmarkLine) -> list[str]:
    return [f"{row[key]:,}" for key in ("objects", "worlds")]


def _costs(title: str, rows: list[BenchmarkLine]) -> Table:
    table = _table(title, *_COSTS)
    for row in rows:
        table.add_row(
            *_size(row),
            *(f"{row[key]:,}" for key in ("compile_s", "run_ms")),
            *(f"{row[key] / 1e6:,.1f}" for key in ("peak_bytes", "operations")),
            f"{row['operations_share']:.1%}",
            f"{row['bytes'] / 1e6:,.1f}",
            f"{row['bytes_share']:.1%}",
        )
    return table


def _phases(title: str, rows: list[BenchmarkLine]) -> Table:
    """Makes the table of phases. The phase that takes longest over all sizes comes first."""
    spent: Counter[str] = Counter()
    for row in rows:
        spent.update({name: share * row["run_ms"] for name, share in row["phases"].items()})
    names = [name for name, _ in spent.most_common()]
    table = _table(title, *(name.replace("_", " ") for name in names))
    for row in rows:
        table.add_row(*_size(row), *(f"{row['phases'].get(name, 0):.0%}" for name in names))
    return table
