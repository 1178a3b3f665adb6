"""Scores the policy during a run, on the validation split or the reported one."""

import numpy as np

from vwjax.agent.episode import Policy
from vwjax.data.writing.phrasing import EDIT_KINDS
from vwjax.data.tasks.edits import Split
from vwjax.data.queries import QUERY_TYPES
from vwjax.rl.sampling.policy import was_never_asked
from vwjax.rl.sampling.rollouts import NONE_FITS, Rollouts
from vwjax.scoring.assessment import assess
from vwjax.scoring.result import Result
from vwjax.scoring.summary import summarise
from vwjax.utils.errors import InputError, ServiceError
from vwjax.utils.files import JsonObject
from vwjax.verifier.rules import RULE_SETS


def evaluate(rollouts: Rollouts, split: Split, policy: Policy | None = None) -> JsonObject:
    """Scores a split as `vwjax eval` does, with one rollout for each query. The model plays, unless
    another `policy` is given. The key `cases` has each case's world and score, by its id."""
    tasks, size = rollouts.tasks, rollouts.engine.test_batch
    rules, both = tasks.config.episode.rules, tasks.config.eval.both_rules
    total, own = tasks.held_out_cases(split), dict[int, tuple[Result, str, bool, bool]]()
    share = rollouts.team.share(total)
    for places in (share[start : start + size] for start in range(0, len(share), size)):
        episodes = rollouts.play_held_out(split, places, policy)
        with rollouts.timed("judge" if tasks.judge else "verify"):
            assessed = assess(episodes, tasks.judge, both_rules=both, stop_at_cap=True)
        for place, episode, result in zip(places, episodes, assessed, strict=True):
            is_free = bool(episode.verdict and episode.verdict.collision_pass)
            own[place] = result, tasks.kind_of(episode.case), is_free, was_never_asked(episode)
    results, kinds, free, never_asked = zip(*rollouts.team.pooled(own), strict=True)
    skipped = sum(never_asked)
    by_kind: dict[str, list[float]] = {kind: [] for kind in (*EDIT_KINDS, *QUERY_TYPES)}
    for kind, result in zip(kinds, results, strict=True):
        score = result.score(rules) if result.rewards or result.judge else result.constraints
        by_kind.setdefault(kind, []).extend([score] if score is not None else [])
    if skipped == total:
        raise InputError(NONE_FITS)
    summary = summarise(results, list(dict.fromkeys([rules, *(RULE_SETS if both else ())])))
    # With no verified or judged query, all that there is to go by is constraints.
    headline = summary if summary["scored"] else summary["constraints"]
    if not headline["scored"]:
        raise ServiceError(f"no {split} query could be scored: {results[-1].unknown}")
    scores = [r.score(rules) if summary["scored"] else r.constraints for r in results]
    return {
        **{key: headline[key] for key in ("pass_at_1", "interval", "perfect")},
        "by_kind": {kind: float(np.mean(scores)) for kind, scores in by_kind.items() if scores},
        **{key: summary[key] for key in ("by_referent", "by_steps", "failure_modes")},
        "skipped": skipped,
        **{key: summary[key] for key in ("unknown", "faults")},
        **{key: headline[key] for key in ("unscored", "unscored_as_0")},
        **{key: summary[key]["pass_at_1"] for key in ("verified", "unverified", "constraints")},
        "capabilities": {name: each["rate"] for name, each in summary["capabilities"].items()},
        "by_rules": {name: each["pass_at_1"] for name, each in summary["by_rules"].items()},
        "collision_free": float(np.mean(free)),
        "cases": {
            result.id: (result.world, score)
            for result, score in zip(results, scores, strict=True)
            if score is not None
        },
    }
