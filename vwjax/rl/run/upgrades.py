"""Gives a run's stored results the keys that releases have added since, so that the code which
reads them knows only the newest form."""

from vwjax.utils.files import JsonObject

_OF_A_STAGE: JsonObject = {
    **dict.fromkeys(("interval", "pass_at_1_of", "constraints", "unscored_as_0")),
    "unscored": 0,
    "by_referent": {},
    "by_steps": {},
}
_OF_A_RUN: JsonObject = {
    **dict.fromkeys(("grpo_gain", "teacher")),
    "unknown_rewards": 0,
    "strict_changes": {},
    "eval_split": "test",
}


def upgraded_scores(scores: JsonObject) -> JsonObject:
    """Upgrades the scores of one stage, as a checkpoint or `metrics.jsonl` has them."""
    return scores | {key: value for key, value in _OF_A_STAGE.items() if key not in scores}


def upgraded_summary(summary: JsonObject) -> JsonObject:
    """Upgrades a `summary.json`. One that did not time its work apart gets its whole time."""
    stages = summary.get("steps", ())
    by_stage = {key: dict.fromkeys(stages, value) for key, value in _OF_A_STAGE.items()}
    return _OF_A_RUN | by_stage | {"work_s": summary.get("wall_s")} | summary
