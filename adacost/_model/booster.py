"""A fitted booster: from a table to margins, and the check of a loaded one."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from adacost._features.encoder import ColumnSelector, Encoder
from adacost._input.table import Table
from adacost._model.forest import Forest
from adacost._model.margins import centred_logs, mix_with_uniform, to_margins
from adacost._model.wrapped import class_scores
from adacost._saving.records import saved_as
from adacost._tree.records import MAX_BINS, NODE
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices


@saved_as("classifiers")
class Classifiers(NamedTuple):
    """Fitted clones of the user's weak learner. It stands where a ``Forest`` would."""

    classifiers: list[Estimator]
    votes: Floats  # each one's weight
    classes: Array
    is_real: bool  # whether they vote with probabilities rather than with a label
    uniform_share: float

    def sum_votes(self, X: Data, n_rows: int, n_jobs: int | None) -> Floats:
        """Sum the votes of all classifiers, as margins."""
        return sum(self.each_vote(X), np.zeros((len(self.classes) - 1, n_rows)))

    def each_vote(self, X: Data) -> Iterator[Floats]:
        """Yield the vote of each classifier in turn."""
        for classifier, vote in zip(self.classifiers, self.votes, strict=True):
            yield vote * to_margins(self.unweighted_votes(classifier, X))

    def unweighted_votes(self, classifier: Estimator, X: Data) -> Floats:
        """Return a classifier's vote for each class, shape ``(n_rows, K)``."""
        if not self.is_real:
            predicted = np.searchsorted(self.classes, classifier.predict(X))
            return np.eye(len(self.classes))[predicted]
        proba = class_scores(classifier, X, "predict_proba", self.classes)
        return centred_logs(mix_with_uniform(proba, self.uniform_share))

    def importances(self, alphas: Floats) -> Floats:
        """Average the classifiers' own importances, each weighed by its vote."""
        each = [classifier.feature_importances_ for classifier in self.classifiers]
        return np.abs(alphas) @ np.array(each) / (np.abs(alphas).sum() or 1.0)


@saved_as("booster")
class Booster(NamedTuple):
    """The ensembles of all folds. Its margins are their mean vote, not calibrated."""

    encoder: Encoder | ColumnSelector
    learners: Forest | Classifiers  # round by round, and within a round fold by fold
    round_sizes: Indices  # how many folds added a learner in each round
    n_folds: int

    def margins(self, X: Table, n_jobs: int | None) -> Floats:
        """Return the margins of a checked table."""
        votes = self.learners.sum_votes(self.encoder.encode(X), len(X), n_jobs)
        return votes / self.n_folds

    def staged_margins(self, X: Table) -> Iterator[Floats]:
        """Yield the margins after each round."""
        votes = self.learners.each_vote(self.encoder.encode(X))
        total = np.zeros((1, 1))
        for size in self.round_sizes:
            total = sum(islice(votes, size), total)
            yield total / self.n_folds

    def importances(self, alphas: Floats) -> Floats:
        """Return the importance of each of the user's columns."""
        by_feature = self.learners.importances(alphas)
        return np.bincount(self.encoder.sources, by_feature, self.encoder.n_columns)


def check_loaded_booster(booster: Booster, n_classes: int, n_columns: int) -> None:
    """Refuse a booster that would make a kernel read out of bounds, or loop."""
    _require(booster.encoder.n_columns == n_columns, "the number of columns")
    if isinstance(forest := booster.learners, Forest):
        _require(forest.n_features == len(booster.encoder.sources), "the features")
        _check_bins(forest)
        _check_nodes(forest)
        _check_values(forest, n_classes)
        _require(booster.round_sizes.sum() == len(forest.roots) - 1, "the rounds")


def _check_bins(forest: Forest) -> None:
    features, edges = forest.features, forest.edges
    _require(_is_vector(features, "i"), "the features")
    _require(((features >= 0) & (features < forest.n_features)).all(), "the features")
    _require(_is_vector(edges, "f") and not np.isnan(edges).any(), "the bin edges")
    sizes = _sizes(forest.edge_starts, len(edges), "the bin edges")
    _require(len(sizes) == len(features) and (sizes < MAX_BINS).all(), "the bin edges")


def _check_nodes(forest: Forest) -> None:
    nodes, roots = forest.nodes, forest.roots
    _require(_is_vector(nodes, "V") and nodes.dtype == NODE, "the nodes")
    sizes = _sizes(roots, len(nodes), "the trees' sizes")
    splits = np.flatnonzero(nodes["left"])
    trees = roots.searchsorted(splits, side="right") - 1
    lefts = roots[trees] + nodes["left"][splits]
    # Children that follow their parent leave no cycle.
    _require(((splits < lefts) & (lefts + 1 < roots[trees + 1])).all(), "the children")
    n_parents = np.bincount(np.r_[roots[:-1], lefts, lefts + 1], minlength=len(nodes))
    _require((sizes > 0).all() and (n_parents == 1).all(), "the children")
    limits = np.where(nodes["left"], len(forest.features), 1)  # A leaf's feature is 0.
    is_known = (nodes["feature"] >= 0) & (nodes["feature"] < limits)
    _require((is_known & (nodes["low"] <= nodes["high"])).all(), "the splits")


def _check_values(forest: Forest, n_classes: int) -> None:
    n_nodes = len(forest.nodes)
    n_tables = len(forest.features) if np.size(forest.tables) else 0
    shapes = {
        "votes": (n_classes - 1, n_nodes),
        "proba": (n_nodes, n_classes),
        "gains": (n_nodes,),
        "tables": (n_classes - 1, n_tables, MAX_BINS + 1),
    } | ({} if forest.covers is None else {"covers": (n_nodes,)})
    for name, shape in shapes.items():
        values = getattr(forest, name)
        part = f"the {name}"
        _require(isinstance(values, np.ndarray) and values.shape == shape, part)
        _require(values.dtype == np.float64 and np.isfinite(values).all(), part)


def _sizes(starts: Indices, total: int, part: str) -> Indices:
    """Return the lengths of runs, which must start at 0 and end at ``total``."""
    _require(_is_vector(starts, "i") and len(starts) > 0, part)
    is_inside = ((starts >= 0) & (starts <= total)).all()
    _require(is_inside and starts[0] == 0 and starts[-1] == total, part)
    _require((np.diff(starts) >= 0).all(), part)
    return np.diff(starts)


def _is_vector(values: Any, kind: str) -> bool:
    is_array = isinstance(values, np.ndarray)
    return is_array and values.ndim == 1 and values.dtype.kind == kind


def _require(is_sound: Any, part: str) -> None:
    if not is_sound:
        raise ValueError(
            f"This saved model is damaged: the check on {part} failed. "
            f"Load another copy of the file, or fit the model again."
        )
