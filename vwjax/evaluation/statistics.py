"""Intervals, paired tests and measures of agreement."""

import math
from collections.abc import Sequence

import numpy as np

_Z = 1.959964  # for 95%
_RESAMPLES = 4000


def wilson_interval(mean: float, count: int) -> tuple[float, float]:
    """For scores between 0 and 1 it is wider than it need be, as those vary less than passes do."""
    spread = _Z * math.sqrt(mean * (1 - mean) / count + _Z**2 / (4 * count**2))
    centre, scale = mean + _Z**2 / (2 * count), 1 + _Z**2 / count
    return max((centre - spread) / scale, 0), min((centre + spread) / scale, 1)


def mean_interval(values: Sequence[float]) -> tuple[float | None, float | None, float | None]:
    """The mean and Student's 95% interval, as far as there are values for them."""
    from scipy.special import stdtrit  # slow to import

    if len(values) < 2:
        return float(values[0]) if values else None, None, None
    mean, error = float(np.mean(values)), np.std(values, ddof=1) / math.sqrt(len(values))
    spread = float(stdtrit(len(values) - 1, 0.975) * error)
    return mean, mean - spread, mean + spread


def pass_at_k(samples: int, passes: int, k: int) -> float:
    """The unbiased estimate of the chance that one of k samples passes."""
    return 1 - math.comb(samples - passes, k) / math.comb(samples, k)


def paired_difference(first: Sequence[float], second: Sequence[float]) -> dict[str, float]:
    """The mean difference, its bootstrap interval, and a sign-flip test's p-value."""
    gaps, random = np.subtract(first, second), np.random.default_rng(0)
    means = [random.choice(gaps, len(gaps)).mean() for _ in range(_RESAMPLES)]
    flipped = np.array([gaps @ random.choice((-1, 1), len(gaps)) for _ in range(_RESAMPLES)])
    as_large = (np.abs(flipped) >= abs(gaps.sum()) - 1e-9).sum()
    low, high = np.percentile(means, (2.5, 97.5))
    return {
        "difference": float(gaps.mean()),
        "low": float(low),
        "high": float(high),
        "p": float((as_large + 1) / (_RESAMPLES + 1)),
    }


def cohens_kappa(first: Sequence[bool], second: Sequence[bool]) -> float | None:
    """There is none where both raters always give the same one answer."""
    a, b = np.mean(first), np.mean(second)
    chance = a * b + (1 - a) * (1 - b)
    return None if chance == 1 else float((np.equal(first, second).mean() - chance) / (1 - chance))


def spearmans_rho(first: Sequence[float], second: Sequence[float]) -> float | None:
    """There is none for fewer than three systems, or where one side ranks them all alike."""
    from scipy.stats import spearmanr  # slow to import

    if len(first) < 3 or min(len(set(first)), len(set(second))) < 2:
        return None
    return float(spearmanr(first, second).statistic)
