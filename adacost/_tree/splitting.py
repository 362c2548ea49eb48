"""Finding a node's best split in its histogram.

A side with class weights ``W_k`` that sum to ``W`` scores
``sum_k (W_k - W / K)^2 / (W + smoothing)``. Without smoothing the gain is the fall in
Gini impurity; with it, a side of little weight earns little.

Gains within ``tolerance`` of each other are ties, and the first one wins. Rounding,
which depends on the order of the rows, then never picks the split.

A random cut needs only the range of the bins in use and the class weights on one side.
In a small node, reading those from the rows is faster than clearing a histogram.
"""

from typing import Any, NamedTuple

import numpy as np

from adacost._tree.records import MAX_BINS, MISSING_BIN, Binned, Sample
from adacost._utils.jit import bare_inner_kernel
from adacost._utils.typing import Array, Floats, Indices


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
    lefts: Floats  # by class
    by_bin: Floats  # five vectors for a scan, and one for the categories' shares
    order: Indices  # of the categories
    # Their histogram in that order. None without categories, whose search is then
    # not compiled.
    ordered: Floats | None


def make_workspace(binned: Binned, n_classes: int) -> Workspace:
    """Return a workspace, for one thread."""
    width = MAX_BINS + 1
    return Workspace(
        np.empty(n_classes),
        np.empty(n_classes),
        np.empty((6, width)),
        np.empty(width, np.int64),
        np.empty((n_classes, width)) if binned.is_categorical.any() else None,
    )


@bare_inner_kernel
def split_node(
    binned: Binned,
    sample: Sample,
    histogram: Floats,
    has_histogram: bool,
    settings: SplitSettings,
    depth: int,
    space: Workspace,
    ordered: Floats | None,
    node: Any,
) -> float:
    """Write the best split into ``node`` and return its gain, or 0 if none gains.

    ``sample`` is the node's own rows. With random cuts of dense features they may
    replace its histogram. ``ordered`` is the workspace's: the compiler drops a branch
    only for an argument that is None.
    """
    features, slots, _, smoothing, _, tolerance, directions, cut_seed = settings
    totals, lefts, work, _, _ = space
    if has_histogram:
        first = slots[features[0]]
        _sum_bins(histogram, first, first + binned.n_bins[features[0]], totals)
    else:
        every_bin = np.int64(MISSING_BIN), np.int64(MAX_BINS)
        _sum_rows(binned.by_feature[features[0]], sample, *every_bin, totals)
    total = squares = 0.0
    for k in range(len(totals)):
        total += totals[k]
        squares += totals[k] * totals[k]
    unsplit = (squares - total * total / len(totals)) / (total + smoothing)
    if total * total - squares <= tolerance * total:  # one class only
        return 0.0

    best = unsplit
    limits = (smoothing, tolerance)
    for j in range(len(features)):
        f = features[j]
        first, stop = slots[f], slots[f] + binned.n_bins[f]
        if ordered is not None and binned.is_categorical[f]:
            if not has_histogram:
                _fill_histogram(binned.by_feature[f], sample, first, stop, histogram)
            score = _split_categories(
                histogram, first, stop, settings, best, space, ordered, node
            )
            if score > best:
                best, node.feature, node.is_categorical = score, f, True
            continue
        lowest = highest = 0
        if not has_histogram:
            bins = binned.by_feature[f]
            missing, lowest, highest = _bin_range_of_rows(bins, sample, tolerance)
        else:
            missing = _weight_in(histogram, first + MISSING_BIN)
            if cut_seed:
                lowest, highest = _bin_range(histogram, first, stop, tolerance)
        # Starting at the missing bin sends it left; starting after it, right.
        for low in range(2 if missing > tolerance else 1):
            direction = np.int64(directions[f])
            has_missing = low == 0 and missing > tolerance
            if cut_seed:
                start = MISSING_BIN if has_missing else lowest
                if start >= highest:
                    continue
                last = _draw_cut(
                    start - low, highest - low, cut_seed + 1009 * f + depth
                )
                if has_histogram:
                    _sum_bins(histogram, first + start, first + low + last + 1, lefts)
                else:
                    _sum_rows(binned.by_feature[f], sample, start, low + last, lefts)
                score, left = _score_cut(lefts, totals, smoothing, direction)
                if score <= best + tolerance:
                    continue
            else:
                # Splitting off only the missing values cannot break monotonicity.
                run, n_free = (first + low, stop), np.int64(has_missing)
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
def _fill_histogram(
    bins: Array, sample: Sample, start: int, stop: int, histogram: Floats
) -> None:
    rows, classes, weights = sample
    for k in range(len(histogram)):
        for place in range(start, stop):
            histogram[k, place] = 0.0
    for i in range(len(rows)):
        histogram[classes[i], start + bins[rows[i]]] += weights[i]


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
            earlier = right_squares[b] if k else 0.0
            right_squares[b] = earlier + one * one + other * other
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
def _split_categories(
    histogram: Floats,
    start: int,
    stop: int,
    settings: SplitSettings,
    best: float,
    space: Workspace,
    ordered: Floats,
    node: Any,
) -> float:
    """Sort categories by a class's share, and try each prefix of that order.

    Shares are smoothed toward the node's own, so a rare category sorts to the middle
    and is not split off for a chance extreme. Missing values are one more category.
    """
    _, _, class_order, smoothing, prior, tolerance, _, _ = settings
    limits, zero = (smoothing, tolerance), np.int64(0)
    totals, _, work, order, _ = space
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
            share = histogram[target, start + b] + prior * totals[target] / total
            share /= weight + prior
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


@bare_inner_kernel
def _bin_range_of_rows(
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
def _bin_range(
    histogram: Floats, start: int, stop: int, tolerance: float
) -> tuple[int, int]:
    """Return the first and last bins in use, other than the missing one."""
    low, high = start + 1, stop - 1
    while low <= high and _weight_in(histogram, low) <= tolerance:
        low += 1
    while low < high and _weight_in(histogram, high) <= tolerance:
        high -= 1
    return (low - start, high - start) if low <= high else (MAX_BINS + 1, 0)


@bare_inner_kernel
def _draw_cut(low: int, high: int, seed: int) -> int:
    """Return a number from ``low`` up to, and not including, ``high``."""
    # A hash, not a random stream: the order of the nodes depends on their row counts.
    mixed = np.uint64(seed + ((low << 40) | (high << 48)))
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    draw: Any = np.int64(mixed >> np.uint64(32))
    return low + (draw * (high - low) >> 32)


@bare_inner_kernel
def _sum_rows(bins: Array, sample: Sample, low: int, high: int, sums: Floats) -> None:
    """Sum, by class, the weights of the rows with a bin from ``low`` to ``high``."""
    rows, classes, weights = sample
    for k in range(len(sums)):
        sums[k] = 0.0
    for i in range(len(rows)):
        bin_ = bins[np.uint32(rows[i])]
        sums[np.uint32(classes[i])] += weights[i] * ((low <= bin_) & (bin_ <= high))


@bare_inner_kernel
def _sum_bins(histogram: Floats, start: int, stop: int, sums: Floats) -> None:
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
def _score_cut(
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
def _weight_in(histogram: Floats, place: int) -> float:
    """Return the weight of all classes in one column of a histogram."""
    weight = 0.0
    for k in range(len(histogram)):
        weight += histogram[k, np.uint64(place)]
    return weight
