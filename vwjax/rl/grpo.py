"""One step of GRPO. Read `grpo_step` first; the functions below it are its parts."""

from collections.abc import Callable, Sequence

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.rl.advantages import advantages_of, are_mixed
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.config.train import episode_at
from vwjax.rl.groups import Group, groups_of, step_metrics
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.rows import episode_rows
from vwjax.rl.learning.updates import RowsByUpdate, update_weights
from vwjax.rl.rewards import raw_rewards, shaped_rewards, turn_advantages
from vwjax.rl.sampling.prompts import Prompter
from vwjax.rl.sampling.rollouts import Rollouts
from vwjax.rl.tasks import Stream
from vwjax.rl.trainer import StepResult, Trainer
from vwjax.utils.files import JsonObject

Update = Callable[[Learner, LearnerState, RowsByUpdate, GrpoSettings, int], StepResult]


def grpo_step(
    trainer: Trainer, state: LearnerState, step: int, update: Update = update_weights
) -> StepResult:
    """Draws cases, plays a group of rollouts on each, rewards them, and updates the weights.

    A benchmark or a test may pass its own `update`.
    """
    tasks, settings = trainer.tasks, trainer.tasks.config.grpo

    def play(rollouts: Rollouts, step: int, refill: int) -> list[Group]:
        with rollouts.timed("data"):
            cases = tasks.rl_cases(step, refill)
        shown, random = (
            episode_at(tasks.config, "grpo", step),
            tasks.random(Stream.ROLLOUTS, step, refill),
        )
        episodes = rollouts.play(cases, shown, settings.temperature, random, settings.group_size)
        raw = raw_rewards(episodes, tasks.judge, rollouts.timed)
        with rollouts.timed("verify"):
            return groups_of(episodes, raw, *shaped_rewards(episodes, raw, settings), settings)

    # Only the leader process collects. With `grpo.overlap` it does so a step early, in a thread.
    def collect(rollouts: Rollouts, step: int) -> tuple[RowsByUpdate, JsonObject]:
        groups = play(rollouts, step, 0)
        metrics = step_metrics(tasks, groups)  # before refills, which would bias them
        if settings.refill_rounds:
            groups, metrics["refills"] = _refilled(
                groups, lambda n: play(rollouts, step, n), settings
            )

        episodes = [episode for group in groups for episode in group.episodes]
        rewards = np.stack([group.rewards for group in groups])
        if settings.shuffle_rewards:
            rewards = tasks.random(Stream.REWARD_SHUFFLE, step).permuted(rewards, axis=1)
        with rollouts.timed("verify"):
            if settings.credit == "turn":
                advantages = turn_advantages(episodes, rewards.ravel(), settings)
            else:
                advantages = advantages_of(rewards, settings).ravel()
        with rollouts.timed("log"):
            trainer.keep_rollouts(step, groups, advantages)

        is_mixed = advantages.reshape(len(rewards), -1).any(1, keepdims=True)
        is_kept = ~np.isnan(rewards) & (is_mixed | (not settings.drop_equal_groups))
        with rollouts.timed("data"):
            prompter = rollouts.prompter_for(episodes[0].settings)
            rows = _rows(episodes, advantages, is_kept.ravel(), prompter, settings.updates)
        return rows, metrics | {"mixed_groups": float(is_mixed.mean())} | tasks.judge_usage()

    is_next_early = settings.overlap and step + 1 < settings.steps
    (rows, metrics), sampling = trainer.sample(collect, state.weights, step, is_next_early)
    with trainer.stopwatch("learn"):
        state, means = update(trainer.learner, state, rows, settings, step)
    return state, metrics | sampling | means


def _refilled(
    groups: list[Group], play: Callable[[int], list[Group]], settings: GrpoSettings
) -> tuple[list[Group], int]:
    """Replaces groups whose rewards are all equal by mixed ones from further batches of cases, as
    DAPO does (Yu et al., arXiv:2503.14476). It also returns the number of batches played."""
    groups, rounds = list(groups), 0
    equal = [n for n, group in enumerate(groups) if not are_mixed(group.rewards[None])]
    while equal and rounds < settings.refill_rounds:
        rounds += 1
        for group in play(rounds):
            if equal and are_mixed(group.rewards[None]):
                groups[equal.pop(0)] = group
    return groups, rounds


def _rows(
    episodes: Sequence[Episode],
    advantages: np.ndarray,
    is_kept: np.ndarray,
    prompter: Prompter,
    updates: int,
) -> RowsByUpdate:
    """Shares the groups among the step's updates. An update with no rows is left out."""
    parts = (part[is_kept[part]] for part in np.split(np.arange(len(episodes)), updates))
    rows = (episode_rows([episodes[i] for i in p], prompter, advantages[p].tolist()) for p in parts)
    return list(filter(None, rows))
