"""What one round does: the learner's vote, and the change in the rows' weights."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from adacost._beta import Beta
from adacost._typing import Array, Floats, Indices

EPSILON = float(np.finfo(np.float64).eps)


class Groups(NamedTuple):
    """A learner's answers on its training rows, for each group of rows that fare alike.

    A group is one row, or all the rows of one class in one leaf.
    """

    shares: Floats  # of the total weight
    true: Indices
    predicted: Indices
    confidence: Floats  # the true class's log-probability, less the classes' mean
    cost: Floats  # of a mistake, from 0 to 1

    @property
    def wrong(self) -> Array:
        """Tell which groups the learner got wrong."""
        return self.true != self.predicted

    @property
    def sign(self) -> Floats:
        """Return 1 where the learner is right, and -1 where it is wrong."""
        return np.where(self.wrong, -1.0, 1.0)

    @property
    def error(self) -> float:
        """Return the share of the weight that the learner got wrong."""
        return self.mean(self.wrong)

    def mean(self, values: Array) -> float:
        """Average one value per group by weight."""
        return float((self.shares * values).sum())


# The learner's weight alpha, and the logarithm of each group's weight factor.
Step: TypeAlias = tuple[float, Floats]


class Rule(NamedTuple):
    """An algorithm with its settings."""

    algorithm: str
    beta: Beta
    learning_rate: float
    n_classes: int
    n_rounds: int

    @property
    def is_real(self) -> bool:
        """Tell whether learners vote with probabilities rather than with a label."""
        return self.algorithm == "SAMME.R"

    @property
    def vote_scale(self) -> float:
        """Return what turns alpha into log-odds; the variants' alpha is half that."""
        return 2.0 if self.algorithm in VARIANTS else 1.0

    def start(self, cost: Floats) -> Floats:
        """Return what each row's cost multiplies its first weight by."""
        return cost ** (1 / self.n_rounds) if self.algorithm == "AsymBoost" else cost

    def betas(self, groups: Groups) -> Floats:
        """Return each group's beta."""
        return self.beta(groups.true, groups.predicted, groups.cost)

    def step(self, groups: Groups) -> Step:
        """Apply the algorithm's formulas, shrunk by the learning rate."""
        alpha, exponents = ALGORITHMS[self.algorithm](groups, self)
        return self.learning_rate * alpha, self.learning_rate * exponents


def _samme_r(groups: Groups, rule: Rule) -> Step:
    betas = rule.betas(groups)
    # Among three classes or more, a wrong answer can still rate the true class above
    # average. Its weight then falls, and a larger beta must slow that fall.
    is_near_miss = groups.wrong & (groups.confidence > 0)
    return 1.0, -np.where(is_near_miss, 2 - betas, betas) * groups.confidence


def _samme(groups: Groups, rule: Rule) -> Step:
    error = groups.error
    alpha = float(np.log((1 - error) / error) + np.log(rule.n_classes - 1))
    return alpha, alpha * rule.betas(groups) * groups.wrong


def _fan(groups: Groups, rule: Rule) -> Step:
    margins = groups.sign * rule.betas(groups)
    alpha = _atanh(groups.mean(margins))
    return alpha, -alpha * margins


def _adac1(groups: Groups, rule: Rule) -> Step:
    margins = groups.sign * groups.cost
    alpha = _atanh(groups.mean(margins))
    return alpha, -alpha * margins


def _adac2(groups: Groups, rule: Rule) -> Step:
    alpha = _atanh(groups.mean(groups.sign * groups.cost) / groups.mean(groups.cost))
    return alpha, _log(groups.cost) - alpha * groups.sign


def _adac3(groups: Groups, rule: Rule) -> Step:
    margins = groups.sign * groups.cost
    alpha = _atanh(groups.mean(margins * groups.cost) / groups.mean(groups.cost))
    return alpha, _log(groups.cost) - alpha * margins


def _csb2(groups: Groups, rule: Rule) -> Step:
    alpha = _atanh(groups.mean(groups.sign))
    cheapest = groups.cost[groups.cost > 0].min()
    return alpha, groups.wrong * _log(groups.cost / cheapest) - alpha * groups.sign


def _asymboost(groups: Groups, rule: Rule) -> Step:
    alpha = _atanh(groups.mean(groups.sign))
    # The rounds share out the whole cost between them, whatever the learning rate.
    asymmetry = _log(groups.cost) / (rule.n_rounds * rule.learning_rate)
    return alpha, asymmetry - alpha * groups.sign


def _atanh(edge: float) -> float:
    return float(np.arctanh(np.clip(edge, EPSILON - 1, 1 - EPSILON)))


def _log(cost: Floats) -> Floats:
    return np.log(np.maximum(cost, np.finfo(np.float64).tiny))


# The published algorithms for two classes.
VARIANTS = {
    "Fan": _fan,
    "AdaC1": _adac1,
    "AdaC2": _adac2,
    "AdaC3": _adac3,
    "CSB2": _csb2,
    "AsymBoost": _asymboost,
}
ALGORITHMS = {"SAMME.R": _samme_r, "SAMME": _samme, **VARIANTS}
ALGORITHMS_WITH_BETA = ("SAMME.R", "SAMME", "Fan")


def centred_logs(proba: Floats) -> Floats:
    """Return SAMME.R's votes, from probabilities with the classes on the last axis."""
    logs = np.log(np.maximum(proba, EPSILON, dtype=np.float64))
    return logs - logs.mean(axis=-1, keepdims=True)


def normalised_factors(shares: Floats, exponents: Floats) -> Floats:
    """Return weight factors after which the shares sum to 1, with no overflow."""
    factors = np.exp(np.minimum(exponents - exponents[shares > 0].max(), 0))
    return factors / (shares * factors).sum()
