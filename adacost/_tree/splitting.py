"""Finding a node's best split in its histogram.

A side with class weights ``W_k`` that sum to ``W`` scores
``sum_k (W_k - W / K)^2 / (W + smoothing)``. Without smoothing the gain is the fall in
Gini impurity; with it, a side of little weight earns little.

Gains within ``tolerance`` of each other are ties, and the first one wins. Rounding,
which depends on the order of the rows, then never picks the split.
"""

from typing import Any, NamedTuple

import numpy as np

from adacost._tree.records import MAX_BINS, MISSING_BIN, Binned
from adacost._utils.jit import inner_kernel
from adacost._utils.typing import Floats, Indices


class SplitSettings(NamedTuple):
    """What stays the same for all the splits of one tree."""

    features: Indices
    slots: Indices
    class_order: Indices  # by which classes' shares to sort categories, in turn
    smoothing: float
    category_smoothing: float
    tolerance: float


@inner_kernel
def split_node(
    binned: Binned, histogram: Floats, settings: SplitSettings, node: Any
) -> float:
    """Write the best split into ``node`` and return its gain, or 0 if none gains."""
    features, slots, _, smoothing, _, tolerance = settings
    n_classes = len(histogram)
    totals = np.zeros(n_classes)
    total = squares = 0.0
    for k in range(n_classes):
        for b in range(binned.n_bins[features[0]]):
            totals[k] += histogram[k, slots[features[0]] + b]
        total += totals[k]
        squares += totals[k] ** 2
    unsplit = (squares - total**2 / n_classes) / (total + smoothing)
    if total**2 - squares <= tolerance * total:  # one class only
        return 0.0

    best = unsplit
    work = np.empty((3, MAX_BINS + 1))
    for f in features:
        first, stop = slots[f], slots[f] + binned.n_bins[f]
        if binned.is_categorical[f]:
            score = _split_categories(
                histogram, first, stop, totals, settings, best, work, node
            )
            if score > best:
                best, node.feature, node.is_categorical = score, f, True
            continue
        missing = 0.0
        for k in range(n_classes):
            missing += histogram[k, first + MISSING_BIN]
        # Starting at the missing bin sends it left; starting after it, right.
        for low in range(2 if missing > tolerance else 1):
            score, last, left = _scan(
                histogram, first + low, stop, totals, smoothing, tolerance, best, work
            )
            if score > best:
                best, node.feature, node.is_categorical = score, f, False
                node.low, node.high = low, low + last
                if missing <= tolerance and 2 * left < total - tolerance:
                    node.low = 1  # Unseen missing values go to the heavier side.
    return best - unsplit


@inner_kernel
def _scan(
    histogram: Floats,
    start: int,
    stop: int,
    totals: Floats,
    smoothing: float,
    tolerance: float,
    best: float,
    work: Floats,
) -> tuple[float, int, float]:
    """Try each run of bins from ``start`` as the left side, to beat ``best``.

    Returns the best score, the run's last bin counted from ``start``, and its weight.
    """
    n_classes, n_runs = len(totals), stop - start - 1
    lefts, scores, right_squares = work[0], work[1], work[2]
    for b in range(n_runs):
        lefts[b] = scores[b] = right_squares[b] = 0.0
    total = 0.0
    for k in range(n_classes):
        weights, of_class, running = histogram[k, start:stop], totals[k], 0.0
        total += of_class
        for b in range(n_runs):
            running += weights[b]
            lefts[b] += running
            scores[b] += running * running
            right_squares[b] += (of_class - running) * (of_class - running)
    share = 1 / n_classes
    n_better = 0
    for b in range(n_runs):
        left, right = lefts[b], total - lefts[b]
        score = (scores[b] - left * left * share) / (left + smoothing)
        score += (right_squares[b] - right * right * share) / (right + smoothing)
        scores[b] = score if (left > tolerance) & (right > tolerance) else 0.0
        n_better += scores[b] > best + tolerance
    if n_better == 0:
        return best, 0, 0.0

    first = 0
    for b in range(n_runs):
        if scores[b] > best + tolerance:
            best, first = scores[b], b
    # Where empty bins follow, cut in the middle of the gap.
    last = first
    while last + 1 < n_runs and lefts[last + 1] - lefts[first] <= tolerance:
        last += 1
    return best, (first + last) // 2, lefts[first]


@inner_kernel
def _split_categories(
    histogram: Floats,
    start: int,
    stop: int,
    totals: Floats,
    settings: SplitSettings,
    best: float,
    work: Floats,
    node: Any,
) -> float:
    """Sort categories by a class's share, and try each prefix of that order.

    Shares are pulled toward the node's own, so a rare category sorts to the middle and
    is not split off for a chance extreme. Missing values are one more category.
    """
    _, _, class_order, smoothing, pull, tolerance = settings
    n_classes = len(totals)
    total = 0.0
    for k in range(n_classes):
        total += totals[k]
    order, shares = np.empty(stop - start, np.int64), np.empty(stop - start)
    ordered = np.empty((n_classes, stop - start))
    for target in class_order:
        n_present = 0
        for b in range(stop - start):
            weight = 0.0
            for k in range(n_classes):
                weight += histogram[k, start + b]
            if weight <= tolerance:
                continue
            share = histogram[target, start + b] + pull * totals[target] / total
            share /= weight + pull
            place = n_present
            while place > 0 and shares[place - 1] > share + 1e-9:
                order[place], shares[place] = order[place - 1], shares[place - 1]
                place -= 1
            order[place], shares[place] = b, share
            n_present += 1
        for k in range(n_classes):
            for place in range(n_present):
                ordered[k, place] = histogram[k, start + order[place]]
        score, last, left = _scan(
            ordered, np.int64(0), n_present, totals, smoothing, tolerance, best, work
        )
        if score > best:
            best = score
            # Categories that this node has not seen go with the missing values.
            others_go_left = 2 * left >= total - tolerance
            for place in range(n_present):
                if order[place] == MISSING_BIN:
                    others_go_left = place <= last
            for byte in range(len(node.categories)):
                node.categories[byte] = 255 * others_go_left
            for place in range(n_present):
                if (place <= last) != others_go_left:
                    node.categories[order[place] >> 3] ^= 1 << (order[place] & 7)
    return best
