"""One step of each supervised stage: the copying warm-up, and the SFT cold start."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vwjax.data.sources.buckets import Bucket
from vwjax.rl.config.stages import ImitationSettings
from vwjax.rl.curriculum import mix_metrics
from vwjax.rl.demo.warmup_rows import copy_rows, sum_rows
from vwjax.rl.learning.learner import LearnerState
from vwjax.rl.learning.objectives import Imitation
from vwjax.rl.learning.rows import TokenRow
from vwjax.rl.prompts import NONE_FITS
from vwjax.rl.tasks import Stream
from vwjax.rl.trainer import StepResult, Trainer
from vwjax.utils.errors import InputError

_BYTE_TOKENS = 256
_WARMUP_ROWS = 32  # in a micro-batch, so that a larger batch uses more cores


def warmup_step(trainer: Trainer, state: LearnerState, step: int) -> StepResult:
    settings, episode = trainer.tasks.config.warmup, trainer.tasks.config.episode
    chat = trainer.sampler.prompters[episode.image_size].chat
    words = np.arange(_BYTE_TOKENS, chat.tokenizer.vocab_size, dtype=np.int32)
    draw, sums = trainer.tasks.random(Stream.WARMUP, step), int(settings.sums * settings.batch)
    rows = copy_rows(settings.batch - sums, words, draw) + sum_rows(sums, chat.text, draw)
    rows = [replace(row, episodes=(number,)) for number, row in enumerate(rows)]
    return _imitate(trainer, state, rows, settings, step, at_once=min(settings.batch, _WARMUP_ROWS))


def sft_step(trainer: Trainer, state: LearnerState, step: int) -> StepResult:
    if not (rows := trainer.sampler.demonstrations(step)):
        raise InputError(NONE_FITS)
    tasks, settings = trainer.tasks, trainer.tasks.config.sft
    drawn = [] if settings.trajectories else tasks.drawn("sft", tasks.places("sft", step), step)
    return _imitate(trainer, state, rows, settings, step, drawn=drawn)


def _imitate(
    trainer: Trainer,
    state: LearnerState,
    rows: list[TokenRow],
    settings: ImitationSettings,
    step: int,
    at_once: int | None = None,
    drawn: Sequence[Bucket] = (),
) -> StepResult:
    with trainer.timed("learn"):
        batches = trainer.learner.batches(rows, at_once=at_once)
        objective = Imitation(settings.batch)
        state, metrics = trainer.learner.update(objective, state, batches, settings, step)
    misses, exact = metrics.pop("misses"), np.full(settings.batch, np.nan)
    for row in rows:
        exact[list(row.episodes)] = misses[row.episodes[0]] == 0
    return state, {"accuracy": float(np.nanmean(exact)), **metrics, **mix_metrics(drawn, exact)}
