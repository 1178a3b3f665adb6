"""Finds mistakes in a run's settings and in its user's code, before any training."""

import numpy as np

from vwjax.agent.loop import run_episodes
from vwjax.agent.policies.rehearsal import Rehearsal
from vwjax.agent.toolboxes import check_episode_settings
from vwjax.data.sources.generated import GeneratedCases
from vwjax.data.sources.source import Entry
from vwjax.rl.advantages import check_advantage
from vwjax.rl.config.train import TrainConfig, episode_at
from vwjax.rl.curriculum import open_rule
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
    _ = GeneratedCases(config.data).parts, open_reward(config.grpo), open_rule(config.data)
    check_advantage(config.grpo)
    if not (loss := open_loss(config.grpo)).is_built_in:
        check_loss(loss)


def rehearse(tasks: Tasks) -> None:
    """Plays a scripted group on each task and rewards it, if the run has any code of its user's. A
    fault inside that code would otherwise show only after the cold start."""
    config = tasks.config
    if not any(file_of(address) for _, address in config.addresses):
        return
    split, by_task = "rl" if config.grpo.steps else "test", dict[str, Entry]()
    for entry in tasks.source._entries_by_task(split, 1):
        by_task.setdefault(entry.kind, entry)
    cases = [entry.read() for entry in by_task.values()]
    if config.sft.steps and not config.sft.trajectories:
        tasks.check_solutions()
    size = config.grpo.group_size
    groups = [case for case in cases for _ in range(size)]
    episodes = run_episodes(groups, Rehearsal(), episode_at(config, "grpo", 0))
    if reward := open_reward(config.grpo):
        own_rewards(reward, episodes, np.resize([1.0, 0.0], len(episodes)), size)
