"""The paper's tables, from results. An unknown is left out of a mean, and counted beside it."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from vwjax.data.queries import QUERY_TYPES
from vwjax.evaluation.result import CAPABILITIES, FAILURE_MODES, Result
from vwjax.evaluation.statistics import pass_at_k, wilson_interval

Record = dict[str, Any]
Measure = Callable[[Result], float | None]


def summarise(results: Sequence[Result], rule_sets: Sequence[str]) -> Record:
    """The figures at the top are under the first rule set."""
    by_rules = {rules: _under(results, rules) for rules in rule_sets}
    open_ended = [each for each in results if each.route != "verified"]
    precise = [each for each in results if each.route == "verified" and not each.unknown]
    return {
        "rules": rule_sets[0],
        "cases": len({each.id for each in results}),
        "episodes": len(results),
        "left_out": sum(not each.rewards and not each.unknown for each in results),
        **by_rules[rule_sets[0]],
        "by_rules": by_rules,
        "constraints": _group(
            [r for r in open_ended if r.unknown or r.constraints is not None],
            lambda r: r.constraints,
        ),
        "capabilities": {name: _capability(open_ended, name) for name in CAPABILITIES},
        "failure_modes": {
            mode: sum(mode in each.failures for each in precise) for mode in FAILURE_MODES
        },
    }


def by_case(results: Sequence[Result], measure: Measure) -> dict[str, list[float]]:
    """The samples of each case that have that measure."""
    scores: dict[str, list[float]] = {}
    for result in results:
        if (score := measure(result)) is not None:
            scores.setdefault(result.id, []).append(score)
    return scores


def _under(results: Sequence[Result], rules: str) -> Record:
    def score(result: Result) -> float | None:
        return result.score(rules)

    kinds = dict.fromkeys([*QUERY_TYPES, *(each.type for each in results)])
    of_type = {kind: [each for each in results if each.type == kind] for kind in kinds}
    samples = by_case(results, score).values()
    overall = _group(results, score)
    return {
        **overall,
        "verified": _group([each for each in results if each.route == "verified"], score),
        "unverified": _group([each for each in results if each.route != "verified"], score),
        "by_type": {kind: _group(own, score) for kind, own in of_type.items() if own},
        "pass_at_k": {
            str(k): fmean(
                pass_at_k(len(each), each.count(1), k) for each in samples if len(each) >= k
            )
            for k in range(1, 1 + max(map(len, samples), default=0))
        },
    }


def _group(results: Sequence[Result], measure: Measure) -> Record:
    """Each case weighs the same, however many of its samples are known."""
    samples = list(by_case(results, measure).values())
    mean = fmean(map(fmean, samples)) if samples else None
    return {
        "pass_at_1": mean,
        "interval": None if mean is None else wilson_interval(mean, len(samples)),
        "perfect": fmean(each.count(1) / len(each) for each in samples) if samples else None,
        "scored": len(samples),
        "unknown": sum(bool(each.unknown) and measure(each) is None for each in results),
    }


def _capability(results: Sequence[Result], name: str) -> Record:
    own = [each for each in results if name != "retrieval" or each.route == "generate"]
    group = _group(own, lambda result: result.capabilities.get(name))
    del group["perfect"]
    return {"rate": group.pop("pass_at_1"), **group}
