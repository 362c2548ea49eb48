"""A fitted booster: from a table, through features and votes, to margins."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from adacost._features.tables import Encoder
from adacost._model.forest import Forest
from adacost._model.margins import centred_logs, to_margins
from adacost._utils.classifiers import class_scores
from adacost._utils.pickling import saved_as
from adacost._utils.typing import Array, Data, Estimator, Features, Floats, Indices


@saved_as("classifiers")
class Classifiers(NamedTuple):
    """Fitted clones of the user's weak learner. It stands where a ``Forest`` would."""

    classifiers: list[Estimator]
    votes: Floats  # each one's weight
    classes: Array
    is_real: bool  # whether they vote with probabilities rather than with a label

    def sum_votes(self, X: Data, n_rows: int, n_jobs: int | None) -> Floats:
        """Sum the votes of all classifiers, as margins."""
        return sum(self.each_vote(X), np.zeros((len(self.classes) - 1, n_rows)))

    def each_vote(self, X: Data) -> Iterator[Floats]:
        """Yield the vote of each classifier in turn."""
        for classifier, vote in zip(self.classifiers, self.votes, strict=True):
            scores = unweighted_votes(classifier, X, self.classes, self.is_real)
            yield vote * to_margins(scores)

    def importances(self, alphas: Floats) -> Floats:
        """Average the classifiers' own importances, each weighed by its vote."""
        each = [classifier.feature_importances_ for classifier in self.classifiers]
        return np.abs(alphas) @ np.array(each) / (np.abs(alphas).sum() or 1.0)


def unweighted_votes(
    classifier: Estimator, X: Data, classes: Array, is_real: bool
) -> Floats:
    """Return a weak learner's vote for each class, shape ``(n_rows, K)``."""
    if is_real:
        return centred_logs(class_scores(classifier, X, "predict_proba", classes))
    return np.eye(len(classes))[np.searchsorted(classes, classifier.predict(X))]


@saved_as("booster")
class Booster(NamedTuple):
    """The ensembles of all folds. Its margins are their mean vote, not calibrated."""

    encoder: Encoder | None  # None where the learners take the table as it is
    learners: Forest | Classifiers  # round by round, and within a round fold by fold
    round_sizes: Indices  # how many folds added a learner in each round
    n_folds: int

    def features(self, X: Data) -> Features:
        """Return what the learners read of a checked table."""
        return X if self.encoder is None else self.encoder.encode(X)

    def margins(self, X: Data, n_jobs: int | None) -> Floats:
        """Return the margins of a checked table."""
        votes = self.learners.sum_votes(self.features(X), X.shape[0], n_jobs)
        return votes / self.n_folds

    def staged_margins(self, X: Data) -> Iterator[Floats]:
        """Yield the margins after each round."""
        votes = self.learners.each_vote(self.features(X))
        total = np.zeros((1, 1))
        for size in self.round_sizes:
            total = sum(islice(votes, size), total)
            yield total / self.n_folds
