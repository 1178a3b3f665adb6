"""The paper's tables, from results.

An episode with no score is left out of a Pass@1. Beside that stand how many there are, and what it
would be with each of them as 0.
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

from vwjax.data.queries import HARD
from vwjax.data.query_types import TYPE_NAMES
from vwjax.data.writing.phrasing import REFERENTS
from vwjax.scoring.result import CAPABILITIES, FAILURE_MODES, RECONSTRUCTION, Result
from vwjax.scoring.statistics import clustered_interval, pass_at_k
from vwjax.utils.files import JsonObject

Measure = Callable[[Result], float | None]

OF_CONSTRAINTS = (
    "No query here is verified or judged, so Pass@1 is the mean reward of the constraints and "
    "reconstructions."
)


def has_verdicts(results: Sequence[Result]) -> bool:
    """Whether any of these queries is verified, hard or judged, as Pass@1 needs."""
    return any(each.route in ("verified", HARD) or each.judge for each in results)


def for_pass_at_1(results: Sequence[Result], rules: str) -> tuple[list[Result], Measure]:
    """Returns the results that Pass@1 covers, and the score that it takes from each.

    It covers the verified, the hard and the judged queries. Only where there are none does it take
    the rewards of constraints and reconstructions, so that the two kinds of score are never mixed.
    """
    if has_verdicts(results):
        covered = [each for each in results if each.route != RECONSTRUCTION]
        return covered, lambda result: result.score(rules)
    return list(results), lambda each: each.score(rules) if each.is_exact else each.constraints


def summarise(results: Sequence[Result], rule_sets: Sequence[str]) -> JsonObject:
    """Returns every table. The figures at the top level are under the first rule set."""
    by_rules = {rules: _under(results, rules) for rules in rule_sets}
    covered, score = for_pass_at_1(results, rule_sets[0])
    open_ended = [each for each in results if not each.is_exact]
    constrained = [each for each in open_ended if each.unknown or each.constraints is not None]
    precise = [each for each in results if each.route == "verified" and not each.unknown]
    hard = [each for each in results if each.route == HARD]
    return {
        "rules": rule_sets[0],
        "cases": len({each.id for each in results}),
        "episodes": len(results),
        "left_out": sum(not (r.unknown or r.rewards) and score(r) is None for r in covered),
        "pass_at_1_of": "queries" if has_verdicts(results) else "constraints",
        **by_rules[rule_sets[0]],
        "by_rules": by_rules,
        "faults": dict(Counter(each.fault for each in results if each.fault).most_common()),
        "constraints": _scores(constrained, _constraints_met)
        | {"by_type": _by_type(constrained, _constraints_met)},
        "capabilities": {name: _capability(open_ended, name) for name in CAPABILITIES},
        **_hard_tables(hard, score),
        "by_referent": _by_referent(precise + [each for each in hard if not each.unknown]),
        "by_steps": {
            str(count): _group(
                [each for each in precise if len(each.steps) == count],
                lambda result: result.score(rule_sets[0]),
            )
            for count in sorted({len(each.steps) for each in precise} - {0})
        },
        "failure_modes": {
            mode: sum(mode in each.failures for each in precise) for mode in FAILURE_MODES
        },
    }


def by_case(results: Sequence[Result], measure: Measure) -> dict[str, list[float]]:
    """Groups the scores of the samples by case, leaving out samples that lack this measure."""
    scores: dict[str, list[float]] = {}
    for result in results:
        if (score := measure(result)) is not None:
            scores.setdefault(result.id, []).append(score)
    return scores


def worlds_of(results: Sequence[Result]) -> dict[str, str]:
    """Returns each case's world. A case whose world is unknown counts as having one of its own."""
    return {each.id: f"world {each.world}" if each.world else each.id for each in results}


def _constraints_met(result: Result) -> float | None:
    return result.constraints


def _by_type(results: Sequence[Result], measure: Measure) -> JsonObject:
    kinds = dict.fromkeys([*TYPE_NAMES, *(each.type for each in results)])
    of_type = {kind: [each for each in results if each.type == kind] for kind in kinds}
    return {kind: _scores(own, measure) for kind, own in of_type.items() if own}


