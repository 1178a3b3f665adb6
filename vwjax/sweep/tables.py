"""A sweep's figures: each variant's mean over seeds, with Student's 95% interval."""

import csv
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from vwjax.reports.titles import is_seconds, is_share
from vwjax.scoring.statistics import detectable_difference, mean_interval
from vwjax.sweep.jobs import Job
from vwjax.utils.files import write_text
from vwjax.utils.settings import flattened
from vwjax.verifier.rules import changes_in_words

Estimate = tuple[float | None, float | None, float | None]  # a mean, and its interval's ends
References = dict[str, str]  # for each variant, the one that it is compared with


@dataclass(frozen=True)
class Column:
    heading: str
    path: str  # in a run's summary
    values: dict[str, dict[int, float]]  # by variant and seed

    @property
    def is_share(self) -> bool:
        """Whether its measure is a share of cases, which is shown as a percentage."""
        return is_share(self.path) and all(0 <= value <= 1 for value in self._every_value)

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the most that its measure can be."""
        if self.is_share:
            return 0, 1
        is_amount = is_seconds(self.path) or all(type(v) is int for v in self._every_value)
        return 0 if is_amount and min(self._every_value, default=0) >= 0 else -math.inf, math.inf

    @property
    def _every_value(self) -> list[float]:
        return [value for own in self.values.values() for value in own.values()]

    def estimate(self, variant: str, against: str | None = None) -> Estimate:
        """Returns a variant's mean, or its mean difference from another, with an interval that is
        cut off at what is possible."""
        least, most = self.limits
        values = list(self.values[variant].values())
        if against:
            values, least, most = self.differences(variant, against), least - most, most - least
        mean, low, high = mean_interval(values)
        if low is None or high is None:
            return mean, None, None
        return mean, max(low, least), min(high, most)

    def differences(self, variant: str, against: str) -> list[float]:
        """Returns one variant's values less another's for each seed, since runs of one seed share
        their data and often their start."""
        theirs = self.values[against]
        return [
            value - theirs[seed] for seed, value in self.values[variant].items() if seed in theirs
        ]


def columns_of(runs: Sequence[Job], measures: dict[str, str]) -> list[Column]:
    columns = [Column(*each, {job.variant: {} for job in runs}) for each in measures.items()]
    for job in runs:
        summary = dict(flattened(result.summary)) if (result := job.result) else {}
        for column in columns:
            if isinstance(value := summary.get(column.path), int | float):
                column.values[job.variant][job.settings["seed"]] = value
    return columns


def _unscored_notes(runs: Sequence[Job]) -> list[str]:
    """Returns a line for each variant whose Pass@1 leaves episodes out."""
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


def write_csv(out: Path, columns: Sequence[Column], against: References) -> None:
    """Writes `results.csv`, with a row for each variant and measure, and `runs.csv`, which also has
    one for each seed."""
    means: list[list[object]] = [["variant", "measure", "seeds", "mean", "low", "high"]]
    means[0] += ["difference", "difference_low", "difference_high"] if against else []
    runs: list[list[object]] = [["variant", "measure", "seed", "value"]]
    for variant in columns[0].values:
        for column in columns:
            own = column.values[variant]
            means.append([variant, column.heading, len(own), *column.estimate(variant)])
            means[-1] += column.estimate(variant, against[variant]) if against else []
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
    runs: Sequence[Job], columns: Sequence[Column], against: References
) -> list[Printed]:
    ended: dict[str, list[bool]] = {}
    for job in runs:
        ended.setdefault(job.variant, []).append(job.result is not None)
    headings = [column.heading for column in columns]
    rows = [["Variant", "Seeds", *headings]]
    for variant, own in ended.items():
        seeds = str(len(own)) if all(own) else f"{sum(own)} of {len(own)}"
        rows += [[variant, seeds, *(_figure(column, variant) for column in columns)]]
    has_score = any(column.path in ("pass_at_1", "pass_at_1.grpo") for column in columns)
    notes = _unscored_notes(runs) * has_score + _threshold_notes(runs)
    tables = [Printed("Means over seeds, with 95% intervals.", rows, notes)]
    if compared := {name: other for name, other in against.items() if name != other}:
        rows = [["Variant", *headings]]
        for name, other in compared.items():
            rows += [[name, *(_figure(column, name, other) for column in columns)]]
        notes = [note for column in columns for note in _power_notes(column, compared)]
        others = " or ".join(dict.fromkeys(compared.values()))
        tables.append(Printed(f"Differences from {others}, paired by seed.", rows, notes))
    return tables


def _power_notes(column: Column, compared: References) -> list[str]:
    """Says how large a difference in a column these seeds could have found."""
    others = (column.differences(*pair) for pair in compared.items())
    least = [each for each in map(detectable_difference, others) if each]
    if not least or not column.is_share:
        return []
    if min(least) > 1:
        return [f"In {column.heading}, these seeds are too few to find any difference reliably."]
    said = " to ".join(
        dict.fromkeys(f"{100 * min(each, 1):.1f}" for each in (min(least), max(least)))
    )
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


def _figure(column: Column, variant: str, against: str | None = None) -> str:
    """Formats a mean with its interval. A difference of shares is in points."""
    mean, low, high = column.estimate(variant, against)
    if mean is None:
        return "-"
    sign, scale, places = "+" * bool(against), 100 if column.is_share else 1, 1
    if not column.is_share:
        if low == high and mean.is_integer():
            return f"{mean:{sign}z.0f}"
        size = max(abs(mean), (high or 0) - (low or 0)) or 1
        places = max(2 - math.floor(math.log10(size)), 0) if math.isfinite(size) else 0
    text, *ends = (f"{scale * n:{sign}z.{places}f}" for n in (mean, low, high) if n is not None)
    text += "%" * (column.is_share and not against)
    return f"{text} [{', '.join(ends)}]" if ends and (column.is_share or low != high) else text
