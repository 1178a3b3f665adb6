"""One step of GRPO. Read `grpo_step` first; the functions below it are its parts."""

from collections.abc import Callable, Sequence

import numpy as np

from vwjax.rl.advantages import advantages_of, are_mixed
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.config.train import episode_at
from vwjax.rl.groups import Group, pooled_groups, step_metrics
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.rows import episode_rows, in_order
from vwjax.rl.learning.updates import RowsByUpdate, update_weights
from vwjax.rl.rewards import turn_advantages
from vwjax.rl.prompts import Prompter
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
        share = rollouts.team.share(settings.prompts)
        with rollouts.timed("data"):
            cases = dict(zip(share, tasks.rl_cases(step, refill, share), strict=True))
        shown = episode_at(tasks.config, "grpo", step)
        random = tasks.random(Stream.ROLLOUTS, step, refill)
        episodes = rollouts.play(cases, shown, settings.temperature, random, settings.group_size)
        return pooled_groups(episodes, share, rollouts)

    # Each process plays its share. With `grpo.overlap` it does so a step early, in a thread.
    def collect(rollouts: Rollouts, step: int) -> tuple[RowsByUpdate, JsonObject]:
        team, sent_before = rollouts.team, rollouts.team.sent_bytes
        groups = play(rollouts, step, 0)
        played = sum(len(group.episodes) for group in groups)
        metrics = step_metrics(tasks, groups)  # before refills, which would bias them
        if settings.refill_rounds:
            groups, metrics["refills"] = _refilled(
                groups, lambda n: play(rollouts, step, n), settings
            )

        rewards = np.stack([group.rewards for group in groups])
        if settings.shuffle_rewards:
            rewards = tasks.random(Stream.REWARD_SHUFFLE, step).permuted(rewards, axis=1)
        with rollouts.timed("verify"):
            if settings.credit == "turn":
                potentials = [each for group in groups for each in group.potentials]
                advantages = turn_advantages(potentials, rewards.ravel(), settings)
            else:
                advantages = advantages_of(rewards, settings).ravel()
        with rollouts.timed("log"):
            trainer.keep_rollouts(step, groups, advantages)

        is_mixed = advantages.reshape(len(rewards), -1).any(1, keepdims=True)
        is_kept = ~np.isnan(rewards) & (is_mixed | (not settings.drop_equal_groups))
        with rollouts.timed("data"):
            prompter = rollouts.prompter_for(episode_at(tasks.config, "grpo", step))
            shares = team.gathered(_rows(groups, advantages, is_kept, prompter, settings.updates))
            rows = list(filter(None, map(in_order, zip(*shares, strict=True))))
        metrics["mixed_groups"] = float(is_mixed.mean())
        if team.peers:
            work = {"episodes": played, "sent_bytes": team.sent_bytes - sent_before}
            metrics["processes"] = team.gathered(work)
        usage = team.gathered(tasks.judge_usage())
        return rows, metrics | {key: sum(u.get(key, 0) for u in usage) for key in usage[0]}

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
    groups: Sequence[Group],
    advantages: np.ndarray,
    is_kept: np.ndarray,
    prompter: Prompter,
    updates: int,
) -> RowsByUpdate:
    """Shares the groups among the step's updates, and returns the rows of this process's."""
    own = {
        number * is_kept.shape[1] + sample: episode
        for number, group in enumerate(groups)
        for sample, episode in enumerate(group.episodes)
        if is_kept[number, sample]
    }
    parts = np.split(np.arange(is_kept.size), updates)
    kept = ([number for number in part.tolist() if number in own] for part in parts)
    return [episode_rows([own[n] for n in p], prompter, advantages[p].tolist(), p) for p in kept]
