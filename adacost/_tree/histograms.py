"""Summing row weights by class, feature and bin.

A histogram has shape ``(n_classes, width)``. The bins of feature f start at column
``slots[f]``, which is -1 for a feature that is left out.
"""

import numpy as np

from adacost._tree.records import Binned, Sample
from adacost._utils.jit import kernel
from adacost._utils.threads import Threads
from adacost._utils.typing import Floats, Indices

# With fewer additions than this, starting a thread costs more than it saves.
_WORTH_A_THREAD = 200_000


def lay_out(binned: Binned, features: Indices) -> tuple[Indices, int]:
    """Return the slots of a histogram of ``features``, and its width."""
    sizes = binned.n_bins[features]
    ends = sizes.cumsum()
    slots = np.full(len(binned.n_bins), -1)
    slots[features] = ends - sizes
    return slots, int(ends[-1])


def build_histogram(
    binned: Binned, sample: Sample, features: Indices, n_classes: int, threads: Threads
) -> Floats:
    """Sum the sample. Threads share out features, so no sum depends on their number."""
    slots, width = lay_out(binned, features)
    histogram = np.zeros((n_classes, width))
    n_rows = len(sample.rows)
    shares = [features]
    if (
        threads.count > 1
        and len(binned.by_feature)
        and n_rows * len(features) > _WORTH_A_THREAD
    ):
        shares = np.array_split(features, threads.count)
    threads.map(
        lambda share: add_rows(binned, sample, 0, n_rows, share, slots, histogram),
        shares,
    )
    return histogram


@kernel
def add_rows(
    binned: Binned,
    sample: Sample,
    start: int,
    stop: int,
    features: Indices,
    slots: Indices,
    histogram: Floats,
) -> None:
    """Add a stretch of the sample to a histogram that is zero."""
    rows, classes, weights = sample
    if len(binned.by_feature):
        for f in features:  # One feature's sums at a time fit the fastest cache.
            bins, first = binned.by_feature[f], np.uint64(slots[f])
            for i in range(start, stop):
                at = np.uint64(i)
                place = first + bins[np.uint32(rows[at])]
                histogram[np.uint32(classes[at]), place] += weights[at]
        return

    # Sparse rows: every row counts as zero, until a stored entry moves it.
    totals = np.zeros(len(histogram))
    for i in range(start, stop):
        k, weight = classes[i], weights[i]
        totals[k] += weight
        for entry in range(binned.indptr[rows[i]], binned.indptr[rows[i] + 1]):
            f = binned.indices[entry]
            if slots[f] >= 0:
                histogram[k, slots[f] + binned.stored_bins[entry]] += weight
                histogram[k, slots[f] + binned.zero_bins[f]] -= weight
    for k in range(len(totals)):
        for f in features:
            histogram[k, slots[f] + binned.zero_bins[f]] += totals[k]
