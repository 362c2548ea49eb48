"""The two names by which a pickled ``estimators_[i]`` finds its classes."""

from collections import namedtuple

from adacost._model.tree_view import HistogramTree

__all__ = ["Forest", "HistogramTree"]

# Format 1 saved the trees beside each view. Views now take them from their model.
Forest = namedtuple("Forest", [f"unused{field}" for field in range(11)])  # type: ignore[misc]
