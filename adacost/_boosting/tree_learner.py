"""The built-in histogram tree as the boosting loop's learner."""

from typing import Any

import numpy as np

from adacost._boosting.linear import MAX_LINEAR_FEATURES
from adacost._boosting.loop import TrainingRows
from adacost._boosting.tree_options import N_TIME_BINS, TreeOptions, choose_recipe
from adacost._boosting.updates import Outcomes, UpdateRule
from adacost._features.fitting import TrainingFeatures
from adacost._input.rows import Split
from adacost._model.forest import Forest, Tree, likeliest_classes, pack_trees
from adacost._model.margins import centred_logs, mix_with_uniform, to_margins
from adacost._tree import weighting
from adacost._tree.binning import bin_training_rows, rebin
from adacost._tree.growing import bound_leaves, grow_tree
from adacost._tree.histograms import build_histogram, lay_out, pack_bins
from adacost._tree.records import Binned, Sample
from adacost._tree.splitting import SplitSettings, make_workspace
from adacost._tree.traversal import find_training_leaves, left_bins
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats, Indices

# Sums that differ by less than this share of all weight count as equal.
_TOLERANCE = 1e-11
_CATEGORY_SMOOTHING = 20.0
# A reused histogram is rebuilt once its rounding errors may have grown this much.
_MAX_DRIFT = 1e3
# A cell with less than this share of all weight is summed from its rows, for precision.
_LEAST_TRUSTED_SHARE = 1e-5
_BLOCK_ROWS = 50_000
# The bins of fewer rows stay in the cache, so packing them gains nothing.
_FEWEST_ROWS_TO_PACK = 20_000


class TreeTraining:
    """Bins the features once, makes a learner per split, and joins their trees."""

    def __init__(
        self,
        table: TrainingFeatures,
        rows: TrainingRows,
        rule: UpdateRule,
        options: TreeOptions,
        threads: Threads,
        is_calibrated: bool,
        is_per_row: bool,
        n_source_rows: int = 0,
    ) -> None:
        self.table, self.encoder = table, table.encoder
        self.rows, self.rule = rows, rule
        # Whether rows of one class in one leaf can get different weight factors.
        self.is_per_row = is_per_row
        time_bins = dict.fromkeys(table.time_features.tolist(), N_TIME_BINS)
        columns = table.features, table.n_categories
        self.bins, self.binned = bin_training_rows(
            *columns, rows.weights, options.max_bins, threads, time_bins
        )
        n_features, n_distinct = len(self.binned.n_bins), len(rows.weights)
        self.n_per_tree = options.count_features(n_features, self.encoder.n_columns)
        if is_calibrated or options.subsample not in ("auto", 1):
            self.hashes = weighting.hash_rows(self.binned)
            # Copies of a row count once, as a weighted row does.
            in_order = np.sort(self.hashes[rows.weights > 0])
            n_distinct = 1 + int(np.count_nonzero(in_order[1:] != in_order[:-1]))
        # A weighted sample gets its source's recipe. With the one for small data, a
        # sample of card payments raised twice as many false alarms.
        size = max(n_distinct, n_source_rows)
        self.recipe = recipe = options.override(
            choose_recipe(
                is_calibrated, rule.is_real, rule.n_classes, size, table.has_time
            )
        )
        if n_features > MAX_LINEAR_FEATURES:
            self.recipe = recipe._replace(has_linear_model=False)
        self.subsample = float(min(recipe.subsample, recipe.most_rows / n_distinct))
        # Ties go to the rarest class, and then the costliest, whatever the labels are.
        # Single precision keeps rounding from deciding that order.
        totals = [
            np.bincount(rows.classes, weights, minlength=rule.n_classes).astype("f4")
            for weights in (-rows.start_weights, rows.weights)
        ]
        self.class_order = np.lexsort(totals)

    def learner(self, split: Split, random: np.random.RandomState) -> "TreeLearner":
        """Return a learner whose class rates come from the split's training rows."""
        binned = self.binned
        if len(split.test):
            binned = rebin(binned, self.bins, self.table.rates_from(split.train))
        kind = StumpLearner if StumpLearner.suits(self) else TreeLearner
        return kind(self, binned, split, random.randint(2**31 - 1))

    def pack(self, trees: list[Tree], votes: Any, tables: Floats | None) -> Forest:
        """Return the trees as one model; they already carry their votes."""
        return pack_trees(trees, self.bins, self.class_order, tables)


