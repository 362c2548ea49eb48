"""The boosting loop, its start weights, and warnings for when it breaks down."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from adacost._boosting.updates import Outcomes, UpdateRule
from adacost._decision.costs import mistake_costs, regrets
from adacost._utils import warn
from adacost._utils.threads import Threads
from adacost._utils.typing import Floats, Indices, Self

# How far costs may move a class's weight in a calibrated model: down from its natural
# share, or up past the share of the commonest class.
_MAX_FACTOR = 3.0

_WHY_NEGATIVE = {
    "Fan": (
        "With the paper's beta, a vote is positive only while the error is under half "
        "of 1 less the mean cost, which equal costs never allow."
    ),
}
_COSTLY_ROWS_WRONG = "The learner is wrong on most of the cost-weighted rows."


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
    """The boosting of one ensemble, which can be resumed for more rounds."""

    def __init__(self, learner: Learner, rule: UpdateRule, n_held_out: int) -> None:
        self._learner = learner
        self._rule = rule
        self.rounds: list[Round] = []
        self.held_out_margins = np.zeros((rule.n_classes - 1, n_held_out))
        self.is_done = False
        # The round whose learner was no better than chance, counted from 1.
        self.chance_round: int | None = None

    def boost(self, n_rounds: int, threads: Threads) -> Self:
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
                learner.reweight(_factors(outcomes.shares, exponents), threads)
            classifier = learner.keep(alpha * rule.vote_scale, self.held_out_margins)
            self.rounds.append(Round(classifier, alpha, error))
        return self


def _factors(shares: Floats, exponents: Floats) -> Floats:
    """Return weight factors after which the shares sum to 1, with no overflow."""
    factors = np.exp(np.minimum(exponents - exponents[shares > 0].max(), 0))
    return factors / (shares * factors).sum()


def start_rows(
    y: Indices,
    weights: Floats,
    costs: Floats,
    mean_costs: Floats,
    rule: UpdateRule,
    is_calibrated: bool,
) -> TrainingRows:
    """Weigh each row by what a mistake on it costs."""
    cost = mistake_costs(costs, y, weights)
    factors = _class_factors(y, weights, mean_costs)[y] if is_calibrated else cost
    return TrainingRows(y, weights, weights * rule.start(factors), cost)


def _class_factors(y: Indices, weights: Floats, mean_costs: Floats) -> Floats:
    """Return one bounded weight factor per class, which calibration can undo.

    A factor per row would distort the probabilities, and an unbounded one would leave
    the cheap classes unlearned. The decision applies each row's own cost later.
    """
    totals = np.bincount(y, weights, minlength=len(mean_costs))
    regret = regrets(mean_costs).sum(axis=1)
    regret = np.maximum(regret, 1e-12 * regret.max())
    ratios = regret / regret[totals == totals.max()].min()
    balancing = totals.max() / np.maximum(totals, totals[totals > 0].min())
    return np.clip(ratios, 1 / _MAX_FACTOR, _MAX_FACTOR * balancing)


def warn_of_breakdowns(
    ensembles: list[Ensemble], n_rounds: int, rule: UpdateRule
) -> bool:
    """Warn of a learner no better than chance or of negative votes, and tell if so."""
    chance_rounds = [e.chance_round for e in ensembles if e.chance_round]
    if is_at_chance := min(chance_rounds, default=math.inf) <= n_rounds + 1:
        outcome = "" if rule.is_real else ", so boosting stopped there"
        warn.of_fit(
            f"The learner of round {min(chance_rounds)} is no better than chance on "
            f"the weighted rows{outcome}. Use a stronger learner, such as a deeper "
            f"tree, or check that the features say something about the classes."
        )
    alphas = [kept.alpha for each in ensembles for kept in each.rounds[:n_rounds]]
    if n_negative := sum(alpha < 0 for alpha in alphas):
        warn.of_fit(
            f"algorithm={rule.algorithm!r} gave {n_negative} of {len(alphas)} learners "
            f"a negative vote, which reverses their answers. "
            f"{_WHY_NEGATIVE.get(rule.algorithm, _COSTLY_ROWS_WRONG)} The default "
            f"algorithm has no such weakness."
        )
    return is_at_chance or n_negative > 0


def warn_of_one_answer(algorithm: str, margins: Floats) -> None:
    """Warn of a published variant whose vote is the same on every training row."""
    if (margins > 0).all() or (margins <= 0).all():
        warn.of_fit(
            f"algorithm={algorithm!r} predicts one class for every training row: it "
            f"applies the costs in every round, and their effect compounds. Use milder "
            f"costs or fewer rounds, or the default algorithm."
        )


def warn_of_nothing_learnt(evidence: str) -> None:
    """Warn of a model that is no better than the class prior."""
    warn.of_fit(
        f"The model has learnt nothing: {evidence}. Check that the rows of y line up "
        f"with those of X, that the columns vary, and that no row has nearly all of "
        f"the sample_weight."
    )


def warn_of_dominant_row(weights: Floats) -> bool:
    """Warn of one row among many that outweighs all the others, and tell if so."""
    row = int(weights.argmax())
    is_dominant = np.count_nonzero(weights) > 20 and weights[row] > 0.99 * weights.sum()
    if is_dominant:
        warn_of_nothing_learnt(f"row {row} has over 99% of the sample_weight")
    return bool(is_dominant)
