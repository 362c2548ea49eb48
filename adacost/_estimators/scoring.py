"""Reading a tuner's ``scoring``: its objective, and the positive label in it."""

import inspect
import math
from contextlib import suppress
from functools import partial
from typing import NoReturn

import numpy as np
import sklearn.metrics

from adacost._fit.threshold.objectives import OBJECTIVES
from adacost._fit.threshold.user_objective import (
    ReadyAnswers,
    Scoring,
    argument_names,
    describe,
    refuse_ranking,
)
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Label
from adacost.metrics import CostScorer, ProfitScorer, RankingScorer, savings_score
from adacost.metrics._ranking_scorer import RANKING_METRICS

# What scikit-learn's metrics, and ours, call an argument that is not a decision.
_SCORE_ARGUMENTS = {"y_score", "y_prob", "y_proba", "pred_decision"}
_SKLEARN_SCORER = type(sklearn.metrics.get_scorer("accuracy"))
# Labels and answers whose four confusion counts differ between the two classes.
_TRUE, _TAKEN = np.array([[0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 0, 0, 1]])


def read_scoring(scoring: Scoring, has_costs: bool) -> Scoring:
    """Check ``scoring``, and name the exact objective wherever it stands for one."""
    if isinstance(scoring, CostScorer):
        return scoring.metric
    if scoring is savings_score:
        return "savings"
    if isinstance(scoring, str):
        if scoring == "auto":
            return "neg_cost" if has_costs else "f1"
        if scoring in RANKING_METRICS:
            refuse_ranking(scoring)
        if scoring in OBJECTIVES or scoring in sklearn.metrics.get_scorer_names():
            return scoring
    elif callable(scoring):
        if _is_ranking_metric(scoring):
            refuse_ranking(scoring)
        return scoring
    raise ValueError(
        f"scoring must be one of {['auto', *OBJECTIVES]}, a scikit-learn scorer or its "
        f"name, or a function metric(y_true, y_pred); got {scoring!r:.80}."
    )


def _is_ranking_metric(scoring: Scoring) -> bool:
    """Spot a ranking metric, also in a scorer that would hand it the decisions."""
    if isinstance(scoring, RankingScorer | ProfitScorer):
        return True
    if not isinstance(scoring, _SKLEARN_SCORER):
        return bool(_SCORE_ARGUMENTS & {*argument_names(scoring)})
    # A ranking metric follows the order of the answers, and not their size.
    rising, y = np.arange(1, 8) / 8, _TRUE
    score = _probe(scoring, np.arange(2), y, rising)
    is_blind_to_size = score == _probe(scoring, np.arange(2), y, rising**9)
    return is_blind_to_size and score != _probe(scoring, np.arange(2), y, rising[::-1])


def _probe(scorer: Scoring, classes: Array, y: Array, predicted: Array) -> float:
    """Score given answers; a scorer shows its settings in no other public way."""
    try:
        with warn.ignored(Warning):
            return float(scorer(ReadyAnswers(predicted, classes, scorer), None, y))
    except Exception:  # whatever the metric makes of answers that it does not take
        return math.nan


def _treats_classes_alike(scoring: Scoring, classes: Array) -> bool:
    """Tell whether a scikit-learn scorer plainly ignores which class is which."""
    if not isinstance(scoring, _SKLEARN_SCORER):
        return False
    trials = (classes, _TAKEN), (classes[::-1], _TAKEN), (classes, _TRUE)
    score, swapped, perfect = (
        _probe(scoring, classes, labels[_TRUE], labels[taken])
        for labels, taken in trials
    )
    return 0 != score != perfect and math.isclose(score, swapped)


def scoring_pos_label(scoring: Scoring, classes: Array) -> Label:
    """Return the positive label that a scorer or a partial metric is set to, if any."""
    if isinstance(scoring, partial):
        return scoring.keywords.get("pos_label")
    if not isinstance(scoring, _SKLEARN_SCORER) or _treats_classes_alike(
        scoring, classes
    ):
        return None
    accepted = [place for place in range(2) if _accepts(scoring, classes[[place]])]
    return classes.tolist()[accepted[0]] if len(accepted) == 1 else None


def _accepts(scorer: Scoring, classes: Array) -> bool:
    """Tell whether a scorer gets as far as asking a model with only these classes.

    A scorer does not expose its ``pos_label``, but refuses a model that lacks it.
    """
    model = _Asked(classes, classes, scorer)
    with suppress(ValueError):
        scorer(model, None, None)
    return hasattr(model, "was_asked")


class _Asked(ReadyAnswers):
    def predict(self, X: Data) -> NoReturn:
        self.was_asked = True
        raise ValueError

    predict_proba = decision_function = predict


def default_pos_label(scoring: Scoring, classes: Array) -> Label:
    """Return the class that a user's own metric has as its default ``pos_label``."""
    if not may_hide_pos_label(scoring, classes):
        return None
    parameter = inspect.signature(scoring).parameters.get("pos_label")
    return (
        parameter.default
        if parameter and parameter.default in classes.tolist()
        else None
    )


def may_hide_pos_label(scoring: Scoring, classes: Array) -> bool:
    """Tell whether ``scoring`` runs a user's code, which may name a label inside."""
    if isinstance(scoring, str) or _treats_classes_alike(scoring, classes):
        return False
    return not hasattr(sklearn.metrics, describe(getattr(scoring, "func", scoring)))
