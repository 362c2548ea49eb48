"""One built-in tree, seen as a classifier. Released pickles name this module."""

from collections import namedtuple
from typing import Any

import numpy as np

from adacost._input.table import as_table
from adacost._model.forest import likeliest_classes
from adacost._tree.traversal import lay_out_paths
from adacost._utils.typing import Array, Data, Estimator, Floats

# Format 1 saved the trees beside each view. Views now take them from their model.
Forest = namedtuple("Forest", [f"unused{field}" for field in range(11)])  # type: ignore[misc]


class HistogramTree:
    """A read-only view of one built-in tree. It takes the same X as its model."""

    def __init__(self, model: Estimator, index: int) -> None:
        self._model, self._index = model, index
        self._forest = forest = model._booster_.learners
        self._nodes = forest.nodes[forest.roots[index] : forest.roots[index + 1]]
        self.classes_, self.n_features_in_ = model.classes_, model.n_features_in_

    def __getstate__(self) -> dict[str, Any]:
        return {"_model": self._model, "_index": self._index}

    def __setstate__(self, state: dict[str, Any]) -> None:
        HistogramTree.__init__(self, state["_model"], state["_index"])

    def __repr__(self) -> str:
        depth, n_leaves = self.get_depth(), self.get_n_leaves()
        return f"<HistogramTree: depth {depth}, {n_leaves} leaves>"

    def predict_proba(self, X: Data) -> Floats:
        """Return the smoothed class shares of each row's leaf."""
        table = as_table(X).checked(self._model)
        features = self._model._booster_.encoder.encode(table)
        return self._forest.leaf_proba(features, self._index)

    def predict(self, X: Data) -> Array:
        """Return the heaviest class of each row's leaf."""
        order = self._forest.class_order
        return self.classes_[likeliest_classes(self.predict_proba(X), order)]

    @property
    def feature_importances_(self) -> Floats:
        """Return each feature's share of the tree's gain."""
        is_this = np.arange(len(self._forest.roots) - 1) == self._index
        return self._model._booster_.importances(is_this.astype(np.float64))

    def get_n_leaves(self) -> int:
        """Count the leaves."""
        return (len(self._nodes) + 1) // 2

    def get_depth(self) -> int:
        """Count the splits on the longest path."""
        roots = np.array([0, len(self._nodes)])
        return int(lay_out_paths(self._nodes, roots).depths[0])
