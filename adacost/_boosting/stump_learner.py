"""Boosting stumps without summing all rows again in every round."""

import numpy as np

from adacost._boosting.tree_learner import TreeLearner, TreePlan
from adacost._input.rows import Split
from adacost._tree import weighting
from adacost._tree.histograms import build_histogram, lay_out, pack_bins
from adacost._tree.records import Binned, Sample
from adacost._tree.traversal import left_bins
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats, Indices

# A reused histogram is rebuilt once its rounding errors may have grown this much.
_MAX_DRIFT = 1e3
# A cell with less than this share of all weight is summed anew, for precision.
_LEAST_TRUSTED_SHARE = 1e-5
_BLOCK_ROWS = 50_000
# The bins of fewer rows stay in the cache, so packing them gains nothing.
_FEWEST_ROWS_TO_PACK = 20_000


class StumpLearner(TreeLearner):
    """Grows stumps, and derives each one's histogram from the last.

    A round multiplies all the weights in a cell by one factor. So the next histogram is
    a weighted sum of the two leaves', and the larger leaf's is the root less the other.
    """

    def __init__(self, plan: TreePlan, split: Split, seed: int) -> None:
        super().__init__(plan, split, seed)
        self._root: Floats | None = None
        self._user_weights: Floats | None = (
            None  # a histogram of all rows, as one class
        )
        self._slots, _ = lay_out(plan.binned, self._all_features)
        is_long = plan.binned.by_feature.shape[1] >= _FEWEST_ROWS_TO_PACK
        self._packed = pack_bins(plan.binned) if is_long else None

    @staticmethod
    def suits(plan: TreePlan) -> bool:
        """Tell whether the histograms of the plan's trees can be reused."""
        return plan.max_depth == 1 and plan.subsample == 1 and not plan.is_per_row

    def _root_histogram(
        self, binned: Binned, sample: Sample, features: Indices, threads: Threads
    ) -> tuple[Floats, Indices]:
        if self._root is None:
            self._root = self._histogram(sample, self._n_classes, threads)
            self._drift = np.ones(self._n_classes)
        if self._user_weights is None:
            weights = self._plan.rows.weights
            rows = np.arange(len(weights), dtype=np.int32)
            every_row = Sample(
                rows, np.zeros_like(sample.classes, shape=len(rows)), weights
            )
            self._user_weights = self._histogram(every_row, 1, threads)
        return self._root, self._slots

    def _histogram(self, sample: Sample, n_classes: int, threads: Threads) -> Floats:
        if self._packed is not None:
            return self._packed.histogram(sample, n_classes, threads)
        features = self._all_features
        return build_histogram(self.binned, sample, features, n_classes, threads)[0]

    def _sum_sides(self, histogram: Floats, nodes: Array) -> Floats:
        """Return the sums of a stump's leaves, indexed [node, class]."""
        feature = nodes["feature"][0]
        n_bins = self._plan.binned.n_bins[feature]
        sums = histogram[:, self._slots[feature] :][:, :n_bins]
        is_left = left_bins(nodes[0])[:n_bins]
        cells = np.zeros((3, len(histogram)))
        cells[1:] = sums[:, is_left].sum(axis=1), sums[:, ~is_left].sum(axis=1)
        return cells

    def _sum_covers(self, nodes: Array) -> Floats:
        # A sparse histogram gets its zeros by subtraction, so a light leaf is inexact.
        if len(nodes) == 1 or self._user_weights is None or len(self.binned.indptr):
            return super()._sum_covers(nodes)
        _, left, right = self._sum_sides(self._user_weights, nodes)[:, 0]
        return np.array([left + right, left, right])

    def _sum_cells(self, nodes: Array) -> Floats:
        if len(nodes) == 3 and self._root is not None:
            cells = self._sum_sides(self._root, nodes)
            if cells[1:].min() > _LEAST_TRUSTED_SHARE * self._total:
                return cells
        return super()._sum_cells(nodes)

    def _scale_cells(self, factors: Floats, threads: Threads) -> None:
        root, self._root = self._root, None
        if root is None or len(factors) == 1:
            super()._scale_cells(factors, threads)
            return
        # Estimate which of the leaves, nodes 1 and 2, is the smaller from 500 rows.
        some = self._leaves[:: len(self._leaves) // 500 + 1]
        small, large = (1, 2) if 2 * some.sum() > 3 * len(some) else (2, 1)

        def sum_small_leaf_and_scale(block: Sample) -> Floats:
            taken = weighting.take_leaf(block, self._leaves, small)
            weighting.scale_cells(block, self._leaves, factors)
            return self._histogram(taken, self._n_classes, Threads())

        part = sum(threads.map(sum_small_leaf_and_scale, _blocks(self._sample)))
        self._drift = (self._drift + 1) * factors[large]
        if self._drift.max() < _MAX_DRIFT:
            root -= part
            root *= factors[large, :, None]
            root += part * factors[small, :, None]
            self._root = root


def _blocks(sample: Sample) -> list[Sample]:
    """Cut rows into work for threads, the same way however many threads there are."""
    n_rows = len(sample.rows)
    n_blocks = min(2 ** (n_rows // (2 * _BLOCK_ROWS)).bit_length(), 16)
    size = -(-n_rows // n_blocks)
    return [
        Sample(*(field[start : start + size] for field in sample))
        for start in range(0, n_rows, size)
    ]
