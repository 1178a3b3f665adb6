"""Whole GRPO steps. They follow the real cold start, since an untrained policy edits nothing."""

import tempfile
from typing import Any

from vwjax.analysis.bench.timing import Row, peak_gb
from vwjax.errors import InputError
from vwjax.rl.config import TrainConfig
from vwjax.rl.training import train
from vwjax.settings import with_overrides

ENVIRONMENT = ("parse", "step", "verify", "render", "observe")


def run(config: TrainConfig, steps: int) -> Row:
    """Times `steps` after a first, which compiles."""
    if steps < 1:
        raise InputError("--steps must be at least 1")
    # A save would be timed with the step after it, and an overlapped rollout not at all.
    grpo = {"steps": steps + 1, "overlap": False}
    config = with_overrides(config, {"grpo": grpo, "checkpoint_every": 2**31})
    records: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as folder:
        train(config, folder, on_record=records.append)
    first, *timed = (record for record in records if record["stage"] == "grpo")

    seconds, spent = timed[-1]["wall_s"] - first["wall_s"], dict[str, float]()
    for record in timed:
        for activity, taken in record["time_s"].items():
            spent[activity] = spent.get(activity, 0) + taken
    spent["other"] = max(seconds - sum(spent.values()), 0)
    episodes = config.grpo.prompts * config.grpo.group_size
    return {
        "case": f"train-{episodes}",
        "episodes_per_s": round(episodes * steps / seconds, 1),
        "step_s": round(seconds / steps, 3),
        "shares": {activity: round(taken / seconds, 4) for activity, taken in spent.items()},
        "environment_share": round(sum(spent.get(each, 0) for each in ENVIRONMENT) / seconds, 4),
        "reward": round(sum(record.get("reward", 0) for record in timed) / steps, 4),
        "peak_gb": peak_gb(),
    }
