"""A curriculum that follows the policy: how often training draws each bucket of cases.

It keeps no state of its own. A step's mix follows from the logged results of the steps before it,
so a resumed run repeats an unbroken one.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vwjax.data.sources.buckets import Bucket
from vwjax.rl.config.train import DataSettings
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.parts import Part, open_part

_STEPS_RECALLED = 50


def uncertain(buckets: Sequence[Bucket], floor: float = 0.02) -> list[float]:
    """Weights each bucket by the variance of its success, p (1 - p), as LILO does (Foster et al.,
    2025). `floor` is added, so that a bucket that is always or never solved is still tried."""
    rates = [(each.successes + 0.5) / (each.attempts + 1) for each in buckets]
    return [rate * (1 - rate) + floor for rate in rates]


def open_rule(data: DataSettings) -> Part | None:
    if data.curriculum is None:
        return None
    named = (data.curriculum, data.curriculum_options, {"uncertain": uncertain})
    return open_part("data.curriculum", *named, ("buckets",), values=("stage", "step"))


@dataclass
class Curriculum:
    rule: Part
    records: Sequence[JsonObject] = field(default_factory=list)  # the run's log, as it grows

    def shares(self, buckets: Sequence[Bucket], stage: str, step: int) -> np.ndarray:
        """Returns each bucket's share of a step, which counts from 0. The step just before is left
        out, since this one's cases may be made while that is learnt."""
        attempts, successes = Counter[str](), Counter[str]()
        for record in reversed(self.records):
            if record["stage"] == stage and record["step"] < step:
                if record["step"] < step - _STEPS_RECALLED:
                    break
                for name, rate in record["mix_success"].items():
                    attempts[name] += record["mix"][name]
                    successes[name] += record["mix"][name] * rate
        known = [
            replace(b, attempts=attempts[b.name], successes=successes[b.name]) for b in buckets
        ]
        given = self.rule(known, stage=stage, step=step)
        try:
            weights = np.array(given, float).reshape(len(buckets))
        except (TypeError, ValueError):
            weights = np.full(1, np.nan)
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise InputError(
                f"{self.rule.place}: it must return a weight for each of the {len(buckets)} "
                "buckets. None may be negative, and one must be above 0"
            )
        return weights / weights.sum()


def mix_metrics(drawn: Sequence[Bucket], successes: Iterable[float]) -> JsonObject:
    """Returns the number of a step's cases from each bucket, and their mean success. A success of
    NaN is unknown."""
    known: dict[str, list[float]] = {}
    for bucket, success in zip(drawn, successes, strict=False):
        known.setdefault(bucket.name, []).extend([] if np.isnan(success) else [success])
    means = {name: float(np.mean(each)) for name, each in sorted(known.items()) if each}
    counts = dict(sorted(Counter(each.name for each in drawn).items()))
    return {"mix": counts, "mix_success": means} if drawn else {}
