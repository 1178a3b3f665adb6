"""The offline pages: a report on evaluations, and a blind review of their episodes."""

import base64
import hashlib
import itertools
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from vwjax.analysis.evaluating import tables
from vwjax.analysis.evaluating.folder import Finished
from vwjax.analysis.evaluating.strips import strip_path
from vwjax.analysis.html import render_page
from vwjax.errors import InputError
from vwjax.evaluation.result import CAPABILITIES, FAILURE_MODES, Result
from vwjax.evaluation.statistics import paired_difference
from vwjax.evaluation.summary import by_case, worlds_of


def labels_of(runs: Sequence[Finished]) -> dict[Finished, str]:
    """A policy's name, with its folder where two share one."""
    names = [run.summary["policy"] for run in runs]
    return {
        run: name if names.count(name) == 1 else f"{name} ({run.path})"
        for run, name in zip(runs, names, strict=True)
    }


def _picture(folder: Path, world: int | str) -> str:
    path = strip_path(folder, f"{world}-marked")
    path = path if path.exists() else strip_path(folder, world)
    return "data:image/jpeg;base64," + base64.b64encode(path.read_bytes()).decode()


def write_report(runs: Sequence[Finished], path: Path, episodes_each: int) -> None:
    if not (
        shared := [
            r
            for r in runs[0].summary["by_rules"]
            if all(r in run.summary["by_rules"] for run in runs)
        ]
    ):
        raise InputError("these evaluations share no rule set; run them again with --both-rules")
    rules, labels = shared[0], labels_of(runs)
    runs = sorted(runs, key=lambda run: -(run.summary["by_rules"][rules]["pass_at_1"] or 0))
    systems = [
        {
            "label": labels[run],
            "summary": run.summary,
            "groups": {each: tables.groups_of(run.summary["by_rules"][each]) for each in shared},
            "episodes": [
                _shown(*each, rules) for each in itertools.islice(run.stories(), episodes_each)
            ],
        }
        for run in runs
    ]
    scopes = {
        (r.summary["data"], r.summary["split"], tuple(r.summary["case_ids"]), r.summary["judge"])
        for r in runs
    }
    compared = (_compared(*pair, labels, rules) for pair in itertools.combinations(runs, 2))
    render_page(
        "evaluations.html",
        path,
        systems=systems,
        rule_sets=shared,
        are_comparable=len(scopes) == 1,
        comparisons=list(filter(None, compared)),
        types=list(dict.fromkeys(kind for run in runs for kind in run.summary["by_type"])),
        capabilities=CAPABILITIES,
        modes=FAILURE_MODES,
        figure=tables.figure,
        percent=tables.percent,
    )


def _compared(
    first: Finished, second: Finished, labels: dict[Finished, str], rules: str
) -> dict[str, Any]:
    """On the cases that both have scored."""
    if any(first.summary[key] != second.summary[key] for key in ("data", "split")):
        return {}
    ours, theirs = (
        by_case(run.results, lambda result: result.score(rules)) for run in (first, second)
    )
    if not (common := [key for key in ours if key in theirs]):
        return {}
    own, other = ([fmean(side[key]) for key in common] for side in (ours, theirs))
    worlds = worlds_of(first.results)
    found = paired_difference(own, other, worlds=[worlds[key] for key in common])
    return {"first": labels[first], "second": labels[second], "cases": len(common), **found}


def _shown(result: Result, story: Any, folder: Path, rules: str) -> dict[str, Any]:
    score = result.score(rules)
    outcome = "unknown" if result.unknown else "unscored"
    outcome = outcome if score is None else "passed" if score == 1 else "failed"
    failures = [
        *result.failures,
        *(name for name, passed in result.capabilities.items() if not passed),
    ]
    pictures = [_picture(folder, n) for n in range(story.worlds if story else 0)]
    return {
        "result": result,
        "story": story,
        "score": score,
        "outcome": outcome,
        "failures": failures,
        "pictures": pictures,
    }


def write_review(runs: Sequence[Finished], path: Path, limit: int | None, seed: int) -> int:
    """Returns how many episodes it shows. Nothing on it says whose they are, or how they scored."""
    draw, items = random.Random(seed), {}
    played = [[each for each in run.stories() if each[1] and not each[0].sample] for run in runs]
    common = sorted(set.intersection(*({result.id for result, *_ in each} for each in played)))
    if not common:
        raise InputError("these evaluations have played no case in common")
    chosen = set(draw.sample(common, min(limit or len(common), len(common))))
    for result, story, folder in itertools.chain(*played):
        if story and result.id in chosen:
            items[story.fingerprint] = {
                "id": story.fingerprint,
                "request": story.request,
                "reply": story.turns[-1].said,
                "before": _picture(folder, "before"),
                "after": _picture(folder, "after"),
            }
    order = sorted(items)
    page_id = hashlib.sha256("".join(order).encode()).hexdigest()[:12]
    draw.shuffle(order)
    render_page("review.html", path, items=[items[key] for key in order], page_id=page_id)
    return len(items)
