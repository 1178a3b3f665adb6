"""Titles in words for the curves of `metrics.jsonl`, whose keys are like `grpo.reward`."""

_STAGES = {"warmup": "Warm-up", "sft": "SFT", "grpo": "GRPO", "val": "Validation", "test": "Test"}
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


def title_of(key: str) -> str:
    stage, _, measure = key.partition(".")
    table, _, entry = measure.partition(".")
    words = _MEASURES.get(measure) or (
        _TABLES[table].format(entry) if table in _TABLES else measure
    )
    return f"{_STAGES.get(stage, stage)}: {words.replace('_', ' ').replace('.', ', ')}"
