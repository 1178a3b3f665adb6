"""The offline pages: a report on evaluations, and a blind review of their episodes."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from vwjax.evaluation import tables
from vwjax.evaluation.folder import Finished
from vwjax.reports.episodes import EpisodeView
from vwjax.reports.html import render_page
from vwjax.scoring.result import CAPABILITIES, FAILURE_MODES, Result
from vwjax.scoring.statistics import paired_difference
from vwjax.scoring.stories.story import Story
from vwjax.scoring.summary import (
    OF_CONSTRAINTS,
    by_case,
    for_pass_at_1,
    has_verdicts,
    summarise,
    worlds_of,
)
from vwjax.utils.digests import digest_of
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.verifier.rules import changes_in_words


def labels_of(runs: Sequence[Finished]) -> dict[Finished, str]:
    """Labels each evaluation with its policy's name, and with its folder where two share a name."""
    names = [
        summary["policy"] + f", {summary['control']} views" * bool(summary["control"])
        for summary in (run.summary for run in runs)
    ]
    return {
        run: name if names.count(name) == 1 else f"{name} ({run.path})"
        for run, name in zip(runs, names, strict=True)
    }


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
    systems = [_system(run, labels[run], shared, episodes_each) for run in runs]
    scopes = {
        (r.summary["data"], r.summary["split"], tuple(r.summary["case_ids"]), _scoring_of(r))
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
        losses=_control_losses(runs, labels, rules),
        types=list(dict.fromkeys(kind for run in runs for kind in run.summary["by_type"])),
        capabilities=CAPABILITIES,
        modes=FAILURE_MODES,
        figure=tables.figure,
        percent=tables.percent,
        of_constraints=OF_CONSTRAINTS,
    )


def _system(run: Finished, label: str, rule_sets: list[str], episodes: int) -> JsonObject:
    """Prepares one evaluation for the page, under the first rule set, whichever one it was made
    with."""
    rules = rule_sets[0]
    is_own = run.summary["rules"] == rules

    def converted(result: Result) -> Result:
        return result if is_own else result.under(rules)

    summary = run.summary | summarise(list(map(converted, run.results)), rule_sets)
    return {
        "label": label,
        "summary": summary,
        "has_findings": is_own or any(each.other_rules for each in run.results),
        "changes": changes_in_words(run.summary["strict_changes"]),
        "played_under": run.summary["rules"],
        "groups": {each: tables.groups_of(summary["by_rules"][each]) for each in rule_sets},
        "episodes": [
            _shown(converted(result), story, folder, rules, is_own)
            for result, story, folder in itertools.islice(run.stories(), episodes)
        ],
    }


def _scoring_of(run: Finished) -> frozenset[str | None]:
    """Returns what decides its scores, apart from the rule set's name."""
    judges = (each.judge_digest or each.judge for each in run.results if each.judge)
    return frozenset([*judges, changes_in_words(run.summary["strict_changes"])])


def _control_losses(
    runs: Sequence[Finished], labels: dict[Finished, str], rules: str
) -> list[JsonObject]:
    """Compares each control with the same policy's own views, overall and on each type."""
    losses = []
    for own, control in itertools.permutations(runs, 2):
        is_pair = own.summary["policy"] == control.summary["policy"] and not own.summary["control"]
        if is_pair and control.summary["control"]:
            for kind in (None, *own.summary["by_type"]):
                found = _compared(own, control, labels, rules, kind)
                losses += [found | {"type": kind or "overall"}] * bool(found)
    return losses


def _compared(
    first: Finished,
    second: Finished,
    labels: dict[Finished, str],
    rules: str,
    kind: str | None = None,
) -> JsonObject:
    """Compares two evaluations on the cases that both have scored, of one type or of all."""
    if any(first.summary[key] != second.summary[key] for key in ("data", "split")):
        return {}
    if has_verdicts(first.results) != has_verdicts(second.results):
        return {}
    chosen = ([r for r in run.results if kind in (None, r.type)] for run in (first, second))
    ours, theirs = (by_case(*for_pass_at_1(each, rules)) for each in chosen)
    if not (common := [key for key in ours if key in theirs]):
        return {}
    own, other = ([fmean(side[key]) for key in common] for side in (ours, theirs))
    worlds = worlds_of(first.results)
    found = paired_difference(own, other, worlds=[worlds[key] for key in common])
    means = {"first_score": fmean(own), "second_score": fmean(other), "cases": len(common)}
    return {"first": labels[first], "second": labels[second], **means, **found}


def _shown(
    result: Result, story: Story | None, folder: Path, rules: str, shows_faults: bool
) -> JsonObject:
    """Returns what the page shows of one episode. A story's faults and outlines are those of its
    evaluation's own rule set."""
    score = result.score(rules)
    outcome = "unknown" if result.unknown else "unscored"
    outcome = outcome if score is None else "passed" if score == 1 else "failed"
    failures = [
        *result.failures,
        *(name for name, passed in result.capabilities.items() if not passed),
    ]
    matched = result.score(rules) if result.is_exact else result.constraints
    failures += ["constraints"] * (result.route != "verified" and matched not in (None, 1))
    view = story and EpisodeView(story, folder, result, rules, shows_faults)
    return {
        "result": result,
        "view": view,
        "score": score,
        "outcome": outcome,
        "failures": failures,
    }


def write_review(runs: Sequence[Finished], path: Path, limit: int | None, seed: int) -> int:
    """Writes the review page, and returns how many episodes it shows. Nothing on it says whose they
    are, or how they scored.

    Each evaluation draws its cases by a hash of their ids. So evaluations of the same cases draw
    the same ones, and another folder or a higher limit only adds episodes.
    """

    def rank(key: str) -> str:
        return digest_of([seed, key])

    played = [
        {
            result.id: (story, folder)
            for result, story, folder in run.stories()
            if story and not result.sample
        }
        for run in runs
    ]
    chosen = {key for each in played for key in sorted(each, key=rank)[:limit]}
    items = {
        story.fingerprint: EpisodeView(story, folder, shows_verdict=False)
        for each in played
        for key, (story, folder) in each.items()
        if key in chosen
    }
    if not items:
        raise InputError("these evaluations have played no case")
    render_page("review.html", path, items=[items[key] for key in sorted(items, key=rank)])
    return len(items)