class TreeLearner:
    """Grows trees on the training rows of one split."""

    def __init__(
        self, shared: TreeTraining, binned: Binned, split: Split, seed: int
    ) -> None:
        rows = shared.rows
        train = split.train[rows.start_weights[split.train] > 0]
        self.is_done_when_perfect = not shared.rule.is_real
        self._shared, self._held_out, self.binned = shared, split.test, binned
        self._random = np.random.default_rng(seed)
        self._total = rows.weights[split.train].sum()
        weights = rows.start_weights[train]
        weights *= self._total / weights.sum()
        self._sample = Sample(train, rows.classes[train], weights)
        self._leaves = np.empty(len(rows.classes), np.int32)
        self._n_classes = len(shared.class_order)
        self._all_features = np.arange(len(binned.n_bins))
        self._space = make_workspace(binned, self._n_classes)
        self._n_trees = 0
        self._has_entries = np.bincount(binned.indices, None, len(binned.n_bins)) > 0
        self._class_cost = np.zeros(self._n_classes)
        self._class_cost[self._sample.classes] = rows.cost[train]
        if shared.subsample < 1:
            self._hashes = shared.hashes[train]
            # A row whose boosting weight reaches this is drawn for every tree.
            self._thresholds = rows.weights[train] / shared.subsample

    def fit(self, threads: Threads) -> Outcomes:
        """Grow a tree, and estimate its leaves from all the training rows."""
        shared, is_real = self._shared, self._shared.rule.is_real
        nodes, gains = self._grow(self._draw_rows(), self._draw_features(), threads)
        is_drawn = shared.subsample < 1 or shared.n_per_tree < len(self._all_features)
        if len(nodes) == 1 and is_drawn:  # The draw had no split: try all the data.
            nodes, gains = self._grow(self._all_rows(), self._all_features, threads)
        find_training_leaves(self.binned, nodes, self._leaves)
        cells = self._sum_cells(nodes)
        proba = self._probabilities(nodes, cells)
        self._n_trees += 1
        confidence = centred_logs(proba)
        predicted = likeliest_classes(proba, shared.class_order)
        scores = confidence if is_real else np.eye(self._n_classes)[predicted]
        covers = self._sum_covers(nodes)
        self._tree = Tree(nodes, gains / self._total, proba, to_margins(scores), covers)

        if shared.is_per_row:
            train, true, weights = self._sample
            leaves, cost = self._leaves[train], shared.rows.cost[train]
        else:
            leaves, true = np.divmod(np.arange(cells.size), self._n_classes)
            weights, cost = cells.ravel(), self._class_cost[true]
        self._present_total = weights.sum()
        shares = weights / self._present_total
        return Outcomes(shares, true, predicted[leaves], confidence[leaves, true], cost)

    def _sum_cells(self, nodes: Array) -> Floats:
        n_nodes, n_classes = len(nodes), self._n_classes
        return weighting.sum_cells(self._sample, self._leaves, n_nodes, n_classes)

    def _sum_covers(self, nodes: Array) -> Floats:
        return weighting.sum_covers(nodes, self._leaves, self._shared.rows.weights)

    def _probabilities(self, nodes: Array, cells: Floats) -> Floats:
        directions = self._shared.table.directions
        if is_monotonic := directions.any():
            cells = cells.copy()
            weighting.sum_subtrees(nodes, cells)
        smoothed = cells + self._shared.recipe.smoothing / self._n_classes
        shares = smoothed / smoothed.sum(axis=1, keepdims=True)
        if is_monotonic:
            shares[:, 1] = bound_leaves(nodes, shares[:, 1], directions)
            shares[:, 0] = 1 - shares[:, 1]
        return mix_with_uniform(shares, self._shared.rule.uniform_share)

    def keep(self, vote: float, held_out_margins: Floats) -> Tree:
        """Return the tree, and add its vote on the held-out rows."""
        tree = self._tree._replace(votes=vote * self._tree.votes)
        if len(self._held_out):
            weighting.add_leaf_votes(
                tree.votes, self._leaves, self._held_out, held_out_margins
            )
        return tree

    def reweight(self, factors: Floats, threads: Threads) -> None:
        """Multiply the weights of each cell."""
        factors = factors * (self._total / self._present_total)
        if self._shared.is_per_row:
            weights = self._sample.weights
            np.maximum(weights * factors, weighting.LEAST_WEIGHT, out=weights)
        else:
            self._scale_cells(factors.reshape(-1, self._n_classes), threads)

    def _scale_cells(self, factors: Floats, threads: Threads) -> None:
        weighting.scale_cells(self._sample, self._leaves, factors)

    def _all_rows(self) -> Sample:
        # Growing past the root reorders the rows that it is given.
        if self._shared.recipe.max_depth == 1:
            return self._sample
        return Sample(*map(np.copy, self._sample))

    def _draw_rows(self) -> Sample:
        if self._shared.subsample == 1:
            return self._all_rows()
        seed = int(self._random.integers(2**32))
        return weighting.draw_sample(self._sample, self._hashes, self._thresholds, seed)

    def _draw_features(self) -> Indices:
        count = self._shared.n_per_tree
        if count == len(self._all_features):
            return self._all_features
        return np.sort(self._random.permutation(self._all_features)[:count])

    def _grow(
        self, sample: Sample, features: Indices, threads: Threads
    ) -> tuple[Array, Floats]:
        shared = self._shared
        depth, cut_seed = shared.recipe.max_depth, 0
        if shared.recipe.random_depth and self._n_trees % 2:
            depth, cut_seed = (
                shared.recipe.random_depth,
                int(self._random.integers(1, 2**31)),
            )
        binned = self.binned
        # Wide sparse data has many empty columns, which are not worth a histogram.
        if not len(binned.by_feature) and self._has_entries[features].any():
            features = features[self._has_entries[features]]
        if depth > 1:
            binned, sample = weighting.gather_rows(binned, sample, features)
        root, slots = self._root_histogram(binned, sample, features, threads)
        # With two classes, sorting categories by either's share gives the same cuts.
        by_share_of = shared.class_order[: 1 if self._n_classes == 2 else None]
        settings = SplitSettings(
            features,
            slots,
            by_share_of,
            shared.recipe.smoothing,
            _CATEGORY_SMOOTHING,
            _TOLERANCE * self._total,
            shared.table.directions,
            cut_seed,
        )
        return grow_tree(binned, sample, root, settings, depth, self._space)

    def _root_histogram(
        self, binned: Binned, sample: Sample, features: Indices, threads: Threads
    ) -> tuple[Floats, Indices]:
        return build_histogram(binned, sample, features, self._n_classes, threads)


