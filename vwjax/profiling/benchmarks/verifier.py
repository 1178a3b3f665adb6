"""All four checks, beside the plain-Python reference."""

from collections.abc import Iterator

import jax
import numpy as np

from vwjax.profiling.benchmarks.timing import BenchmarkLine, Timing, comparison, time_calls
from vwjax.profiling.benchmarks.workloads import edited_worlds, repeats
from vwjax.sim.world import World, take
from vwjax.verifier.criteria import Criteria
from vwjax.verifier.reference.run import prepared
from vwjax.verifier.rules import RULE_SETS, Rules, precision
from vwjax.verifier.verify import resolve_backend, verify_on_device


def run(worlds: int, sizes: tuple[int, ...]) -> Iterator[BenchmarkLine]:
    """A case for each world size. Its figures are those of the rule set with the lower ratio."""
    for objects in sizes:
        batch, copies = edited_worlds(worlds, objects), repeats(worlds, objects)
        unit = f"ms per {worlds} worlds"
        by_rules = {
            name: comparison(f"verify-{objects}", *_time(batch, copies, rules()), unit, "Python")
            for name, rules in RULE_SETS.items()
        }
        slower = min(by_rules, key=lambda name: by_rules[name]["ratio"])
        keys = ("ours", "baseline", "ratio", "compile_s")
        yield {
            **by_rules[slower],
            "backend": resolve_backend("auto"),
            "worlds_per_s": round(worlds / max(row["ours"] for row in by_rules.values()) * 1e3),
            "rules": slower,
            "by_rules": {name: {key: row[key] for key in keys} for name, row in by_rules.items()},
        }


def _time(
    batch: tuple[World, World, Criteria], copies: np.ndarray, rules: Rules
) -> tuple[Timing, Timing]:
    checks = [prepared(*take(batch, index), rules=rules) for index in range(copies.max() + 1)]
    with precision(rules):
        inputs = (*jax.device_put(batch), rules, resolve_backend("auto"))
        ours, distinct_once = time_calls(
            lambda: verify_on_device(*inputs), lambda: [check() for check in checks]
        )
        rewards = np.asarray(verify_on_device(*inputs).reward)
    np.testing.assert_allclose(rewards, np.array([check().reward for check in checks])[copies])
    # The batch repeats these worlds, and the reference's time is the sum over its worlds.
    return ours, distinct_once.scaled(len(copies) / len(checks))
