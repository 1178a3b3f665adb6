"""What GRPO is paid for a batch of episodes, and each turn's share of it. NaN is an unknown."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from vwjax.agent.discounts import turn_discounts
from vwjax.agent.episode import Episode
from vwjax.agent.progress import verdicts_at, worlds_at
from vwjax.data.constraints import traits_of
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.learning.losses import group_advantages
from vwjax.utils.errors import InputError, located
from vwjax.utils.plugins import load_plugin
from vwjax.verifier.constraints import check_constraints, constraints_from_rows
from vwjax.verifier.verdict import Verdict


def users_reward(settings: GrpoSettings) -> Any:
    with located("grpo.reward"):
        function = load_plugin(settings.reward) if settings.reward else None
        if settings.reward and not callable(function):
            raise InputError(f"{settings.reward}: expected a function")
    return function


def shaped_rewards(
    episodes: Sequence[Episode], rewards: np.ndarray, settings: GrpoSettings
) -> np.ndarray:
    """`rewards` are the verifier's or the judge's. Those that are unknown stay so."""
    rewards, known = rewards.copy(), np.flatnonzero(~np.isnan(rewards)).tolist()
    for index in known:
        episode = episodes[index]
        assert episode.verdict is not None
        rewards[index] = _penalised(episode, -1, episode.verdict, rewards[index], settings)
    if function := users_reward(settings):
        rewards[known] = [_asked(function, episodes[i], rewards[i], settings) for i in known]
    return rewards * turn_discounts(episodes, settings.late_discount, settings.extra_turn_discount)


def turn_advantages(
    episodes: Sequence[Episode], rewards: np.ndarray, settings: GrpoSettings
) -> np.ndarray:
    """[episodes, turns]. A turn earns the rise in potential over it, and `credit_decay` of what
    the next one earns. It is compared with that turn of its group's other rollouts, of which
    those that have already ended earn 0, since stopping was the other choice."""
    lengths = np.array([len(episode.replies) for episode in episodes])
    turns = np.arange(lengths.max() + 1)
    seen = np.stack([_potentials(episodes, turn, settings) for turn in turns[:-1]], axis=-1)
    potentials = np.where(
        turns < lengths[:, None], np.pad(seen, [(0, 0), (0, 1)]), rewards[:, None]
    )
    earned = np.diff(potentials)
    for turn in turns[-3::-1]:
        earned[:, turn] += settings.credit_decay * earned[:, turn + 1]
    earned[np.isnan(rewards)] = np.nan
    # Rounding, since equal sums of unlike terms must not look like a choice.
    by_turn = earned.round(6).reshape(-1, settings.group_size, len(turns) - 1).swapaxes(1, 2)
    advantages = group_advantages(by_turn, settings.normalise_advantages)
    return advantages.swapaxes(1, 2).reshape(earned.shape) * (turns[:-1] < lengths[:, None])


def _potentials(episodes: Sequence[Episode], turn: int, settings: GrpoSettings) -> np.ndarray:
    """What the kernels would pay if each episode stopped at this turn's world."""
    cases, verdicts = [each.case for each in episodes], verdicts_at(episodes, turn)
    paid = np.array([verdict.reward for verdict in verdicts], float)
    if any(case.constraints is not None for case in cases):
        listed = [case.constraints or constraints_from_rows([]) for case in cases]
        met = check_constraints(*worlds_at(episodes, turn), listed, traits_of(cases[0].library))
        is_open = [case.route != "verified" and case.constraints is not None for case in cases]
        paid = np.where(is_open, met.reward, paid)
    rows = zip(episodes, verdicts, paid.tolist(), strict=True)
    return np.array(
        [_penalised(e, min(turn, len(e.worlds) - 1), v, r, settings) for e, v, r in rows]
    )


def _penalised(
    episode: Episode, turn: int, verdict: Verdict, reward: float, settings: GrpoSettings
) -> float:
    if settings.scope_penalty < 1 and episode.case.route == "verified" and verdict.scope_violation:
        kept = (1 - settings.scope_penalty) ** _strays(episode, turn, verdict)
        reward = float(verdict.passed.mean()) * kept
    if settings.fault_penalty and not (verdict.collision_pass and verdict.height_pass):
        reward *= 1 - settings.fault_penalty
    return reward


def _strays(episode: Episode, turn: int, verdict: Verdict) -> int:
    """Objects changed unasked. One that was moved is both removed and added, and counts once."""
    removed = episode.worlds[0].name[np.flatnonzero(verdict.illegally_removed)]
    added = episode.worlds[turn].name[np.flatnonzero(verdict.illegally_added)]
    return (Counter(removed.tolist()) | Counter(added.tolist())).total()


def _asked(function: Any, episode: Episode, reward: float, settings: GrpoSettings) -> float:
    given = function(episode, float(reward))
    if not isinstance(given, int | float | np.number | np.bool_) or np.isinf(given):
        raise InputError(
            f"grpo.reward: {settings.reward} gave {given!r} for case {episode.case.id}; "
            "it must give a number, or NaN for an unknown"
        )
    return float(given)
