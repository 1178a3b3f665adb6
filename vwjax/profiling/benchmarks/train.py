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

import numpy as np

from vwjax.profiling.benchmarks.timing import BenchmarkLine, Timing, comparison, peak_gb
from vwjax.profiling.benchmarks.trl_grpo import micro_batches, trl_steps
from vwjax.render.cameras import VIEWS
from vwjax.rl.assembly import Assembly, write_description
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.grpo import grpo_step
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.placement import Placement
from vwjax.rl.learning.updates import RowsByUpdate, update_weights
from vwjax.rl.plan.typical_group import typical_group
from vwjax.rl.tasks import Tasks
from vwjax.rl.trainer import StepResult
from vwjax.rl.training import Run, open_run
from vwjax.utils.errors import InputError
from vwjax.utils.settings import with_overrides

Comparison = Literal["prefix-sharing", "prefix-sharing-paper", "grpo-step-trl"]

ENVIRONMENT = ("parse", "step", "verify", "render", "observe")
_PAPERS_VIEW = {"width": 1280, "height": 704}  # 880 tokens
_PAPERS_LENGTHS = {
    "episode": {"views": VIEWS, "mosaic": False},
    "learner": {"pack_tokens": 0},
    "grpo": {"group_size": 8},
    "max_episode_tokens": 8192,
    "micro_batch": 1,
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
    if "prefix-sharing-paper" in comparisons:
        yield _at_the_papers_lengths(config, steps)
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


def _both_ways(
    case: str,
    shared: Learner,
    state: LearnerState,
    rows: RowsByUpdate,
    settings: GrpoSettings,
    steps: int,
) -> tuple[LearnerState, BenchmarkLine]:
    """Times the same updates with and without sharing. Both read identical episodes only once."""
    unshared = replace(shared, batcher=replace(shared.batcher, tree_tokens=0))
    seconds: dict[Learner, list[float]] = {shared: [], unshared: []}
    for learner in [shared, unshared] * (steps + 1):
        begun = time.perf_counter()
        state, _ = update_weights(learner, state, rows, settings, 0)
        seconds[learner].append(time.perf_counter() - begun)
    ours, baseline = map(_timing, seconds.values())
    return state, comparison(case, ours, baseline, "ms of updates", "each episode read whole")


def _prefix_sharing(started: Run, steps: int) -> BenchmarkLine:
    """Times the updates of one real step."""
    line: BenchmarkLine = {}

    def update(
        learner: Learner, state: LearnerState, rows: RowsByUpdate, settings: GrpoSettings, _: int
    ) -> StepResult:
        state, found = _both_ways("prefix-sharing", learner, state, rows, settings, steps)
        line.update(found)
        return state, {}

    started.state, _ = grpo_step(started.trainer, started.state, steps + 1, update)
    return line


def _at_the_papers_lengths(config: TrainConfig, steps: int) -> BenchmarkLine:
    """Times an update on two made-up groups. Its cost does not depend on the weights, so it needs
    no cold start."""
    config = with_overrides(with_overrides(config, _PAPERS_LENGTHS), {"episode": _PAPERS_VIEW})
    with tempfile.TemporaryDirectory() as folder:
        write_description(Path(folder), Tasks(config))
        assembly = Assembly(Path(folder), config, Placement())
        learner, weights = assembly.learner(), assembly.first_weights(trained=True)
    images, draw = assembly.chat.images, np.random.default_rng(0)
    pixels = draw.integers(0, 256, (2, len(VIEWS), *images.size[::-1], 3), np.uint8)
    size, state = config.grpo.group_size, learner.begin_stage(weights)
    rows = [
        replace(row, episodes=(size * group + number,))
        for group, own in enumerate(pixels)
        for number, row in enumerate(typical_group(own, images.tokens, images.token, size))
    ]
    _, line = _both_ways("prefix-sharing-paper", learner, state, [rows], config.grpo, steps)
    read = sum(len(tree.tokens) for tree in learner.batcher.trees(rows))
    return line | {"tokens": read, "baseline_tokens": sum(int(row.actions[-1]) for row in rows)}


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
