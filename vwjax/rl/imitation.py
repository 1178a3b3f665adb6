"""One step of each supervised stage: the copying warm-up, and the SFT cold start."""

from collections.abc import Sequence

import numpy as np

from vwjax.rl.config.stages import ImitationSettings
from vwjax.rl.config.train import episode_at
from vwjax.rl.demo.copy_task import copy_rows
from vwjax.rl.learning.learner import LearnerState
from vwjax.rl.learning.objectives import Imitation
from vwjax.rl.learning.rows import TokenRow, episode_rows, in_order
from vwjax.rl.prompts import Conversation
from vwjax.rl.sampling.rollouts import NONE_FITS, Rollouts
from vwjax.rl.tasks import Stream
from vwjax.rl.trainer import StepResult, Trainer
from vwjax.utils.errors import InputError

_BYTE_TOKENS = 256


def warmup_step(trainer: Trainer, state: LearnerState, step: int) -> StepResult:
    settings, tokenizer = trainer.tasks.config.warmup, trainer.rollouts.prompter.chat.tokenizer
    words = np.arange(_BYTE_TOKENS, tokenizer.vocab_size, dtype=np.int32)
    rows = copy_rows(settings.batch, words, trainer.tasks.random(Stream.WARMUP, step))
    return _imitate(trainer, state, rows, settings, step, at_once=settings.batch)


def sft_step(trainer: Trainer, state: LearnerState, step: int) -> StepResult:
    settings = trainer.tasks.config.sft
    rows = trainer.run(demonstrations, step, "data")
    if step + 1 < settings.steps:
        trainer.start_early(demonstrations, step + 1)
    return _imitate(trainer, state, rows, settings, step)


def demonstrations(rollouts: Rollouts, step: int) -> list[TokenRow]:
    """Returns an SFT step's rows, from stored trajectories or else from the teacher's episodes."""
    tasks, config = rollouts.tasks, rollouts.tasks.config
    share, shown = rollouts.team.share(config.sft.batch), episode_at(config, "sft", step)
    places = [step * config.sft.batch + number for number in share]
    with rollouts.timed("data"):
        episodes: Sequence[Conversation] = tasks.trajectories(places, shown)
        cases = [] if episodes else tasks.cases_at("sft", places)
    if cases:
        episodes = rollouts.batch(cases, shown).play(rollouts.teacher)
    with rollouts.timed("data"):
        own = episode_rows(episodes, rollouts.prompter_for(shown), numbers=share)
        if rows := in_order(rollouts.team.gathered(own)):
            return rows
    raise InputError(NONE_FITS)


def _imitate(
    trainer: Trainer,
    state: LearnerState,
    rows: list[TokenRow],
    settings: ImitationSettings,
    step: int,
    at_once: int | None = None,
) -> StepResult:
    with trainer.stopwatch("learn"):
        batches = trainer.learner.batches(rows, at_once=at_once)
        state, metrics = trainer.learner.update(Imitation(), state, batches, settings, step)
    return state, {"accuracy": metrics.pop("exact_rows") / len(rows), **metrics}
