"""Titles and units for the measures of `metrics.jsonl`, whose keys are like `grpo.reward`, and
those of a summary."""

import re

_STAGES = {
    "warmup": "Warm-up",
    "sft": "SFT",
    "grpo": "GRPO",
    "val": "Validation",
    "test": "Test",
    "baseline": "Training",
}
_MEASURES = {
    "pass_at_1": "Pass@1",
    "perfect": "full marks",
    "accuracy": "episodes predicted exactly",
    "reward": "mean reward",
    "verifier_reward": "reward before shaping",
    "reply_tokens": "tokens per reply",
    "turns": "turns per episode",
    "cut_off_share": "share of replies cut off",
    "malformed_share": "share of calls malformed",
    "clipped_share": "share of tokens clipped",
    "mixed_groups": "share of groups with mixed rewards",
    "kl": "KL from the cold start",
    "sampler_kl": "KL between sampler and learner",
    "entropy": "entropy per token",
    "share_of_peak": "share of the machine's peak rate",
    "collision_free": "share free of collisions",
}
_TABLES = {
    "by_kind": "Pass@1 on {}",
    "by_rules": "Pass@1 under {}",
    "failure_modes": "failures by {}",
    "capabilities": "pass rate for {}",
    "reward_components": "reward component {}",
    "reward_by_task": "reward on {}",
    "time_s": "seconds for {}",
}
_SHARES = re.compile(
    r"pass_at_\w+|perfect|rate|accuracy|\w+_share|unscored_as_0|collision_free|mixed_groups|"
    r"verified|unverified|constraints|constraints_met|capabilities|by_(kind|rules)|"
    r"(hit|precision|ndcg)_at_\d+|g2_over_g1|share_of_peak"
)
_COUNTS = {"scored", "unknown", "unscored"}


def is_share(key: str) -> bool:
    """Whether a dotted key names a share of cases. A user's own is one if it ends in `_share`."""
    parts = key.split(".")
    return parts[-1] not in _COUNTS and any(map(_SHARES.fullmatch, parts))


def is_seconds(key: str) -> bool:
    return any(part.endswith("_s") for part in key.split("."))


def title_of(key: str) -> str:
    stage, _, measure = key.partition(".")
    table, _, entry = measure.partition(".")
    words = _MEASURES.get(measure) or (
        _TABLES[table].format(entry) if table in _TABLES else measure
    )
    return f"{_STAGES.get(stage, stage)}: {words.replace('_', ' ').replace('.', ', ')}"
