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
from adacost._utils.jit import bare_inner_kernel
from adacost._utils.typing import Floats, Indices


class SplitSettings(NamedTuple):
    """What stays the same for all the splits of one tree."""

    features: Indices
    slots: Indices
    class_order: Indices  # by which classes' shares to sort categories, in turn
    smoothing: float
    category_smoothing: float
    tolerance: float
    directions: Indices  # by feature: 1 or -1 if class 1's share may only rise or fall
    cut_seed: int  # above 0, a numeric feature gets one random cut in place of its best


class Workspace(NamedTuple):
    """The arrays that a search for a split may overwrite."""

    totals: Floats  # by class
    by_bin: Floats  # five lines for a scan, and one for the categories' shares
    order: Indices  # of the categories
    ordered: Floats  # their histogram, in that order


def make_workspace(n_classes: int) -> Workspace:
    """Return a workspace, for one thread."""
    width = MAX_BINS + 1
    return Workspace(
        np.empty(n_classes),
        np.empty((6, width)),
        np.empty(width, np.int64),
        np.empty((n_classes, width)),
    )


@bare_inner_kernel
def split_node(
    binned: Binned,
    histogram: Floats,
    settings: SplitSettings,
    depth: int,
    space: Workspace,
    node: Any,
) -> float:
    """Write the best split into ``node`` and return its gain, or 0 if none gains."""
    features, slots, _, smoothing, _, tolerance, directions, cut_seed = settings
    n_classes = len(histogram)
    totals, work = space.totals, space.by_bin
    total = squares = 0.0
    for k in range(n_classes):
        first = slots[features[0]]
        totals[k] = _sum(histogram[k], first, first + binned.n_bins[features[0]])
        total += totals[k]
        squares += totals[k] ** 2
    unsplit = (squares - total**2 / n_classes) / (total + smoothing)
    if total**2 - squares <= tolerance * total:  # one class only
        return 0.0

    best = unsplit
    limits = (smoothing, tolerance)
    for f in features:
        first, stop = slots[f], slots[f] + binned.n_bins[f]
        if binned.is_categorical[f]:
            score = _split_categories(
                histogram, first, stop, settings, best, space, node
            )
            if score > best:
                best, node.feature, node.is_categorical = score, f, True
            continue
        missing = _weight_in(histogram, first + MISSING_BIN)
        # Starting at the missing bin sends it left; starting after it, right.
        for low in range(2 if missing > tolerance else 1):
            run, direction = (first + low, stop), np.int64(directions[f])
            if cut_seed:
                seed = cut_seed + 1009 * f + depth
                score, last, left = _try_random_cut(
                    histogram, run, totals, limits, direction, seed, best
                )
            else:
                # Parting the missing values from the rest breaks no order.
                n_free = np.int64(low == 0 and missing > tolerance)
                score, last, left = _scan(
                    histogram, run, totals, limits, direction, n_free, best, work
                )
            if score > best:
                best, node.feature, node.is_categorical = score, f, False
                node.low, node.high = low, low + last
                if missing <= tolerance and 2 * left < total - tolerance:
                    node.low = 1  # Unseen missing values go to the heavier side.
    return best - unsplit


