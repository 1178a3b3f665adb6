"""A GRPO step's groups of rollouts, and the metrics that are logged of them."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.transcript import call_counts
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.own_rewards import Components
from vwjax.rl.prompts import NO_REPLY, NONE_FITS, was_never_asked
from vwjax.rl.rewards import Factors, shaped_rewards, turn_potentials
from vwjax.rl.tasks import Tasks
from vwjax.utils.errors import InputError, ServiceError
from vwjax.utils.files import JsonObject
from vwjax.utils.stopwatch import Stopwatch

_STEPS_WITHOUT_REWARD = 3


@dataclass(frozen=True)
class Rollouts:
    """The episodes that one process played in a step, a group after another."""

    places: Sequence[int]  # of its groups among all of the step's
    episodes: Sequence[Episode]
    scores: np.ndarray  # [episodes] from the verifier or the judge
    staleness: int  # the updates that the sampled weights are behind, in steps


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
    surprisal: float = 0.0  # minus the sampler's log-probability of all its tokens
    factors: Sequence[Factors] = ()

    @property
    def success(self) -> float:
        """The mean of the known rewards before shaping, or NaN if there is none."""
        known = self.verifier_rewards[~np.isnan(self.verifier_rewards)]
        return float(known.mean()) if len(known) else np.nan

    def __getstate__(self) -> dict[str, object]:
        """Leaves the episodes out of the copy that goes to other processes."""
        return self.__dict__ | {"episodes": ()}


def rewarded_groups(rollouts: Rollouts, tasks: Tasks, timed: Stopwatch) -> dict[int, Group]:
    """Shapes the rollouts' rewards, and returns their groups by their places in the step."""
    episodes, raw, settings = rollouts.episodes, rollouts.scores, tasks.config.grpo
    if not episodes:
        return {}
    with timed("verify"):
        rewards, components, factors = shaped_rewards(episodes, raw, settings)
        potentials = turn_potentials(episodes, settings) if settings.credit == "turn" else []
    own: dict[int, Group] = {}
    counted = functools.cache(lambda text: call_counts(text, episodes[0].settings))
    for number, place in enumerate(rollouts.places):
        span = np.s_[number * settings.group_size : (number + 1) * settings.group_size]
        case, replies = episodes[span][0].case, [r for e in episodes[span] for r in e.replies]
        own[place] = Group(
            episodes[span],
            raw[span],
            rewards[span],
            components[span],
            tasks.source._kind_of(case) if tasks.config.data.mix else "",
            not case.is_judged,
            _counts(episodes[span], counted),
            potentials[span],
            -sum(float(np.sum(r.logprobs)) for r in replies if r.logprobs is not None),
            factors[span],
        )
    return own


def step_metrics(tasks: Tasks, groups: Sequence[Group]) -> JsonObject:
    raw = np.stack([group.verifier_rewards for group in groups])
    rewards = np.stack([group.rewards for group in groups])
    parts = {"reward": rewards, "verifier_reward": raw}
    if tasks.source._is_varied:
        is_verified = np.array([group.is_verified for group in groups])
        parts["reward_verified"] = raw[is_verified]
        parts["reward_judged" if tasks.judge else "reward_constrained"] = raw[~is_verified]
    metrics, counts = _means(parts), sum((group.counts for group in groups), Counter[str]())
    if replies := counts["replies"]:
        metrics |= {
            "reply_tokens": counts["tokens"] / replies,
            "entropy": sum(group.surprisal for group in groups) / counts["tokens"],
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
    return metrics | {"unknown": int(np.isnan(rewards).sum()) - metrics["skipped"]}


def check_rewarded(config: TrainConfig, steps: Sequence[JsonObject]) -> None:
    """Stops a run that is learning nothing, because no rollout of its latest steps had a reward."""
    latest = steps[-(count := min(_STEPS_WITHOUT_REWARD, config.grpo.steps)) :]
    if len(latest) < count or any("reward" in each for each in latest):
        return
    said = f"no rollout in the last {count} GRPO step{'s' * (count > 1)} had a reward, because"
    if any("verifier_reward" in each for each in latest):
        raise InputError(f"grpo.reward: {said} {config.grpo.reward} gave NaN for every one")
    if any(each["unknown"] for each in latest):
        raise ServiceError(f"{said} the judge gave no answer. The same command resumes the run.")
    raise InputError(f"{said} {NONE_FITS}")


def _means(table: JsonObject) -> JsonObject:
    """Returns the mean of each name's known values, and leaves out a name that has none."""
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
