"""Calls the reward function that `grpo.reward` names, for each episode or for each group."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.rl.config.stages import GrpoSettings
from vwjax.utils.errors import InputError
from vwjax.utils.parts import Part, open_part

Components = dict[str, float]  # an episode's reward is their sum

_WHOLE = ""  # the name of a reward that has no components


def open_reward(settings: GrpoSettings) -> Part | None:
    if not settings.reward:
        if settings.reward_options:
            raise InputError("grpo.reward_options needs grpo.reward")
        return None
    named = ("grpo.reward", settings.reward, settings.reward_options)
    return open_part(*named, {}, ("episode", "reward"), settings.model_dump(mode="json"))


def own_rewards(
    part: Part, episodes: Sequence[Episode], rewards: np.ndarray, group_size: int
) -> tuple[np.ndarray, list[Components]]:
    """Returns the new rewards, and each one's components. An episode whose reward is unknown is not
    shown to the function, and stays unknown."""
    sees_groups = next(iter(inspect.signature(part.function).parameters)) == "episodes"
    found: dict[int, Components] = {}
    for start in range(0, len(episodes), group_size):
        known = (start + np.flatnonzero(~np.isnan(rewards[start : start + group_size]))).tolist()
        if sees_groups and known:
            given = _by_episode(
                part, part([episodes[i] for i in known], rewards[known]), len(known)
            )
        else:
            given = [part(episodes[index], float(rewards[index])) for index in known]
        found |= {
            i: _checked(part, each, episodes[i]) for i, each in zip(known, given, strict=True)
        }
    listed = [found.get(index, {_WHOLE: np.nan}) for index in range(len(episodes))]
    named = [{} if _WHOLE in each else each for each in listed]
    return np.array([sum(each.values()) for each in listed], float), named


def _by_episode(part: Part, given: Any, count: int) -> list[object]:
    """Splits what a user's function returned for a group into a value for each episode. It may be a
    sequence, or a dict with a sequence for each component."""
    for values in given.values() if isinstance(given, Mapping) else [given]:
        if np.shape(values)[:1] != (count,):
            raise InputError(
                f"{part.place}: it gave {values!r} for {count} episodes, and must give one reward "
                "for each"
            )
    if isinstance(given, Mapping):
        return [{name: values[n] for name, values in given.items()} for n in range(count)]
    return list(given)


def _checked(part: Part, given: object, episode: Episode) -> Components:
    components = given if isinstance(given, Mapping) else {_WHOLE: given}
    values = {str(name): np.asarray(value) for name, value in components.items()}
    if any(v.ndim or v.dtype.kind not in "fiub" or np.isinf(v) for v in values.values()):
        raise InputError(
            f"{part.place} gave {given!r} for case {episode.case.id}; it must give a number, "
            "a dict of numbers, or NaN for an unknown"
        )
    return {name: float(value) for name, value in values.items()}
