"""Settling a tuner's objective, positive class and costs from all that state them."""

import numpy as np

from adacost._decision.costs import check_mistakes_cost_more, class_means
from adacost._decision.sweep_inputs import (
    agreed_pos_label,
    decision_costs,
    pos_label_of,
)
from adacost._estimators.scoring import (
    default_pos_label,
    may_hide_pos_label,
    read_scoring,
    scoring_pos_label,
)
from adacost._fit.threshold.objectives import COST_OBJECTIVES
from adacost._fit.threshold.tuning import Goal
from adacost._fit.threshold.user_objective import Scoring
from adacost._fit.training_data import TrainingData
from adacost._utils.typing import CostSpec, Data, Label
from adacost._utils.validation import find_positive
from adacost.metrics import CostScorer


def read_goal(
    scoring: Scoring,
    cost_matrix: CostSpec,
    pos_label: Label,
    data: TrainingData,
    sample_cost: Data,
) -> Goal:
    """Combine the tuner's settings with its scorer's, and refuse any disagreement."""
    X, classes, y, weights, *_ = data
    scorer_costs = scoring.cost_matrix if isinstance(scoring, CostScorer) else None
    stated = [costs for costs in (cost_matrix, scorer_costs) if costs is not None]
    has_costs = bool(stated) or sample_cost is not None
    scoring = read_scoring(scoring, has_costs)
    pos_label = agreed_pos_label(
        classes,
        {
            "pos_label": pos_label,
            "the costs' pos_label": pos_label_of(cost_matrix),
            "the scorer's costs' pos_label": pos_label_of(scorer_costs),
            "the scorer's pos_label": scoring_pos_label(scoring, classes),
        },
    )
    if pos_label is None:
        pos_label = default_pos_label(scoring, classes)
    is_guess = pos_label is None and may_hide_pos_label(scoring, classes)
    positive = find_positive(pos_label, classes, np.bincount(y, weights))
    if not has_costs and scoring not in COST_OBJECTIVES:
        return Goal(scoring, positive, None, has_costs, is_guess)

    costs, *others = (
        decision_costs(
            spec, classes, y, weights, pos_label=pos_label, X=X, sample_cost=sample_cost
        )
        for spec in stated or [None]
    )
    if others and not np.array_equal(costs, others[0]):
        raise ValueError(
            f"cost_matrix and the scorer must not state different costs; got "
            f"{cost_matrix!r:.80} and {scorer_costs!r:.80}. Leave one as None."
        )
    check_mistakes_cost_more(
        class_means(costs[:, [1 - positive, positive]], y, weights)
    )
    return Goal(scoring, positive, costs, has_costs, is_guess)