@bare_inner_kernel
def _scan(
    histogram: Floats,
    run: tuple[int, int],
    totals: Floats,
    limits: tuple[float, float],
    direction: int,
    n_free: int,
    best: float,
    work: Floats,
) -> tuple[float, int, float]:
    """Try each prefix of a run of bins as the left side, to beat ``best``.

    All but the first ``n_free`` prefixes must keep to ``direction``. Returns the best
    score, the prefix's last bin counted from the run's start, and its weight.
    """
    (start, stop), (smoothing, tolerance) = run, limits
    n_classes, n_cuts = len(totals), stop - start - 1
    lefts, scores, right_squares = work[0], work[1], work[2]
    one_sums, other_sums = work[3], work[4]
    total = 0.0
    # Classes go in pairs, whose running sums do not wait on each other.
    for k in range(0, n_classes, 2):
        has_pair = k + 1 < n_classes
        ones, others = histogram[k][start:], histogram[k + has_pair][start:]
        of_one, of_other = totals[k], totals[k + has_pair] * has_pair
        total = total + of_one + of_other
        one = other = 0.0
        for b in range(n_cuts):
            one += ones[b]
            other += others[b]
            one_sums[b], other_sums[b] = one, other
        for b in range(n_cuts):
            one, other = one_sums[b], other_sums[b] * has_pair
            lefts[b] = (lefts[b] if k else 0.0) + one + other
            scores[b] = (scores[b] if k else 0.0) + one * one + other * other
            one, other = of_one - one, of_other - other
            right_squares[b] = (
                (right_squares[b] if k else 0.0) + one * one + other * other
            )
    share = 1 / n_classes
    n_better = 0
    for b in range(n_cuts):
        left, right = lefts[b], total - lefts[b]
        score = (scores[b] - left * left * share) / (left + smoothing)
        score += (right_squares[b] - right * right * share) / (right + smoothing)
        scores[b] = score if (left > tolerance) & (right > tolerance) else 0.0
        n_better += scores[b] > best + tolerance
    if n_better == 0:
        return best, 0, 0.0

    if direction:
        positives = 0.0
        for b in range(n_cuts):
            positives += histogram[1, start + b]
            rise = lefts[b] * totals[1] - positives * total
            if b >= n_free and direction * rise < 0:
                scores[b] = 0.0
    first = 0
    for b in range(n_cuts):
        if scores[b] > best + tolerance:
            best, first = scores[b], b
    # Where empty bins follow, cut in the middle of the gap.
    last = first
    if direction and first < n_free:
        return best, first, lefts[first]
    while last + 1 < n_cuts and lefts[last + 1] - lefts[first] <= tolerance:
        last += 1
    return best, (first + last) // 2, lefts[first]


@bare_inner_kernel
def _try_random_cut(
    histogram: Floats,
    run: tuple[int, int],
    totals: Floats,
    limits: tuple[float, float],
    direction: int,
    seed: int,
    best: float,
) -> tuple[float, int, float]:
    """Like ``_scan``, for one cut drawn between the first and last bins in use."""
    (start, stop), (smoothing, tolerance) = run, limits
    low, high = start, stop - 1
    while low < high and _weight_in(histogram, low) <= tolerance:
        low += 1
    while low < high and _weight_in(histogram, high) <= tolerance:
        high -= 1
    if low == high:
        return best, 0, 0.0
    # A hash, not a random stream: the order of the nodes depends on their row counts.
    mixed = np.uint64(seed + ((low - start << 40) | (high - start << 48)))
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    draw: Any = np.int64(mixed >> np.uint64(32))
    cut = low + (draw * (high - low) >> 32)

    left = right = left_squares = right_squares = of_class = 0.0
    for k in range(len(totals)):
        of_class = _sum(histogram[k], low, cut + 1)
        left += of_class
        right += totals[k] - of_class
        left_squares += of_class**2
        right_squares += (totals[k] - of_class) ** 2
    score = (left_squares - left**2 / len(totals)) / (left + smoothing)
    score += (right_squares - right**2 / len(totals)) / (right + smoothing)
    rise = left * totals[1] - of_class * (left + right)
    if score <= best + tolerance or direction * rise < 0:
        return best, 0, 0.0
    return score, cut - start, left


@bare_inner_kernel
def _sum(values: Floats, start: int, stop: int) -> float:
    # Four accumulators, so that the additions do not wait on each other.
    a = b = c = d = 0.0
    values = values[start:stop]
    for i in range(len(values) >> 2):
        a += values[4 * i]
        b += values[4 * i + 1]
        c += values[4 * i + 2]
        d += values[4 * i + 3]
    for i in range(len(values) & -4, len(values)):
        a += values[i]
    return a + b + c + d


@bare_inner_kernel
def _weight_in(histogram: Floats, place: int) -> float:
    weight = 0.0
    for k in range(len(histogram)):
        weight += histogram[k, np.uint64(place)]
    return weight


@bare_inner_kernel
def _split_categories(
    histogram: Floats,
    start: int,
    stop: int,
    settings: SplitSettings,
    best: float,
    space: Workspace,
    node: Any,
) -> float:
    """Sort categories by a class's share, and try each prefix of that order.

    Shares are pulled toward the node's own, so a rare category sorts to the middle and
    is not split off for a chance extreme. Missing values are one more category.
    """
    _, _, class_order, smoothing, pull, tolerance, _, _ = settings
    limits, zero = (smoothing, tolerance), np.int64(0)
    totals, work, order, ordered = space
    n_classes = len(totals)
    total = 0.0
    for k in range(n_classes):
        total += totals[k]
    shares = work[5]
    for target in class_order:
        n_present = 0
        for b in range(stop - start):
            weight = _weight_in(histogram, start + b)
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
            ordered, (zero, n_present), totals, limits, zero, zero, best, work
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
