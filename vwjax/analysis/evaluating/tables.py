"""A summary's figures in words, for the terminal and for pages."""

from collections.abc import Iterable, Iterator
from typing import Any

Record = dict[str, Any]

_CAUSES_SHOWN = 5


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def figure(group: Record | None, key: str = "pass_at_1") -> str:
    """With its interval, and the unknowns that it leaves out."""
    if not group:
        return "-"
    text = percent(group[key])
    if group["interval"]:
        text += " [{:.0f}, {:.0f}]".format(*(100 * end for end in group["interval"]))
    return text + (f", {group['unknown']} unknown" if group["unknown"] else "")


def groups_of(scores: Record) -> dict[str, Record]:
    named = {"overall": scores, "verified": scores["verified"], "unverified": scores["unverified"]}
    return named | {kind.replace("_", " "): group for kind, group in scores["by_type"].items()}


def summary_lines(summary: Record) -> Iterator[str]:
    yield "{policy}: {cases} cases of {data}, {split} split".format(**summary)
    yield from _scores(summary)
    rates = {name: group for name, group in summary["capabilities"].items() if group["scored"]}
    if (constraints := summary["constraints"])["scored"]:
        rates["constraints met"] = constraints | {"rate": constraints["pass_at_1"]}
    if rates:
        yield f"\nOpen-ended cases, under {summary['rules']}"
    for name, group in rates.items():
        yield _row(name, group["scored"], [figure(group, "rate")])
    if modes := {mode: count for mode, count in summary["failure_modes"].items() if count}:
        yield f"\nFailed precise edits: {_counts(modes)}"
    if summary["left_out"]:
        yield f"\nOpen-ended episodes left out of Pass@1, with no --judge: {summary['left_out']}"
    for cause, count in list(summary["unknown_causes"].items())[:_CAUSES_SHOWN]:
        yield f"Unknown, and tried again on a rerun: {count} ({cause})"
    for who, key in (("Policy", "policy_tokens"), ("Judge, in this run", "judge_usage")):
        if any((summary[key] or {}).values()):
            yield f"{who}: {_counts(summary[key])}"


def _scores(summary: Record) -> Iterator[str]:
    columns = summary["by_rules"].values()
    yield "\n" + _row("Pass@1 [95% interval]", "cases", summary["by_rules"])
    for name, group in groups_of(summary).items():
        if group["scored"] or group["unknown"]:
            yield _row(name, group["scored"], (figure(groups_of(each)[name]) for each in columns))
    yield _row("perfect", "", (percent(each["perfect"]) for each in columns))
    for k in list(summary["pass_at_k"])[1:]:
        yield _row(f"pass@{k}", "", (percent(each["pass_at_k"].get(k)) for each in columns))


def _row(name: str, count: object, cells: Iterable[str]) -> str:
    return f"{name:24}{count:>6}  {''.join(f'{cell:32}' for cell in cells)}".rstrip()


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())
