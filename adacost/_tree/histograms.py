"""Summing row weights by class, feature and bin.

A histogram has shape ``(n_classes, width)``. The bins of feature f start at column
``slots[f]``, which is -1 for a feature that is left out. For scattered rows, bins are
packed eight to a word: one read then serves eight features, which halves the time.
"""

from typing import NamedTuple

import numpy as np

from adacost._tree.records import MAX_BINS, Binned, Sample
from adacost._utils.jit import bare_kernel
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats, Indices

# With fewer additions than this, starting a thread costs more than it saves.
_LEAST_THREADED_WORK = 200_000

_PER_WORD = 8
_WIDTH = MAX_BINS + 1  # of each packed feature's sums


def lay_out(binned: Binned, features: Indices) -> tuple[Indices, int]:
    """Return the slots of a histogram of ``features``, and its width."""
    sizes = binned.n_bins[features]
    ends = sizes.cumsum()
    slots = np.full(len(binned.n_bins), -1)
    slots[features] = ends - sizes
    return slots, int(ends[-1])


def build_histogram(
    binned: Binned, sample: Sample, features: Indices, n_classes: int, threads: Threads
) -> tuple[Floats, Indices]:
    """Return the sample's histogram and its slots.

    Threads share out the features, so no sum depends on their number.
    """
    slots, width = lay_out(binned, features)
    histogram = np.zeros((n_classes, width))
    n_rows = len(sample.rows)
    is_large = len(binned.by_feature) and n_rows * len(features) > _LEAST_THREADED_WORK
    is_shared = is_large and threads.count > 1
    threads.map(
        lambda share: add_rows(binned, sample, 0, n_rows, share, slots, histogram),
        np.array_split(features, threads.count) if is_shared else [features],
    )
    return histogram, slots


@bare_kernel
def add_rows(
    binned: Binned,
    sample: Sample,
    start: int,
    stop: int,
    features: Indices,
    slots: Indices,
    histogram: Floats,
) -> None:
    """Add a range of the sample to a histogram that is zero."""
    rows, classes, weights = sample
    table = binned.by_feature
    if len(table):
        # Four features at a time: their sums fit the fastest cache, and their reads
        # from memory overlap.
        n_grouped = len(features) & -4
        for j in range(0, n_grouped, 4):
            e, f, g, h = features[j], features[j + 1], features[j + 2], features[j + 3]
            first_e, first_f, first_g, first_h = slots[e], slots[f], slots[g], slots[h]
            for i in range(start, stop):
                at = np.uint64(i)
                row, weight = np.uint32(rows[at]), weights[at]
                sums = histogram[np.uint32(classes[at])]
                a, b, c, d = table[e, row], table[f, row], table[g, row], table[h, row]
                sums[np.uint64(first_e + a)] += weight
                sums[np.uint64(first_f + b)] += weight
                sums[np.uint64(first_g + c)] += weight
                sums[np.uint64(first_h + d)] += weight
        for j in range(n_grouped, len(features)):
            bins, first = table[features[j]], np.uint64(slots[features[j]])
            for i in range(start, stop):
                at = np.uint64(i)
                place = first + bins[np.uint32(rows[at])]
                histogram[np.uint32(classes[at]), place] += weights[at]
        return

    # Sparse rows: every row counts as zero, until a stored entry moves it.
    for i in range(start, stop):
        k, weight = classes[i], weights[i]
        for entry in range(binned.indptr[rows[i]], binned.indptr[rows[i] + 1]):
            f = binned.indices[entry]
            if slots[f] >= 0:
                histogram[k, slots[f] + binned.stored_bins[entry]] += weight
                histogram[k, slots[f] + binned.zero_bins[f]] -= weight
    for k in range(len(histogram)):
        total = 0.0
        for i in range(start, stop):
            total += weights[i] * (classes[i] == k)
        for j in range(len(features)):
            histogram[k, slots[features[j]] + binned.zero_bins[features[j]]] += total


class PackedBins(NamedTuple):
    """A copy of dense bins, and where each column of their histogram is summed."""

    words: Array  # shape (n_words, n_rows)
    columns: Indices

    def histogram(self, sample: Sample, n_classes: int, threads: Threads) -> Floats:
        """Return what ``build_histogram`` does for all features, with the same bits."""
        sums = np.zeros((n_classes, len(self.words), _PER_WORD * _WIDTH))
        threads.map(
            lambda first: _add_rows(self.words, first, threads.count, sample, sums),
            range(threads.count),
        )
        return sums.reshape(n_classes, -1).take(self.columns, axis=1)


def pack_bins(binned: Binned) -> PackedBins:
    """Pack dense bins."""
    n_features, n_rows = binned.by_feature.shape
    words = np.zeros((-(-n_features // _PER_WORD), n_rows), np.uint64)
    _pack(binned.by_feature, words)
    return PackedBins(words, np.flatnonzero(np.arange(_WIDTH) < binned.n_bins[:, None]))


@bare_kernel
def _pack(by_feature: Array, words: Array) -> None:
    for f in range(len(by_feature)):
        bins, out = by_feature[f], words[f // _PER_WORD]
        shift = np.uint64(8 * (f % _PER_WORD))
        for i in range(len(bins)):
            out[i] |= np.uint64(bins[i]) << shift


@bare_kernel
def _add_rows(
    words: Array, first: int, step: int, sample: Sample, sums: Floats
) -> None:
    rows, classes, weights = sample
    for w in range(first, len(words), step):
        for i in range(len(rows)):
            word, weight = words[w, np.uint32(rows[i])], weights[i]
            own = sums[np.uint32(classes[i]), w]
            for f in range(_PER_WORD):
                bin_ = (word >> np.uint64(8 * f)) & np.uint64(255)
                own[np.uint64(f * _WIDTH) + bin_] += weight
