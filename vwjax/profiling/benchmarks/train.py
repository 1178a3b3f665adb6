"""Times training, and sets it beside its baselines."""

import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from vwjax.profiling.benchmarks.grpo_steps import cold_start, time_steps
from vwjax.profiling.benchmarks.timing import BenchmarkLine, Timing, comparison, peak_gb
from vwjax.profiling.benchmarks.trl_grpo import beside_trl
from vwjax.profiling.benchmarks.vllm_sampling import beside_vllm
from vwjax.render.cameras import VIEWS
from vwjax.rl.assembly import Assembly, write_description
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.config.train import TrainConfig, load_config
from vwjax.rl.grpo import grpo_step
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.placement import Placement
from vwjax.rl.learning.updates import RowsByUpdate, update_weights
from vwjax.rl.learning.work import OPERATIONS, share_of_peak
from vwjax.rl.plan.typical_group import typical_group
from vwjax.rl.tasks import Tasks
from vwjax.rl.trainer import StepResult
from vwjax.rl.training import Run
from vwjax.utils.errors import InputError
from vwjax.utils.settings import with_overrides

Comparison = Literal[
    "prefix-sharing", "prefix-sharing-paper", "grpo-step-trl", "sample-smolvlm", "grpo-step-smolvlm"
]

ENVIRONMENT = ("parse", "step", "verify", "render", "observe")
_PAPERS_VIEW = {"width": 1280, "height": 704}  # 880 tokens
_WITH_THE_PAPERS_TOOLS = {
    "max_reply_tokens": 104,
    "episode": {"selectors": False, "request_last": False},
    "sft": {"batch": 5, "requests_a_world": 1, "stop_at_accuracy": 0.25},
}
_PAPERS_LENGTHS = {
    "episode": {"views": VIEWS, "mosaic": False},
    "learner": {"pack_tokens": 0},
    "grpo": {"group_size": 8},
    "max_episode_tokens": 8192,
    "micro_batch": 1,
}
_MOST_TRL_PROMPTS = 64  # or one of its steps would take minutes
_SMOLVLM_STEP_PROMPTS = 8  # TRL takes minutes over a step of the preset's 16


def run(
    config: TrainConfig, steps: int, comparisons: Sequence[Comparison], vllm: Path
) -> Iterator[BenchmarkLine]:
    """Yields the preset's own line, and then one for each comparison. Each times `steps` that
    compile nothing, and gives the time spent compiling apart. `vllm` is vLLM's environment."""
    if steps < 1:
        raise InputError("--steps must be at least 1")
    episodes = config.grpo.prompts * config.grpo.group_size
    with cold_start(config) as started:
        ours, peak = time_steps(started, steps), peak_gb()
        yield {
            "case": f"train-{episodes}",
            "episodes_per_s": round(1e3 * episodes / ours.timing.ms, 1),
            "step_s": round(ours.timing.ms / 1e3, 3),
            "compile_s": round(ours.timing.compile_s, 2),
            **ours.of_peak,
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
        prompts = min(config.grpo.prompts, _MOST_TRL_PROMPTS)
        plain = {
            "episode": {"views": (), "max_turns": 1},
            "grpo": {"prompts": prompts, "updates": 1},
        }
        with cold_start(with_overrides(config, plain)) as started:
            yield beside_trl("grpo-step-trl", started, steps, (64, 16, 256), prompts)
    if {"sample-smolvlm", "grpo-step-smolvlm"} & set(comparisons):
        preset = with_overrides(load_config("smolvlm-cpu"), _WITH_THE_PAPERS_TOOLS)
        halved = with_overrides(preset, {"grpo": {"prompts": _SMOLVLM_STEP_PROMPTS}})
        with cold_start(halved) as started:
            if "sample-smolvlm" in comparisons:
                yield beside_vllm("sample-smolvlm", started, steps, preset.grpo.prompts, vllm)
            if "grpo-step-smolvlm" in comparisons:
                yield beside_trl("grpo-step-smolvlm", started, steps, (2, 8), trial_prompts=1)


def _timing(seconds: Sequence[float]) -> Timing:
    first, mean = seconds[0], statistics.fmean(seconds[1:])
    return Timing(1e3 * mean, max(first - mean, 0))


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
    operations = {}
    for learner in [shared, unshared] * (steps + 1):
        begun, before = time.perf_counter(), OPERATIONS.total
        state, _ = update_weights(learner, state, rows, settings, 0)
        seconds[learner].append(time.perf_counter() - begun)
        operations[learner] = OPERATIONS.total - before
    ours, baseline = map(_timing, seconds.values())
    share = share_of_peak(operations[shared], ours.ms / 1e3, shared.network.execution.dtype)
    line = comparison(case, ours, baseline, "ms of updates", "each episode read whole")
    return state, line | {"share_of_peak": share}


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
