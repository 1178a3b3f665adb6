"""The rewards that GRPO learns from, and each turn's share of them. NaN marks an unknown reward."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from vwjax.agent.discounts import turn_discounts
from vwjax.agent.episode import Episode
from vwjax.agent.progress import verdicts_at, worlds_at
from vwjax.data.checking import check_cases
from vwjax.rl.advantages import advantages_of
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.own_rewards import Components, open_reward, own_rewards
from vwjax.rl.prompts import was_never_asked
from vwjax.scoring.assessment import assess
from vwjax.scoring.judge.judging import Judge
from vwjax.utils.stopwatch import Stopwatch
from vwjax.verifier.pairs import stack_pairs
from vwjax.verifier.verdict import Verdict

Factors = dict[str, float]  # by setting, what each penalty or discount multiplied a reward by


def raw_rewards(episodes: Sequence[Episode], judge: Judge | None, timed: Stopwatch) -> np.ndarray:
    """Returns the verifier's or the judge's reward for each episode. It is NaN where the policy was
    never asked, or the judge did not answer."""
    asked = [each for each in episodes if not was_never_asked(each)]
    judged = [each for each in asked if judge and each.case.is_judged]
    found: dict[Episode, float] = {}
    if judged:
        with timed("judge"):
            results = assess(judged, judge, stop_at_cap=True)
        rules = episodes[0].settings.rules
        found = {e: r.rewards.get(rules, np.nan) for e, r in zip(judged, results, strict=True)}
    found |= {each: each.reward for each in asked if each not in found}
    return np.array([found.get(each, np.nan) for each in episodes])


def shaped_rewards(
    episodes: Sequence[Episode], rewards: np.ndarray, settings: GrpoSettings
) -> tuple[np.ndarray, list[Components], list[Factors]]:
    """Applies the penalties, the user's reward function and the turn discounts. It also returns the
    components that the function gave, and the factors. An unknown reward stays unknown."""
    rewards, components = rewards.astype(float), [Components() for _ in episodes]
    factors = [Factors() for _ in episodes]
    for index in np.flatnonzero(~np.isnan(rewards)).tolist():
        episode = episodes[index]
        assert episode.verdict is not None
        penalised = _penalised(episode, -1, episode.verdict, rewards[index], settings)
        rewards[index], factors[index] = penalised
    if part := open_reward(settings):
        rewards, components = own_rewards(part, episodes, rewards, settings.group_size)
    for name, discounts in (
        ("late_discount", turn_discounts(episodes, settings.late_discount, 1)),
        ("extra_turn_discount", turn_discounts(episodes, 1, settings.extra_turn_discount)),
    ):
        rewards = rewards * discounts
        for index in np.flatnonzero(discounts != 1).tolist():
            factors[index][name] = float(discounts[index])
    return rewards, components, factors


def turn_potentials(episodes: Sequence[Episode], settings: GrpoSettings) -> list[np.ndarray]:
    """Returns each episode's potential before each of its turns."""
    lengths = [len(episode.replies) for episode in episodes]
    seen = np.stack([_potentials(episodes, turn, settings) for turn in range(max(lengths))], -1)
    return [row[:length] for row, length in zip(seen, lengths, strict=True)]


def turn_advantages(
    seen: Sequence[np.ndarray], rewards: np.ndarray, settings: GrpoSettings
) -> np.ndarray:
    """Returns advantages [episodes, turns]. A turn earns the rise in potential over it, plus
    `credit_decay` of what the next turn earns. It is compared with the same turn of the group's
    other rollouts. One that has already ended earns 0, since stopping was the other choice."""
    lengths = np.array(list(map(len, seen)))
    turns = np.arange(lengths.max() + 1)
    potentials = np.repeat(rewards[:, None], len(turns), axis=1)
    potentials[turns < lengths[:, None]] = np.concatenate(seen)
    earned = np.diff(potentials)
    for turn in turns[-3::-1]:
        earned[:, turn] += settings.credit_decay * earned[:, turn + 1]
    earned[np.isnan(rewards)] = np.nan
    by_turn = earned.reshape(-1, settings.group_size, len(turns) - 1).swapaxes(1, 2)
    advantages = advantages_of(by_turn.reshape(-1, settings.group_size), settings)
    advantages = advantages.reshape(by_turn.shape)
    return advantages.swapaxes(1, 2).reshape(earned.shape) * (turns[:-1] < lengths[:, None])


def _potentials(episodes: Sequence[Episode], turn: int, settings: GrpoSettings) -> np.ndarray:
    """Returns the reward that each episode would get from the kernels if it stopped at this
    turn."""
    cases, verdicts = [each.case for each in episodes], verdicts_at(episodes, turn)
    earned = np.array([verdict.reward for verdict in verdicts], float)
    if any(case.constraints is not None for case in cases):
        met = check_cases(
            cases, *stack_pairs(*worlds_at(episodes, turn)), episodes[0].settings.strict
        )
        for index, (case, found) in enumerate(zip(cases, met, strict=True)):
            earned[index] = found.reward if found and case.route != "verified" else earned[index]
    rows = zip(episodes, verdicts, earned.tolist(), strict=True)
    return np.array(
        [_penalised(e, min(turn, len(e.worlds) - 1), v, r, settings)[0] for e, v, r in rows]
    )


def _penalised(
    episode: Episode, turn: int, verdict: Verdict, reward: float, settings: GrpoSettings
) -> tuple[float, Factors]:
    factors = Factors()
    if settings.scope_penalty < 1 and episode.case.route == "verified" and verdict.scope_violation:
        reward = float(verdict.passed.mean())
        factors["scope_penalty"] = (1 - settings.scope_penalty) ** _strays(episode, turn, verdict)
    if settings.fault_penalty and not (verdict.collision_pass and verdict.height_pass):
        factors["fault_penalty"] = 1 - settings.fault_penalty
    replies = episode.replies[: None if turn < 0 else turn]
    if settings.cut_off_penalty and any(each.fault == "cut_off" for each in replies):
        factors["cut_off_penalty"] = 1 - settings.cut_off_penalty
    return reward * math.prod(factors.values()), factors


def _strays(episode: Episode, turn: int, verdict: Verdict) -> int:
    """Counts the objects that were changed without being asked for. A moved one is both removed and
    added, and counts once."""
    removed = episode.worlds[0].name[np.flatnonzero(verdict.illegally_removed)]
    added = episode.worlds[turn].name[np.flatnonzero(verdict.illegally_added)]
    return (Counter(removed.tolist()) | Counter(added.tolist())).total()