def _hard_tables(results: Sequence[Result], score: Measure) -> JsonObject:
    """Returns the scores by level and by assets, over all types and for each, and the twins'."""

    def by(label: str) -> JsonObject:
        values = sorted({getattr(each, label) for each in results} - {None})
        groups = {str(v): [each for each in results if getattr(each, label) == v] for v in values}
        return {
            k: _scores(own, score) | {"by_type": _by_type(own, score)} for k, own in groups.items()
        }

    pairs = _twins_as_one(results, score)
    twins = _scores(pairs, _both_right) | {"by_type": _by_type(pairs, _both_right)}
    return {"by_level": by("level"), "by_assets": by("assets"), "twins": twins}


def _twins_as_one(results: Sequence[Result], score: Measure) -> list[Result]:
    """Joins each sample of two twins into one result, which has 1 if both have. A case whose twin
    was not played is left out."""
    samples: dict[tuple[str, int], list[Result]] = {}
    for result in results:
        if result.twins:
            samples.setdefault((result.twins, result.sample), []).append(result)
    joined = []
    for (name, _), own in samples.items():
        if len(own) == 2:
            scores, unknown = list(map(score, own)), own[0].unknown or own[1].unknown
            rewards = {} if None in scores else {"twins": float(scores == [1, 1])}
            joined.append(
                own[0].model_copy(update={"id": name, "rewards": rewards, "unknown": unknown})
            )
    return joined


def _both_right(pair: Result) -> float | None:
    return pair.rewards.get("twins")


def _by_referent(results: Sequence[Result]) -> JsonObject:
    """Returns the share of steps that earned their reward, for each kind of referent."""

    def share(referent: str, result: Result) -> float | None:
        earned = [passed for kind, passed in result.steps if kind == referent]
        return fmean(earned) if earned else None

    found = {kind for result in results for kind, _ in result.steps if kind}
    kinds = [*(kind for kind in REFERENTS if kind in found), *sorted(found - {*REFERENTS})]
    return {kind: _group(results, functools.partial(share, kind)) for kind in kinds}


def _under(results: Sequence[Result], rules: str) -> JsonObject:
    covered, score = for_pass_at_1(results, rules)
    samples, judged = by_case(covered, score).values(), functools.partial(Result.score, rules=rules)
    return {
        **_scores(covered, score),
        "verified": _scores([each for each in results if each.route == "verified"], score),
        "unverified": _scores([each for each in results if not each.is_exact], judged),
        "by_type": _by_type(results, score),
        "pass_at_k": {
            str(k): fmean(
                pass_at_k(len(each), each.count(1), k) for each in samples if len(each) >= k
            )
            for k in range(1, 1 + max(map(len, samples), default=0))
        },
    }


def _scores(results: Sequence[Result], measure: Measure) -> JsonObject:
    """Summarises a measure that all of these results should have, and counts those that lack it."""
    with_zeros = by_case(results, lambda result: measure(result) or 0.0).values()
    return _group(results, measure) | {
        "unscored": sum(measure(each) is None for each in results),
        "unscored_as_0": fmean(map(fmean, with_zeros)) if results else None,
    }


def _group(results: Sequence[Result], measure: Measure) -> JsonObject:
    """Summarises a measure. Each case weighs the same, however many of its samples have a score."""
    cases, worlds = by_case(results, measure), worlds_of(results)
    samples, own = list(cases.values()), [worlds[key] for key in cases]
    return {
        "pass_at_1": fmean(map(fmean, samples)) if samples else None,
        "interval": clustered_interval(list(map(fmean, samples)), own) if samples else None,
        "perfect": fmean(each.count(1) / len(each) for each in samples) if samples else None,
        "scored": len(samples),
        "unknown": sum(bool(each.unknown) and measure(each) is None for each in results),
    }


def _capability(results: Sequence[Result], name: str) -> JsonObject:
    own = [each for each in results if name != "retrieval" or each.route == "generate"]
    group = _group(own, lambda result: result.capabilities.get(name))
    del group["perfect"]
    return {"rate": group.pop("pass_at_1"), **group}
