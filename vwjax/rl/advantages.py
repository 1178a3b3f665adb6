"""The advantages that `grpo.advantage` can name. A user's own has the same form.

Each is a function from rewards [groups, rollouts] to advantages of the same shape.
"""

from collections.abc import Callable

import numpy as np

from vwjax.rl.config.stages import GrpoSettings
from vwjax.utils.errors import InputError
from vwjax.utils.parts import open_part

_ROUNDING = 4e-7
_TRIAL_REWARDS = np.array([[1, 0, 0.5, 0], [0, 0, 0, 0], [1, 1, 0, np.nan]])


def group(rewards: np.ndarray, known: np.ndarray, normalise_advantages: bool) -> np.ndarray:
    """Subtracts the group's mean, and may divide by its sample standard deviation (Shao et al.,
    arXiv:2402.03300)."""
    masked = np.ma.array(rewards, mask=~known)
    advantages = masked - masked.mean(-1, keepdims=True)
    if normalise_advantages:
        advantages = advantages / (masked.std(-1, ddof=1, keepdims=True) + 1e-6)
    # Equal rewards get exactly 0, whatever rounding does to their mean.
    return np.where(are_mixed(masked.filled(np.nan))[:, None], advantages.filled(0), 0)


def rloo(rewards: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Subtracts the mean of the group's other rollouts (Ahmadian et al., arXiv:2402.14740)."""
    count = known.sum(-1, keepdims=True)
    return group(rewards, known, normalise_advantages=False) * count / np.maximum(count - 1, 1)


ADVANTAGES: dict[str, Callable[..., np.ndarray]] = {"group": group, "rloo": rloo}


def are_mixed(rewards: np.ndarray) -> np.ndarray:
    """Returns a mask [groups] of the groups whose known rewards are not all equal."""
    return np.ma.masked_invalid(_with_ties(rewards)).ptp(-1).filled(0) > 0


def _with_ties(rewards: np.ndarray) -> np.ndarray:
    """Makes the rewards of a group exactly equal where they differ only by float32's rounding."""
    close = np.isclose(rewards[..., None], rewards[..., None, :], 0, _ROUNDING, equal_nan=True)
    close |= np.isclose(rewards[..., None], rewards[..., None, :], _ROUNDING, 0)
    return np.take_along_axis(rewards, close.argmax(-1), -1)


def advantages_of(rewards: np.ndarray, settings: GrpoSettings) -> np.ndarray:
    """Applies `grpo.advantage`. An unknown reward is NaN here. The function sees its group's mean
    in its place, so that it shifts no baseline, and its advantage is then set to 0."""
    named = ("grpo.advantage", settings.advantage, settings.advantage_options)
    part = open_part(*named, ADVANTAGES, ("rewards",), settings.model_dump(mode="json"), ("known",))
    masked = np.ma.masked_invalid(np.asarray(rewards, np.float64))
    known = ~np.ma.getmaskarray(masked)
    filled = _with_ties(np.where(known, masked.data, masked.mean(-1, keepdims=True).filled(0)))
    advantages = np.asarray(part(filled, known=known))
    if advantages.shape != known.shape or advantages.dtype.kind not in "fiub":
        raise InputError(
            f"{part.place}: it must return numbers of the rewards' shape, {known.shape}, "
            f"and it gave {advantages.dtype} of shape {advantages.shape}"
        )
    if (wrong := known & ~np.isfinite(advantages)).any():
        first = wrong.any(-1).argmax()
        raise InputError(
            f"{part.place}: it gave {advantages[first].tolist()} for the rewards "
            f"{filled[first].tolist()}, and advantages must be finite"
        )
    return np.where(known, advantages, 0).astype(np.float64)


def check_advantage(settings: GrpoSettings) -> None:
    """Tries the advantage function on a step's shape of rewards, with one group that is all
    equal."""
    trial = [np.resize(each, settings.group_size) for each in _TRIAL_REWARDS]
    advantages_of(np.resize(trial, (settings.prompts, settings.group_size)), settings)
