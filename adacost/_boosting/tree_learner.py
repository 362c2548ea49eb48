"""The built-in histogram tree as the boosting loop's learner."""

from typing import NamedTuple

import numpy as np

from adacost._boosting.loop import TrainingRows
from adacost._boosting.updates import Outcomes
from adacost._input.rows import Split
from adacost._model.forest import Tree, likeliest_classes
from adacost._model.margins import centred_logs, mix_with_uniform, to_margins
from adacost._tree import weighting
from adacost._tree.growing import bound_leaves, grow_tree
from adacost._tree.histograms import build_histogram
from adacost._tree.records import Binned, Sample
from adacost._tree.splitting import SplitSettings, make_workspace
from adacost._tree.traversal import find_training_leaves
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats, Indices

# Sums that differ by less than this share of all weight count as equal.
_TOLERANCE = 1e-11
_CATEGORY_SMOOTHING = 20.0


class TreePlan(NamedTuple):
    """What the trees of all folds have in common."""

    binned: Binned
    rows: TrainingRows
    max_depth: int
    random_depth: int | None  # of every second tree, which then has random cuts
    directions: Indices  # by feature: 1 or -1 if class 1's share may only rise or fall
    n_features: int  # drawn for each tree
    smoothing: float
    uniform_share: float  # of a leaf's probability, spread equally over the classes
    subsample: float
    hashes: Array  # of the rows; empty without subsampling
    class_order: Indices  # rarest first: it settles ties, whatever the labels are
    is_real: bool
    is_per_row: bool  # whether rows of one class in one leaf can get different factors


class TreeLearner:
    """Grows trees on the training rows of one split."""

    def __init__(self, plan: TreePlan, split: Split, seed: int) -> None:
        rows = plan.rows
        train = split.train[rows.start_weights[split.train] > 0]
        self.is_done_when_perfect = not plan.is_real
        self._plan, self._held_out, self.binned = plan, split.test, plan.binned
        self._random = np.random.default_rng(seed)
        self._total = rows.weights[split.train].sum()
        weights = rows.start_weights[train]
        weights *= self._total / weights.sum()
        self._sample = Sample(train, rows.classes[train], weights)
        self._leaves = np.empty(len(rows.classes), np.int32)
        self._n_classes = len(plan.class_order)
        self._all_features = np.arange(len(plan.binned.n_bins))
        self._space = make_workspace(plan.binned, self._n_classes)
        self._n_trees = 0
        self._can_split = (
            np.bincount(plan.binned.indices, minlength=len(self._all_features)) > 0
        )
        self._class_cost = np.zeros(self._n_classes)
        self._class_cost[self._sample.classes] = rows.cost[train]
        if plan.subsample < 1:
            self._hashes = plan.hashes[train]
            # The boosting weight from which a row is drawn for every tree.
            self._sure_weights = rows.weights[train] / plan.subsample

    def fit(self, threads: Threads) -> Outcomes:
        """Grow a tree, and weigh its leaves on all the training rows."""
        plan = self._plan
        nodes, gains = self._grow(self._draw_rows(), self._draw_features(), threads)
        is_drawn = plan.subsample < 1 or plan.n_features < len(self._all_features)
        if len(nodes) == 1 and is_drawn:  # The draw had no split: try all the data.
            nodes, gains = self._grow(self._all_rows(), self._all_features, threads)
        find_training_leaves(plan.binned, nodes, self._leaves)
        cells = self._sum_cells(nodes)
        proba = self._probabilities(nodes, cells)
        self._n_trees += 1
        confidence = centred_logs(proba)
        predicted = likeliest_classes(proba, plan.class_order)
        scores = confidence if plan.is_real else np.eye(self._n_classes)[predicted]
        covers = self._sum_covers(nodes)
        self._tree = Tree(nodes, gains / self._total, proba, to_margins(scores), covers)

        if plan.is_per_row:
            train, true, weights = self._sample
            leaves, cost = self._leaves[train], plan.rows.cost[train]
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
        return weighting.sum_covers(nodes, self._leaves, self._plan.rows.weights)

    def _probabilities(self, nodes: Array, cells: Floats) -> Floats:
        directions = self._plan.directions
        if is_monotonic := directions.any():
            cells = cells.copy()
            weighting.sum_subtrees(nodes, cells)
        smoothed = cells + self._plan.smoothing / self._n_classes
        shares = smoothed / smoothed.sum(axis=1, keepdims=True)
        if is_monotonic:
            shares[:, 1] = bound_leaves(nodes, shares[:, 1], directions)
            shares[:, 0] = 1 - shares[:, 1]
        return mix_with_uniform(shares, self._plan.uniform_share)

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
        if self._plan.is_per_row:
            weights = self._sample.weights
            np.maximum(weights * factors, weighting.LEAST_WEIGHT, out=weights)
        else:
            self._scale_cells(factors.reshape(-1, self._n_classes), threads)

    def _scale_cells(self, factors: Floats, threads: Threads) -> None:
        weighting.scale_cells(self._sample, self._leaves, factors)

    def _all_rows(self) -> Sample:
        # Growing past the root reorders the rows that it is given.
        if self._plan.max_depth == 1:
            return self._sample
        return Sample(*map(np.copy, self._sample))

    def _draw_rows(self) -> Sample:
        if self._plan.subsample == 1:
            return self._all_rows()
        seed = int(self._random.integers(2**32))
        return weighting.draw_sample(
            self._sample, self._hashes, self._sure_weights, seed
        )

    def _draw_features(self) -> Indices:
        count = self._plan.n_features
        if count == len(self._all_features):
            return self._all_features
        return np.sort(self._random.permutation(self._all_features)[:count])

    def _grow(
        self, sample: Sample, features: Indices, threads: Threads
    ) -> tuple[Array, Floats]:
        plan = self._plan
        depth, cut_seed = plan.max_depth, 0
        if plan.random_depth and self._n_trees % 2:
            depth, cut_seed = plan.random_depth, int(self._random.integers(1, 2**31))
        # Wide sparse data has many empty columns, which are not worth a histogram.
        if not len(plan.binned.by_feature) and self._can_split[features].any():
            features = features[self._can_split[features]]
        binned = plan.binned
        if depth > 1:
            binned, sample = weighting.gather_rows(binned, sample, features)
        root, slots = self._root_histogram(binned, sample, features, threads)
        # With two classes, sorting categories by either's share gives the same cuts.
        by_share_of = plan.class_order[: 1 if self._n_classes == 2 else None]
        settings = SplitSettings(
            features,
            slots,
            by_share_of,
            plan.smoothing,
            _CATEGORY_SMOOTHING,
            _TOLERANCE * self._total,
            plan.directions,
            cut_seed,
        )
        return grow_tree(binned, sample, root, settings, depth, self._space)

    def _root_histogram(
        self, binned: Binned, sample: Sample, features: Indices, threads: Threads
    ) -> tuple[Floats, Indices]:
        return build_histogram(binned, sample, features, self._n_classes, threads)
