"""Reading a tuner's objective, positive class and costs from all that state them."""

import inspect
import math
from contextlib import suppress
from functools import partial
from typing import NoReturn

import numpy as np
import sklearn.metrics

from adacost._decision.costs import costs_by_prediction, pos_label_of, with_pos_label
from adacost._fit.threshold.search import COST_OBJECTIVES, OBJECTIVES
from adacost._fit.threshold.tuning import Goal
from adacost._fit.threshold.user_objective import (
    FixedPredictions,
    Scoring,
    argument_names,
    describe,
    is_exact,
    refuse_ranking,
)
from adacost._fit.training_costs import read_training_costs
from adacost._fit.training_data import TrainingData
from adacost._input.labels import agreed_pos_label, default_positive, find_positive
from adacost._utils import warn
from adacost._utils.typing import Array, CostSpec, Data, Label
from adacost.metrics import CostScorer, ProfitScorer, RankingScorer, savings_score
from adacost.metrics._ranking_scorer import RANKING_METRICS

# What scikit-learn's metrics, and ours, call an argument that is not a decision.
_SCORE_ARGUMENTS = {"y_score", "y_prob", "y_proba", "pred_decision"}
# Up to this many rows with even text labels need no pos_label, as scikit-learn's
# estimator checks fit such a table.
_FEW_ROWS = 30
_SKLEARN_SCORER = type(sklearn.metrics.get_scorer("accuracy"))
# Labels and answers whose four confusion counts differ between the two classes.
_TRUE, _TAKEN = np.array([[0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 0, 0, 1]])


def _read_scoring(scoring: Scoring, has_costs: bool) -> Scoring:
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
            return float(scorer(FixedPredictions(predicted, classes, scorer), None, y))
    except Exception:  # whatever the metric makes of answers that it does not take
        return math.nan


def _treats_classes_alike(scoring: Scoring, classes: Array) -> bool:
    """Tell whether an objective plainly ignores which class is which."""
    if is_exact(scoring):
        return scoring not in ("f1", "precision", "recall")
    if isinstance(scoring, str):
        scoring = sklearn.metrics.get_scorer(scoring)
    if not isinstance(scoring, _SKLEARN_SCORER):
        return False
    trials = (classes, _TAKEN), (classes[::-1], _TAKEN), (classes, _TRUE)
    score, swapped, perfect = (
        _probe(scoring, classes, labels[_TRUE], labels[taken])
        for labels, taken in trials
    )
    return 0 != score != perfect and math.isclose(score, swapped)


def _scoring_pos_label(scoring: Scoring, classes: Array) -> Label:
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


class _Asked(FixedPredictions):
    def predict(self, X: Data) -> NoReturn:
        self.was_asked = True
        raise ValueError

    predict_proba = decision_function = predict


def _is_users_code(scoring: Scoring, classes: Array) -> bool:
    """Tell whether ``scoring`` runs a user's code, which may name a label inside."""
    if isinstance(scoring, str) or _treats_classes_alike(scoring, classes):
        return False
    return not hasattr(sklearn.metrics, describe(getattr(scoring, "func", scoring)))


def read_goal(
    scoring: Scoring,
    cost_matrix: CostSpec,
    pos_label: Label,
    data: TrainingData,
    sample_cost: Data,
    has_limits: bool,
) -> Goal:
    """Combine the tuner's settings with its scorer's, and refuse any disagreement."""
    X, classes, y, *_ = data
    scorer_costs = scoring.cost_matrix if isinstance(scoring, CostScorer) else None
    stated = [costs for costs in (cost_matrix, scorer_costs) if costs is not None]
    has_costs = bool(stated) or sample_cost is not None
    scoring = _read_scoring(scoring, has_costs)
    pos_label = agreed_pos_label(
        classes,
        {
            "pos_label": pos_label,
            "the costs' pos_label": pos_label_of(cost_matrix),
            "the scorer's costs' pos_label": pos_label_of(scorer_costs),
            "the scorer's pos_label": _scoring_pos_label(scoring, classes),
        },
    )
    is_guess = pos_label is None and _is_users_code(scoring, classes)
    own = inspect.signature(scoring).parameters.get("pos_label") if is_guess else None
    if own and own.default in classes.tolist():
        pos_label, is_guess = own.default, False
    is_even = default_positive(classes, data.class_weights) is None
    needs_positive = has_limits or not _treats_classes_alike(scoring, classes)
    if pos_label is None and is_even and not (needs_positive and len(y) > _FEW_ROWS):
        positive = 1
    else:
        positive = find_positive(pos_label, classes, data.class_weights)
    if not has_costs and scoring not in COST_OBJECTIVES:
        return Goal(scoring, positive, None, has_costs, is_guess)

    if not (is_even and pos_label is None):
        pos_label = classes.item(positive)  # So that the costs do not warn of it again.
    costs, *others = (
        read_training_costs(
            with_pos_label(spec, pos_label), X, data, sample_cost=sample_cost
        )[1]
        for spec in stated or [None]
    )
    if others and (costs != others[0]).any():
        raise ValueError(
            f"cost_matrix and the scorer must not state different costs; got "
            f"{cost_matrix!r:.80} and {scorer_costs!r:.80}. Leave one as None."
        )
    costs = costs_by_prediction(costs, y)[:, [1 - positive, positive]]
    return Goal(scoring, positive, costs, has_costs, is_guess)
