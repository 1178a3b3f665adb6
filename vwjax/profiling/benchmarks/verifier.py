"""Times all four checks against the plain Python reference."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from vwjax.profiling.benchmarks.timing import BenchmarkLine, Timing, comparison, time_calls
from vwjax.profiling.benchmarks.workloads import edited_worlds, repeats
from vwjax.sim.world import World, take
from vwjax.verifier.criteria import Criteria
from vwjax.verifier.reference.run import prepared
from vwjax.verifier.rules import RULE_SETS, Rules, precision
from vwjax.verifier.verify import resolve_backend, shapes_under, verify_on_device


def run(worlds: int, sizes: tuple[int, ...]) -> Iterator[BenchmarkLine]:
    """Yields a case for each world size with the default back end, and another with `xla`. A
    case's figures are those of the rule set with the lower ratio."""
    for objects in sizes:
        batch, copies = edited_worlds(worlds, objects), repeats(worlds, objects)
        backends = {f"verify-{objects}": resolve_backend("auto"), f"verify-xla-{objects}": "xla"}
        timed = {
            name: _time(batch, copies, rules(), list(backends.values()))
            for name, rules in RULE_SETS.items()
        }
        for case, backend in backends.items():
            by_rules = {
                name: comparison(case, ours[backend], python, f"ms per {worlds} worlds", "Python")
                for name, (ours, python) in timed.items()
            }
            slower = min(by_rules, key=lambda name: by_rules[name]["ratio"])
            keys = ("ours", "baseline", "ratio", "compile_s")
            yield {
                **by_rules[slower],
                "backend": backend,
                "worlds_per_s": round(worlds / max(row["ours"] for row in by_rules.values()) * 1e3),
                "rules": slower,
                "by_rules": {name: {k: row[k] for k in keys} for name, row in by_rules.items()},
            }


def _time(
    batch: tuple[World, World, Criteria], copies: np.ndarray, rules: Rules, backends: list[str]
) -> tuple[dict[str, Timing], Timing]:
    """Returns the time of each back end, and that of plain Python."""
    checks = [prepared(*take(batch, index), rules=rules) for index in range(copies.max() + 1)]
    expected = np.array([check().reward for check in checks])[copies]
    with precision(rules):
        inputs = jax.device_put((*batch, shapes_under(rules, *batch[:2])))
        calls = {each: partial(verify_on_device, *inputs, rules, each) for each in backends}
        *ours, distinct_once = time_calls(*calls.values(), lambda: [check() for check in checks])
        for call in calls.values():
            np.testing.assert_allclose(call().reward, expected)
    # The batch repeats these worlds, and the reference's time is the sum over its worlds.
    return dict(zip(calls, ours, strict=True)), distinct_once.scaled(len(copies) / len(checks))
