"""A GRPO step's groups of rollouts, and the metrics that are logged of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.transcript import call_counts
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.own_rewards import Components
from vwjax.rl.sampling.policy import NO_REPLY, was_never_asked
from vwjax.rl.tasks import Tasks
from vwjax.utils.files import JsonObject


@dataclass(frozen=True)
class Group:
    """The G rollouts of one case. An unknown reward is NaN."""

    episodes: Sequence[Episode]
    verifier_rewards: np.ndarray  # [G] or the judge's, before any shaping
    rewards: np.ndarray  # [G]
    components: Sequence[Components]


def groups_of(
    episodes: Sequence[Episode],
    verifier_rewards: np.ndarray,
    rewards: np.ndarray,
    components: Sequence[Components],
    settings: GrpoSettings,
) -> list[Group]:
    size = settings.group_size
    spans = (np.s_[start : start + size] for start in range(0, len(episodes), size))
    return [Group(episodes[s], verifier_rewards[s], rewards[s], components[s]) for s in spans]


def step_metrics(tasks: Tasks, groups: Sequence[Group]) -> JsonObject:
    episodes = [episode for group in groups for episode in group.episodes]
    raw = np.concatenate([group.verifier_rewards for group in groups])
    rewards = np.concatenate([group.rewards for group in groups])
    parts = {"reward": rewards, "verifier_reward": raw}
    if tasks.dataset:
        is_verified = np.array([each.case.route == "verified" for each in episodes])
        parts["reward_verified"] = raw[is_verified]
        parts["reward_judged" if tasks.judge else "reward_constrained"] = raw[~is_verified]
    metrics = _means(parts) | _of_replies(episodes)

    components, by_task = defaultdict[str, list](list), defaultdict[str, list](list)
    for group in groups:
        for name, value in (item for each in group.components for item in each.items()):
            components[name].append(value)
        if tasks.config.data.mix:
            by_task[tasks.kind_of(group.episodes[0].case)] += group.verifier_rewards.tolist()
    tables = {"reward_components": components, "reward_by_task": by_task}
    metrics |= {key: _means(table) for key, table in tables.items() if table}

    metrics["skipped"] = sum(map(was_never_asked, episodes))
    metrics["out_of_room"] = sum(each.replies[-1] is NO_REPLY for each in episodes)
    if tasks.judge or tasks.config.grpo.reward:
        metrics["unknown"] = int(np.isnan(rewards).sum()) - metrics["skipped"]
    return metrics


def _means(table: JsonObject) -> JsonObject:
    """Leaves out unknown values, and any name that has no other."""
    known = {name: np.ma.masked_invalid(values).compressed() for name, values in table.items()}
    return {name: float(values.mean()) for name, values in known.items() if len(values)}


def _of_replies(episodes: Sequence[Episode]) -> JsonObject:
    replies = [reply for each in episodes for reply in each.replies if reply is not NO_REPLY]
    if not replies:
        return {}
    texts = Counter(reply.text for reply in replies)
    counts = np.array([call_counts(text, episodes[0].settings) for text in texts])
    calls, malformed = np.array(list(texts.values())) @ counts
    return {
        "reply_tokens": fmean(0 if each.tokens is None else len(each.tokens) for each in replies),
        "turns": len(replies) / sum(not was_never_asked(each) for each in episodes),
        "cut_off_share": fmean(each.fault == "cut_off" for each in replies),
        "malformed_share": float(malformed / max(calls, 1)),
    }
