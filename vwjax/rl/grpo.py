"""One step of GRPO. Read `grpo_step` first; the functions below it are its parts, in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.config.train import episode_at
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.losses import Grpo, group_advantages
from vwjax.rl.learning.rows import TokenRow, episode_rows
from vwjax.rl.rewards import raw_rewards, shaped_rewards, turn_advantages
from vwjax.rl.sampling.policy import NO_REPLY, was_never_asked
from vwjax.rl.sampling.prompts import Prompter
from vwjax.rl.sampling.rollouts import Rollouts
from vwjax.rl.tasks import Stream, Tasks
from vwjax.rl.trainer import StepResult, Trainer

RowsByUpdate = list[list[TokenRow]]
Update = Callable[[Learner, LearnerState, RowsByUpdate, GrpoSettings, int], StepResult]


@dataclass(frozen=True)
class _Collected:
    rows: RowsByUpdate
    metrics: dict[str, float]


def grpo_step(
    trainer: Trainer, state: LearnerState, step: int, update: Update | None = None
) -> StepResult:
    """Draws cases, plays a group of rollouts on each, rewards them, and updates the weights.

    A benchmark or a test may pass its own `update` in place of `update_weights`.
    """
    tasks, settings = trainer.tasks, trainer.tasks.config.grpo

    # Only the leader process collects. With `grpo.overlap` it does so a step early, in a thread.
    def collect(rollouts: Rollouts, step: int) -> _Collected:
        shown = episode_at(tasks.config, "grpo", step)
        with rollouts.timed("data"):
            cases = tasks.cases("rl", step * settings.prompts, settings.prompts)
        random = tasks.random(Stream.ROLLOUTS, step)
        episodes = rollouts.play(cases, shown, settings.temperature, random, settings.group_size)

        raw = raw_rewards(episodes, tasks.judge, rollouts.timed)
        with rollouts.timed("verify"):
            rewards = shaped_rewards(episodes, raw, settings).reshape(-1, settings.group_size)
            if settings.shuffle_rewards:
                rewards = tasks.random(Stream.REWARD_SHUFFLE, step).permuted(rewards, axis=1)

            if settings.credit == "turn":
                advantages = turn_advantages(episodes, rewards.ravel(), settings)
            else:
                advantages = group_advantages(rewards, settings.normalise_advantages).ravel()

        is_mixed = advantages.reshape(len(rewards), -1).any(1, keepdims=True)
        is_kept = ~np.isnan(rewards) & (is_mixed | (not settings.drop_equal_groups))
        with rollouts.timed("data"):
            prompter = rollouts.prompter_for(shown)
            rows = _rows(episodes, advantages, is_kept.ravel(), prompter, settings.updates)
        metrics = _metrics(tasks, episodes, raw, rewards) | {"mixed_groups": float(is_mixed.mean())}
        return _Collected(rows, metrics)

    is_next_early = settings.overlap and step + 1 < settings.steps
    collected, sampling = trainer.sample(collect, state.weights, step, is_next_early)
    with trainer.stopwatch("learn"):
        state, means = (update or update_weights)(
            trainer.learner, state, collected.rows, settings, step
        )
    return state, collected.metrics | sampling | means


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


def _metrics(
    tasks: Tasks, episodes: Sequence[Episode], raw: np.ndarray, rewards: np.ndarray
) -> dict[str, float]:
    is_known, skipped = ~np.isnan(rewards), sum(map(was_never_asked, episodes))
    metrics = {"reward": float(rewards[is_known].mean())} if is_known.any() else {}
    metrics["skipped"] = skipped
    metrics["out_of_room"] = sum(each.replies[-1] is NO_REPLY for each in episodes)
    if tasks.dataset:  # the verified rewards and the others apart, before any shaping
        is_verified = np.array([each.case.route == "verified" for each in episodes])
        kinds = {"verified": is_verified, "judged" if tasks.judge else "constrained": ~is_verified}
        parts = {name: raw[chosen & ~np.isnan(raw)] for name, chosen in kinds.items()}
        metrics |= {
            f"reward_{name}": float(part.mean()) for name, part in parts.items() if len(part)
        }
    if tasks.judge:
        metrics["unknown"] = int((~is_known).sum()) - skipped
        metrics |= {f"judge_{key}": count for key, count in tasks.judge.usage.items()}
    return metrics


def update_weights(
    learner: Learner, state: LearnerState, rows: RowsByUpdate, settings: GrpoSettings, step: int
) -> StepResult:
    """Takes one optimiser update for each list of rows, and returns the means of their metrics."""
    if not rows:
        return state, {}
    first, *later = [
        learner.batches(each, settings.aggregation, by_advantage=not settings.kl_weight)
        for each in rows
    ]
    # The ratio of a later update is to the weights that the step began with.
    old = [
        [
            b.replace(old_logprobs=learner.logprobs(state.weights, b, settings.temperature))
            for b in p
        ]
        for p in later
    ]
    updates = []
    for batches in [first, *old]:
        state, sums = learner.update(grpo_loss(settings), state, batches, settings, step)
        whole = {key: sums.pop(key) for key in ("loss", "gradient_norm")}
        weight = sums.pop("weight")
        updates.append(whole | {key: value / weight for key, value in sums.items()})
    return state, {key: float(np.mean([each[key] for each in updates])) for key in updates[0]}


def grpo_loss(settings: GrpoSettings) -> Grpo:
    return Grpo(
        clip_low=settings.clip,
        clip_high=settings.clip_high or settings.clip,
        dual_clip=settings.dual_clip,
        importance_cap=settings.importance_cap,
        kl_weight=settings.kl_weight,
        temperature=settings.temperature,
    )
