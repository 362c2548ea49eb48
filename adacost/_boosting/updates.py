"""What one round does: the learner's vote, beta, and the update of the weights."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from adacost._decision.costs import labelled_matrix, regrets
from adacost._model.margins import EPSILON
from adacost._utils.typing import Array, Floats, Indices

# Beta acts in every round, so its effect compounds: the cost ratio itself would drive
# all weight to one class.
_AUTO_CAP = 1.1
# The automatic beta reaches its cap for a mistake this many times the cheapest.
_RATIO_AT_CAP = 5.0

# Gets the true and the predicted class positions, and the cost of a mistake.
Beta = Callable[[Array, Array, Floats], Floats]


def is_own_beta(beta: Any) -> bool:
    """Tell whether the user gave a beta array, dict or function."""
    return beta is not None and not isinstance(beta, str)


def resolve_beta(beta: Any, classes: Array, mean_costs: Floats, is_fan: bool) -> Beta:
    """Return the function that gives the beta of each outcome."""
    if callable(beta):
        return partial(_call_with_labels, beta, classes)
    matrix = np.ones_like(mean_costs)
    if is_own_beta(beta) and not np.isscalar(beta):
        matrix = labelled_matrix(beta, classes, matrix, "beta")
        _check_values(matrix, "beta")
    elif beta == "auto":
        if is_fan:
            return _fan_beta
        matrix = auto_beta(mean_costs)
    elif beta is not None:
        raise ValueError(
            f"beta must be 'auto', None, a K by K array, a dict or a function; got "
            f"{beta!r}. Name the mistake that it is for: {{(true, predicted): 1.25}}."
        )
    return partial(_look_up, matrix)


def auto_beta(mean_costs: Floats) -> Floats:
    """Grow from 1 at the cheapest mistake, with the logarithm of a mistake's cost."""
    regret = regrets(mean_costs)
    mistakes = regret[~np.eye(len(regret), dtype=bool)]
    cheapest = max(mistakes.min(), 1e-12 * mistakes.max())
    ratios = np.clip(regret / cheapest, 1, _RATIO_AT_CAP)
    return 1 + (_AUTO_CAP - 1) * np.log(ratios) / np.log(_RATIO_AT_CAP)


def _look_up(matrix: Floats, true: Array, predicted: Array, cost: Floats) -> Floats:
    return matrix[true, predicted]


def _fan_beta(true: Array, predicted: Array, cost: Floats) -> Floats:
    return np.where(true == predicted, 1 - cost, 1 + cost) / 2


def _call_with_labels(
    function: Beta, classes: Array, true: Array, predicted: Array, cost: Floats
) -> Floats:
    result = function(classes[true], classes[predicted], cost.copy())
    values = np.asarray(result, dtype=np.float64)
    if values.shape != true.shape:
        raise ValueError(
            f"The beta function must return one number per row, shape {true.shape}; "
            f"got shape {values.shape}. It gets whole arrays: use np.where, not if."
        )
    _check_values(values, "The result of the beta function")
    return values


def _check_values(values: Floats, source: str) -> None:
    invalid = values[~(np.isfinite(values) & (values >= 0))]
    if len(invalid):
        raise ValueError(
            f"{source} must be finite and not negative; got {invalid[0]}. Use 1 to "
            f"leave a row's update as AdaBoost has it."
        )


class Outcomes(NamedTuple):
    """A learner's answers on its training rows, with one entry per *cell*.

    A cell is the rows that share an update: those of one class in one leaf of the
    built-in tree, or else a single row.
    """

    shares: Floats  # of the total weight
    true: Indices
    predicted: Indices
    confidence: Floats  # the true class's log-probability, less the classes' mean
    cost: Floats  # of a mistake, from 0 to 1

    @property
    def wrong(self) -> Array:
        """Tell which cells the learner got wrong."""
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
        """Average one value per cell by weight."""
        return float((self.shares * values).sum())


# The learner's weight alpha, and the logarithm of each cell's weight factor.
Step: TypeAlias = tuple[float, Floats]


class UpdateRule(NamedTuple):
    """An algorithm with its settings."""

    algorithm: str
    beta: Beta
    learning_rate: float
    n_classes: int
    n_rounds: int
    uniform_share: float  # of a learner's probabilities; see ``mix_with_uniform``
    rate_growth: float = 0.0  # per round, up to top_rate
    top_rate: float = math.inf

    def in_round(self, index: int) -> "UpdateRule":
        """Return the rule with the learning rate of one round, counted from 0."""
        rate = min(self.learning_rate + index * self.rate_growth, self.top_rate)
        return self._replace(learning_rate=rate)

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

    def betas(self, outcomes: Outcomes) -> Floats:
        """Return each cell's beta."""
        return self.beta(outcomes.true, outcomes.predicted, outcomes.cost)

    def step(self, outcomes: Outcomes) -> Step:
        """Apply the algorithm's formulas, shrunk by the learning rate."""
        alpha, exponents = ALGORITHMS[self.algorithm](outcomes, self)
        return self.learning_rate * alpha, self.learning_rate * exponents


def _samme_r(outcomes: Outcomes, rule: UpdateRule) -> Step:
    betas = rule.betas(outcomes)
    # Among three classes or more, a wrong answer can still rate the true class above
    # average. Its weight then falls, and a larger beta must slow that fall.
    is_near_miss = outcomes.wrong & (outcomes.confidence > 0)
    return 1.0, -np.where(is_near_miss, 2 - betas, betas) * outcomes.confidence


def _samme(outcomes: Outcomes, rule: UpdateRule) -> Step:
    error = outcomes.error
    alpha = float(np.log((1 - error) / error) + np.log(rule.n_classes - 1))
    return alpha, alpha * rule.betas(outcomes) * outcomes.wrong


def _fan(outcomes: Outcomes, rule: UpdateRule) -> Step:
    margins = outcomes.sign * rule.betas(outcomes)
    alpha = _atanh(outcomes.mean(margins))
    return alpha, -alpha * margins


def _adac1(outcomes: Outcomes, rule: UpdateRule) -> Step:
    """AdaC1 is Fan's rule, with the cost itself as beta."""
    return _fan(outcomes, rule._replace(beta=lambda true, predicted, cost: cost))


def _adac2(outcomes: Outcomes, rule: UpdateRule) -> Step:
    return _cost_weighted_step(outcomes, outcomes.sign)


def _adac3(outcomes: Outcomes, rule: UpdateRule) -> Step:
    return _cost_weighted_step(outcomes, outcomes.sign * outcomes.cost)


def _cost_weighted_step(outcomes: Outcomes, margins: Floats) -> Step:
    cost = outcomes.cost
    alpha = _atanh(outcomes.mean(margins * cost) / outcomes.mean(cost))
    return alpha, _log(cost) - alpha * margins


def _csb2(outcomes: Outcomes, rule: UpdateRule) -> Step:
    alpha, cost = _atanh(outcomes.mean(outcomes.sign)), outcomes.cost
    log_ratios = _log(cost / cost[cost > 0].min())
    return alpha, outcomes.wrong * log_ratios - alpha * outcomes.sign


def _asymboost(outcomes: Outcomes, rule: UpdateRule) -> Step:
    alpha = _atanh(outcomes.mean(outcomes.sign))
    # Each round applies cost ** (1 / n_rounds), whatever the learning rate.
    asymmetry = _log(outcomes.cost) / (rule.n_rounds * rule.learning_rate)
    return alpha, asymmetry - alpha * outcomes.sign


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
