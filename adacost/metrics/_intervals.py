"""Confidence intervals for ratios of sums, by the studentized bootstrap."""

import numpy as np
from scipy.special import stdtrit

from adacost._utils.typing import Floats

_RESAMPLES = 2000
# Units are dealt at random into at most this many pools, which are resampled whole.
# The pools are independent as the units are, and their number bounds the time.
_POOLS = 500
_FEW = 5


def ratio_intervals(
    tops: Floats, bottoms: Floats, confidence: float, random: np.random.RandomState
) -> Floats:
    """Return ``(estimate, low, high)`` for each ``tops[i].sum() / bottoms[i].sum()``.

    The columns are independent units. The interval is the symmetric one of Hall (1988):
    the standard error times a quantile of the resamples' absolute t statistics.
    """
    rng = np.random.default_rng(random.randint(2**31 - 1))
    estimates = tops.sum(axis=1) / bottoms.sum(axis=1)
    n_pools = min(tops.shape[1], _POOLS)
    pool = rng.permutation(tops.shape[1]) % n_pools
    residuals, bottoms = (
        np.array([np.bincount(pool, line) for line in lines])
        for lines in (tops - estimates[:, None] * bottoms, bottoms)
    )
    draws = rng.integers(n_pools, size=(_RESAMPLES, n_pools))
    draws += n_pools * np.arange(_RESAMPLES)[:, None]
    counts = np.bincount(draws.ravel(), minlength=draws.size).astype(np.float64)
    counts = counts.reshape(draws.shape).T

    # A resample's error is shift / bottom, and its standard error spread / bottom.
    shift, bottom = residuals @ counts, bottoms @ counts
    error = np.divide(shift, bottom, out=np.zeros_like(shift), where=bottom != 0)
    squared_spread = (
        residuals**2 @ counts
        - 2 * error * ((residuals * bottoms) @ counts)
        + error**2 * (bottoms**2 @ counts)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where(shift == 0, 0, abs(shift) / np.sqrt(squared_spread.clip(0)))
        quantile = np.quantile(t, confidence, axis=1, method="higher")
        spread = np.linalg.norm(residuals, axis=1)
        # Resamples hold nothing larger than the sample does, and so understate heavy
        # tails. Student's t is a floor, with Satterthwaite's degrees of freedom.
        freedom = 1 / ((residuals / spread[:, None]) ** 4).sum(axis=1)
        quantile = np.maximum(quantile, stdtrit(freedom, (1 + confidence) / 2))
        margin = quantile * spread / bottoms.sum(axis=1)
    margin[spread == 0] = 0
    if n_pools == 1:
        margin[:] = np.inf
    return np.column_stack([estimates, estimates - margin, estimates + margin])


def few_carry_most(amounts: Floats) -> bool:
    """Tell whether five units hold half of all the amounts, or there are none."""
    sizes = np.abs(amounts)
    few = min(_FEW, len(sizes))
    return bool(np.partition(sizes, -few)[-few:].sum() >= sizes.sum() / 2)
