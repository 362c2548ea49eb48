"""From the built-in tree's options and the data, to what its learners work from."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from adacost._boosting.forest import Forest, pack_trees
from adacost._boosting.loop import Learner, Rows
from adacost._boosting.rules import Rule
from adacost._boosting.stump_learner import StumpLearner
from adacost._boosting.tree_learner import Tree, TreeLearner, TreePlan
from adacost._folds import Split
from adacost._tables import read_training_table
from adacost._threads import Threads
from adacost._tree.binning import bin_training_rows
from adacost._tree.records import MAX_BINS, MAX_DEPTH
from adacost._tree.weighting import hash_rows
from adacost._typing import Array, Data
from adacost._validation import check_choice, check_number

# With subsample="auto", a tree sees this share of the rows, and at most so many.
_AUTO_SHARE = 0.35
_AUTO_ROWS = 15_000


class TreeOptions(NamedTuple):
    """The parameters of the built-in tree, as the user gave them."""

    max_depth: Any
    max_features: Any
    max_bins: Any
    smoothing: Any
    subsample: Any

    def check(self) -> None:
        """Refuse values that mean nothing, or that are past the engine's limits."""
        if isinstance(self.max_depth, str | None):
            check_choice("max_depth, if not a number,", self.max_depth, ("auto", None))
        else:
            check_number("max_depth", self.max_depth, 1, MAX_DEPTH, integer=True)
        if isinstance(self.max_features, str | None):
            check_choice("max_features", self.max_features, ("sqrt", "log2", None))
        elif isinstance(self.max_features, Integral):
            check_number("max_features", self.max_features, 1, integer=True)
        else:
            check_number(
                "A share as max_features", self.max_features, 0, 1, above_low=True
            )
        check_number("max_bins", self.max_bins, 2, MAX_BINS, integer=True)
        check_number("smoothing", self.smoothing, 0, above_low=True)
        if self.subsample != "auto":
            check_number(
                "subsample, if not 'auto',", self.subsample, 0, 1, above_low=True
            )

    def count_features(self, n_features: int) -> int:
        """Return how many features each tree draws."""
        match self.max_features:
            case None:
                return n_features
            case "sqrt":
                count = math.sqrt(n_features)
            case "log2":
                count = math.log2(n_features)
            case Integral() if int(self.max_features) > n_features:
                raise ValueError(
                    f"max_features must be at most the {n_features} features of X; got "
                    f"{self.max_features}. Use None for all of them."
                )
            case Integral():
                count = int(self.max_features)
            case share:
                count = share * n_features
        return max(math.ceil(count - 1e-9), 1)


class TreeTraining:
    """Bins the data once, hands out a learner per split, and packs up their trees."""

    def __init__(
        self,
        X: Data,
        rows: Rows,
        rule: Rule,
        options: TreeOptions,
        threads: Threads,
        is_calibrated: bool,
        is_per_row: bool,
    ) -> None:
        table = read_training_table(X, rows.weights)
        self._categories = table.categories
        self._bins, binned = bin_training_rows(
            table.columns, table.n_categories, rows.weights, options.max_bins, threads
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
            n_features=options.count_features(table.n_features),
            smoothing=float(options.smoothing),
            evenness=1 - 2 / rule.n_classes if is_calibrated else 0.0,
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
        return pack_trees(trees, self._bins, self._categories, self._plan.class_order)
