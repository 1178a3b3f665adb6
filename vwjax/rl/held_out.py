"""Scores the policy during a run, on the validation split or the reported one."""

import numpy as np

from vwjax.agent.episode import Policy
from vwjax.data.case import EDIT_KINDS
from vwjax.data.query_types import TYPE_NAMES
from vwjax.data.tasks.edits import Split
from vwjax.rl.prompts import NONE_FITS, was_never_asked
from vwjax.rl.sampling.sampler import Sampler
from vwjax.scoring.assessment import assess
from vwjax.scoring.result import Result
from vwjax.scoring.summary import for_pass_at_1, summarise
from vwjax.utils.errors import InputError, ServiceError
from vwjax.utils.files import JsonObject
from vwjax.verifier.rules import RULE_SETS


def evaluate(sampler: Sampler, split: Split, policy: Policy | None = None) -> JsonObject:
    """Scores a split as `vwjax eval` does, with one rollout for each query. The model plays, unless
    another `policy` is given. The key `cases` has each case's world and score, by its id."""
    tasks = sampler.tasks
    rules, both = tasks.config.episode.rules, tasks.config.eval.both_rules
    own: dict[int, tuple[Result, str, bool, bool]] = {}
    with sampler.together():
        for places in sampler.held_out_share(split):
            episodes = sampler.play_held_out(split, places, policy)
            with sampler.timed("judge" if tasks.judge else "verify"):
                assessed = assess(episodes, tasks.judge, both_rules=both, stop_at_cap=True)
            for place, episode, result in zip(places, episodes, assessed, strict=True):
                kind = tasks.source._kind_of(episode.case)
                is_free = bool(episode.verdict and episode.verdict.collision_pass)
                own[place] = result, kind, is_free, was_never_asked(episode)
        results, kinds, free, never_asked = zip(*sampler.pooled(own), strict=True)
    skipped = sum(never_asked)
    by_kind: dict[str, list[float]] = {kind: [] for kind in (*EDIT_KINDS, *TYPE_NAMES)}
    for kind, result in zip(kinds, results, strict=True):
        score = result.score(rules) if result.rewards or result.judge else result.constraints
        by_kind.setdefault(kind, []).extend([score] if score is not None else [])
    if skipped == len(results):
        raise InputError(NONE_FITS)
    summary = summarise(results, list(dict.fromkeys([rules, *(RULE_SETS if both else ())])))
    if not summary["scored"]:
        raise ServiceError(f"no {split} query could be scored: {results[-1].unknown}")
    covered, measure = for_pass_at_1(results, rules)
    return {
        **{key: summary[key] for key in ("pass_at_1", "pass_at_1_of", "interval", "perfect")},
        "by_kind": {kind: float(np.mean(scores)) for kind, scores in by_kind.items() if scores},
        **{key: summary[key] for key in ("by_referent", "by_steps", "failure_modes")},
        **{key: summary[key] for key in ("by_level", "by_assets", "twins") if summary["by_level"]},
        "skipped": skipped,
        **{key: summary[key] for key in ("unknown", "faults", "unscored", "unscored_as_0")},
        **{key: summary[key]["pass_at_1"] for key in ("verified", "unverified", "constraints")},
        "capabilities": {name: each["rate"] for name, each in summary["capabilities"].items()},
        "by_rules": {name: each["pass_at_1"] for name, each in summary["by_rules"].items()},
        "collision_free": float(np.mean(free)),
        "cases": {r.id: (r.world, score) for r in covered if (score := measure(r)) is not None},
    }
