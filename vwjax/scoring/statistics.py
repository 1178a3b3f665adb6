"""Intervals, paired tests and measures of agreement."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

_Z = 1.959964  # for 95%
_TAIL = 0.025
_RESAMPLES = 4096


def wilson_interval(mean: float, count: float) -> tuple[float, float]:
    """Returns Wilson's 95% interval for a count that need not be whole. It is conservative for
    scores between 0 and 1, which vary less than passes do."""
    spread = _Z * math.sqrt(mean * (1 - mean) / count + _Z**2 / (4 * count**2))
    centre, scale = mean + _Z**2 / (2 * count), 1 + _Z**2 / count
    return max((centre - spread) / scale, 0), min((centre + spread) / scale, 1)


def clustered_interval(scores: Sequence[float], worlds: Sequence[str]) -> tuple[float, float]:
    """Returns Wilson's interval for cases that may share worlds. It uses the number of independent
    cases that would vary as much (Korn and Graubard's effective sample size), and is never narrower
    than the plain interval."""
    from scipy import stats  # slow to import

    mean, count = float(np.mean(scores)), len(scores)
    residuals, sizes = _by_world(np.subtract(scores, mean), worlds)
    if len(sizes) in (1, count):
        return wilson_interval(mean, len(sizes))
    variance = (residuals**2).sum() / count**2 * len(sizes) / (len(sizes) - 1)
    variance *= (stats.t.ppf(0.975, len(sizes) - 1) / _Z) ** 2  # few worlds give a rough variance
    effective = mean * (1 - mean) / variance if variance > 1e-12 else count
    return wilson_interval(mean, float(min(effective, count)))


def _by_world(values: np.ndarray, worlds: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sum of the values in each world, and the number of cases there."""
    numbers = np.unique(worlds, return_inverse=True)[1]
    return np.bincount(numbers, values), np.bincount(numbers)


def mean_interval(values: Sequence[float]) -> tuple[float | None, float | None, float | None]:
    """Returns the mean and Student's 95% interval. Each is None if there are too few values for
    it."""
    from scipy import stats  # slow to import

    if len(values) < 2:
        return float(values[0]) if values else None, None, None
    mean = float(np.mean(values))
    low, high = mean + stats.sem(values) * np.array(stats.t.interval(0.95, len(values) - 1))
    return mean, float(low), float(high)


def detectable_difference(differences: Sequence[float]) -> float | None:
    """Returns about the least true difference that a paired t-test at 5% would find four times in
    five, with this many pairs that vary as much. It is None for fewer than two."""
    from scipy import stats  # slow to import

    if len(differences) < 2:
        return None
    return float(stats.sem(differences) * stats.t.ppf([0.975, 0.8], len(differences) - 1).sum())


def pass_at_k(samples: int, passes: int, k: int) -> float:
    """Returns the unbiased estimate of the chance that one of k samples passes."""
    return 1 - math.comb(samples - passes, k) / math.comb(samples, k)


def paired_difference(
    first: Sequence[float], second: Sequence[float], worlds: Sequence[str] | None = None
) -> dict[str, float]:
    """Returns the mean difference of scores from 0 to 1, its 95% interval, and the p-value of a
    sign-flip test. Cases that share one of `worlds` are flipped together.

    The interval holds every difference that the same test would not reject, so the two agree. Its
    ends are order statistics of the means of subsets (Hartigan, "Using subsample values as typical
    values", 1969). With five worlds or fewer the test can reject nothing, and it is -1 to 1.
    """
    gaps = np.subtract(first, second, dtype=float)
    sums, sizes = (gaps, np.ones(len(gaps))) if worlds is None else _by_world(gaps, worlds)
    means = np.sort([sums[each].sum() / sizes[each].sum() for each in _subsets(len(sums))])
    means, mean, flips = means.round(12), float(gaps.mean()), len(means) + 1
    p = min(2 * (1 + min((means <= 0).sum(), (means >= 0).sum())) / flips, 1)
    rank = math.ceil(_TAIL * flips) - 2
    low, high = (means[rank], means[-1 - rank]) if rank >= 0 else (-1, 1)
    if low == high:  # all worlds were alike, but this share of others may not be
        unseen = 1 - _TAIL ** (1 / len(sums))
        low, high = [low + unseen * (end * (end * low >= 0) - low) for end in (-1, 1)]
    return {"difference": mean, "low": float(low), "high": float(high), "p": float(p)}


def _subsets(count: int) -> Iterator[np.ndarray]:
    """Yields masks [count] of every subset that is not empty, or of some if there are too many."""
    if 2**count <= _RESAMPLES:
        masks = (number >> np.arange(count) & 1 for number in range(2**count))
    else:
        random = np.random.default_rng(0)
        masks = (random.integers(2, size=count) for _ in range(_RESAMPLES - 1))
    return (mask.astype(bool) for mask in masks if mask.any())


def cohens_kappa(first: Sequence[bool], second: Sequence[bool]) -> float | None:
    """Returns Cohen's kappa, or None if both raters always give the same single answer."""
    a, b = np.mean(first), np.mean(second)
    chance = a * b + (1 - a) * (1 - b)
    return None if chance == 1 else float((np.equal(first, second).mean() - chance) / (1 - chance))


def spearmans_rho(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Returns Spearman's rho, or None for fewer than three systems or if one side ranks them all
    alike."""
    from scipy.stats import spearmanr  # slow to import

    if len(first) < 3 or min(len(set(first)), len(set(second))) < 2:
        return None
    return float(spearmanr(first, second).statistic)
