"""A sweep's figures: each variant's mean over seeds, with Student's 95% interval."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from vwjax.scoring.statistics import detectable_difference, mean_interval
from vwjax.sweep.jobs import Job
from vwjax.utils.files import write_text
from vwjax.utils.settings import flattened
from vwjax.verifier.rules import changes_in_words


@dataclass(frozen=True)
class Column:
    heading: str
    path: str  # in a run's summary
    values: dict[str, dict[int, float]]  # by variant and seed

    @property
    def is_share(self) -> bool:
        every = [value for own in self.values.values() for value in own.values()]
        return all(isinstance(value, float) and 0 <= value <= 1 for value in every)

    def differences(self, variant: str, against: str) -> list[float]:
        """Seed by seed, since runs of one seed share their data and often their start."""
        theirs = self.values[against]
        return [
            value - theirs[seed] for seed, value in self.values[variant].items() if seed in theirs
        ]


def columns_of(runs: Sequence[Job], measures: dict[str, str]) -> list[Column]:
    columns = [Column(*each, {job.variant: {} for job in runs}) for each in measures.items()]
    for job in runs:
        summary = dict(flattened(result.summary)) if (result := job.result) else {}
        summary.setdefault("work_s", summary.get("wall_s"))  # all that the first release stored
        for column in columns:
            if isinstance(value := summary.get(column.path), int | float):
                column.values[job.variant][job.settings["seed"]] = value
    return columns


def _unscored_notes(runs: Sequence[Job]) -> list[str]:
    """A line for each variant whose Pass@1 leaves episodes out."""
    counts: dict[str, list[tuple[int, float]]] = {}
    for job in runs:
        summary = result.summary if (result := job.result) else {}
        count, with_zeros = (summary.get(key) for key in ("unscored", "unscored_as_0"))
        if isinstance(count, dict) and isinstance(with_zeros, dict):  # a training run's, by stage
            count, with_zeros = count["grpo"], with_zeros["grpo"]
        if isinstance(count, int) and isinstance(with_zeros, float):
            counts.setdefault(job.variant, []).append((count, with_zeros))
    return [
        f"The Pass@1 of {variant} leaves out {total} episodes that have no score. "
        f"With them as 0, it is {fmean(score for _, score in own):.1%}."
        for variant, own in counts.items()
        if (total := sum(count for count, _ in own))
    ]


def write_csv(out: Path, columns: Sequence[Column], against: str | None) -> None:
    """Writes `results.csv`, with a row for each variant and measure, and `runs.csv`, which also has
    one for each seed."""
    means: list[list[object]] = [["variant", "measure", "seeds", "mean", "low", "high"]]
    means[0] += ["difference", "difference_low", "difference_high"] if against else []
    runs: list[list[object]] = [["variant", "measure", "seed", "value"]]
    for variant in columns[0].values:
        for column in columns:
            own = column.values[variant]
            means.append([variant, column.heading, len(own), *mean_interval(list(own.values()))])
            means[-1] += mean_interval(column.differences(variant, against)) if against else []
            runs += [[variant, column.heading, *each] for each in own.items()]
    for name, rows in (("results.csv", means), ("runs.csv", runs)):
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
            map(_cell, row) for row in rows
        )
        write_text(out / name, text.getvalue())


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 6)
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


@dataclass(frozen=True)
class Printed:
    """A table as text, in no markup."""

    caption: str
    rows: list[list[str]]  # the first has the headings
    notes: list[str]


def printed_tables(
    runs: Sequence[Job], columns: Sequence[Column], against: str | None
) -> list[Printed]:
    ended: dict[str, list[bool]] = {}
    for job in runs:
        ended.setdefault(job.variant, []).append(job.result is not None)
    headings = [column.heading for column in columns]
    rows = [["Variant", "Seeds", *headings]]
    for variant, own in ended.items():
        seeds = str(len(own)) if all(own) else f"{sum(own)} of {len(own)}"
        rows += [
            [
                variant,
                seeds,
                *(_figure(list(c.values[variant].values()), c.is_share, "") for c in columns),
            ]
        ]
    has_score = any(column.path in ("pass_at_1", "pass_at_1.grpo") for column in columns)
    notes = _unscored_notes(runs) * has_score + _threshold_notes(runs)
    tables = [Printed("Means over seeds, with 95% intervals.", rows, notes)]
    if against and len(ended) > 1:
        rows = [["Variant", *headings]]
        for name in (each for each in ended if each != against):
            rows += [
                [name, *(_figure(c.differences(name, against), c.is_share, "+") for c in columns)]
            ]
        notes = [note for column in columns for note in _power_notes(column, against)]
        tables.append(Printed(f"Differences from {against}, paired by seed.", rows, notes))
    return tables


def _power_notes(column: Column, against: str) -> list[str]:
    """Says how large a difference in a column these seeds could have found."""
    others = (column.differences(name, against) for name in column.values if name != against)
    least = [each for each in map(detectable_difference, others) if each]
    if not least or not column.is_share:
        return []
    said = " to ".join(dict.fromkeys(f"{100 * each:.1f}" for each in (min(least), max(least))))
    return [
        f"In {column.heading}, these seeds would find a true difference of {said} points "
        "four times in five (a paired t-test at 5%)."
    ]


def _threshold_notes(runs: Sequence[Job]) -> list[str]:
    results = {job.variant: job.result for job in runs}
    said = {
        name: changes_in_words(r.summary.get("strict_changes")) for name, r in results.items() if r
    }
    return [f"{name}: {words}" for name, words in said.items() if words]


def _figure(values: list[float], is_share: bool, sign: str) -> str:
    """The interval of a share is cut off at 0 and 100%. A difference of shares is in points."""
    mean, low, high = mean_interval([value * 100 if is_share else value for value in values])
    if mean is None:
        return "-"
    if not is_share and len(set(values)) == 1:
        return f"{values[0]:{sign}g}"
    if is_share and not sign and low is not None and high is not None:
        low, high = max(low, 0), min(high, 100)
    digits = f"{sign}z.{int(is_share or abs(mean) < 100)}f"
    text = f"{mean:{digits}}" + "%" * (is_share and not sign)
    return text if low is None else f"{text} [{low:{digits}}, {high:{digits}}]"
