"""Gives a batch of finished episodes their results: geometry first, and then the judge."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.clients.asking import CapError
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.own_criteria import verify_cases
from vwjax.data.queries import check_criteria_types
from vwjax.scoring.changes import Changes
from vwjax.scoring.failures import failure_modes
from vwjax.scoring.gathering import evidence_of
from vwjax.scoring.judge.judging import Judge
from vwjax.scoring.judge.ratings import PASS_MARK, Ratings
from vwjax.scoring.result import Result, RuleFindings
from vwjax.sim.world import World, unstack
from vwjax.utils.errors import InputError, ServiceError
from vwjax.verifier.rules import RULE_SETS
from vwjax.verifier.verdict import Verdict

_Checked = dict[str, tuple[World, Verdict]]  # by rule set, the final world and its verdict
_LEAST_CRITERIA = 4


def assess(
    episodes: Sequence[Episode],
    judge: Judge | None,
    *,
    both_rules: bool = False,
    stop_at_cap: bool = False,
) -> list[Result]:
    """Scores episodes under their own rule set, or under both. A failure of a service leaves no
    reward."""
    own = episodes[0].settings.rules
    checked: list[_Checked] = [{own: (each.worlds[-1], each.verdict)} for each in episodes]  # type: ignore[dict-item]
    for other in RULE_SETS.keys() - {own} if both_rules else ():
        for each, found, pair in zip(episodes, checked, _from_maps(episodes, other), strict=True):
            with suppress(InputError):  # it then has no score under those rules
                check_criteria_types(
                    each.case.query, each.case.criteria, each.settings.rules_named(other)
                )
                found[other] = pair
    results = [_by_geometry(*each, judge) for each in zip(episodes, checked, strict=True)]
    if judge is None:
        return results

    pending = [
        index
        for index, r in enumerate(results)
        if not r.unknown and len(r.rewards) < len(checked[index])
    ]
    # The judge decides heights under `vwe`, from that rule set's listing.
    listing = "vwe" if "vwe" in checked[0] else own
    evidence = (evidence_of(episodes[i], *checked[i][listing], judge.settings) for i in pending)
    for index, ratings in zip(pending, judge.rate_all(evidence), strict=True):
        if isinstance(ratings, CapError) and stop_at_cap:
            raise ratings
        if isinstance(ratings, ServiceError):
            results[index].unknown = str(ratings)
        else:
            _add_ratings(results[index], ratings, checked[index])
            episodes[index].ratings = results[index].ratings
    return results


def _from_maps(episodes: Sequence[Episode], rules: str) -> list[tuple[World, Verdict]]:
    """Verifies the episodes from their maps, as `vwjax score` would. `vwe` needs the decimals that
    float32 has lost."""
    cases = [episode.case for episode in episodes]
    finals = [
        maps.read_world(each.map(), each.case.catalog, each.case.extend_scale) for each in episodes
    ]
    initials, rule_set = [case.world for case in cases], episodes[0].settings.rules_named(rules)
    found = verify_cases(cases, initials, finals, rule_set, least_criteria=_LEAST_CRITERIA)
    return list(zip(unstack(found.final), found.verdicts, strict=True))


def _by_geometry(episode: Episode, checked: _Checked, judge: Judge | None) -> Result:
    case = episode.case
    result = Result.of(case, episode.failure)
    if result.unknown:
        return result
    result.fault = episode.replies[-1].fault
    for rules, (final, verdict) in checked.items():
        found = _findings(episode, final, verdict, rules)
        found.judged_as_boxes = int(verdict.judged_as_box.sum()) if rules == "strict" else 0
        if rules == episode.settings.rules:
            result = result.model_copy(update=dict(found))
        else:
            result.other_rules[rules] = found
    if case.route == "verified":
        result.rewards = {rules: round(float(v.reward), 6) for rules, (_, v) in checked.items()}
        return result

    if not case.is_judged:
        result.rewards = dict.fromkeys(checked, round(episode.reward, 6))
        return result

    result.constraints = float(episode.constraints.reward) if episode.constraints else None
    if judge is not None:
        result.judge, result.judge_digest = judge.name, judge.digest
        is_empty = case.route == "generate" and not np.any(episode.worlds[-1].active)
        for rules, (_, verdict) in checked.items():
            if is_empty or (
                rules == "strict" and not (verdict.collision_pass and verdict.height_pass)
            ):
                result.rewards[rules] = 0.0
    return result


def _findings(episode: Episode, final: World, verdict: Verdict, rules: str) -> RuleFindings:
    case = episode.case
    if case.goal:
        named = case.query.get("referents")
        used = named if isinstance(named, list) else []
        return RuleFindings(steps=[(str(each), episode.reward == 1) for each in used])
    if case.route != "verified":
        height = {"height": bool(verdict.height_pass)} if rules == "strict" else {}
        return RuleFindings(capabilities={"collision": bool(verdict.collision_pass), **height})
    if verdict.reward == 1:
        return RuleFindings(steps=_steps_of(case, verdict))
    # A world that was read back from its map has lost its ids.
    by_id = episode.settings.tool_dialect.has_instance_ids and final is episode.worlds[-1]
    changes = Changes(episode.worlds[0], final, episode.settings.strict, by_id, case.criteria)
    failures = failure_modes(case.criteria, changes, verdict)
    return RuleFindings(failures=failures, steps=_steps_of(case, verdict))


def _steps_of(case: Case, verdict: Verdict) -> list[tuple[str | None, bool]]:
    earned, named = (verdict.passed & (verdict.reward > 0)).tolist(), case.query.get("referents")
    is_named = isinstance(named, list) and len(named) == len(earned)
    return [(str(named[n]) if named and is_named else None, each) for n, each in enumerate(earned)]


def _add_ratings(result: Result, ratings: Ratings, checked: _Checked) -> None:
    builds = result.route == "generate"
    if "strict" in checked:
        result.rewards.setdefault("strict", ratings.strict_reward())
    if "vwe" in checked:
        result.rewards["vwe"] = ratings.vwe_reward(bool(checked["vwe"][1].collision_pass), builds)
    result.ratings = asdict(ratings)
    judged = {
        "ecology": ratings.ecology,
        "understanding": ratings.understanding >= PASS_MARK,
        "reasoning": ratings.reasoning >= PASS_MARK,
    } | ({"retrieval": ratings.retrieval} if builds else {})
    for found in (result, *result.other_rules.values()):
        found.capabilities.setdefault("height", ratings.height)
        found.capabilities |= judged
