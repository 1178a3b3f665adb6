"""A summary's figures in words, for the terminal and for pages."""

from collections.abc import Iterable, Iterator

from vwjax.scoring.summary import OF_CONSTRAINTS
from vwjax.utils.files import JsonObject
from vwjax.verifier.rules import changes_in_words

_CAUSES_SHOWN = 5
_GAP, _NARROW = 4, 8  # between columns, and the width of a percentage's


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def figure(group: JsonObject | None, key: str = "pass_at_1") -> str:
    """Formats a score with its interval, the number of episodes that it leaves out, and its value
    with those as 0."""
    if not group:
        return "-"
    text = percent(group[key])
    if group["interval"]:
        text += " [{:.0f}, {:.0f}]".format(*(100 * end for end in group["interval"]))
    unjudged = group.get("unscored", group["unknown"]) - group["unknown"]
    missing = {"unknown": group["unknown"], "unjudged": unjudged}
    if said := " and ".join(f"{count} {why}" for why, count in missing.items() if count):
        text += f", without {said}"
        if group[key] is not None and "unscored_as_0" in group:
            text += f" ({percent(group['unscored_as_0'])} with them as 0)"
    return text


def groups_of(scores: JsonObject) -> dict[str, JsonObject]:
    named = {"overall": scores, "verified": scores["verified"], "unverified": scores["unverified"]}
    return named | {kind.replace("_", " "): group for kind, group in scores["by_type"].items()}


def summary_lines(summary: JsonObject) -> Iterator[str]:
    yield "{policy}: {cases} cases of {data}, {split} split".format(**summary)
    if summary["control"]:
        yield f"This is a control: the policy was shown {summary['control']} views."
    yield from filter(None, [changes_in_words(summary["strict_changes"])])
    yield from _scores(summary)
    if summary["pass_at_1_of"] == "constraints" and summary["scored"]:
        yield OF_CONSTRAINTS
    elif "reconstruction" in summary["by_type"]:
        yield "The overall figures leave out reconstructions."
    yield from _breakdowns(summary)
    rates = {name: group for name, group in summary["capabilities"].items() if group["scored"]}
    if (constraints := summary["constraints"])["scored"]:
        rates["constraints met"] = constraints | {"rate": constraints["pass_at_1"]}
    if rates:
        yield f"\nOpen-ended cases, under {summary['rules']}"
    for name, group in rates.items():
        yield _row(name, group["scored"], [figure(group, "rate")])
    if modes := {mode: count for mode, count in summary["failure_modes"].items() if count}:
        yield f"\nFailed precise edits: {_counts(modes)}"
    if faults := summary["faults"]:
        yield f"\nEnded by the policy's own fault, and scored as they stood: {_counts(faults)}"
    if summary["left_out"]:
        yield f"\nOpen-ended episodes left out of Pass@1, with no --judge: {summary['left_out']}"
    for cause, count in list(summary["unknown_causes"].items())[:_CAUSES_SHOWN]:
        yield f"Unknown, and tried again on a rerun: {count} ({cause})"
    for who, key in (("Policy", "policy_tokens"), ("Judge, in this run", "judge_usage")):
        if any((summary[key] or {}).values()):
            yield f"{who}: {_counts(summary[key])}"


def _scores(summary: JsonObject) -> Iterator[str]:
    columns = summary["by_rules"].values()
    rows: list[tuple[str, object, list[str]]] = [
        ("Pass@1 [95% interval]", "cases", list(summary["by_rules"]))
    ]
    for name, group in groups_of(summary).items():
        if group["scored"] or group["unknown"]:
            rows.append((name, group["scored"], [figure(groups_of(c)[name]) for c in columns]))
    rows.append(("perfect", "", [percent(each["perfect"]) for each in columns]))
    for k in list(summary["pass_at_k"])[1:]:
        rows.append((f"pass@{k}", "", [percent(each["pass_at_k"].get(k)) for each in columns]))
    width = _GAP + max(len(cells[0]) for *_, cells in rows)
    yield ""
    yield from (_row(*row, width) for row in rows)


def _breakdowns(summary: JsonObject) -> Iterator[str]:
    levels, twins = summary["by_level"], summary["twins"]
    if levels:
        yield "\n" + _row("Pass@1 by level", "", levels, _NARROW)
        for kind in (
            each
            for each in summary["by_type"]
            if any(each in g["by_type"] for g in levels.values())
        ):
            own = (group["by_type"].get(kind, {}).get("pass_at_1") for group in levels.values())
            yield _row(kind.replace("_", " "), "", map(percent, own), _NARROW)
    tables = {
        "By level": levels,
        "By assets, in training": summary["by_assets"],
        "Twins both right": {"overall": twins, **twins["by_type"]}
        if twins and twins["by_type"]
        else {},
        "By referent": summary["by_referent"],
    }
    for title, groups in tables.items():
        yield from [f"\n{title}"] * bool(groups)
        yield from (_row(name, each["scored"], [figure(each)]) for name, each in groups.items())


def _row(name: str, count: object, cells: Iterable[str], width: int = 0) -> str:
    return f"{name:24}{count:>6}  {''.join(cell.ljust(width) for cell in cells)}".rstrip()


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())
