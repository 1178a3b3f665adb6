"""Times whole GRPO steps. They follow the real cold start, since an untrained policy edits
nothing."""

import itertools
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from vwjax.profiling.benchmarks.timing import BenchmarkLine, Timing, comparison, peak_gb
from vwjax.profiling.benchmarks.trl_grpo import micro_batches, trl_steps
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.grpo import grpo_step
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.updates import RowsByUpdate, update_weights
from vwjax.rl.trainer import StepResult
from vwjax.rl.training import Run, open_run
from vwjax.utils.errors import InputError
from vwjax.utils.settings import with_overrides

Comparison = Literal["prefix-sharing", "large-batch-levers", "grpo-step-trl"]

ENVIRONMENT = ("parse", "step", "verify", "render", "observe")
_WITHOUT_LEVERS = {
    "episode": {"mosaic": False, "changes_only": False, "done_tag": False},
    "learner": {
        "share_prefixes": False,
        "vision_cache_mb": 0,
        "pack_tokens": 0,
        "fused_attention": False,
    },
    "micro_batch": TrainConfig().micro_batch,
    "sampler_batch": TrainConfig().sampler_batch,
}
_MOST_UNTIMED_STEPS = 20  # a run that still compiles after these is timed as it is
_MOST_TRL_PROMPTS = 64  # or one of its steps would take minutes


@dataclass(frozen=True)
class _Steps:
    """Means over the steps that compiled nothing."""

    timing: Timing
    shares: dict[str, float]  # of the time, by activity
    reward: float


def run(
    config: TrainConfig, steps: int, comparisons: Sequence[Comparison]
) -> Iterator[BenchmarkLine]:
    """Yields the preset's own line, and then one for each comparison. Each times `steps` that
    compile nothing, and gives the time spent compiling apart."""
    if steps < 1:
        raise InputError("--steps must be at least 1")
    # An overlapped rollout would not be timed at all.
    own = {"grpo": {"overlap": False}, "eval": {"cases": 1, "every": None}}
    config = with_overrides(config, own | {"checkpoint_every": 2**31})
    episodes = config.grpo.prompts * config.grpo.group_size
    with _cold_start(config) as started:
        ours, peak = _grpo_steps(started, steps), peak_gb()
        yield {
            "case": f"train-{episodes}",
            "episodes_per_s": round(1e3 * episodes / ours.timing.ms, 1),
            "step_s": round(ours.timing.ms / 1e3, 3),
            "compile_s": round(ours.timing.compile_s, 2),
            "shares": ours.shares,
            "environment_share": round(sum(ours.shares.get(each, 0) for each in ENVIRONMENT), 4),
            "reward": ours.reward,
            "peak_gb": peak,
        }
        if "prefix-sharing" in comparisons:
            yield _prefix_sharing(started, steps)
    if "large-batch-levers" in comparisons:
        with _cold_start(with_overrides(config, _WITHOUT_LEVERS)) as started:
            plain = _grpo_steps(started, steps)
        against = "with no speed-ups"
        row = comparison("large-batch-levers", ours.timing, plain.timing, "ms a step", against)
        yield row | {"reward": ours.reward, "baseline_reward": plain.reward, "peak_gb": peak}
    if "grpo-step-trl" in comparisons:
        yield _beside_trl(config, steps)


@contextmanager
def _cold_start(config: TrainConfig) -> Iterator[Run]:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_run(config, Path(folder), time.monotonic()) as started,
    ):
        started.finish_stage("warmup")
        started.finish_stage("sft")
        started.begin_stage()
        yield started


def _timing(seconds: Sequence[float]) -> Timing:
    first, mean = seconds[0], statistics.fmean(seconds[1:])
    return Timing(1e3 * mean, max(first - mean, 0))


def _grpo_steps(started: Run, steps: int) -> _Steps:
    """Times `steps` GRPO steps that compile nothing. The first few each meet new shapes, and are
    left out."""
    rewards, spent, total, compiling = list[float](), Counter[str](), 0.0, 0.0
    for step in itertools.count():
        begun = time.perf_counter()
        started.state, metrics = grpo_step(started.trainer, started.state, step)
        seconds, lap = time.perf_counter() - begun, started.trainer.timed.lap()
        if not step or (lap.get("compile") and step < _MOST_UNTIMED_STEPS):
            compiling += lap.get("compile", 0)
            continue
        rewards.append(metrics.get("reward", 0))
        spent.update(lap)
        total += seconds
        if len(rewards) == steps:
            break
    times = {**spent, "other": max(total - spent.total(), 0)}
    shares = {activity: round(taken / total, 4) for activity, taken in times.items()}
    timing = Timing(1e3 * total / steps, compiling)
    return _Steps(timing, shares, round(statistics.fmean(rewards), 4))


def _prefix_sharing(started: Run, steps: int) -> BenchmarkLine:
    """Times one step's updates with and without sharing. Both read identical episodes only once."""
    shared = started.trainer.learner
    unshared = replace(shared, batcher=replace(shared.batcher, tree_tokens=0))
    seconds: dict[Learner, list[float]] = {shared: [], unshared: []}

    def update_both_ways(
        _: Learner, state: LearnerState, rows: RowsByUpdate, settings: GrpoSettings, step: int
    ) -> StepResult:
        for learner in [shared, unshared] * (steps + 1):
            begun = time.perf_counter()
            state, means = update_weights(learner, state, rows, settings, step)
            seconds[learner].append(time.perf_counter() - begun)
        return state, means

    started.state, _ = grpo_step(started.trainer, started.state, steps + 1, update_both_ways)
    ours, baseline = map(_timing, seconds.values())
    return comparison("prefix-sharing", ours, baseline, "ms of updates", "each episode read whole")


def _beside_trl(config: TrainConfig, steps: int) -> BenchmarkLine:
    """Times whole steps against TRL, with one turn and no views, which spares TRL its tool loop and
    its image processor."""
    prompts = min(config.grpo.prompts, _MOST_TRL_PROMPTS)
    episodes = prompts * config.grpo.group_size
    plain = {"episode": {"views": (), "max_turns": 1}, "grpo": {"prompts": prompts, "updates": 1}}
    with _cold_start(with_overrides(config, plain)) as started:
        tried = {size: trl_steps(started, steps + 1, size) for size in micro_batches(episodes)}
        ours = _grpo_steps(started, steps)
    timings = {size: _timing(seconds) for size, (seconds, _) in tried.items()}
    fastest = min(timings, key=lambda size: timings[size].ms)
    return comparison(
        "grpo-step-trl", ours.timing, timings[fastest], "ms a step", "GRPOTrainer"
    ) | {
        "episodes": episodes,
        "reward": ours.reward,
        "baseline_reward": round(tried[fastest][1], 4),
        "baseline_by_micro_batch": {size: round(each.ms) for size, each in timings.items()},
    }
