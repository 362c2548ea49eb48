"""A fitted booster: from a table, through features and votes, to margins."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from adacost._features.encoder import ColumnSelector, Encoder
from adacost._model.forest import Forest
from adacost._model.margins import centred_logs, mix_with_uniform, to_margins
from adacost._tree.records import Bins
from adacost._utils.classifiers import class_scores
from adacost._utils.pickling import saved_as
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

    def margins(self, X: Data, n_jobs: int | None) -> Floats:
        """Return the margins of a checked table."""
        votes = self.learners.sum_votes(self.encoder.encode(X), X.shape[0], n_jobs)
        return votes / self.n_folds

    def staged_margins(self, X: Data) -> Iterator[Floats]:
        """Yield the margins after each round."""
        votes = self.learners.each_vote(self.encoder.encode(X))
        total = np.zeros((1, 1))
        for size in self.round_sizes:
            total = sum(islice(votes, size), total)
            yield total / self.n_folds

    def with_tables(self, tables: Floats, bins: Bins) -> "Booster":
        """Add a linear model's lookup tables to the margins of built-in trees."""
        assert isinstance(self.learners, Forest)
        forest = self.learners.with_tables(tables * self.n_folds, bins)
        return self._replace(learners=forest)

    def importances(self, alphas: Floats) -> Floats:
        """Return the importance of each of the user's columns."""
        by_feature = self.learners.importances(alphas)
        return np.bincount(self.encoder.sources, by_feature, self.encoder.n_columns)
