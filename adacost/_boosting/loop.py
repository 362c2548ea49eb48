"""The boosting loop."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np

from adacost._boosting.updates import Outcomes, UpdateRule, normalised_factors
from adacost._utils.threads import Threads
from adacost._utils.typing import Floats, Indices


class TrainingRows(NamedTuple):
    """What boosting knows of every row, besides its features."""

    classes: Indices
    weights: Floats  # the user's, counted in rows
    start_weights: Floats  # the same, with the costs in them
    cost: Floats  # of a mistake, from 0 to 1


class Learner(Protocol):
    """Fits weak classifiers to one set of rows, whose weights it keeps."""

    # Whether boosting ends at a classifier that makes no mistake.
    is_done_when_perfect: bool

    def fit(self, threads: Threads) -> Outcomes:
        """Fit a classifier to the current weights, and return its answers."""

    def keep(self, vote: float, held_out_margins: Floats) -> Any:
        """Return that classifier, and add its vote on the held-out rows."""

    def reweight(self, factors: Floats, threads: Threads) -> None:
        """Multiply the weights of each cell of that classifier's outcomes."""


class Round(NamedTuple):
    """One member of an ensemble."""

    classifier: Any
    alpha: float
    error: float


class Ensemble:
    """The boosting of one ensemble, which can go on some rounds at a time."""

    def __init__(self, learner: Learner, rule: UpdateRule, n_held_out: int) -> None:
        self._learner = learner
        self._rule = rule
        self.rounds: list[Round] = []
        self.held_out_margins = np.zeros((rule.n_classes - 1, n_held_out))
        self.is_done = False
        # The round whose learner was no better than chance, counted from 1.
        self.chance_round: int | None = None

    def boost(self, n_rounds: int, threads: Threads) -> Ensemble:
        """Add rounds, until there are ``n_rounds`` or no other can help."""
        learner = self._learner
        while len(self.rounds) < n_rounds and not self.is_done:
            rule = self._rule.in_round(len(self.rounds))
            outcomes = learner.fit(threads)
            error = outcomes.error
            is_chance = error >= 1 - 1 / rule.n_classes - 1e-12
            if is_chance and not (rule.is_real and self.rounds):
                self.chance_round = len(self.rounds) + 1
            if is_chance and not rule.is_real:
                self.is_done = True
                break

            if error == 0 and learner.is_done_when_perfect:
                alpha, self.is_done = rule.learning_rate if rule.is_real else 1.0, True
            else:
                alpha, exponents = rule.step(outcomes)
                learner.reweight(
                    normalised_factors(outcomes.shares, exponents), threads
                )
            classifier = learner.keep(alpha * rule.vote_scale, self.held_out_margins)
            self.rounds.append(Round(classifier, alpha, error))
        return self
