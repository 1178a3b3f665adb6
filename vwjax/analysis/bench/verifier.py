"""All four checks, beside the plain-Python reference."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from vwjax.analysis.bench.timing import Timing, comparison, time_call
from vwjax.analysis.bench.workloads import DISTINCT_WORLDS, edited_worlds, repeated
from vwjax.sim.world import take
from vwjax.verifier.reference.run import prepared
from vwjax.verifier.rules import RULE_SETS, Rules, precision
from vwjax.verifier.verify import verify_in_chunks


def run(worlds: int, sizes: tuple[int, ...]) -> Iterator[dict[str, Any]]:
    """A case for each world size. Its figures are those of the rule set with the lower ratio."""
    for objects in sizes:
        batch, unit = edited_worlds(objects), f"ms per {worlds} worlds"
        by_rules = {
            name: comparison(
                f"verify-{objects}", *_time(batch, worlds, rules()), unit, "plain Python"
            )
            for name, rules in RULE_SETS.items()
        }
        slower = min(by_rules, key=lambda name: by_rules[name]["ratio"])
        keys = ("ours", "baseline", "ratio", "compile_s")
        details = {name: {key: each[key] for key in keys} for name, each in by_rules.items()}
        yield {**by_rules[slower], "rules": slower, "by_rules": details}


def _time(batch: Any, worlds: int, rules: Rules) -> tuple[Timing, Timing]:
    with precision(rules):
        inputs = jax.device_put(take(batch, repeated(worlds)))
        ours = time_call(lambda: verify_in_chunks(*inputs, rules))
        rewards = np.asarray(verify_in_chunks(*inputs, rules).reward)
    checks = [prepared(*take(batch, index), rules) for index in range(DISTINCT_WORLDS)]
    np.testing.assert_allclose(
        rewards, np.array([check().reward for check in checks])[repeated(worlds)]
    )
    # The batch repeats these worlds, and the reference's time is the sum over its worlds.
    each_once = time_call(lambda: [check() for check in checks])
    return ours, Timing(each_once.ms * worlds / DISTINCT_WORLDS, 0)
