"""Intervals, paired tests and measures of agreement."""

import math
from collections.abc import Sequence

import numpy as np

_Z = 1.959964  # for 95%
_RESAMPLES = 4000


def wilson_interval(mean: float, count: float) -> tuple[float, float]:
    """For scores between 0 and 1 it is wider than it need be, as those vary less than passes do."""
    spread = _Z * math.sqrt(mean * (1 - mean) / count + _Z**2 / (4 * count**2))
    centre, scale = mean + _Z**2 / (2 * count), 1 + _Z**2 / count
    return max((centre - spread) / scale, 0), min((centre + spread) / scale, 1)


def clustered_interval(scores: Sequence[float], worlds: Sequence[str]) -> tuple[float, float]:
    """Wilson's interval for cases that may share worlds, at the number of independent cases that
    would vary as much (Korn and Graubard's effective sample size). It is never the narrower."""
    from scipy.special import stdtrit  # slow to import

    mean, count = float(np.mean(scores)), len(scores)
    residuals, sizes = _by_world(np.subtract(scores, mean), worlds)
    if len(sizes) in (1, count):
        return wilson_interval(mean, len(sizes))
    variance = (residuals**2).sum() / count**2 * len(sizes) / (len(sizes) - 1)
    variance *= (stdtrit(len(sizes) - 1, 0.975) / _Z) ** 2  # few worlds give a rough variance
    effective = mean * (1 - mean) / variance if variance > 1e-12 else count
    return wilson_interval(mean, float(min(effective, count)))


def _by_world(values: np.ndarray, worlds: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each world's sum of the values, and its number of cases."""
    numbers = np.unique(worlds, return_inverse=True)[1]
    return np.bincount(numbers, values), np.bincount(numbers)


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


def paired_difference(
    first: Sequence[float], second: Sequence[float], worlds: Sequence[str] | None = None
) -> dict[str, float]:
    """The mean difference, its bootstrap interval, and a sign-flip test's p-value. The cases of
    one of `worlds` are drawn and flipped together."""
    gaps, random = np.subtract(first, second), np.random.default_rng(0)
    sums, sizes = (gaps, np.ones(len(gaps))) if worlds is None else _by_world(gaps, worlds)
    draws = (random.choice(len(sums), len(sums)) for _ in range(_RESAMPLES))
    means = [sums[drawn].sum() / sizes[drawn].sum() for drawn in draws]
    flipped = np.array([sums @ random.choice((-1, 1), len(sums)) for _ in range(_RESAMPLES)])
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
