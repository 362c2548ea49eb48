"""Metrics in money, metrics of a ranking, and scorers for searches."""

from adacost.metrics._cost import cost_loss, cost_report, savings_score
from adacost.metrics._cost_scorer import CostScorer, make_cost_scorer
from adacost.metrics._curves import cost_curve, threshold_curve
from adacost.metrics._ranking import (
    best_f_score,
    h_measure,
    precision_at_recall,
    recall_at_precision,
)
from adacost.metrics._ranking_scorer import RankingScorer, make_ranking_scorer
from adacost.metrics._report import CostReport

__all__ = [
    "CostReport",
    "CostScorer",
    "RankingScorer",
    "best_f_score",
    "cost_curve",
    "cost_loss",
    "cost_report",
    "h_measure",
    "make_cost_scorer",
    "make_ranking_scorer",
    "precision_at_recall",
    "recall_at_precision",
    "savings_score",
    "threshold_curve",
]
