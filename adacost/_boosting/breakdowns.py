"""Telling the user where an algorithm has broken down, and why."""

import warnings

from adacost._boosting.loop import Ensemble
from adacost._boosting.updates import UpdateRule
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
) -> None:
    """Warn of a learner no better than chance, and of negative votes."""
    chance_rounds = [e.chance_round for e in ensembles if e.chance_round]
    if chance_rounds and min(chance_rounds) <= n_rounds + 1:
        outcome = "" if rule.is_real else ", so boosting stopped there"
        warnings.warn(
            f"The learner of round {min(chance_rounds)} is no better than chance on "
            f"the weighted rows{outcome}. Use a stronger learner, such as a deeper "
            f"tree, or check that the features say something about the classes.",
            UserWarning,
            stacklevel=4,
        )
    alphas = [kept.alpha for each in ensembles for kept in each.rounds[:n_rounds]]
    if n_negative := sum(alpha < 0 for alpha in alphas):
        warnings.warn(
            f"algorithm={rule.algorithm!r} gave {n_negative} of {len(alphas)} learners "
            f"a negative vote, which reverses their answers. "
            f"{_WHY_NEGATIVE.get(rule.algorithm, _COSTLY_ROWS_WRONG)} The default "
            f"algorithm has no such weakness.",
            UserWarning,
            stacklevel=4,
        )


def warn_of_one_answer(algorithm: str, margins: Floats) -> None:
    """Warn of a published variant whose vote is the same on every training row."""
    if (margins > 0).all() or (margins <= 0).all():
        warnings.warn(
            f"algorithm={algorithm!r} predicts one class for every training row: it "
            f"applies the costs in every round, and their effect compounds. Use milder "
            f"costs or fewer rounds, or the default algorithm.",
            UserWarning,
            stacklevel=3,
        )
