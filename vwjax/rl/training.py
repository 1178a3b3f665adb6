"""Runs the stages in order, evaluating after each, and resumes where a checkpoint left off."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax

from vwjax.agent.episode import Episode
from vwjax.data.library import builtin_library
from vwjax.data.library_files import read_library
from vwjax.files import write_json
from vwjax.rl.config import ImitationSettings, TrainConfig
from vwjax.rl.learner import begin_stage
from vwjax.rl.run_folder import FORMAT_VERSION, Progress, open_run
from vwjax.rl.stages import Stages

Record = dict[str, Any]

STAGES = {"warmup": "base", "sft": "sft", "grpo": "grpo"}  # and the name of each one's result
_RECENT_STEPS = 10
_SHOWN_EPISODES = 8


@dataclass(frozen=True)
class Outcome:
    summary: Record
    records: list[Record]
    cold_start_episodes: list[Episode]
    final_episodes: list[Episode]  # on the same test cases


def train(
    config: TrainConfig, out: str | Path, *, on_record: Callable[[Record], None] | None = None
) -> Record:
    """Trains in the folder `out`, or resumes there, and returns what `summary.json` holds.

    `on_record` is called with each new line of `metrics.jsonl`.
    """
    return run_stages(config, Path(out), on_record, time.monotonic()).summary


def run_stages(
    config: TrainConfig, out: Path, on_record: Callable[[Record], None] | None, started: float
) -> Outcome:
    """`started` is the `time.monotonic` from which this invocation's share of `wall_s` counts."""
    library = read_library(config.assets) if config.assets else builtin_library()
    with open_run(out, config) as folder:
        stages = Stages(config, folder.tokenizer(config, library), library)
        state, progress = folder.resume(begin_stage(stages.network.initial_weights(config.seed)))
        started -= progress.wall_s

        def log(record: Record) -> None:
            progress.wall_s = round(time.monotonic() - started, 2)
            folder.log({**record, "time_s": stages.stopwatch.lap(), "wall_s": progress.wall_s})
            if on_record:
                on_record(folder.records[-1])

        for stage, result in list(STAGES.items())[progress.stages_done :]:
            if progress.step == 0:
                state = begin_stage(state.weights)
            while not _finished(config, stage, progress.step, folder.records):
                state, metrics = getattr(stages, stage)(state, progress.step)
                progress.step += 1
                log({"stage": stage, "step": progress.step, **metrics})
                if progress.step % config.checkpoint_every == 0:
                    folder.save(state, progress)
            scores = stages.evaluate(state.weights)
            log({"stage": "eval", "of": result, **scores})
            progress.results[result] = {**scores, "steps": progress.step}
            progress.stages_done, progress.step = progress.stages_done + 1, 0
            folder.save(state, progress)

        summary = _summary(config, progress, sum(x.size for x in jax.tree.leaves(state.weights)))
        write_json(out / "summary.json", summary)
        shown = min(_SHOWN_EPISODES, config.eval.cases, config.sampler_batch)
        before, after = (stages.play_test(w, 0, shown) for w in (state.reference, state.weights))
        return Outcome(summary, folder.records, before, after)


def _finished(config: TrainConfig, stage: str, step: int, records: list[Record]) -> bool:
    settings = getattr(config, stage)
    if isinstance(settings, ImitationSettings) and step >= _RECENT_STEPS:
        recent = sum(record["accuracy"] for record in records[-_RECENT_STEPS:]) / _RECENT_STEPS
        if recent >= settings.stop_at_accuracy:
            return True
    return step >= settings.steps


def _summary(config: TrainConfig, progress: Progress, parameters: int) -> Record:
    measures = ("pass_at_1", "perfect", "by_kind", "steps")
    return {
        "version": FORMAT_VERSION,
        "rules": config.episode.rules,
        **{key: {name: each[key] for name, each in progress.results.items()} for key in measures},
        "eval_cases": config.eval.cases,
        "parameters": parameters,
        "wall_s": progress.wall_s,
    }
