"""Reading a tuner's ``scoring``: its objective, and the positive label in it."""

import ast
import inspect
import re
from functools import partial

import sklearn.metrics

from adacost._fit.threshold.objectives import OBJECTIVES
from adacost._fit.threshold.user_objective import (
    Scoring,
    argument_names,
    describe,
    refuse_ranking,
)
from adacost._utils.typing import Array, Label
from adacost.metrics import CostScorer, RankingScorer, savings_score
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
    name, _ = _read_scorer(scoring)
    if isinstance(scoring, RankingScorer) or name in RANKING_METRICS:
        return True
    metric: Scoring = getattr(sklearn.metrics, name, scoring)
    return bool(_SCORE_ARGUMENTS & {*argument_names(metric)})


def _read_scorer(scoring: Scoring) -> tuple[str, dict[str, str]]:
    """Return the name of a scikit-learn scorer's metric, and its keywords as text.

    Such a scorer shows them only in its repr. Anything else has neither.
    """
    if not (call := re.fullmatch(r"make_scorer\((\w+)(.*)\)", describe(scoring))):
        return "", {}
    return call[1], dict(re.findall(r", (\w+)=(.*?)(?=, \w+=|$)", call[2]))


def scoring_pos_label(scoring: Scoring, classes: Array) -> Label:
    """Return the positive label that a scorer or a partial metric is set to, if any."""
    if isinstance(scoring, partial):
        return scoring.keywords.get("pos_label")
    name, keywords = _read_scorer(scoring)
    if keywords.get("average", "binary") != "binary":
        return None
    if "pos_label" in keywords:
        return _label_of_text(keywords["pos_label"], classes)
    metric = getattr(sklearn.metrics, name, None)
    if metric is None or "pos_label" not in argument_names(metric):
        return None
    return inspect.signature(metric).parameters["pos_label"].default


def _label_of_text(text: str, classes: Array) -> Label:
    """Read a label back from its text; 0, 0.0 and False name the same class."""
    if isinstance(classes[0], str):
        return text if text in classes.tolist() else None
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return None
