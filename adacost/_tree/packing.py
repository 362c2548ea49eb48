"""Histograms of all features for scattered rows, from bins packed eight to a word.

One read from memory then serves eight features, which halves the time.
"""

from typing import NamedTuple

import numpy as np

from adacost._tree.records import MAX_BINS, Binned, Sample
from adacost._utils.jit import bare_kernel
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats, Indices

_PER_WORD = 8
_ROOM = MAX_BINS + 1  # for each feature's sums


class PackedBins(NamedTuple):
    """A copy of dense bins, and where each column of their histogram is summed."""

    words: Array  # shape (n_words, n_rows)
    columns: Indices

    def histogram(self, sample: Sample, n_classes: int, threads: Threads) -> Floats:
        """Return what ``build_histogram`` does for all features, with the same bits."""
        sums = np.zeros((n_classes, len(self.words), _PER_WORD * _ROOM))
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
    return PackedBins(words, np.flatnonzero(np.arange(_ROOM) < binned.n_bins[:, None]))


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
                own[np.uint64(f * _ROOM) + bin_] += weight
