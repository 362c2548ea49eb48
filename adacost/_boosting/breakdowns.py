"""Telling the user where an algorithm has broken down, and why."""

import math

import numpy as np

from adacost._boosting.loop import Ensemble
from adacost._boosting.updates import UpdateRule
from adacost._utils import warn
from adacost._utils.typing import Floats

_WHY_NEGATIVE = {
    "Fan": (
        "With the paper's beta, a vote is positive only while the error is under half "
        "of 1 less the mean cost, which equal costs never allow."
    ),
}
_COSTLY_ROWS_WRONG = "The learner is wrong on most of the cost-weighted rows."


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
    """Warn of a model that knows no more than the classes' shares."""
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
