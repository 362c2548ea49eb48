"""Reading a tuner's ``scoring``: its objective, and the positive label in it."""

import inspect
import re
from functools import partial
from typing import NoReturn

import sklearn.metrics
from sklearn.base import BaseEstimator, ClassifierMixin

from adacost._fit.threshold.objectives import OBJECTIVES
from adacost._fit.threshold.user_objective import (
    Scoring,
    argument_names,
    describe,
    refuse_ranking,
)
from adacost._utils.typing import Array, Data, Label
from adacost.metrics import CostScorer, ProfitScorer, RankingScorer, savings_score
from adacost.metrics._ranking_scorer import RANKING_METRICS

# What scikit-learn's metrics, and ours, call an argument that is not a decision.
_SCORE_ARGUMENTS = {"y_score", "y_prob", "y_proba", "pred_decision"}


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
    name = _metric_name(scoring)
    if isinstance(scoring, RankingScorer | ProfitScorer) or name in RANKING_METRICS:
        return True
    metric: Scoring = getattr(sklearn.metrics, name, scoring)
    return bool(_SCORE_ARGUMENTS & {*argument_names(metric)})


def _metric_name(scoring: Scoring) -> str:
    """Return the name of a scikit-learn scorer's metric, which only its repr shows."""
    call = re.match(r"make_scorer\(([^,()]+)", describe(scoring))
    return call[1] if call else ""


def scoring_pos_label(scoring: Scoring, classes: Array) -> Label:
    """Return the positive label that a scorer or a partial metric is set to, if any."""
    if isinstance(scoring, partial):
        return scoring.keywords.get("pos_label")
    is_averaged = re.search(r"\baverage=(?!'?binary)", describe(scoring))
    if not _metric_name(scoring) or is_averaged:
        return None
    accepted = [place for place in range(2) if _accepts(scoring, classes[[place]])]
    return classes.tolist()[accepted[0]] if len(accepted) == 1 else None


class _PredictCalledError(Exception):
    """The scorer had no objection to the probe's classes."""


class _Probe(ClassifierMixin, BaseEstimator):
    """A model that ends the scorer's call as soon as it is asked to predict."""

    def __init__(self, classes: Array) -> None:
        self.classes_ = classes

    def predict(self, X: Data) -> NoReturn:
        raise _PredictCalledError

    predict_proba = decision_function = predict


def _accepts(scorer: Scoring, classes: Array) -> bool:
    """Tell whether a scikit-learn scorer takes a model with only these classes.

    A scorer does not expose its ``pos_label``, but refuses a model that lacks it.
    """
    try:
        scorer(_Probe(classes), None, None)
    except _PredictCalledError:
        pass
    except ValueError:
        return False
    return True


def default_pos_label(scoring: Scoring, classes: Array) -> Label:
    """Return the class that a user's own metric has as its default ``pos_label``."""
    if not may_hide_pos_label(scoring) or "pos_label" not in argument_names(scoring):
        return None
    default = inspect.signature(scoring).parameters["pos_label"].default
    return default if default in classes.tolist() else None


def may_hide_pos_label(scoring: Scoring) -> bool:
    """Tell whether ``scoring`` runs a user's code, which may name a label inside."""
    if isinstance(scoring, str):
        return False
    name = _metric_name(scoring) or describe(getattr(scoring, "func", scoring))
    return not hasattr(sklearn.metrics, name)
