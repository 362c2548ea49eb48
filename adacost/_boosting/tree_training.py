"""Preparing the data for the built-in tree, once for all folds."""

from typing import Any

import numpy as np

from adacost._boosting.loop import Learner, TrainingRows
from adacost._boosting.stump_learner import StumpLearner
from adacost._boosting.tree_learner import TreeLearner, TreePlan
from adacost._boosting.tree_options import TreeOptions
from adacost._boosting.updates import UpdateRule
from adacost._features.tables import fit_encoder
from adacost._model.forest import Forest, Tree, pack_trees
from adacost._tree.binning import bin_training_rows
from adacost._tree.records import MAX_DEPTH
from adacost._tree.weighting import hash_rows
from adacost._utils.rows import Split
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Data

# With subsample="auto", a tree sees this share of the rows, and at most so many.
_AUTO_SHARE = 0.35
_AUTO_ROWS = 15_000


class TreeTraining:
    """Bins the data once, hands out a learner per split, and packs up their trees."""

    def __init__(
        self,
        X: Data,
        rows: TrainingRows,
        rule: UpdateRule,
        options: TreeOptions,
        threads: Threads,
        is_calibrated: bool,
        is_per_row: bool,
    ) -> None:
        self.encoder, features = fit_encoder(X, rows.weights)
        self._bins, binned = bin_training_rows(
            features, self.encoder.n_categories, rows.weights, options.max_bins, threads
        )
        max_depth, subsample = options.max_depth or MAX_DEPTH, options.subsample
        if max_depth == "auto":
            max_depth = 1 if not is_calibrated else 6 if rule.n_classes == 2 else 8
        if subsample == "auto" and not is_calibrated:
            subsample = 1
        hashes: Array = np.empty(0, np.uint32) if subsample == 1 else hash_rows(binned)
        if subsample == "auto":
            # Copies of a row count once, as a weighted row does.
            in_order = np.sort(hashes[rows.weights > 0])
            n_distinct = 1 + np.count_nonzero(in_order[1:] != in_order[:-1])
            subsample = min(_AUTO_SHARE, _AUTO_ROWS / n_distinct)
        totals = [
            np.bincount(rows.classes, weights, minlength=rule.n_classes).astype("f4")
            for weights in (-rows.start_weights, rows.weights)
        ]
        self._plan = TreePlan(
            binned,
            rows,
            max_depth=int(max_depth),
            n_features=options.count_features(self.encoder.n_columns),
            smoothing=float(options.smoothing),
            uniform_share=1 - 2 / rule.n_classes if is_calibrated else 0.0,
            subsample=float(subsample),
            hashes=hashes,
            class_order=np.lexsort(totals),
            is_real=rule.is_real,
            is_per_row=is_per_row,
        )

    def learner(self, split: Split, random: np.random.RandomState) -> Learner:
        """Return a learner for the training rows of ``split``."""
        kind = StumpLearner if StumpLearner.suits(self._plan) else TreeLearner
        return kind(self._plan, split, random.randint(2**31 - 1))

    def pack(self, trees: list[Tree], votes: Any) -> Forest:
        """Return the trees as one model; they already carry their votes."""
        return pack_trees(trees, self._bins, self._plan.class_order)
