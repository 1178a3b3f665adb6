"""One step of GRPO. Read `grpo_step` first; the functions below it are its parts."""

from collections.abc import Callable, Sequence

import numpy as np

from vwjax.rl.advantages import advantages_of, are_mixed
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.config.train import episode_at
from vwjax.rl.curriculum import mix_metrics
from vwjax.rl.groups import Group, rewarded_groups, step_metrics
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.rows import episode_rows
from vwjax.rl.learning.updates import RowsByUpdate, update_weights
from vwjax.rl.rewards import turn_advantages
from vwjax.rl.run.kept_episodes import keep_groups
from vwjax.rl.tasks import Stream
from vwjax.rl.trainer import StepResult, Trainer

Update = Callable[[Learner, LearnerState, RowsByUpdate, GrpoSettings, int], StepResult]


def grpo_step(
    trainer: Trainer, state: LearnerState, step: int, update: Update = update_weights
) -> StepResult:
    """Draws cases, plays a group of rollouts on each, rewards them, and updates the weights.

    A benchmark or a test may pass its own `update`.
    """
    tasks, sampler, settings = trainer.tasks, trainer.sampler, trainer.tasks.config.grpo
    synced = sampler.load(state.weights)

    with sampler.together():
        cases = tasks.rl_cases(step)
        rollouts = sampler.play(cases, step)
        groups = sampler.pooled(rewarded_groups(rollouts, tasks, trainer.timed))
        metrics = step_metrics(tasks, groups)  # before refills, which would bias them
        drawn = tasks.drawn("rl", tasks.places("rl", step), step)
        metrics |= mix_metrics(drawn, (group.success for group in groups))
        if settings.refill_rounds:
            groups, metrics["refills"] = _refilled(trainer, groups, step)
        advantages = _advantages(trainer, groups, step)
        rows = _rows(trainer, groups, advantages, step)
        _keep_for_the_report(trainer, groups, advantages, step)
        metrics |= sampler.judge_usage()

    if settings.overlap and step + 1 < settings.steps:
        sampler.play_ahead(tasks.rl_cases(step + 1), step + 1)
    with trainer.timed("learn"):
        state, learnt = update(trainer.learner, state, rows, settings, step)

    metrics["mixed_groups"] = float(_have_advantages(groups, advantages).mean())
    return state, metrics | sampler.shares() | synced | {"staleness": rollouts.staleness} | learnt


def _refilled(trainer: Trainer, groups: list[Group], step: int) -> tuple[list[Group], int]:
    """Replaces groups whose rewards are all equal by mixed ones from further batches of cases, as
    DAPO does (Yu et al., arXiv:2503.14476). It also returns the number of batches played."""
    tasks, sampler, groups, rounds = trainer.tasks, trainer.sampler, list(groups), 0
    equal = [n for n, group in enumerate(groups) if not are_mixed(group.rewards[None])]
    while equal and rounds < tasks.config.grpo.refill_rounds:
        rounds += 1
        rollouts = sampler.play(tasks.rl_cases(step, rounds), step, rounds)
        for group in sampler.pooled(rewarded_groups(rollouts, tasks, trainer.timed)):
            if equal and are_mixed(group.rewards[None]):
                groups[equal.pop(0)] = group
    return groups, rounds


def _advantages(trainer: Trainer, groups: Sequence[Group], step: int) -> np.ndarray:
    """Returns each rollout's advantage [episodes], or under turn credit [episodes, turns]."""
    settings, rewards = trainer.tasks.config.grpo, np.stack([group.rewards for group in groups])
    if settings.shuffle_rewards:
        rewards = trainer.tasks.random(Stream.REWARD_SHUFFLE, step).permuted(rewards, axis=1)
    with trainer.timed("verify"):
        if settings.credit == "turn":
            potentials = [each for group in groups for each in group.potentials]
            return turn_advantages(potentials, rewards.ravel(), settings)
        return advantages_of(rewards, settings).ravel()


def _have_advantages(groups: Sequence[Group], advantages: np.ndarray) -> np.ndarray:
    """Returns a mask of the groups in which any advantage is not 0."""
    return np.count_nonzero(advantages.reshape(len(groups), -1), axis=1) > 0


def _rows(
    trainer: Trainer, groups: Sequence[Group], advantages: np.ndarray, step: int
) -> RowsByUpdate:
    """Turns the rollouts into rows of tokens, and shares the groups among the step's updates."""
    config, sampler = trainer.tasks.config, trainer.sampler
    is_kept = _have_advantages(groups, advantages) | (not config.grpo.drop_equal_groups)
    own = {
        number * config.grpo.group_size + sample: episode
        for number, group in enumerate(groups)
        for sample, episode in enumerate(group.episodes)
        if is_kept[number] and not np.isnan(group.rewards[sample])
    }
    prompter, by_update = sampler.prompters[episode_at(config, "grpo", step).image_size], []
    for part in np.split(np.arange(len(advantages)), config.grpo.updates):
        kept = [number for number in part.tolist() if number in own]
        with trainer.timed("data"):
            rows = episode_rows([own[n] for n in kept], prompter, advantages[kept].tolist(), kept)
        by_update.append(sampler.pooled_rows(rows))
    return list(filter(None, by_update))


def _keep_for_the_report(
    trainer: Trainer, groups: Sequence[Group], advantages: np.ndarray, step: int
) -> None:
    log = trainer.tasks.config.log
    if trainer.out and log.rollouts_every and (step + 1) % log.rollouts_every == 0:
        with trainer.timed("log"):
            keep_groups(trainer.out, step + 1, groups, advantages, log.rollout_groups)