class StumpLearner(TreeLearner):
    """Grows stumps, and derives each one's histogram from the last.

    A round multiplies all the weights in a cell by one factor. So the next histogram is
    a weighted sum of the two leaves', and the larger leaf's is the root less the other.
    """

    def __init__(
        self, shared: TreeTraining, binned: Binned, split: Split, seed: int
    ) -> None:
        super().__init__(shared, binned, split, seed)
        self._root: Floats | None = None
        self._cover_histogram: Floats | None = None  # of all rows, as one class
        self._slots, _ = lay_out(binned, self._all_features)
        is_long = binned.by_feature.shape[1] >= _FEWEST_ROWS_TO_PACK
        self._packed = pack_bins(binned) if is_long else None

    @staticmethod
    def suits(shared: TreeTraining) -> bool:
        """Tell whether each tree's histogram can be derived from the last."""
        is_stump = shared.recipe.max_depth == 1
        return is_stump and shared.subsample == 1 and not shared.is_per_row

    def _root_histogram(
        self, binned: Binned, sample: Sample, features: Indices, threads: Threads
    ) -> tuple[Floats, Indices]:
        if self._root is None:
            self._root = self._histogram(sample, self._n_classes, threads)
            self._drift = np.ones(self._n_classes)
        if self._cover_histogram is None:
            weights = self._shared.rows.weights
            rows = np.arange(len(weights), dtype=np.int32)
            every_row = Sample(rows, np.zeros(len(rows), sample.classes.dtype), weights)
            self._cover_histogram = self._histogram(every_row, 1, threads)
        return self._root, self._slots

    def _histogram(self, sample: Sample, n_classes: int, threads: Threads) -> Floats:
        if self._packed is not None:
            return self._packed.histogram(sample, n_classes, threads)
        features = self._all_features
        return build_histogram(self.binned, sample, features, n_classes, threads)[0]

    def _sum_sides(self, histogram: Floats, nodes: Array) -> Floats:
        """Return the sums of a stump's leaves, indexed [node, class]."""
        feature = nodes["feature"][0]
        n_bins = self.binned.n_bins[feature]
        sums = histogram[:, self._slots[feature] :][:, :n_bins]
        is_left = left_bins(nodes[0])[:n_bins]
        cells = np.zeros((3, len(histogram)))
        cells[1:] = sums[:, is_left].sum(axis=1), sums[:, ~is_left].sum(axis=1)
        return cells

    def _sum_covers(self, nodes: Array) -> Floats:
        # A sparse histogram gets its zeros by subtraction, so a light leaf is inexact.
        if len(nodes) == 1 or self._cover_histogram is None or len(self.binned.indptr):
            return super()._sum_covers(nodes)
        _, left, right = self._sum_sides(self._cover_histogram, nodes)[:, 0]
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
