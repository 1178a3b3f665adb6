"""A GRPO step's groups of rollouts, and the metrics that are logged of them."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.transcript import call_counts
from vwjax.rl.own_rewards import Components
from vwjax.rl.rewards import raw_rewards, shaped_rewards, turn_potentials
from vwjax.rl.sampling.policy import NO_REPLY, was_never_asked
from vwjax.rl.sampling.rollouts import Rollouts
from vwjax.rl.tasks import Tasks
from vwjax.utils.files import JsonObject


@dataclass(frozen=True)
class Group:
    """The G rollouts of one case. An unknown reward is NaN."""

    episodes: Sequence[Episode]  # none, on a process that did not play them
    verifier_rewards: np.ndarray  # [G] or the judge's, before any shaping
    rewards: np.ndarray  # [G]
    components: Sequence[Components]
    kind: str = ""
    is_verified: bool = True
    counts: Counter[str] = field(default_factory=Counter)
    potentials: Sequence[np.ndarray] = ()  # [turns] for each rollout, under turn credit


def pooled_groups(
    episodes: Sequence[Episode], places: Sequence[int], rollouts: Rollouts
) -> list[Group]:
    """Rewards the groups that this process played, and returns them among those of the others."""
    tasks, settings = rollouts.tasks, rollouts.tasks.config.grpo
    own: dict[int, Group] = {}
    if episodes:
        raw = raw_rewards(episodes, tasks.judge, rollouts.timed)
        with rollouts.timed("verify"):
            rewards, components = shaped_rewards(episodes, raw, settings)
            potentials = turn_potentials(episodes, settings) if settings.credit == "turn" else []
    counted = functools.cache(lambda text: call_counts(text, episodes[0].settings))
    for number, place in enumerate(places):
        span = np.s_[number * settings.group_size : (number + 1) * settings.group_size]
        case = episodes[span][0].case
        own[place] = Group(
            episodes[span],
            raw[span],
            rewards[span],
            components[span],
            tasks.kind_of(case) if tasks.config.data.mix else "",
            not case.is_judged,
            _counts(episodes[span], counted),
            potentials[span],
        )
    everyones = rollouts.team.pooled({n: replace(each, episodes=()) for n, each in own.items()})
    return [own.get(place, group) for place, group in enumerate(everyones)]


def step_metrics(tasks: Tasks, groups: Sequence[Group]) -> JsonObject:
    raw = np.stack([group.verifier_rewards for group in groups])
    rewards = np.stack([group.rewards for group in groups])
    parts = {"reward": rewards, "verifier_reward": raw}
    if tasks.dataset:
        is_verified = np.array([group.is_verified for group in groups])
        parts["reward_verified"] = raw[is_verified]
        parts["reward_judged" if tasks.judge else "reward_constrained"] = raw[~is_verified]
    metrics, counts = _means(parts), sum((group.counts for group in groups), Counter[str]())
    if replies := counts["replies"]:
        metrics |= {
            "reply_tokens": counts["tokens"] / replies,
            "turns": replies / (raw.size - counts["skipped"]),
            "cut_off_share": counts["cut_off"] / replies,
            "malformed_share": counts["malformed"] / max(counts["calls"], 1),
        }

    components, by_task = defaultdict[str, list](list), defaultdict[str, list](list)
    for group in groups:
        for name, value in (item for each in group.components for item in each.items()):
            components[name].append(value)
        if tasks.config.data.mix:
            by_task[group.kind] += group.verifier_rewards.tolist()
    tables = {"reward_components": components, "reward_by_task": by_task}
    metrics |= {key: _means(table) for key, table in tables.items() if table}

    metrics |= {key: counts[key] for key in ("skipped", "out_of_room")}
    if tasks.judge or tasks.config.grpo.reward:
        metrics["unknown"] = int(np.isnan(rewards).sum()) - metrics["skipped"]
    return metrics


def _means(table: JsonObject) -> JsonObject:
    """Leaves out unknown values, and any name that has no other."""
    known = {name: np.ma.masked_invalid(values).compressed() for name, values in table.items()}
    return {name: float(values.mean()) for name, values in known.items() if len(values)}


def _counts(
    episodes: Sequence[Episode], calls_in: Callable[[str], tuple[int, int]]
) -> Counter[str]:
    replies = [reply for each in episodes for reply in each.replies if reply is not NO_REPLY]
    return Counter(
        skipped=sum(map(was_never_asked, episodes)),
        out_of_room=sum(each.replies[-1] is NO_REPLY for each in episodes),
        replies=len(replies),
        tokens=sum(len(each.tokens) for each in replies if each.tokens is not None),
        cut_off=sum(each.fault == "cut_off" for each in replies),
        calls=sum(calls_in(each.text)[0] for each in replies),
        malformed=sum(calls_in(each.text)[1] for each in replies),
    )
