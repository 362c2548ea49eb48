"""One random cut of a numeric feature, weighed from a histogram or from the rows.

Such a cut needs only the range of the bins in use and the class weights on one side.
In a small node the rows give those sooner than a histogram could be cleared.
"""

from typing import Any

import numpy as np

from adacost._tree.records import MAX_BINS, MISSING_BIN, Sample
from adacost._utils.jit import bare_inner_kernel
from adacost._utils.typing import Array, Floats


@bare_inner_kernel
def survey_rows(
    bins: Array, sample: Sample, tolerance: float
) -> tuple[float, int, int]:
    """Return the missing values' weight, and the first and last other bins in use."""
    rows, _, weights = sample
    missing, lowest, highest = 0.0, MAX_BINS + 1, 0
    for i in range(len(rows)):
        bin_: Any = np.int64(bins[np.uint32(rows[i])])
        missing += weights[i] if bin_ == MISSING_BIN else 0.0
        is_used = (bin_ != MISSING_BIN) & (weights[i] > tolerance)
        lowest = bin_ if is_used & (bin_ < lowest) else lowest
        highest = bin_ if is_used & (bin_ > highest) else highest
    return missing, lowest, highest


@bare_inner_kernel
def survey_histogram(
    histogram: Floats, start: int, stop: int, tolerance: float
) -> tuple[int, int]:
    """Return the first and last bins in use, other than the missing one."""
    low, high = start + 1, stop - 1
    while low <= high and weight_in(histogram, low) <= tolerance:
        low += 1
    while low < high and weight_in(histogram, high) <= tolerance:
        high -= 1
    return (low - start, high - start) if low <= high else (MAX_BINS + 1, 0)


@bare_inner_kernel
def draw_cut(low: int, high: int, seed: int) -> int:
    """Return a number from ``low`` up to, and not including, ``high``."""
    # A hash, not a random stream: the order of the nodes depends on their row counts.
    mixed = np.uint64(seed + ((low << 40) | (high << 48)))
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    draw: Any = np.int64(mixed >> np.uint64(32))
    return low + (draw * (high - low) >> 32)


@bare_inner_kernel
def sum_rows(bins: Array, sample: Sample, low: int, high: int, sums: Floats) -> None:
    """Sum, by class, the weights of the rows with a bin from ``low`` to ``high``."""
    rows, classes, weights = sample
    for k in range(len(sums)):
        sums[k] = 0.0
    for i in range(len(rows)):
        bin_ = bins[np.uint32(rows[i])]
        sums[np.uint32(classes[i])] += weights[i] * ((low <= bin_) & (bin_ <= high))


@bare_inner_kernel
def sum_bins(histogram: Floats, start: int, stop: int, sums: Floats) -> None:
    """Sum, by class, the columns of a histogram from ``start`` up to ``stop``."""
    for k in range(len(sums)):
        # Four accumulators, so that the additions do not wait on each other.
        a = b = c = d = 0.0
        values = histogram[k][start:stop]
        for i in range(len(values) >> 2):
            a += values[4 * i]
            b += values[4 * i + 1]
            c += values[4 * i + 2]
            d += values[4 * i + 3]
        for i in range(len(values) & -4, len(values)):
            a += values[i]
        sums[k] = a + b + c + d


@bare_inner_kernel
def score_cut(
    lefts: Floats, totals: Floats, smoothing: float, direction: int
) -> tuple[float, float]:
    """Return the score, or 0 against ``direction``, and the left side's weight."""
    left = right = left_squares = right_squares = 0.0
    for k in range(len(totals)):
        of_left, of_right = lefts[k], totals[k] - lefts[k]
        left += of_left
        right += of_right
        left_squares += of_left * of_left
        right_squares += of_right * of_right
    score = (left_squares - left * left / len(totals)) / (left + smoothing)
    score += (right_squares - right * right / len(totals)) / (right + smoothing)
    rise = left * totals[1] - lefts[1] * (left + right)
    return 0.0 if direction * rise < 0 else score, left


@bare_inner_kernel
def weight_in(histogram: Floats, place: int) -> float:
    """Return the weight of all classes in one column of a histogram."""
    weight = 0.0
    for k in range(len(histogram)):
        weight += histogram[k, np.uint64(place)]
    return weight
