"""Preparing the features for the built-in tree, once for all folds."""

from typing import Any

import numpy as np

from adacost._boosting.linear import MAX_LINEAR_FEATURES
from adacost._boosting.loop import TrainingRows
from adacost._boosting.stump_learner import StumpLearner
from adacost._boosting.tree_learner import TreeLearner, TreePlan
from adacost._boosting.tree_options import N_ERAS, TreeOptions, choose_recipe
from adacost._boosting.updates import UpdateRule
from adacost._features.fitting import TrainingFeatures
from adacost._input.rows import Split
from adacost._model.forest import Forest, Tree, pack_trees
from adacost._tree.binning import bin_training_rows, rebin
from adacost._tree.records import Binned
from adacost._tree.weighting import hash_rows
from adacost._utils.threads import Threads
from adacost._utils.typing import Array


class TreeTraining:
    """Bins the features, hands out a learner per split, and packs up their trees."""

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
        eras = dict.fromkeys(table.time_features.tolist(), N_ERAS)
        self.bins, binned = bin_training_rows(
            table.features,
            table.n_categories,
            rows.weights,
            options.max_bins,
            threads,
            eras,
        )
        hashes: Array = np.empty(0, np.uint32)
        n_distinct = len(rows.weights)
        if is_calibrated or options.subsample not in ("auto", 1):
            hashes = hash_rows(binned)
            # Copies of a row count once, as a weighted row does.
            in_order = np.sort(hashes[rows.weights > 0])
            n_distinct = 1 + int(np.count_nonzero(in_order[1:] != in_order[:-1]))
        # A weighted sample gets its source's recipe. With the one for small data, a
        # sample of card payments raised twice as many false alarms.
        size = max(n_distinct, n_source_rows)
        self.recipe = recipe = options.override(
            choose_recipe(is_calibrated, rule.is_real, rule.n_classes, size)
        )
        if len(binned.n_bins) > MAX_LINEAR_FEATURES:
            self.recipe = recipe._replace(has_linear_model=False)
        # Classes are ordered rarest first, and then dearest first. Single precision
        # keeps rounding from breaking a tie.
        totals = [
            np.bincount(rows.classes, weights, minlength=rule.n_classes).astype("f4")
            for weights in (-rows.start_weights, rows.weights)
        ]
        self._plan = TreePlan(
            binned,
            rows,
            max_depth=recipe.max_depth,
            random_depth=recipe.random_depth,
            directions=table.directions,
            n_features=options.count_features(
                len(binned.n_bins), self.encoder.n_columns
            ),
            smoothing=float(recipe.smoothing),
            uniform_share=rule.uniform_share,
            subsample=float(min(recipe.subsample, recipe.most_rows / n_distinct)),
            hashes=hashes,
            class_order=np.lexsort(totals),
            is_real=rule.is_real,
            is_per_row=is_per_row,
        )

    @property
    def binned(self) -> Binned:
        """The bins of all rows, with class rates cross-fitted among all rows."""
        return self._plan.binned

    def learner(self, split: Split, random: np.random.RandomState) -> TreeLearner:
        """Return a learner whose class rates come from the split's training rows."""
        plan = self._plan
        if len(split.test):
            rates = self.table.rates_from(split.train)
            plan = plan._replace(binned=rebin(plan.binned, self.bins, rates))
        kind = StumpLearner if StumpLearner.suits(plan) else TreeLearner
        return kind(plan, split, random.randint(2**31 - 1))

    def pack(self, trees: list[Tree], votes: Any) -> Forest:
        """Return the trees as one model; they already carry their votes."""
        return pack_trees(trees, self.bins, self._plan.class_order)
