"""Finds mistakes in a run's settings and in its user's code, before any training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vwjax.agent.episode import Episode, Reply
from vwjax.agent.loop import run_episodes
from vwjax.agent.oracle import OraclePolicy
from vwjax.agent.toolboxes import check_episode_settings
from vwjax.data.sources.generated import CaseGenerator
from vwjax.rl.advantages import check_advantage
from vwjax.rl.config.train import TrainConfig, episode_at
from vwjax.rl.losses import check_loss, open_loss
from vwjax.rl.own_rewards import open_reward, own_rewards
from vwjax.rl.run.trackers import check_trackers
from vwjax.rl.tasks import Tasks
from vwjax.utils.errors import InputError
from vwjax.utils.plugins import file_of


def check_settings(config: TrainConfig) -> None:
    """Checks all that can be checked with no download, server or device."""
    check_episode_settings(config.episode)
    check_trackers(config.log)
    for key, path in (("assets", config.assets), ("sft.trajectories", config.sft.trajectories)):
        if path and not path.exists():
            raise InputError(f"{key}: {path}: no such file or folder")
    _ = CaseGenerator(config.data).parts, open_reward(config.grpo)
    check_advantage(config.grpo)
    if not (loss := open_loss(config.grpo)).is_built_in:
        check_loss(loss)


def rehearse(tasks: Tasks) -> None:
    """Plays a scripted group on each task and rewards it, if the run has any code of its user's. A
    fault inside that code would otherwise show only after the cold start."""
    config = tasks.config
    if not any(file_of(address) for _, address in config.addresses):
        return
    if tasks.dataset:
        cases = tasks.cases("rl" if config.grpo.steps else "test", 0, 1)
    else:
        cases = [tasks.generator.of_task(n, "rl", 0, 0) for n in range(len(config.data.tasks))]
        if config.sft.steps and not config.sft.trajectories and not tasks.generator.solved.any():
            raise InputError("data.task: its cases have no solution to imitate; set sft.steps to 0")
    size = config.grpo.group_size
    groups = [case for case in cases for _ in range(size)]
    episodes = run_episodes(groups, Rehearsal(), episode_at(config, "grpo", 0))
    if reward := open_reward(config.grpo):
        own_rewards(reward, episodes, np.resize([1.0, 0.0], len(episodes)), size)


class Rehearsal:
    """Plays a case's solution if it has one. Its replies have tokens, as a model's do."""

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        oracle = OraclePolicy()
        replies = [oracle.respond([e])[0] if e.case.solution else Reply("Done.") for e in episodes]
        return [
            replace(each, tokens=np.arange(count, dtype=np.int32), logprobs=np.full(count, -1.0))
            for each in replies
            for count in [len(each.text.split())]
        ]
